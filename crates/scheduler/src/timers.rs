//! What happens when time passes. There is no tick: the driver sleeps until [`Scheduler::next_wake`].

use slalom_model::{
    Ending, Job, JobId, JobState, Link, MailEvents, Outcome, PendingReason, Run, Shared, Step,
    StepKey, TimeLimit, Timestamp,
};

use crate::Scheduler;
use crate::preemption::cut_off_time;

/// A `--signal` warning is not sent until the job has run for this long, so that a script can set its trap.
const EARLIEST_WARNING_SECONDS: i64 = 10;

const MAILED_SHARES: [(u8, MailEvents); 3] = [
    (50, MailEvents::TIME_LIMIT_50),
    (80, MailEvents::TIME_LIMIT_80),
    (90, MailEvents::TIME_LIMIT_90),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    Job(JobId),
    Step(StepKey),
    Silence(usize),
    /// It only wakes the driver, whose conclusion makes the forecast.
    Forecast,
    /// A reservation begins, ends or has been idle for too long.
    Calendar,
    /// A job may start without anything else having changed.
    Pass,
    /// It only wakes the driver, whose conclusion reviews the triggers.
    Trigger,
    /// Priorities and budgets are due to be looked at.
    AccountingPeriod,
}

impl Timer {
    /// When the step reaches its time limit. `None` while its clock is stopped.
    pub fn of_step(step: &Step) -> Option<(Timestamp, Self)> {
        if step.suspended_since.is_some() || step.ending.is_some() {
            return None;
        }
        let seconds = step.spec.as_ref()?.time_limit?.seconds()?;
        Some((
            step.started_at
                .plus_seconds(seconds + step.suspended_seconds),
            Self::Step(step.key),
        ))
    }
}

/// The last moment at which the job could start and still meet its deadline.
pub(crate) fn latest_start(job: &Job) -> Option<Timestamp> {
    let needed = job
        .spec
        .time_min
        .or(job.spec.time_limit)
        .and_then(TimeLimit::seconds)
        .unwrap_or(60);
    Some(job.spec.deadline?.plus_seconds(-needed))
}

/// When `--signal` is due: before the time limit, or the end of the grace time or the reservation if that is sooner.
fn warning_time(job: &Job, run: &Run) -> Option<Timestamp> {
    let before = job
        .spec
        .warning
        .as_ref()
        .filter(|_| !run.warned)?
        .seconds_before;
    let ends_at = run
        .limit_reached_at(job.time_limit)
        .into_iter()
        .chain(cut_off_time(run))
        .min()?;
    let due = ends_at.plus_seconds(-i64::from(before));
    Some(
        due.max(
            run.started_at
                .plus_seconds(EARLIEST_WARNING_SECONDS + run.suspended_seconds),
        ),
    )
}

fn next_mail(job: &Job, run: &Run) -> Option<(Timestamp, u8, MailEvents)> {
    let is_due = |(percent, event): &(u8, MailEvents)| {
        *percent > run.mailed_percent && job.spec.mail_events.contains(*event)
    };
    let (percent, event) = MAILED_SHARES.into_iter().find(is_due)?;
    let left = job.time_limit.seconds()? * i64::from(100 - percent) / 100;
    Some((
        run.limit_reached_at(job.time_limit)?.plus_seconds(-left),
        percent,
        event,
    ))
}

impl Scheduler {
    /// The clock never goes back, whatever the host's does.
    pub fn advance(&mut self, now: Timestamp) {
        self.now = self.now.max(now);
        while self.next_timer().is_some_and(|at| at <= self.now) {
            match self.index.timers.pop_first().map(|(_, timer)| timer) {
                Some(Timer::Job(id)) => self.wake_job(id),
                Some(Timer::Step(key)) => self.end_step(key, &Ending::TimedOut),
                Some(Timer::Calendar) => self.advance_reservations(),
                Some(Timer::Pass) => self.needs_pass = true,
                Some(Timer::Silence(index)) => self.give_up_on_silent(index),
                Some(Timer::AccountingPeriod) => self.run_accounting_period(),
                Some(Timer::Trigger | Timer::Forecast) | None => {}
            }
        }
    }

    /// When something will next be due, if no event comes before.
    pub fn next_wake(&self) -> Option<Timestamp> {
        let times = [self.next_timer(), self.dependencies.next_wake()];
        times.into_iter().flatten().min()
    }

