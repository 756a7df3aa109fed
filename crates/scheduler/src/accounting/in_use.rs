//! What the live jobs of each association and QOS hold now.

use std::collections::{BTreeMap, BTreeSet};

use slalom_model::accounting::{Amounts, Consumption, NO_RESOURCE, NODE};
use slalom_model::{Allocation, Job, TimeLimit, Timestamp};

use crate::Scheduler;

/// What a job without a time limit counts as having left when it starts.
const UNLIMITED_MINUTES: u64 = 365 * 24 * 60;

/// A set of jobs that some limit could be about, by ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    Association(u32),
    Qos(u32),
    UserInQos { qos: u32, uid: u32 },
    AccountInQos { qos: u32, account: u32 },
}

/// What one running job holds.
pub(super) struct Holding<'a> {
    pub amounts: Amounts,
    pub allocation: &'a Allocation,
    pub ends_at: Timestamp,
    pub usage_factor: f64,
}

/// Amounts (in thousandths) times the seconds at which they are given back, and the amounts alone. What is left at any
/// moment follows from the two, and whole numbers make taking a job out exact.
#[derive(Clone, Copy, Default, PartialEq)]
struct Line {
    by_end: i128,
    amount: i128,
}

#[derive(Default, PartialEq)]
pub(super) struct Tally {
    pub submitted: u64,
    pub running: u64,
    held: BTreeMap<String, i128>,
    /// How many of the jobs are on each. A node counts once, however many share it.
    pub nodes: BTreeMap<String, i128>,
    lines: BTreeMap<String, Line>,
}

#[derive(Default, PartialEq)]
pub(super) struct Tallies(BTreeMap<Scope, Tally>);

/// An entry that comes back to nothing is removed.
fn change<V: Default + PartialEq>(
    map: &mut BTreeMap<String, V>,
    key: &str,
    change: impl FnOnce(&mut V),
) {
    let value = match map.get_mut(key) {
        Some(value) => value,
        None => map.entry(key.to_owned()).or_default(),
    };
    change(value);
    if *value == V::default() {
        map.remove(key);
    }
}

impl Tally {
    pub fn held(&self, resource: &str) -> u64 {
        match resource {
            NODE => self.nodes.len() as u64,
            _ => self
                .held
                .get(resource)
                .map_or(0, |count| (*count).try_into().unwrap_or(u64::MAX)),
        }
    }

    /// The resource times the minutes that each job has left. With no resource, just the minutes.
    pub fn minutes_left(&self, resource: &str, now: Timestamp) -> u64 {
        let line = self.lines.get(resource).copied().unwrap_or_default();
        ((line.by_end - line.amount * i128::from(now.seconds())).max(0) / 60_000)
            .try_into()
            .unwrap_or(u64::MAX)
    }

    pub fn consumption(&self, now: Timestamp) -> Consumption {
        let each = |value: &dyn Fn(&str) -> u64| {
            Amounts(
                self.held
                    .keys()
                    .map(|own| (own.clone(), value(own)))
                    .collect(),
            )
        };
        let (held, minutes_left) = (
            each(&|own| self.held(own)),
            each(&|own| self.minutes_left(own, now)),
        );
        Consumption {
            submitted: self.submitted,
            running: self.running,
            held,
            minutes_left,
            ..Consumption::default()
        }
    }

    fn hold(&mut self, holding: &Holding, sign: i128) {
        let thousandths = (holding.usage_factor * 1000.0).round() as i128;
        for (resource, count) in holding.amounts.iter() {
            change(&mut self.held, resource, |held| {
                *held += sign * i128::from(count)
            });
        }
        for (resource, count) in holding.amounts.iter().chain([(NO_RESOURCE, 1)]) {
            let amount = sign * i128::from(count.min(1 << 48)) * thousandths;
            change(&mut self.lines, resource, |line| {
                line.amount += amount;
                line.by_end += amount * i128::from(holding.ends_at.seconds());
            });
        }
        holding
            .allocation
            .nodes
            .iter()
            .for_each(|share| change(&mut self.nodes, &share.node, |jobs| *jobs += sign));
    }
}

impl Tallies {
    pub fn get(&self, scope: Scope) -> Option<&Tally> {
        self.0.get(&scope)
    }

    pub fn count(
        &mut self,
        scopes: &BTreeSet<Scope>,
        jobs: u32,
        holding: Option<&Holding>,
        arriving: bool,
    ) {
        let sign: i64 = if arriving { 1 } else { -1 };
        for scope in scopes {
            let tally = self.0.entry(*scope).or_default();
            tally.submitted = tally
                .submitted
                .saturating_add_signed(sign * i64::from(jobs));
            if let Some(holding) = holding {
                tally.running = tally.running.saturating_add_signed(sign);
                tally.hold(holding, sign.into());
            }
            if tally.submitted == 0 {
                self.0.remove(scope);
            }
        }
    }
}

pub(super) fn amounts_held(job: &Job) -> Option<Amounts> {
    Some(Amounts::of(&job.allocated()?, &job.allocation()?.licenses))
}

pub(super) fn minutes_of(limit: TimeLimit) -> u64 {
    limit.seconds().map_or(UNLIMITED_MINUTES, |seconds| {
        seconds.unsigned_abs().div_ceil(60)
    })
}

impl Scheduler {
    /// A waiting job counts in those of all its partitions.
    pub(super) fn scopes_of(&self, job: &Job) -> BTreeSet<Scope> {
        job.partitions()
            .iter()
            .flat_map(|partition| self.terms(job, partition).scopes())
            .collect()
    }

    pub(super) fn holding_of<'a>(&self, job: &'a Job) -> Option<Holding<'a>> {
        let run = job.run()?;
        let ends_at = run
            .started_at
            .plus_seconds(run.suspended_seconds + minutes_of(job.time_limit) as i64 * 60);
        let usage_factor = self.qos_of(job).map_or(1.0, |qos| qos.usage_factor());
        Some(Holding {
            amounts: amounts_held(job)?,
            allocation: &run.allocation,
            ends_at,
            usage_factor,
        })
    }
}
