//! Finds the records of an array by the indices of their tasks.

use imbl::{OrdMap, OrdSet};
use slalom_model::{Job, JobId, TaskSet};

#[derive(Clone, Default)]
pub(super) struct TaskIndex {
    /// The records of one task each, by that task.
    singles: OrdMap<u32, JobId>,
    folded: OrdSet<Span>,
}

/// The lowest and highest task of a folded record.
///
/// Spans may overlap, as `1-99:2` and `2-100:2` do. They sort by width first, because among spans
/// of about one width, those that reach a task all begin shortly before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    /// `last - first` is below two to this power.
    width_bits: u32,
    first: u32,
    last: u32,
    record: JobId,
}

impl Span {
    fn of(job: &Job) -> Option<Self> {
        let tasks = job.folded_tasks()?;
        let first = tasks.first()?;
        let last = tasks.last()?;
        Some(Self {
            width_bits: u32::BITS - (last - first).leading_zeros(),
            first,
            last,
            record: job.id,
        })
    }

    /// Sorts before every span of that width which begins at `first` or later.
    fn lowest(width_bits: u32, first: u32) -> Self {
        Self {
            width_bits,
            first,
            last: 0,
            record: JobId(0),
        }
    }
}

impl TaskIndex {
    pub fn insert(&mut self, job: &Job) {
        if let Some(task) = job.array_task() {
            self.singles.insert(task, job.id);
        } else if let Some(span) = Span::of(job) {
            self.folded.insert(span);
        }
    }

    pub fn remove(&mut self, job: &Job) {
        if let Some(task) = job.array_task() {
            self.singles.remove(&task);
        } else if let Some(span) = Span::of(job) {
            self.folded.remove(&span);
        }
    }

    pub fn len(&self) -> usize {
        self.singles.len() + self.folded.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Those of single tasks by index, then the folded ones by id.
    pub fn all(&self) -> Vec<JobId> {
        let mut records: Vec<JobId> = self.singles.values().copied().collect();
        records.extend(self.folded.iter().map(|span| span.record));
        records[self.singles.len()..].sort();
        records
    }

    /// The records that hold any of these tasks, and perhaps a few that do not. The order is that
    /// of [`Self::all`].
    pub fn near(&self, tasks: &TaskSet) -> Vec<JobId> {
        let (Some(low), Some(high)) = (tasks.first(), tasks.last()) else {
            return Vec::new();
        };
        let mut records = Vec::new();
        if tasks.len() as usize <= self.singles.len() {
            records.extend(tasks.iter().filter_map(|task| self.singles.get(&task)));
        } else {
            records.extend(self.singles.range(low..=high).map(|(_, record)| *record));
        }
        records.extend(self.folded_between(low, high));
        records
    }

    /// The folded records whose spans overlap `low..=high`, by id.
    fn folded_between(&self, low: u32, high: u32) -> Vec<JobId> {
        let mut records = Vec::new();
        let mut next_width = self.folded.get_min().map(|span| span.width_bits);
        while let Some(width_bits) = next_width {
            let widest = 1_u32.checked_shl(width_bits).unwrap_or(u32::MAX);
            let from = Span::lowest(width_bits, low.saturating_sub(widest));
            for span in self.folded.range(from..) {
                if span.width_bits != width_bits || span.first > high {
                    break;
                }
                if span.last >= low {
                    records.push(span.record);
                }
            }
            let wider = self.folded.get_next(&Span::lowest(width_bits + 1, 0));
            next_width = wider.map(|span| span.width_bits);
        }
        records.sort();
        records
    }
}
