//! Compares what a job would take with each limit, given what other jobs hold and have used.

use slalom_model::accounting::{LimitScope, Measure, NODE, Payer, QosFlag};
use slalom_model::{Job, PendingReason};

use super::in_force::LimitInForce;
use super::wanted::{Wanted, amount_of};
use crate::accounting::in_use::{InUse, InUseByGroup, minutes_of};
use crate::accounting::job_association::JobAssociation;
use crate::accounting::usage::Decay;
use crate::cluster::ClusterView;

pub(in crate::accounting) struct ExceededLimit<'a> {
    pub limit: LimitInForce<'a>,
    /// How much of what it counts is taken already.
    pub in_use: u64,
    /// How much more the job asks for.
    pub asked: u64,
}

impl ExceededLimit<'_> {
    pub(super) fn pending_reason(&self) -> PendingReason {
        PendingReason::Limit(self.limit.reason())
    }
}

/// The other jobs that count against a limit.
#[derive(Clone, Copy)]
pub(in crate::accounting) enum OtherJobs<'a> {
    /// To ask whether the job could start even alone.
    None,
    Running,
    /// Those that run, and these that are about to start with the job.
    RunningAnd(&'a InUseByGroup),
}

/// What the other jobs in one limit's group hold.
#[derive(Clone, Copy, Default)]
struct GroupUse<'a> {
    running: Option<&'a InUse>,
    starting: Option<&'a InUse>,
}

impl<'a> GroupUse<'a> {
    fn sum(self, measure: impl Fn(&InUse) -> u64) -> u64 {
        let running = self.running.map_or(0, &measure);
        running.saturating_add(self.starting.map_or(0, &measure))
    }

    fn is_on(self, node: &str) -> bool {
        self.running.is_some_and(|jobs| jobs.is_on(node))
            || self.starting.is_some_and(|jobs| jobs.is_on(node))
    }

    /// The nodes of the starting jobs that none of the running ones is on.
    fn new_nodes(self) -> impl Iterator<Item = &'a str> {
        let nodes = self.starting.into_iter().flat_map(InUse::nodes);
        nodes.filter(move |node| !self.running.is_some_and(|jobs| jobs.is_on(node)))
    }

    fn nodes(self) -> impl Iterator<Item = &'a str> {
        let running = self.running.into_iter().flat_map(InUse::nodes);
        running.chain(self.new_nodes())
    }

    fn node_count(self) -> u64 {
        self.running.map_or(0, |jobs| jobs.amount(NODE)) + self.new_nodes().count() as u64
    }
}

/// Minutes of a resource, times the usage factor of the job's QOS.
fn charged(minutes: u64, association: &JobAssociation) -> u64 {
    (minutes as f64 * association.usage_factor()).ceil() as u64
}

/// What a budget must have left for these minutes of a resource.
fn needed_of_budget(minutes: u64, association: &JobAssociation) -> u64 {
    if association.has_flag(QosFlag::UsageFactorSafe) {
        charged(minutes, association)
    } else {
        minutes
    }
}

