//! The order of the queue: by partition tier, then priority, then submission.

use std::cmp::Reverse;

use slalom_config::Strategy;
use slalom_model::Job;

use crate::Scheduler;
use crate::queue::Place;

impl Scheduler {
    /// The higher goes first. The queue keeps it for the first job of each shape until [`Self::rerank`].
    pub(crate) fn priority_of(&self, job: &Job) -> i64 {
        let priority = job
            .spec
            .priority
            .or_else(|| self.view.weighted_priority(job));
        let priority = priority.map_or(1 - i64::from(job.spec.nice), i64::from);
        priority.min(job.spec.priority_ceiling.map_or(i64::MAX, i64::from))
    }

    /// For when something other than a job's own record has changed its priority.
    pub(crate) fn rerank(&mut self) {
        self.index
            .queue
            .lines
            .values_mut()
            .for_each(|line| line.place = None);
        self.needs_pass = true;
    }

    pub(crate) fn learn_from(&mut self, ended: &Job) {
        if self.policy.strategy == Strategy::Adaptive && ended.run().is_some() {
            self.habits.learn(ended, self.now);
        }
    }

    pub(crate) fn place_of(&self, job: &Job) -> Place {
        let merit = if self.policy.strategy == Strategy::Adaptive {
            self.habits.merit(job, self.now)
        } else {
            0
        };
        let priority = Reverse(self.priority_of(job) + merit);
        let tier = Reverse((job.admitted().reservation.is_some(), self.tier_of(job)));
        Place {
            tier,
            priority,
            turn: self.index.queue.turn_of(job),
        }
    }
}
