//! Whether starting a job would pass a limit.
//!
//! A job is checked twice: by its request before it is placed, and by what it would really be given, which can be
//! more, just before it starts.

mod explain;
pub(super) mod in_force;

use std::borrow::Cow;

use slalom_model::accounting::{Amounts, BILLING, Extent, Measure, NO_RESOURCE, NODE, QosFlag};
use slalom_model::{Allocation, Job, Partition, PendingReason, Shared, TimeLimit, Totals};

use crate::Scheduler;
use crate::accounting::in_use::{Holding, Tallies, Tally, minutes_of};
use crate::accounting::limits::in_force::{Bound, Terms};
use crate::planning::Applicant;

/// What a job would take.
pub(super) struct Ask<'a> {
    amounts: Amounts,
    on_one_node: Amounts,
    minutes: u64,
    allocation: Option<&'a Allocation>,
}

pub(super) struct Breach<'a> {
    pub bound: Bound<'a>,
    pub in_use: u64,
    pub asked: u64,
}

/// The other jobs that count.
#[derive(Clone, Copy)]
pub(super) enum Company<'a> {
    Nobody,
    /// Those that run, and these that are about to start with it.
    Running(&'a Tallies),
}

impl Breach<'_> {
    fn pending(&self) -> PendingReason {
        PendingReason::Limit(self.bound.reason())
    }
}

impl Scheduler {
    /// In thousandths. `None` if the partition bills by CPUs.
    pub(crate) fn billed(&self, partition: &str, totals: &Totals, job: &Job) -> Option<u64> {
        let weights = &self.partition(partition)?.billing_weights;
        let amounts = || Amounts::of(totals, &job.admitted().resources.licenses);
        (!weights.is_empty()).then(|| {
            (weights.billing(&amounts(), self.policy.priority.bills_largest) * 1000.0).round()
                as u64
        })
    }

    fn amounts_in(&self, partition: &str, totals: &Totals, job: &Job) -> Amounts {
        let mut amounts = Amounts::of(totals, &job.admitted().resources.licenses);
        let billing = self
            .billed(partition, totals, job)
            .map_or(totals.cpus.into(), |billed| billed / 1000);
        amounts.0.insert(BILLING.to_owned(), billing);
        amounts
    }

