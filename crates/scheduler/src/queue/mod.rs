//! The jobs that wait only for resources, in lines by the shape of their request.
//!
//! If the first job of a shape cannot start, neither can the rest, so a pass looks at one job for each shape however
//! long the queue is.

mod rank;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Bound;

use slalom_config::Policy;
use slalom_model::{IndexSet, Job, JobId, PendingReason, Shared, TaskSet, Timestamp};

use crate::jobs::fingerprint;
use crate::planning::Room;

/// A hash of all that decides whether a job can start, and of all but age that decides its priority.
/// A collision would only make a job wait its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Shape(u64);

impl Shape {
    pub fn of(job: &Job) -> Self {
        if let Some(all) = job.components {
            return Self(fingerprint(all.leader));
        }
        let spec = &job.spec;
        let standing = (
            job.owner.uid,
            &spec.account,
            &spec.qos,
            spec.nice,
            spec.priority,
            spec.priority_ceiling,
        );
        // A job that names no time limit is given what its deadline and its budgets leave.
        let time = (
            job.time_limit,
            spec.time_min,
            spec.time_limit.is_none().then_some(spec.deadline),
        );
        let request = (&spec.partitions, &spec.reservation, &spec.resources, time);
        Self(fingerprint((standing, request)))
    }
}

/// A job's position among those of equal priority. The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn {
    /// When it began to age, where age counts. That keeps a line in order of priority.
    since: Option<Timestamp>,
    family: JobId,
    task: u32,
    pub id: JobId,
}

/// A job's position in the whole queue. The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    /// Jobs in a reservation go before every tier.
    pub tier: Reverse<(bool, u16)>,
    pub priority: Reverse<i64>,
    pub turn: Turn,
}

/// What holds for a shape however busy the nodes are, and so is worked out once.
pub(crate) struct Prospect {
    /// The inventory's, when this was.
    pub revision: u64,
    /// Those that would start it, best first.
    pub partitions: Vec<usize>,
    /// Those of them where no limit holds it back. What follows is about these alone.
    pub allowed: Vec<usize>,
    /// The nodes that it might run on.
    pub claim: IndexSet,
    /// Where it would run if they were all empty, or why it could not even then.
    pub room: Result<Shared<Room>, PendingReason>,
}

/// All that decides whether there is room for a job now, whoever owns it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Wish {
    pub least_cpus: u64,
    /// A hash of its partitions, resources and time limits.
    pub request: u64,
}

pub(crate) struct Line {
    pub members: BTreeMap<Turn, Shared<Job>>,
    /// The first job's. `None` until a pass has worked it out.
    pub place: Option<Place>,
    /// `None` until a pass has found that the first job cannot start.
    pub prospect: Option<Shared<Prospect>>,
    /// The rooms of plans that have found a better one than the prospect's, by job and by count within its record.
    pub rooms: BTreeMap<(JobId, u32), Shared<Room>>,
    /// `Some` once a pass has found that nothing but room keeps the first job waiting.
    pub wish: Option<Wish>,
    /// As last published.
    pub blocked: Option<(JobId, PendingReason)>,
}

impl Line {
    pub fn first(&self) -> &Shared<Job> {
        self.members
            .values()
            .next()
            .expect("an empty line is removed")
    }

    pub fn after(&self, turn: Turn) -> Option<&Shared<Job>> {
        self.members
            .range((Bound::Excluded(turn), Bound::Unbounded))
            .next()
            .map(|(_, job)| job)
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    pub lines: BTreeMap<Shape, Line>,
    /// The milliseconds in which a job gains a point of priority, if it gains any, and only while it is eligible.
    point_of_age: Option<i64>,
}

impl Queue {
    pub fn under(policy: &Policy) -> Self {
        let settings = Some(&policy.priority).filter(|own| own.weighs() && !own.always_accrues);
        let point_of_age = settings.and_then(|own| {
            (i64::from(own.max_age_seconds) * 1000).checked_div(own.weights.age.into())
        });
        Self {
            point_of_age,
            ..Self::default()
        }
    }

    pub fn turn_of(&self, job: &Job) -> Turn {
        let task = job
            .array_task()
            .or_else(|| job.folded_tasks().and_then(TaskSet::first))
            .unwrap_or(0);
        let since = self.point_of_age.map(|point| {
            let is_late =
                |at: &Timestamp| job.spec.priority.is_none() && at.0 - job.submitted_at.0 >= point;
            job.eligible_at
                .max(job.standing.ages_from)
                .filter(is_late)
                .unwrap_or(job.submitted_at)
        });
        Turn {
            since,
            family: job.family(),
            task,
            id: job.id,
        }
    }

    /// Whether it is now first in its line.
    pub fn insert(&mut self, shape: Shape, job: &Shared<Job>) -> bool {
        let (turn, (members, rooms)) = (self.turn_of(job), Default::default());
        let empty = Line {
            members,
            place: None,
            prospect: None,
            rooms,
            wish: None,
            blocked: None,
        };
        let line = self.lines.entry(shape).or_insert(empty);
        line.members.insert(turn, job.clone());
        let is_first = line.first().id == job.id;
        line.place = line.place.filter(|_| !is_first);
        is_first
    }

    /// Whether it was first in its line.
    pub fn remove(&mut self, shape: Shape, job: &Job) -> bool {
        let turn = self.turn_of(job);
        let Some(line) = self.lines.get_mut(&shape) else {
            return false;
        };
        let was_first = line.first().id == job.id;
        line.members.remove(&turn);
        line.rooms.retain(|(id, _), _| *id != job.id);
        line.place = line.place.filter(|_| !was_first);
        if line.members.is_empty() {
            self.lines.remove(&shape);
        }
        was_first
    }

    /// For when the terms of associations or QOS may have changed.
    pub fn forget_wishes(&mut self) {
        self.lines.values_mut().for_each(|line| line.wish = None);
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Shared<Job>> {
        self.lines.values().flat_map(|line| line.members.values())
    }
}