    fn next_timer(&self) -> Option<Timestamp> {
        self.index.timers.first().map(|(at, _)| *at)
    }

    fn kill_time(&self, job: &Job, run: &Run) -> Option<Timestamp> {
        let partition = self
            .records
            .partition(&run.allocation.partition)
            .and_then(|partition| partition.over_time_limit);
        let grace = partition.unwrap_or(self.policy.over_time_limit).seconds()?;
        Some(run.limit_reached_at(job.time_limit)?.plus_seconds(grace))
    }

    /// When the record next needs looking at. It depends on nothing that changes without a `reindex`.
    pub(crate) fn wake_time(&self, job: &Job) -> Option<Timestamp> {
        match &job.state {
            JobState::Pending { reason, .. } => {
                let begin = job
                    .spec
                    .begin
                    .filter(|_| *reason == PendingReason::BeginTime);
                begin
                    .into_iter()
                    .chain(latest_start(job).map(|at| at.plus_seconds(1)))
                    .min()
            }
            JobState::Running { run } if run.suspended_since.is_none() => {
                let mail = next_mail(job, run).map(|(at, ..)| at);
                [
                    self.kill_time(job, run),
                    warning_time(job, run),
                    mail,
                    cut_off_time(run),
                ]
                .into_iter()
                .flatten()
                .min()
            }
            JobState::Running { run } => cut_off_time(run),
            JobState::Completing { .. } => None,
            JobState::Ended { outcome, .. } => Some(self.policy.min_job_age_seconds)
                .filter(|age| *age > 0)
                .map(|age| outcome.at.plus_seconds(age.into())),
        }
    }

    pub(crate) fn wake_job(&mut self, id: JobId) {
        let Some(job) = self.records.jobs.get(&id).cloned() else {
            return;
        };
        match &job.state {
            JobState::Pending { .. } if latest_start(&job).is_some_and(|at| at < self.now) => {
                self.stop(job, Outcome::new(Ending::MissedDeadline, self.now), false);
            }
            JobState::Pending { .. } => self.put_pending(job),
            JobState::Running { .. } if self.cut_off_if_due(&job) => {}
            JobState::Running { run } if run.suspended_since.is_none() => {
                self.wake_running(job.clone(), run)
            }
            JobState::Running { .. } | JobState::Completing { .. } => {}
            JobState::Ended { .. } => self.forget_together(&job),
        }
    }

    fn wake_running(&mut self, mut job: Shared<Job>, run: &Run) {
        // The script may have finished in good time while its node could not say so. Its agent's return wakes the job.
        if job.runs_script() && !self.nodes.is_up(&run.allocation.nodes[0].node) {
            return;
        }
        let is_due = |at: Timestamp| at <= self.now;
        if self.kill_time(&job, run).is_some_and(is_due) {
            return self.stop(job, Outcome::new(Ending::TimedOut, self.now), false);
        }
        let warns = warning_time(&job, run).is_some_and(is_due);
        let mail = next_mail(&job, run).filter(|(at, ..)| is_due(*at));
        let mut run = run.clone();
        if warns {
            run.warned = true;
            self.send_warning(&job);
        }
        if let Some((_, percent, event)) = mail {
            run.mailed_percent = percent;
            self.mail(&job, event);
        }
        if warns || mail.is_some() {
            job.edit().state = JobState::Running { run: run.into() };
            self.put(job);
        }
    }

    fn silence_ends_at(&self, index: usize) -> Option<Timestamp> {
        let (Link::Unknown { since } | Link::Silent { since }) = self.nodes.get(index).node.link
        else {
            return None;
        };
        Some(self.policy.node_timeout_seconds)
            .filter(|seconds| *seconds > 0)
            .map(|seconds| since.plus_seconds(seconds.into()))
    }

    pub(crate) fn watch_silence(&mut self, index: usize) {
        self.index.timers.extend(
            self.silence_ends_at(index)
                .map(|at| (at, Timer::Silence(index))),
        );
    }

    pub(crate) fn unwatch_silence(&mut self, index: usize) {
        if let Some(at) = self.silence_ends_at(index) {
            self.index.timers.remove(&(at, Timer::Silence(index)));
        }
    }
}
