//! Times and counts what the engine's thread does. Only what has been saved is counted.

use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use slalom_model::{Ending, Job, Shared};
use slalom_protocol::{Cycles, microseconds};
use slalom_scheduler::{Activity, Conclusion, Scheduler};
use slalom_store::{Commit, Error, Store};

use super::job_log::JobLog;
use super::{Figures, Monitor};
use crate::controller::now;
use crate::engine::Engine;

/// A commit or a batch that takes longer is worth a warning, and makes its probe say "busy".
pub(super) const SLOW: Duration = Duration::from_millis(500);

pub(crate) struct Recorder {
    monitor: Arc<Monitor>,
    job_log: JobLog,
    /// What the present batch has done, and how long the scheduler took.
    unsaved: Option<(Activity, Duration)>,
    /// Whether the last batch that had a pass was cut short, so that the log says it only once.
    was_spinning: bool,
}

impl Recorder {
    pub fn new(monitor: Arc<Monitor>, engine: &Engine) -> Self {
        let logs_jobs_only_at_debug = engine.config().mode.logs_jobs_only_at_debug;
        Self {
            monitor,
            job_log: JobLog::new(engine.scheduler().view(), logs_jobs_only_at_debug),
            unsaved: None,
            was_spinning: false,
        }
    }

    pub fn begin_batch(&mut self) {
        self.monitor.figures().batch_began = Some(Instant::now());
    }

    pub fn conclude(&mut self, scheduler: &mut Scheduler) -> Conclusion {
        let began = Instant::now();
        let mut conclusion = scheduler.conclude();
        if conclusion.activity.is_spinning && !self.was_spinning {
            tracing::error!(
                "the scheduler's passes do not settle, so jobs may start late; please report this"
            );
        }
        if conclusion.activity.queue_length.is_some() {
            self.was_spinning = conclusion.activity.is_spinning;
        }
        self.unsaved = Some((take(&mut conclusion.activity), began.elapsed()));
        conclusion
    }

    pub fn commit(&mut self, store: &mut Store, commit: &Commit) -> Result<(), Error> {
        self.monitor.commit(store, commit)?;
        // A barrier saves nothing of the batch.
        if !commit.is_barrier
            && let Some((activity, took)) = self.unsaved.take()
        {
            self.monitor
                .figures()
                .count(&activity, &commit.changes.finished, took);
            self.job_log.note(activity, &commit.changes);
        }
        Ok(())
    }

    /// Writes the log only now that the answers and orders have gone, so that it delays none of
    /// them.
    pub fn end_batch(&mut self) {
        self.unsaved = None;
        self.job_log.write();
        let figures = &mut *self.monitor.figures();
        if let Some(began) = figures.batch_began.take() {
            figures.batches.record(began.elapsed());
        }
    }
}

impl Monitor {
    /// An empty commit writes nothing, so it says nothing about the store unless it is slow or
    /// fails.
    fn commit(&self, store: &mut Store, commit: &Commit) -> Result<(), Error> {
        let began = Instant::now();
        self.figures().commit_began = Some(began);
        let result = store.commit(commit);
        let took = began.elapsed();
        if took > SLOW {
            tracing::warn!(milliseconds = took.as_millis(), "a commit was slow");
        }
        let figures = &mut *self.figures();
        figures.commit_began = None;
        if !commit.is_empty() || took > SLOW {
            figures.commits.record(took);
        }
        match &result {
            Ok(()) if commit.is_empty() => {}
            Ok(()) => {
                figures.last_saved = Some((now(), took));
                figures.commit_failure = None;
            }
            Err(error) => {
                figures.failed_commits += 1;
                figures.commit_failure = Some(error.to_string());
                self.commit_failed.notify_one();
            }
        }
        result
    }
}

impl Figures {
    fn count(&mut self, activity: &Activity, finished: &[Shared<Job>], took: Duration) {
        let counts = &mut self.counts;
        counts.submitted += activity
            .submitted
            .iter()
            .map(|job| u64::from(job.count()))
            .sum::<u64>();
        counts.started += activity.started.len() as u64;
        counts.backfilled += activity.backfilled;
        counts.backfilled_components += activity.backfilled_components;
        self.ever_backfilled += activity.backfilled;
        for job in finished {
            let Some(outcome) = job.outcome() else {
                continue;
            };
            let jobs = u64::from(job.count());
            *self.ever_ended.entry(job.phase()).or_default() += jobs;
            match outcome.ending {
                Ending::Completed | Ending::Failed | Ending::TimedOut | Ending::OutOfMemory => {
                    counts.completed += jobs
                }
                Ending::Cancelled { .. } | Ending::DependencyFailed | Ending::MissedDeadline => {
                    counts.cancelled += jobs
                }
                Ending::LaunchFailed | Ending::NodeFailed { .. } => counts.failed += jobs,
                Ending::Requeued | Ending::Preempted | Ending::Resized => {}
            }
        }
        let Some(queue_length) = activity.queue_length else {
            return;
        };
        let add = |cycles: &mut Cycles, depth| {
            cycles.count += 1;
            cycles.last_at = Some(now());
            cycles.time.add(microseconds(took));
            cycles.depth.add(depth);
            cycles.queue_length.add(queue_length);
        };
        add(&mut counts.passes, activity.jobs_tried);
        if activity.plans > 0 {
            add(&mut counts.plannings, activity.plans);
        }
    }
}
