//! The times at which something happens to a job by itself: its `--begin` and `--deadline`, its
//! `--signal` warning, mail about its time limit, the limit itself, and the end of MinJobAge.
//!
//! A job has one timer, for the first of these. When that fires, whatever is due is done, and the
//! changed record gets the next timer.

use slalom_model::{
    Ending, Job, JobId, JobState, MailEvents, Outcome, PendingReason, Run, Shared, TimeLimit,
    Timestamp,
};

use crate::Scheduler;
use crate::preemption::cut_off_time;

/// A `--signal` warning waits until the job has run this long, so that a script can set its trap.
const EARLIEST_WARNING_SECONDS: i64 = 10;

/// What a job with no time limit is taken to need, to meet a deadline.
const LEAST_RUN_SECONDS: i64 = 60;

/// Each with the share of the time limit, in percent, at which it is sent.
const LIMIT_MAILS: [(u8, MailEvents); 3] = [
    (50, MailEvents::TIME_LIMIT_50),
    (80, MailEvents::TIME_LIMIT_80),
    (90, MailEvents::TIME_LIMIT_90),
];

struct LimitMail {
    at: Timestamp,
    percent: u8,
    event: MailEvents,
}

/// The last moment at which the job could start and still meet its deadline.
pub(crate) fn latest_start(job: &Job) -> Option<Timestamp> {
    let deadline = job.request.deadline?;
    let least_limit = job.request.least_time();
    let needed_seconds = least_limit.and_then(TimeLimit::seconds);
    Some(deadline.plus_seconds(-needed_seconds.unwrap_or(LEAST_RUN_SECONDS)))
}

/// When `--signal` is due: before the time limit, or before the end of the grace time or of the
/// reservation if that is sooner.
fn warning_time(job: &Job, run: &Run) -> Option<Timestamp> {
    if run.warned {
        return None;
    }
    let seconds_before = job.request.warning.as_ref()?.seconds_before;
    let ends_at = earliest([run.limit_reached_at(job.time_limit), cut_off_time(run)])?;
    let asked_for = ends_at.plus_seconds(-i64::from(seconds_before));
    let running_since = run.started_at.plus_seconds(run.suspended_seconds);
    Some(asked_for.max(running_since.plus_seconds(EARLIEST_WARNING_SECONDS)))
}

fn next_limit_mail(job: &Job, run: &Run) -> Option<LimitMail> {
    for (percent, event) in LIMIT_MAILS {
        if percent > run.mailed_percent && job.request.mail_events.contains(event) {
            let seconds_left = job.time_limit.seconds()? * i64::from(100 - percent) / 100;
            let at = run
                .limit_reached_at(job.time_limit)?
                .plus_seconds(-seconds_left);
            return Some(LimitMail { at, percent, event });
        }
    }
    None
}

fn earliest<const N: usize>(times: [Option<Timestamp>; N]) -> Option<Timestamp> {
    times.into_iter().flatten().min()
}

impl Scheduler {
    /// When the job has used its time limit and its OverTimeLimit.
    fn kill_time(&self, job: &Job, run: &Run) -> Option<Timestamp> {
        let partition = self.records.partition(&run.allocation.partition);
        let of_partition = partition.and_then(|partition| partition.over_time_limit);
        let over_seconds = of_partition
            .unwrap_or(self.policy.over_time_limit)
            .seconds()?;
        Some(
            run.limit_reached_at(job.time_limit)?
                .plus_seconds(over_seconds),
        )
    }

    /// When the record next needs looking at.
    ///
    /// The timer is removed by working this out again. So it depends on nothing but the record and
    /// what changes only with a `reindex`.
    pub(crate) fn wake_time(&self, job: &Job) -> Option<Timestamp> {
        match &job.state {
            JobState::Pending { reason, .. } => {
                let too_late = latest_start(job).map(|at| at.plus_seconds(1));
                if *reason == PendingReason::BeginTime {
                    earliest([job.request.begin, too_late])
                } else {
                    too_late
                }
            }
            JobState::Running { run } if run.suspended_since.is_some() => cut_off_time(run),
            JobState::Running { run } => earliest([
                self.kill_time(job, run),
                warning_time(job, run),
                next_limit_mail(job, run).map(|mail| mail.at),
                cut_off_time(run),
            ]),
            JobState::Completing { .. } => None,
            // MinJobAge=0 keeps ended jobs in memory for ever.
            JobState::Ended { outcome, .. } => match self.policy.min_job_age_seconds {
                0 => None,
                seconds => Some(outcome.at.plus_seconds(seconds.into())),
            },
        }
    }

    /// Does whatever is due for the job.
    pub(crate) fn wake_job(&mut self, id: JobId) {
        let Some(job) = self.records.jobs.get(&id).cloned() else {
            return;
        };
        match &job.state {
            JobState::Pending { .. } if latest_start(&job).is_some_and(|at| at < self.now) => {
                self.stop(job, Outcome::new(Ending::MissedDeadline, self.now), false);
            }
            JobState::Pending { .. } => self.put_pending(job),
            JobState::Running { run } => {
                let was_cut_off = self.cut_off_if_due(&job);
                if !was_cut_off && run.suspended_since.is_none() {
                    self.wake_running(job.clone(), run);
                }
            }
            JobState::Completing { .. } => {}
            JobState::Ended { .. } => self.forget_together(&job),
        }
    }

    fn wake_running(&mut self, job: Shared<Job>, run: &Run) {
        // The script may have finished in good time while its node could not say so. The return of
        // the node's agent wakes the job again.
        if job.runs_script()
            && run
                .batch_share()
                .is_some_and(|share| !self.nodes.is_up(&share.node))
        {
            return;
        }
        let now = self.now;
        if self.kill_time(&job, run).is_some_and(|at| at <= now) {
            self.stop(job, Outcome::new(Ending::TimedOut, now), false);
            return;
        }
        let mut changed = run.clone();
        if warning_time(&job, run).is_some_and(|at| at <= now) {
            changed.warned = true;
            self.send_warning(&job);
        }
        if let Some(mail) = next_limit_mail(&job, run)
            && mail.at <= now
        {
            changed.mailed_percent = mail.percent;
            self.mail(&job, mail.event);
        }
        if changed != *run {
            self.put_running(job, changed);
        }
    }
}
