//! What time alone changes: ages, fair shares and budgets. They are looked at once every PriorityCalcPeriod, and only
//! while there is a job that they could matter to.

use std::collections::BTreeMap;
use std::sync::Arc;

use slalom_model::accounting::{Association, Measure, Shareholder, UsedBy};
use slalom_model::{Ending, Job, JobState, Outcome, Shared, Timestamp};

use crate::Scheduler;
use crate::accounting::limits::in_force::Bound;
use crate::timers::Timer;

/// While nothing waits there is no order to disturb, so a new job is ranked by figures no older than this.
const FRESH_SECONDS: u32 = 5;

#[derive(Default)]
pub(super) struct Schedule {
    /// As of the last conclusion.
    jobs_wait: bool,
    timer: Option<Timestamp>,
}

impl Scheduler {
    fn next_review(&self, is_idle: bool) -> Timestamp {
        let seconds =
            self.policy
                .priority
                .period_seconds
                .min(if is_idle { FRESH_SECONDS } else { u32::MAX });
        self.view.ranking.at.plus_seconds(seconds.into())
    }

    fn time_matters_to_the_queue(&self) -> bool {
        let (settings, books) = (&self.policy.priority, &self.books);
        let shifts =
            settings.weighs() && (settings.weights.age > 0 || settings.weights.fair_share > 0);
        books.queued > 0
            && (shifts || books.has_budgets || books.has_run_minutes || books.has_thresholds)
    }

    fn budgets_can_run_out(&self) -> bool {
        self.books.has_budgets && self.books.running > 0 && !self.policy.enforce.safe
    }

    /// Before a pass.
    pub(crate) fn review_if_due(&mut self) {
        if self.time_matters_to_the_queue()
            && self.next_review(!self.books.review.jobs_wait) <= self.now
        {
            self.review();
        }
    }

    /// After the last pass of a batch.
    pub(crate) fn schedule_review(&mut self) {
        if let Some(at) = self.books.review.timer.take() {
            self.index.timers.remove(&(at, Timer::Review));
        }
        let timer = (self.time_matters_to_the_queue() || self.budgets_can_run_out())
            .then(|| self.next_review(false));
        self.books.review = Schedule {
            jobs_wait: self.books.queued > 0,
            timer,
        };
        self.index
            .timers
            .extend(timer.map(|at| (at, Timer::Review)));
    }

    pub(crate) fn review(&mut self) {
        if self.budgets_can_run_out() {
            self.end_jobs_over_budget();
        }
        if self.books.has_accrual_limits && self.policy.priority.weights.age > 0 {
            self.limit_accrual();
        }
        self.rank_anew();
    }

    pub(super) fn rank_anew(&mut self) {
        self.view.ranking = Arc::new(self.ranking_now());
        if self.books.are_kept {
            self.rerank();
            self.index.queue.forget_wishes();
            self.needs_pass = true;
        }
    }

    fn end_jobs_over_budget(&mut self) {
        let decay = self.decay();
        let running = self
            .view
            .jobs
            .values()
            .filter(|job| matches!(job.state, JobState::Running { .. }));
        let over_budget = |job: &Shared<Job>| {
            let rates = self.charge_for(job)?.rates;
            let is_spent = |bound: &Bound| {
                let spent = bound
                    .budget()
                    .map(|meter| self.books.ledger.reading(meter, bound.resource, decay) / 60.0);
                spent.is_some_and(|spent| spent >= bound.value as f64)
                    && rates.get(bound.resource) > Some(&0.0)
            };
            let bound = self
                .terms(job, &job.allocation()?.partition)
                .bounds()
                .into_iter()
                .find(is_spent)?;
            Some((job.id, format!("{} is used up", bound.source())))
        };
        for (id, cause) in running.filter_map(over_budget).collect::<Vec<_>>() {
            let outcome = Outcome {
                explanation: Some(cause),
                ..Outcome::new(Ending::TimedOut, self.now)
            };
            self.stop(self.view.jobs[&id].clone(), outcome, false);
        }
    }

    /// Only so many of the oldest eligible jobs go on ageing. The others begin to when their turn comes.
    fn limit_accrual(&mut self) {
        let is_eligible = |job: &&Shared<Job>| {
            job.is_pending() && job.eligible_at.is_some_and(|at| at <= self.now)
        };
        let mut waiting: Vec<_> = self
            .view
            .jobs
            .values()
            .filter(is_eligible)
            .cloned()
            .collect();
        waiting.sort_by_key(|job| (job.eligible_at.max(job.standing.ages_from), job.id));
        let mut ageing = BTreeMap::new();
        for mut job in waiting {
            let Some(partition) = job.admitted().partitions.first() else {
                continue;
            };
            let bounds = self.terms(&job, partition).bounds().into_iter();
            let is_full = |bound: Bound| {
                bound.limit.measure() == Measure::Accruing
                    && bound.scope.is_some_and(|scope| {
                        ageing.get(&scope).copied().unwrap_or(0) >= bound.value
                    })
            };
            let is_barred = bounds.into_iter().any(is_full);
            if !is_barred {
                self.scopes_of(&job)
                    .into_iter()
                    .for_each(|scope| *ageing.entry(scope).or_insert(0_u64) += 1);
            }
            if is_barred != (job.standing.ages_from == Some(Timestamp::NEVER)) {
                job.edit().standing.ages_from = Some(if is_barred {
                    Timestamp::NEVER
                } else {
                    self.now
                });
                self.put(job);
            }
        }
    }

    /// In the order of the tree. Usage is as of now, and fair shares are those that rank the queue.
    pub fn shareholders(&mut self, is_wanted: impl Fn(&Association) -> bool) -> Vec<Shareholder> {
        if self.next_review(!self.books.review.jobs_wait) <= self.now {
            self.review();
        }
        if self.view.ranking.shares.is_empty() {
            let shares = self.fair_shares();
            Arc::make_mut(&mut self.view.ranking).shares = shares;
        }
        let directory = &self.view.directory;
        let holder = |(_, own): (usize, &Association)| Shareholder {
            association: directory.associations[&own.key].clone(),
            share: self
                .view
                .ranking
                .shares
                .get(&own.id)
                .copied()
                .unwrap_or_default(),
            consumption: self.consumption(UsedBy::Association(own.id)),
        };
        directory
            .tree()
            .into_iter()
            .filter(|(_, own)| is_wanted(own))
            .map(holder)
            .collect()
    }
}
