//! The adaptive policy: a job's merit, from what its owner's earlier jobs did.
//!
//! A second of waiting adds 1/run to a job's slowdown, and a job keeps others waiting in proportion to its area. So
//! jobs go in order of the first over the second (Smith's rule), raised by how far each has been slowed already.
//! Run times are guessed from the owner's last jobs, and only for the order: plans still go by time limits.
//! The constants were tuned once, on three public traces and on the same traces at other loads.

use std::collections::{BTreeMap, VecDeque};

use slalom_model::{Job, TimeLimit, Timestamp};

/// After this long a job goes ahead of all that have waited less.
const OVERDUE_SECONDS: i64 = 66 * 3600;
/// No other job may keep the oldest from starting once it has waited this long.
const PROMISED_SECONDS: i64 = 72 * 3600;
/// A job that is likely to run no longer is worth keeping CPUs idle for.
const BRIEF_SECONDS: f64 = 200.0;
/// As in bounded slowdown, a shorter run counts as this long.
const SHORTEST_SECONDS: f64 = 10.0;
/// What stands in for the limit of a job that has none.
const NOMINAL_LIMIT_SECONDS: i64 = 86_400;

/// How much the latest job counts in an average.
const RECENCY: f64 = 0.6;
/// How much jobs of the same size and limit count, beside all of the owner's.
const LIKENESS: f64 = 0.7;
const KINDS_REMEMBERED: usize = 64;

/// The powers of urgency, run time, CPUs and slowdown so far.
const POWERS: [f64; 4] = [1.5, -0.3, -1.0, 2.0];
/// Merit is a logarithm. This many points of priority make up for a factor of e.
const POINTS: f64 = 1000.0;

#[derive(Clone, Copy)]
struct Habit {
    /// The mean of 1/run, which a few quick failures raise far more than they lower the mean run.
    urgency: f64,
    share_of_limit: f64,
}

impl Habit {
    const NEWCOMER: Self = Self {
        urgency: 0.01,
        share_of_limit: 0.3,
    };

    fn towards(self, other: Self, weight: f64) -> Self {
        let mix = |own: f64, other: f64| own + weight * (other - own);
        Self {
            urgency: mix(self.urgency, other.urgency),
            share_of_limit: mix(self.share_of_limit, other.share_of_limit),
        }
    }
}

type Kind = (u32, TimeLimit);

struct Person {
    overall: Habit,
    /// The latest first.
    by_kind: VecDeque<(Kind, Habit)>,
}

/// Kept in memory only: an average forgets within a few jobs anyway.
#[derive(Default)]
pub(crate) struct Habits(BTreeMap<u32, Person>);

fn kind(job: &Job) -> Kind {
    (job.requested.cpus, job.spec.time_limit.unwrap_or_default())
}

fn limit_seconds(job: &Job) -> f64 {
    job.time_limit
        .seconds()
        .unwrap_or(NOMINAL_LIMIT_SECONDS)
        .max(1) as f64
}

pub(crate) fn waiting_since(job: &Job) -> Timestamp {
    job.eligible_at.unwrap_or(job.submitted_at)
}

fn is_overdue(job: &Job, now: Timestamp) -> bool {
    waiting_since(job).plus_seconds(OVERDUE_SECONDS) <= now
}

/// By when the oldest job is to start. An overdue one is first in line anyway.
pub(crate) fn promised_start(oldest: &Job, now: Timestamp) -> Option<Timestamp> {
    (!is_overdue(oldest, now)).then(|| waiting_since(oldest).plus_seconds(PROMISED_SECONDS))
}

impl Habits {
    pub fn learn(&mut self, ended: &Job, now: Timestamp) {
        let seconds = ended.elapsed_seconds(now) as f64;
        let seen = Habit {
            urgency: 1.0 / seconds.max(SHORTEST_SECONDS),
            share_of_limit: seconds / limit_seconds(ended),
        };
        let person = self.0.entry(ended.owner.uid).or_insert(Person {
            overall: seen,
            by_kind: VecDeque::new(),
        });
        person.overall = person.overall.towards(seen, RECENCY);
        let known = person
            .by_kind
            .iter()
            .position(|(own, _)| *own == kind(ended));
        let before = known
            .and_then(|index| person.by_kind.remove(index))
            .map_or(seen, |(_, habit)| habit);
        person
            .by_kind
            .push_front((kind(ended), before.towards(seen, RECENCY)));
        person.by_kind.truncate(KINDS_REMEMBERED);
    }

    fn expected(&self, job: &Job) -> Habit {
        let Some(person) = self.0.get(&job.owner.uid) else {
            return Habit::NEWCOMER;
        };
        let wanted = kind(job);
        let alike = person.by_kind.iter().find(|(own, _)| *own == wanted);
        alike.map_or(person.overall, |(_, alike)| {
            person.overall.towards(*alike, LIKENESS)
        })
    }

    /// Points of priority.
    pub fn merit(&self, job: &Job, now: Timestamp) -> i64 {
        let waited = now.seconds() - waiting_since(job).seconds();
        if is_overdue(job, now) {
            return (1 << 40) + waited;
        }
        let (habit, limit) = (self.expected(job), limit_seconds(job));
        let run = (habit.share_of_limit * limit).max(SHORTEST_SECONDS);
        let factors = [
            habit.urgency.max(1.0 / limit),
            run,
            job.requested.cpus.max(1).into(),
            1.0 + waited as f64 / run,
        ];
        (factors
            .iter()
            .zip(POWERS)
            .map(|(factor, power)| factor.ln() * power)
            .sum::<f64>()
            * POINTS) as i64
    }

    /// Draining nodes for a long job costs more than it saves, until that job is overdue.
    pub fn deserves_plan(&self, job: &Job, now: Timestamp) -> bool {
        is_overdue(job, now)
            || self.expected(job).urgency.max(1.0 / limit_seconds(job)) > 1.0 / BRIEF_SECONDS
    }
}
