//! Ends the job of an srun or salloc that has gone without giving it back.
//!
//! The command holds a connection for as long as it lives. When that breaks, the job is cancelled: at once if the
//! connection was straight from this host, and otherwise after time enough for an agent or the controller to restart.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use slalom_daemon::lock;
use slalom_model::{Job, JobId, JobKind};
use tokio::task::AbortHandle;

use crate::controller::Controller;
use crate::engine::Engine;

/// Unless InactiveLimit is set.
const RETURN_WITHIN: Duration = Duration::from_secs(60);
const ARRIVE_WITHIN: Duration = Duration::from_secs(20);

enum Presence {
    /// Through this many connections.
    Present(u32),
    /// With the task that will cancel the job.
    Expected(AbortHandle),
}

#[derive(Default)]
pub(crate) struct Attendance(Mutex<HashMap<JobId, Presence>>);

/// Counts as the job's attendant until it is dropped.
pub(crate) struct Attendant {
    controller: Arc<Controller>,
    job: JobId,
    grace: Duration,
}

impl Controller {
    /// After a restart.
    pub(crate) fn expect_attendants(self: &Arc<Self>) {
        let snapshot = self.snapshot();
        let attended = snapshot
            .records()
            .filter(|job| job.spec.kind == JobKind::Attended);
        for job in attended.filter(|job| !job.is_ended() && !job.is_follower()) {
            lock(&self.attendance.0).insert(job.id, self.count_down(job.id, self.time_to_return()));
        }
    }

    pub(crate) fn expect_attendant(self: &Arc<Self>, job: &Job) {
        if job.spec.kind == JobKind::Attended {
            lock(&self.attendance.0)
                .entry(job.id)
                .or_insert_with(|| self.count_down(job.id, ARRIVE_WITHIN));
        }
    }

    pub(crate) fn note_attendant(
        self: &Arc<Self>,
        job: &Job,
        is_relayed: bool,
    ) -> Option<Attendant> {
        if job.spec.kind != JobKind::Attended {
            return None;
        }
        let mut all = lock(&self.attendance.0);
        let others = match all.remove(&job.id) {
            Some(Presence::Present(count)) => count,
            Some(Presence::Expected(countdown)) => {
                countdown.abort();
                0
            }
            None => 0,
        };
        all.insert(job.id, Presence::Present(others + 1));
        Some(Attendant {
            controller: self.clone(),
            job: job.id,
            grace: if is_relayed {
                self.time_to_return()
            } else {
                Duration::ZERO
            },
        })
    }

    fn time_to_return(&self) -> Duration {
        match self.config().policy.launching.absence_seconds {
            0 => RETURN_WITHIN,
            seconds => Duration::from_secs(seconds.into()),
        }
    }

    fn count_down(self: &Arc<Self>, job: JobId, grace: Duration) -> Presence {
        let controller = self.clone();
        let countdown = tokio::spawn(async move {
            tokio::time::sleep(grace).await;
            let abandon = move |engine: &mut Engine| {
                engine.scheduler.abandon(job);
                Ok(())
            };
            while controller.decide(abandon).await.is_err() {
                tokio::time::sleep(ARRIVE_WITHIN).await;
            }
            lock(&controller.attendance.0).remove(&job);
        });
        Presence::Expected(countdown.abort_handle())
    }
}

impl Drop for Attendant {
    fn drop(&mut self) {
        let is_live = self
            .controller
            .snapshot()
            .job(self.job)
            .is_some_and(|job| !job.is_ended());
        let mut all = lock(&self.controller.attendance.0);
        match all.remove(&self.job) {
            Some(Presence::Present(count)) if count > 1 => {
                drop(all.insert(self.job, Presence::Present(count - 1)))
            }
            _ if is_live => {
                drop(all.insert(self.job, self.controller.count_down(self.job, self.grace)))
            }
            _ => {}
        }
    }
}
