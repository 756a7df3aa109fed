//! The jobs that wait only for resources, in lines by the shape of their request.
//!
//! If the first job of a shape cannot start, neither can the rest, so a pass looks at one job for each shape however
//! long the queue is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use slalom_model::{Job, JobId, TaskSet};

use crate::records::fingerprint;

/// A hash of all that decides whether a job can start. A collision would only make a job wait its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Shape(u64);

impl Shape {
    pub fn of(job: &Job) -> Self {
        let spec = &job.spec;
        match job.components {
            Some(all) => Self(fingerprint(all.leader)),
            None => {
                Self(fingerprint((job.owner.uid, &spec.partitions, &spec.resources, job.time_limit, spec.time_min)))
            }
        }
    }
}

/// The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    tier: Reverse<u16>,
    priority: Reverse<i64>,
    family: JobId,
    task: u32,
    pub id: JobId,
}

impl Place {
    pub fn of(job: &Job, tier: u16) -> Self {
        let priority = job.spec.priority.map_or(1 - i64::from(job.spec.nice), i64::from);
        let task = job.array_task().or_else(|| job.folded_tasks().and_then(TaskSet::first)).unwrap_or(0);
        Self { tier: Reverse(tier), priority: Reverse(priority), family: job.family(), task, id: job.id }
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    lines: BTreeMap<Shape, BTreeSet<Place>>,
    heads: BTreeMap<Place, Shape>,
}

impl Queue {
    /// Whether it is now first in its line.
    pub fn insert(&mut self, job: &Job, tier: u16) -> bool {
        let (shape, place) = (Shape::of(job), Place::of(job, tier));
        let line = self.lines.entry(shape).or_default();
        let head = line.first().copied();
        line.insert(place);
        if head.is_some_and(|head| head < place) {
            return false;
        }
        head.map(|head| self.heads.remove(&head));
        self.heads.insert(place, shape);
        true
    }

    /// Whether it was first in its line.
    pub fn remove(&mut self, job: &Job, tier: u16) -> bool {
        let (shape, place) = (Shape::of(job), Place::of(job, tier));
        let Some(line) = self.lines.get_mut(&shape) else { return false };
        line.remove(&place);
        let was_first = self.heads.remove(&place).is_some();
        match line.first() {
            Some(next) => drop(self.heads.insert(*next, shape)),
            None => drop(self.lines.remove(&shape)),
        }
        was_first
    }

    pub fn head_after(&self, place: Option<Place>) -> Option<(Place, Shape)> {
        let after = place.map_or(Bound::Unbounded, Bound::Excluded);
        self.heads.range((after, Bound::Unbounded)).next().map(|(place, shape)| (*place, *shape))
    }

    pub fn ahead_of(&self, place: Place) -> impl Iterator<Item = Place> {
        self.lines.values().flat_map(move |line| line.range(..place)).copied()
    }
}