    pub(super) fn ask_by_request(&self, job: &Job, partition: &str) -> Ask<'static> {
        let amounts = self.amounts_in(partition, &job.requested, job);
        let nodes = u64::from(job.requested.nodes.max(1));
        // A job that may spread further could do with less on each node.
        let is_fixed = job
            .admitted()
            .resources
            .nodes
            .is_some_and(|range| range.max == job.requested.nodes)
            || (job.requested.tasks <= job.requested.nodes
                && job.admitted().resources.gres_per_job.is_empty());
        let each = amounts
            .iter()
            .filter(|_| is_fixed)
            .map(|(name, count)| (name.to_owned(), count.div_ceil(nodes)));
        let least_time = job
            .spec
            .time_min
            .or(job.spec.time_limit)
            .unwrap_or_else(|| self.limit_in(job, partition));
        Ask {
            on_one_node: Amounts(each.collect()),
            amounts,
            minutes: minutes_of(least_time),
            allocation: None,
        }
    }

    pub(super) fn ask_by_allocation<'a>(
        &self,
        job: &Job,
        allocation: &'a Allocation,
        limit: TimeLimit,
    ) -> Ask<'a> {
        let mut on_one_node = Amounts::default();
        for share in &allocation.nodes {
            for (resource, count) in self
                .amounts_in(&allocation.partition, &Totals::of([share]), job)
                .0
            {
                let most = on_one_node.0.entry(resource).or_default();
                *most = count.max(*most);
            }
        }
        let amounts = self.amounts_in(&allocation.partition, &allocation.totals(), job);
        Ask {
            amounts,
            on_one_node,
            minutes: minutes_of(limit),
            allocation: Some(allocation),
        }
    }

    /// The first limit that the job would pass by starting.
    pub(super) fn breach<'a>(
        &self,
        terms: &Terms<'a>,
        ask: &Ask,
        company: Company,
    ) -> Option<Breach<'a>> {
        terms.bounds().into_iter().find_map(|bound| {
            let tallies: Vec<&Tally> = match (company, bound.scope) {
                (Company::Running(starting), Some(scope)) => {
                    [self.books.tallies.get(scope), starting.get(scope)]
                        .into_iter()
                        .flatten()
                        .collect()
                }
                _ => Vec::new(),
            };
            let (in_use, asked) = self.weigh(terms, &bound, ask, &tallies, company)?;
            let is_passed = match bound.limit.measure() {
                Measure::LeastResources => asked < bound.value,
                _ => asked > 0 && in_use.saturating_add(asked) > bound.value,
            };
            is_passed.then_some(Breach {
                bound,
                in_use,
                asked,
            })
        })
    }

    /// The first budget that the job would overspend by itself, if it ran for the time that it asks for.
    /// A job that names no time limit asks for no more than the budget allows.
    pub(super) fn budget_too_small<'a>(
        &self,
        job: &Job,
        terms: &Terms<'a>,
        partition: &str,
    ) -> Option<Breach<'a>> {
        let minutes = minutes_of(job.spec.time_limit?);
        let amounts = self.amounts_in(partition, &job.requested, job);
        for bound in terms.bounds() {
            let amount = if bound.resource == NO_RESOURCE {
                1
            } else {
                amounts.get(bound.resource)
            };
            let mut asked = amount.saturating_mul(minutes);
            if terms.has(QosFlag::UsageFactorSafe) {
                asked = (asked as f64 * terms.usage_factor()).ceil() as u64;
            }
            if bound.budget().is_some() && asked > bound.value {
                return Some(Breach {
                    bound,
                    in_use: 0,
                    asked,
                });
            }
        }
        None
    }

    /// How much of what the limit counts is in use, and how much more the job wants. `None` if it is not about starting.
    fn weigh(
        &self,
        terms: &Terms,
        bound: &Bound,
        ask: &Ask,
        tallies: &[&Tally],
        company: Company,
    ) -> Option<(u64, u64)> {
        let resource = bound.resource;
        let amount = if resource == NO_RESOURCE {
            1
        } else {
            ask.amounts.get(resource)
        };
        let sum = |part: &dyn Fn(&Tally) -> u64| {
            tallies
                .iter()
                .fold(0_u64, |sum, own| sum.saturating_add(part(own)))
        };
        let minutes = amount.saturating_mul(ask.minutes);
        let charged = (minutes as f64 * terms.usage_factor()).ceil() as u64;
        let left = || sum(&|tally| tally.minutes_left(resource, self.now));
        if let Some(meter) = bound.budget() {
            let used = (self.books.ledger.reading(meter, resource, self.decay()) / 60.0) as u64;
            let needed = if terms.has(QosFlag::UsageFactorSafe) {
                charged
            } else {
                minutes
            };
            return Some(match company {
                _ if !self.policy.enforce.safe => (used, amount.min(1)),
                Company::Nobody => (used, needed),
                Company::Running(_) => (used.saturating_add(left()), needed),
            });
        }
        Some(match bound.limit.measure() {
            Measure::Submitted | Measure::Accruing | Measure::Threshold => return None,
            Measure::Running => (sum(&|tally| tally.running), 1),
            Measure::Wall | Measure::Minutes => (0, minutes),
            Measure::MinutesLeft => (left(), charged),
            Measure::ResourcesOnOneNode => (0, ask.on_one_node.get(resource)),
            Measure::LeastResources => (0, amount),
            Measure::Resources if resource == NODE && bound.limit.extent() != Extent::Job => {
                self.weigh_nodes(bound, ask, tallies)
            }
            Measure::Resources => (sum(&|tally| tally.held(resource)), amount),
        })
    }

    /// A node that the group is on already costs nothing more.
    fn weigh_nodes(&self, bound: &Bound, ask: &Ask, tallies: &[&Tally]) -> (u64, u64) {
        let has = |among: &[&Tally], node: &String| {
            among.iter().any(|tally| tally.nodes.contains_key(node))
        };
        let own = || {
            tallies.iter().enumerate().flat_map(|(at, tally)| {
                tally
                    .nodes
                    .keys()
                    .filter(move |node| !has(&tallies[..at], node))
            })
        };
        let in_use = if let [tally] = tallies {
            tally.nodes.len()
        } else {
            own().count()
        } as u64;
        let asked = ask.amounts.get(NODE);
        let shared = match ask.allocation {
            Some(allocation) => allocation
                .nodes
                .iter()
                .filter(|share| has(tallies, &share.node))
                .count(),
            None if in_use + asked <= bound.value => 0,
            None => {
                let slots = own()
                    .filter_map(|node| self.inventory.find(node))
                    .map(|index| self.inventory.slot(index));
                slots
                    .filter(|slot| !slot.free.cpus.is_empty())
                    .take(asked as usize)
                    .count()
            }
        };
        (in_use, asked - shared as u64)
    }

    /// What stands between the job and that partition, besides a limit.
    fn check_terms(&self, job: &Job, terms: &Terms) -> Result<(), PendingReason> {
        let association = terms.lineage.first().ok_or(PendingReason::InvalidAccount)?;
        if self.policy.enforce.qos {
            let qos = terms.own_qos.ok_or(PendingReason::InvalidQos)?;
            if !self
                .view
                .directory
                .allowed_qos(association)
                .contains(qos.name.as_str())
            {
                return Err(PendingReason::InvalidQos);
            }
        }
        let threshold = self
            .qos_of(job)
            .filter(|qos| self.books.has_thresholds && qos.has(QosFlag::EnforceUsageThreshold));
        match threshold.and_then(|qos| qos.usage_threshold) {
            Some(least) if self.view.ranking.fair_share(association.id) < least.0 => {
                Err(PendingReason::UsageThreshold)
            }
            _ => Ok(()),
        }
    }

    /// The applicant's partitions, without those where a limit holds it back.
    pub(crate) fn allowed_by_limits<'a>(
        &self,
        applicant: Applicant<'a>,
    ) -> Result<Cow<'a, [usize]>, PendingReason> {
        if !self.policy.enforce.associations {
            return Ok(Cow::Borrowed(applicant.partitions));
        }
        for follower in &applicant.jobs[1..] {
            self.within_limits(follower, self.open_partitions(follower)?)?;
        }
        self.within_limits(&applicant.jobs[0], applicant.partitions.to_vec())
            .map(Cow::Owned)
    }

    /// Whether what other jobs hold could keep this one out of the partition.
    pub(crate) fn is_under_limits(&self, job: &Job, partition: usize) -> bool {
        self.policy.enforce.limits
            && self
                .terms(job, &self.view.partitions[partition].name)
                .has_limits()
    }

    /// If that leaves no partition, it gives what is in the way in the first.
    fn within_limits(
        &self,
        job: &Job,
        mut partitions: Vec<usize>,
    ) -> Result<Vec<usize>, PendingReason> {
        let mut first = None;
        partitions.retain(|index| {
            let name = &self.view.partitions[*index].name;
            let terms = self.terms(job, name);
            let breach = || {
                self.breach(
                    &terms,
                    &self.ask_by_request(job, name),
                    Company::Running(&Tallies::default()),
                )
            };
            let reason = self.check_terms(job, &terms).err();
            let reason = reason.or_else(|| {
                (self.policy.enforce.limits && terms.has_limits())
                    .then(breach)?
                    .map(|breach| breach.pending())
            });
            first = first.take().or(reason.clone());
            reason.is_none()
        });
        first
            .filter(|_| partitions.is_empty())
            .map_or(Ok(partitions), Err)
    }

    /// For a job that is about to start, or for all the components of one.
    pub(crate) fn check_start(
        &self,
        jobs: &[Shared<Job>],
        given: &[Allocation],
        limits: &[TimeLimit],
    ) -> Result<(), PendingReason> {
        let mut starting = Tallies::default();
        for ((job, allocation), limit) in jobs
            .iter()
            .zip(given)
            .zip(limits)
            .filter(|_| self.policy.enforce.limits)
        {
            let (terms, ask) = (
                self.terms(job, &allocation.partition),
                self.ask_by_allocation(job, allocation, *limit),
            );
            if let Some(breach) = self.breach(&terms, &ask, Company::Running(&starting)) {
                return Err(breach.pending());
            }
            if jobs.len() > 1 {
                let (ends_at, usage_factor) = (
                    self.now.plus_seconds(ask.minutes as i64 * 60),
                    terms.usage_factor(),
                );
                let holding = Holding {
                    amounts: ask.amounts,
                    allocation,
                    ends_at,
                    usage_factor,
                };
                starting.count(
                    &terms.scopes().into_iter().collect(),
                    1,
                    Some(&holding),
                    true,
                );
            }
        }
        Ok(())
    }

    /// Whether a job that waits for resources may have them kept for it.
    pub(crate) fn may_reserve(&self, job: &Job) -> bool {
        let Some(partition) = job
            .admitted()
            .partitions
            .first()
            .filter(|_| self.books.are_kept)
        else {
            return true;
        };
        let terms = self.terms(job, partition);
        let is_unmet = |bound: &Bound| {
            bound.limit.measure() == Measure::Threshold
                && self.priority_of(job).max(1).unsigned_abs() < bound.value
        };
        !(terms.has(QosFlag::NoReserve)
            || (self.policy.enforce.limits && terms.bounds().iter().any(is_unmet)))
    }

    /// The partition's MaxTime, unless the job's QOS lifts that.
    pub(crate) fn max_time_in(&self, job: &Job, partition: &Partition) -> TimeLimit {
        let is_lifted = self.books.is_stored
            && self
                .qos_of(job)
                .is_some_and(|qos| qos.has(QosFlag::PartitionTimeLimit));
        if is_lifted {
            TimeLimit::Unlimited
        } else {
            partition.max_time
        }
    }

    /// What the job gets if it names no time limit, and what a longer one is cut to if it has `--time-min`.
    pub(crate) fn longest_time(&self, job: &Job, partition: &Partition) -> TimeLimit {
        let by_limits = self
            .policy
            .enforce
            .limits
            .then(|| self.minutes_allowed(job, &partition.name))
            .flatten();
        let by_limits =
            by_limits.map(|minutes| TimeLimit::Minutes(minutes.clamp(1, u32::MAX.into()) as u32));
        match by_limits {
            None if job.spec.time_limit.is_none() => partition.max_time,
            _ => by_limits
                .unwrap_or_default()
                .min(self.max_time_in(job, partition)),
        }
    }

    fn minutes_allowed(&self, job: &Job, partition: &str) -> Option<u64> {
        let (terms, amounts) = (
            self.terms(job, partition),
            self.amounts_in(partition, &job.requested, job),
        );
        let is_open = job.spec.time_limit.is_none();
        let allowed = |bound: &Bound| {
            let amount = if bound.resource == NO_RESOURCE {
                1
            } else {
                amounts.get(bound.resource)
            };
            let minutes = match (bound.budget(), bound.limit.measure()) {
                (None, Measure::Wall | Measure::Minutes) => bound.value,
                (None, Measure::MinutesLeft) if is_open => {
                    (bound.value as f64 / terms.usage_factor().max(1.0)) as u64
                }
                (Some(meter), _) if is_open && self.policy.enforce.safe => {
                    let used = self
                        .books
                        .ledger
                        .reading(meter, bound.resource, self.decay())
                        / 60.0;
                    (bound.value as f64 - used) as u64
                }
                _ => return None,
            };
            minutes.checked_div(amount)
        };
        terms.bounds().iter().filter_map(allowed).min()
    }
}
