//! The indices of an array's tasks: `1-3,7,20-1000000:2`.

use std::collections::VecDeque;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use minicbor::{Decode, Decoder, Encode, decode};

use super::number::digits;
use super::{IndexSet, SyntaxError};

/// A set of array indices whose size in memory and on disk follows what was typed, not how many
/// there are.
#[derive(Clone, Debug, Default, Encode)]
#[cbor(transparent)]
pub struct TaskSet {
    /// Each run ends before the next begins.
    #[n(0)]
    runs: VecDeque<Run>,
}

/// `first`, `first + step`, and so on to `last`, which is one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
struct Run {
    #[n(0)]
    first: u32,
    #[n(1)]
    last: u32,
    #[n(2)]
    step: u32,
}

impl Run {
    fn single(index: u32) -> Self {
        Self {
            first: index,
            last: index,
            step: 1,
        }
    }

    fn len(self) -> u32 {
        ((self.last - self.first) / self.step).saturating_add(1)
    }

    fn contains(self, index: u32) -> bool {
        (self.first..=self.last).contains(&index) && (index - self.first).is_multiple_of(self.step)
    }

    fn iter(self) -> impl Iterator<Item = u32> + Clone {
        (self.first..=self.last).step_by(self.step as usize)
    }

    /// The members from `low` to `high`.
    fn within(self, low: u32, high: u32) -> Option<Self> {
        let first = low
            .saturating_sub(self.first)
            .checked_next_multiple_of(self.step)?
            .checked_add(self.first)?;
        let span = high.min(self.last).checked_sub(first)?;
        Some(Self {
            first,
            last: first + span - span % self.step,
            step: self.step,
        })
    }

    fn before(self, index: u32) -> Option<Self> {
        self.within(0, index.checked_sub(1)?)
    }

    fn after(self, index: u32) -> Option<Self> {
        self.within(index.checked_add(1)?, u32::MAX)
    }

    /// Shared members recur at a fixed distance, so the first two settle the rest.
    fn intersection(self, other: Self) -> Option<Self> {
        let (coarse, fine) = if self.step >= other.step {
            (self, other)
        } else {
            (other, self)
        };
        let candidates = coarse.within(fine.first, fine.last)?;
        let mut shared = candidates
            .iter()
            .take((fine.step as usize).saturating_mul(2))
            .filter(|i| fine.contains(*i));
        let first = shared.next()?;
        match shared.next() {
            Some(second) => Self {
                first,
                last: u32::MAX,
                step: second - first,
            }
            .within(first, candidates.last),
            None => Some(Self::single(first)),
        }
    }
}

impl TaskSet {
    /// The highest index that can be typed, as in Slurm.
    pub const MAX_INDEX: u32 = 4_000_000;

    pub fn single(index: u32) -> Self {
        Self {
            runs: [Run::single(index)].into(),
        }
    }

    pub fn len(&self) -> u32 {
        self.runs
            .iter()
            .map(|run| run.len())
            .fold(0, u32::saturating_add)
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn first(&self) -> Option<u32> {
        self.runs.front().map(|run| run.first)
    }

    pub fn last(&self) -> Option<u32> {
        self.runs.back().map(|run| run.last)
    }

    pub fn contains(&self, index: u32) -> bool {
        self.run_holding(index).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + Clone + '_ {
        self.runs.iter().flat_map(|run| run.iter())
    }

    /// The step that was typed, or 1: SLURM_ARRAY_TASK_STEP.
    pub fn step(&self) -> u32 {
        self.runs
            .iter()
            .map(|run| run.step)
            .find(|step| *step > 1)
            .unwrap_or(1)
    }

    /// Its cost follows the set with fewer runs.
    pub fn intersection(&self, other: &Self) -> Self {
        if self.runs.len() > other.runs.len() {
            return other.intersection(self);
        }
        Self {
            runs: self
                .runs
                .iter()
                .flat_map(|run| other.shared_with(*run))
                .collect(),
        }
    }

    /// Its cost follows the number of runs, not of indices, unless `other` has every third index of
    /// a run or fewer.
    pub fn difference(&self, other: &Self) -> Self {
        let mut runs = VecDeque::new();
        for &run in &self.runs {
            let mut rest = Some(run);
            for gone in other.shared_with(run) {
                runs.extend(rest.and_then(|rest| rest.before(gone.first)));
                let inside = |low: u32, high: u32| run.within(low, high)?.after(low)?.before(high);
                // What is left between the first and the last index that go depends on how sparse
                // those are:
                // nothing, every other index, or a short run in each gap.
                match gone.step / run.step {
                    0 | 1 => {}
                    2 => runs.extend(inside(gone.first, gone.last).map(|kept| Run {
                        step: gone.step,
                        ..kept
                    })),
                    _ => runs.extend(
                        gone.iter()
                            .skip(1)
                            .filter_map(|high| inside(high - gone.step, high)),
                    ),
                }
                rest = run.after(gone.last);
            }
            runs.extend(rest);
        }
        Self { runs }
    }

    /// The folded text, cut to `max_bytes` with `...` at the end, as squeue and scontrol cut a long
    /// list.
    pub fn abridged(&self, max_bytes: usize) -> String {
        let mut text = self.to_string();
        if text.len() > max_bytes {
            text.replace_range(max_bytes.saturating_sub(3).., "...");
        }
        text
    }

    /// The parts of `run` that are in this set.
    fn shared_with(&self, run: Run) -> impl Iterator<Item = Run> + '_ {
        let start = self
            .runs
            .partition_point(|candidate| candidate.last < run.first);
        self.runs
            .range(start..)
            .take_while(move |candidate| candidate.first <= run.last)
            .filter_map(move |candidate| candidate.intersection(run))
    }

