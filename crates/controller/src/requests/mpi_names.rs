//! The names that MPI programs publish, by which the steps of a job find each other.
//!
//! They are kept in memory while their job runs, and a restart forgets them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use slalom_daemon::lock;
use slalom_model::{Attempt, Fault, JobState, Refusal, StepKey};
use slalom_pmi::PublishedNames;
use slalom_protocol::{NameReply, NameRequest};
use slalom_scheduler::{Caller, Operation, Snapshot, authorize};
use slalom_transport::Stream;
use tokio::sync::watch;
use tokio::time::timeout;

use super::follow::unless_gone;
use crate::controller::Controller;

/// For all of one user's jobs together.
const USER_LIMIT_BYTES: usize = 4 * PublishedNames::LIMIT_BYTES;

#[derive(Default)]
pub(crate) struct MpiNames(Mutex<HashMap<Attempt, NamesOfJob>>);

struct NamesOfJob {
    uid: u32,
    directory: PublishedNames,
    /// Changes whenever a name is published.
    published: watch::Sender<()>,
}

enum Served {
    Reply(NameReply),
    /// A look-up that waits for a name. It is tried again when this changes.
    NotYet(watch::Receiver<()>),
}

fn is_running(snapshot: &Snapshot, attempt: Attempt) -> bool {
    let Some(job) = snapshot.job(attempt.job) else {
        return false;
    };
    job.current_attempt() == attempt
        && matches!(
            job.state,
            JobState::Running { .. } | JobState::Completing { .. }
        )
}

impl Controller {
    pub(super) async fn serve_mpi_names(
        self: &Arc<Self>,
        caller: &Caller,
        step: StepKey,
        request: NameRequest,
        stream: &mut Stream,
    ) -> Result<NameReply, Refusal> {
        let job = self
            .snapshot()
            .job(step.attempt.job)
            .ok_or(Fault::INVALID_JOB)?;
        authorize(caller, Operation::UseJob(&job))?;
        // The components of a heterogeneous job share their names.
        let attempt = Attempt {
            job: job.leader(),
            ..step.attempt
        };
        let serving = async {
            loop {
                match self.try_to_serve(job.owner.uid, attempt, step, &request) {
                    Served::Reply(reply) => return reply,
                    Served::NotYet(mut published) => {
                        let _ = published.changed().await;
                    }
                }
            }
        };
        let limit = match request {
            NameRequest::Lookup {
                timeout_seconds: Some(seconds),
                ..
            } => Duration::from_secs(seconds.into()),
            _ => Duration::MAX,
        };
        let reply = unless_gone(stream, timeout(limit, serving)).await?;
        Ok(reply.unwrap_or(NameReply::TimedOut))
    }

    fn try_to_serve(
        self: &Arc<Self>,
        uid: u32,
        attempt: Attempt,
        step: StepKey,
        request: &NameRequest,
    ) -> Served {
        let snapshot = self.snapshot();
        let mut jobs = lock(&self.mpi_names.0);
        if !is_running(&snapshot, attempt) {
            return Served::Reply(NameReply::Unavailable);
        }
        let is_publish = matches!(request, NameRequest::Publish { .. });
        if is_publish {
            let of_user = jobs.values().filter(|names| names.uid == uid);
            let used_bytes: usize = of_user.map(|names| names.directory.size_bytes()).sum();
            if used_bytes >= USER_LIMIT_BYTES {
                return Served::Reply(NameReply::OverLimit);
            }
        }
        let names = jobs.entry(attempt).or_insert_with(|| {
            tokio::spawn(self.clone().forget_names_after(attempt));
            NamesOfJob {
                uid,
                directory: PublishedNames::default(),
                published: watch::Sender::new(()),
            }
        });
        let is_step_running = |step| snapshot.step(step).is_some();
        let reply = names.directory.serve(step, request, is_step_running);
        if is_publish {
            names.published.send_replace(());
        }
        match reply {
            Some(reply) => Served::Reply(reply),
            None => Served::NotYet(names.published.subscribe()),
        }
    }

    async fn forget_names_after(self: Arc<Self>, attempt: Attempt) {
        let mut snapshots = self.engine.snapshots.clone();
        let _ = snapshots
            .wait_for(|snapshot| !is_running(snapshot, attempt))
            .await;
        lock(&self.mpi_names.0).remove(&attempt);
    }
}