impl ClusterView<'_> {
    /// The first limit that the job would exceed by starting.
    pub(in crate::accounting) fn first_exceeded_limit<'a>(
        &self,
        association: &JobAssociation<'a>,
        wanted: &Wanted,
        others: OtherJobs,
    ) -> Option<ExceededLimit<'a>> {
        for limit in association.limits() {
            let Some((in_use, asked)) = self.in_use_and_asked(association, &limit, wanted, others)
            else {
                continue;
            };
            let is_exceeded = if limit.kind.measure() == Measure::LeastResources {
                asked < limit.value
            } else {
                asked > 0 && in_use.saturating_add(asked) > limit.value
            };
            if is_exceeded {
                return Some(ExceededLimit {
                    limit,
                    in_use,
                    asked,
                });
            }
        }
        None
    }

    /// The same before the job is placed, going by its request.
    pub(super) fn first_limit_exceeded_by_request<'a>(
        &self,
        job: &Job,
        association: &JobAssociation<'a>,
        partition: &str,
    ) -> Option<ExceededLimit<'a>> {
        let mut wanted = self.wanted_by_request(job, partition);
        let exceeded = self.first_exceeded_limit(association, &wanted, OtherJobs::Running)?;
        if exceeded.limit.kind.measure() != Measure::LeastResources {
            return Some(exceeded);
        }
        // Placing a job costs much more than this check, so it is done only for one that falls short.
        wanted.likely_amounts = self.amounts_when_empty(job, partition).unwrap_or_default();
        self.first_exceeded_limit(association, &wanted, OtherJobs::Running)
    }

    /// The first budget that the job would overspend by itself, in the time that it asks for.
    ///
    /// A job that names no time limit asks for no more than the budget allows.
    pub(in crate::accounting) fn first_budget_too_small<'a>(
        &self,
        job: &Job,
        association: &JobAssociation<'a>,
        partition: &str,
    ) -> Option<ExceededLimit<'a>> {
        let minutes = minutes_of(job.request.time_limit?);
        let amounts = self.amounts_in(partition, &job.admitted.totals, job);
        for limit in association.limits() {
            let resource_minutes = amount_of(&amounts, limit.resource).saturating_mul(minutes);
            let asked = needed_of_budget(resource_minutes, association);
            if limit.kind.is_budget() && asked > limit.value {
                return Some(ExceededLimit {
                    limit,
                    in_use: 0,
                    asked,
                });
            }
        }
        None
    }

    /// How much of what the limit counts is in use, and how much more the job asks for. `None` for
    /// a limit that does not keep jobs from starting.
    fn in_use_and_asked(
        &self,
        association: &JobAssociation,
        limit: &LimitInForce,
        wanted: &Wanted,
        others: OtherJobs,
    ) -> Option<(u64, u64)> {
        let resource = limit.resource;
        let amount = amount_of(&wanted.amounts, resource);
        let minutes = amount.saturating_mul(wanted.minutes);
        let group = self.group_use(limit, others);
        let minutes_left = || group.sum(|jobs| jobs.minutes_left(resource, self.now));

        if let Some(payer) = limit.budget() {
            let used = self.minutes_used(payer, resource) as u64;
            if !self.policy.enforce.safe {
                // The job starts while anything is left, and is ended when that runs out.
                return Some((used, amount.min(1)));
            }
            let promised = used.saturating_add(minutes_left());
            return Some((promised, needed_of_budget(minutes, association)));
        }
        Some(match limit.kind.measure() {
            Measure::Submitted | Measure::Accruing | Measure::Threshold => return None,
            // As in Slurm, MaxJobs=0 holds a job back, and DenyOnLimit does not refuse it.
            Measure::Running
                if matches!(others, OtherJobs::None)
                    && association.has_flag(QosFlag::DenyOnLimit) =>
            {
                return None;
            }
            Measure::Running => (group.sum(|jobs| jobs.running_jobs), 1),
            Measure::Wall | Measure::Minutes => (0, minutes),
            Measure::MinutesLeft => (minutes_left(), charged(minutes, association)),
            Measure::ResourcesOnOneNode => (0, wanted.on_one_node.get(resource)),
            Measure::LeastResources => (0, amount.max(wanted.likely_amounts.get(resource))),
            Measure::Resources if resource == NODE && limit.kind.scope() != LimitScope::Job => {
                let in_use = group.node_count();
                let needs_sharing = in_use + amount > limit.value;
                (
                    in_use,
                    amount - self.shared_nodes(group, wanted, needs_sharing),
                )
            }
            Measure::Resources => (group.sum(|jobs| jobs.amount(resource)), amount),
        })
    }

    fn group_use<'a>(&'a self, limit: &LimitInForce, others: OtherJobs<'a>) -> GroupUse<'a> {
        let Some(group) = limit.group else {
            return GroupUse::default();
        };
        let starting = match others {
            OtherJobs::None => return GroupUse::default(),
            OtherJobs::Running => None,
            OtherJobs::RunningAnd(starting) => starting.get(group),
        };
        GroupUse {
            running: self.accounting().in_use.get(group),
            starting,
        }
    }

    /// How many of the job's nodes the group is on already. Those cost it nothing more.
    ///
    /// Before the job is placed, that is every node of the group's with a free CPU. They are looked
    /// for only if the job `needs_sharing` to stay within the limit.
    fn shared_nodes(&self, group: GroupUse, wanted: &Wanted, needs_sharing: bool) -> u64 {
        if let Some(allocation) = wanted.allocation {
            let shares = allocation.nodes.iter();
            return shares.filter(|share| group.is_on(&share.node)).count() as u64;
        }
        if !needs_sharing {
            return 0;
        }
        group
            .nodes()
            .filter_map(|name| self.nodes.find(name))
            .filter(|&index| !self.nodes.get(index).free.cpus.is_empty())
            .take(wanted.amounts.get(NODE) as usize)
            .count() as u64
    }

    pub(super) fn minutes_used(&self, payer: Payer, resource: &str) -> f64 {
        let decay = Decay::new(&self.policy.priority, self.now);
        self.accounting().usage.minutes(payer, resource, decay)
    }
}