    /// The position of the run that has this index.
    fn run_holding(&self, index: u32) -> Option<usize> {
        let position = self.runs.partition_point(|run| run.last < index);
        self.runs.get(position)?.contains(index).then_some(position)
    }

    /// The distance between neighbours, if there are two or more and it never changes.
    fn even_step(&self) -> Option<u32> {
        let inner = self
            .runs
            .iter()
            .filter(|run| run.first < run.last)
            .map(|run| run.step);
        let between = self
            .runs
            .iter()
            .zip(self.runs.iter().skip(1))
            .map(|(left, right)| right.first - left.last);
        let mut steps = inner.chain(between);
        steps
            .next()
            .filter(|first| steps.all(|step| step == *first))
    }
}

fn are_apart<'a>(runs: impl Iterator<Item = &'a Run>) -> bool {
    runs.is_sorted_by(|left, right| left.last < right.first)
}

impl FromIterator<u32> for TaskSet {
    fn from_iter<I: IntoIterator<Item = u32>>(indices: I) -> Self {
        let mut indices: Vec<u32> = indices.into_iter().collect();
        indices.sort();
        indices.dedup();
        let mut runs: VecDeque<Run> = VecDeque::new();
        for index in indices {
            match runs.back_mut() {
                Some(run) if run.first == run.last || index - run.last == run.step => {
                    (run.step, run.last) = (index - run.last, index);
                }
                _ => runs.push_back(Run::single(index)),
            }
        }
        Self { runs }
    }
}

impl FromStr for TaskSet {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let wrong = |cause: &str| {
            SyntaxError::not(
                text,
                format_args!("a list of indices such as 1-9:2,15: {cause}"),
            )
        };
        let parse_run = |item: &str| {
            let (range, step) = item.trim().split_once(':').unwrap_or((item.trim(), "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let number = |text: &str| match digits::<u128>(text) {
                Some(number) if number <= Self::MAX_INDEX.into() => Ok(number as u32),
                Some(_) => Err(wrong(&format!("the highest index is {}", Self::MAX_INDEX))),
                None => Err(wrong("an index is a whole number")),
            };
            match (number(first)?, number(last)?, number(step)?) {
                (_, _, 0) => Err(wrong("a step is at least 1")),
                (first, last, step) => Run {
                    first,
                    last: u32::MAX,
                    step,
                }
                .within(first, last)
                .ok_or_else(|| wrong("a range runs backwards")),
            }
        };
        let list = text.trim();
        let list = list
            .strip_prefix('[')
            .and_then(|list| list.strip_suffix(']'))
            .unwrap_or(list);
        let list = list.strip_suffix(',').unwrap_or(list);
        let mut runs = list
            .split(',')
            .map(parse_run)
            .collect::<Result<Vec<_>, _>>()?;
        runs.sort_unstable_by_key(|run| run.first);
        if are_apart(runs.iter()) {
            return Ok(Self { runs: runs.into() });
        }
        // Ranges that interleave have to be listed one index at a time.
        if runs.iter().map(|run| u64::from(run.len())).sum::<u64>() > 2 * u64::from(Self::MAX_INDEX)
        {
            return Err(wrong("its ranges repeat too many indices"));
        }
        Ok(runs.into_iter().flat_map(Run::iter).collect())
    }
}

/// As squeue folds it: a step is shown only when it holds for the whole of a long set.
impl fmt::Display for TaskSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(first), Some(last), Some(step @ 2..)) =
            (self.first(), self.last(), self.even_step())
            && last - first > 10
            && self.len() > 5
        {
            return write!(formatter, "{first}-{last}:{step}");
        }
        let ranges = self.runs.iter().flat_map(|&run| {
            let (starts, span) = if run.step == 1 {
                (Run::single(run.first), run.last - run.first)
            } else {
                (run, 0)
            };
            starts
                .iter()
                .map(move |start| start..(start + span).saturating_add(1))
        });
        IndexSet::from_ranges(ranges.collect()).fmt(formatter)
    }
}

/// The same indices can be cut into runs in several ways.
impl PartialEq for TaskSet {
    fn eq(&self, other: &Self) -> bool {
        self.runs == other.runs
            || (self.len() == other.len() && self.intersection(other).len() == self.len())
    }
}

impl Eq for TaskSet {}

impl Hash for TaskSet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.first(), self.last(), self.len()).hash(state);
    }
}

impl<'b, C> Decode<'b, C> for TaskSet {
    fn decode(decoder: &mut Decoder<'b>, context: &mut C) -> Result<Self, decode::Error> {
        let runs: VecDeque<Run> = decoder.decode_with(context)?;
        let is_sound = runs
            .iter()
            .all(|run| run.step > 0 && run.contains(run.last))
            && are_apart(runs.iter());
        is_sound
            .then_some(Self { runs })
            .ok_or_else(|| decode::Error::message("array indices are out of order"))
    }
}
