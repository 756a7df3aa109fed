//! What the live jobs of each association and QOS hold now.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use slalom_model::accounting::{Amounts, NO_RESOURCE, NODE};
use slalom_model::{Allocation, Shared, TimeLimit, Timestamp};

/// How long a job without a time limit is taken to run.
const UNLIMITED_MINUTES: u64 = 365 * 24 * 60;
/// A QOS's UsageFactor is kept in thousandths.
const FACTOR_SCALE: i128 = 1000;
/// Larger amounts count as this, so that their product with a time and a factor cannot overflow.
const LARGEST_AMOUNT: u64 = 1 << 48;

/// Whether something is being counted, or taken out of the count again.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    Add,
    Remove,
}

impl Change {
    pub fn sign(self) -> i32 {
        match self {
            Self::Add => 1,
            Self::Remove => -1,
        }
    }

    pub fn apply(self, count: &mut u32) {
        *count = count.saturating_add_signed(self.sign());
    }
}

/// A set of jobs that a limit can be about. The numbers are ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum JobGroup {
    /// With all the associations below it.
    Association(u32),
    Qos(u32),
    UserInQos {
        qos: u32,
        uid: u32,
    },
    AccountInQos {
        qos: u32,
        account: u32,
    },
}

/// What one running job holds, and until when.
pub(super) struct HeldResources<'a> {
    pub amounts: Amounts,
    pub allocation: &'a Allocation,
    pub ends_at: Timestamp,
    pub usage_factor: f64,
}

/// The two sums from which the time left of one resource follows, at any moment.
///
/// The sum of `amount * (end - now)` over some jobs is `amount_times_end - amount * now`. Amounts
/// are scaled by each job's usage factor. Whole numbers make taking a job out exact.
#[derive(Clone, Copy, Default, PartialEq)]
struct TimeLeft {
    amount_times_end: i128,
    amount: i128,
}

/// What the jobs of one [`JobGroup`] hold.
#[derive(Clone, Default, PartialEq)]
pub(super) struct InUse {
    /// Pending or running.
    pub submitted_jobs: u64,
    pub running_jobs: u64,
    /// Shared with earlier snapshots until a job starts or ends.
    resources: Shared<ResourcesInUse>,
}

#[derive(Clone, Default, PartialEq)]
struct ResourcesInUse {
    amounts: BTreeMap<String, i128>,
    time_left: BTreeMap<String, TimeLeft>,
    /// A node counts once, however many of the group's jobs share it.
    jobs_by_node: OrdMap<Arc<str>, u32>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct InUseByGroup(OrdMap<JobGroup, InUse>);

impl InUseByGroup {
    /// `None` if the group has no live jobs.
    pub fn get(&self, group: JobGroup) -> Option<&InUse> {
        self.0.get(&group)
    }

    /// Those that have live jobs.
    pub fn groups(&self) -> impl Iterator<Item = JobGroup> {
        self.0.keys().copied()
    }

    /// Counts one record, which stands for `jobs` jobs, in each of the groups.
    pub fn count(
        &mut self,
        groups: &BTreeSet<JobGroup>,
        jobs: u32,
        held: Option<&HeldResources>,
        change: Change,
    ) {
        let sign = i64::from(change.sign());
        for group in groups {
            let in_use = self.0.entry(*group).or_default();
            in_use.submitted_jobs = in_use
                .submitted_jobs
                .saturating_add_signed(sign * i64::from(jobs));
            if let Some(held) = held {
                in_use.running_jobs = in_use.running_jobs.saturating_add_signed(sign);
                in_use.resources.edit().count(held, change);
            }
            if in_use.submitted_jobs == 0 {
                self.0.remove(group);
            }
        }
    }
}

impl InUse {
    /// The names of the resources of which some are held.
    pub fn resource_names(&self) -> impl Iterator<Item = &str> {
        self.resources.amounts.keys().map(String::as_str)
    }

    pub fn amount(&self, resource: &str) -> u64 {
        if resource == NODE {
            return self.resources.jobs_by_node.len() as u64;
        }
        let amount = self.resources.amounts.get(resource).copied().unwrap_or(0);
        amount.try_into().unwrap_or(u64::MAX)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        self.resources.jobs_by_node.keys().map(|name| &**name)
    }

    pub fn is_on(&self, node: &str) -> bool {
        self.resources.jobs_by_node.contains_key(node)
    }

    /// The resource times the minutes that each job has left. For `NO_RESOURCE`, just the minutes.
    pub fn minutes_left(&self, resource: &str, now: Timestamp) -> u64 {
        let Some(sums) = self.resources.time_left.get(resource) else {
            return 0;
        };
        let scaled_seconds = sums.amount_times_end - sums.amount * i128::from(now.seconds());
        let minutes = scaled_seconds.max(0) / (60 * FACTOR_SCALE);
        minutes.try_into().unwrap_or(u64::MAX)
    }
}

impl ResourcesInUse {
    fn count(&mut self, held: &HeldResources, change: Change) {
        let sign = i128::from(change.sign());
        for (resource, count) in held.amounts.iter() {
            update(&mut self.amounts, resource, |amount| {
                *amount += sign * i128::from(count);
            });
        }

        let factor = (held.usage_factor * FACTOR_SCALE as f64).round() as i128;
        for (resource, count) in held.amounts.iter().chain([(NO_RESOURCE, 1)]) {
            let amount = sign * i128::from(count.min(LARGEST_AMOUNT)) * factor;
            update(&mut self.time_left, resource, |sums| {
                sums.amount += amount;
                sums.amount_times_end += amount * i128::from(held.ends_at.seconds());
            });
        }

        for share in &held.allocation.nodes {
            let node = share.node.as_str();
            let jobs = self.jobs_by_node.entry(node.into()).or_default();
            change.apply(jobs);
            if *jobs == 0 {
                self.jobs_by_node.remove(node);
            }
        }
    }
}

/// Changes one entry, and removes it if it comes back to zero.
fn update<V: Default + PartialEq>(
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

/// A time limit in whole minutes, as limits and priorities count it.
pub(super) fn minutes_of(limit: TimeLimit) -> u64 {
    match limit.seconds() {
        Some(seconds) => seconds.unsigned_abs().div_ceil(60),
        None => UNLIMITED_MINUTES,
    }
}
