//! The names that MPI programs publish. They are kept in memory while their job runs, and a restart forgets them.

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

use crate::controller::Controller;
use crate::requests::follow::unless_gone;

/// For all of one user's jobs together.
const USER_LIMIT_BYTES: usize = 4 * PublishedNames::LIMIT_BYTES;

#[derive(Default)]
pub(crate) struct Names(Mutex<HashMap<Attempt, OfJob>>);

struct OfJob {
    uid: u32,
    directory: PublishedNames,
    published: watch::Sender<()>,
}

fn is_running(snapshot: &Snapshot, attempt: Attempt) -> bool {
    let job = snapshot
        .job(attempt.job)
        .filter(|job| job.current_attempt() == attempt);
    job.is_some_and(|job| {
        matches!(
            job.state,
            JobState::Running { .. } | JobState::Completing { .. }
        )
    })
}

impl Controller {
    pub(crate) async fn serve_names(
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
                match self.try_names(job.owner.uid, attempt, step, &request) {
                    Ok(reply) => return reply,
                    Err(mut published) => _ = published.changed().await,
                }
            }
        };
        let patience = match request {
            NameRequest::Lookup {
                timeout_seconds: Some(seconds),
                ..
            } => Duration::from_secs(seconds.into()),
            _ => Duration::MAX,
        };
        Ok(unless_gone(stream, tokio::time::timeout(patience, serving))
            .await?
            .unwrap_or(NameReply::TimedOut))
    }

    /// A lookup that must wait is given what to wait on.
    fn try_names(
        self: &Arc<Self>,
        uid: u32,
        attempt: Attempt,
        step: StepKey,
        request: &NameRequest,
    ) -> Result<NameReply, watch::Receiver<()>> {
        let (snapshot, mut all) = (self.snapshot(), lock(&self.names.0));
        if !is_running(&snapshot, attempt) {
            return Ok(NameReply::Unavailable);
        }
        let is_publish = matches!(request, NameRequest::Publish { .. });
        let held_bytes = all
            .values()
            .filter(|job| job.uid == uid)
            .map(|job| job.directory.size_bytes());
        if is_publish && held_bytes.sum::<usize>() >= USER_LIMIT_BYTES {
            return Ok(NameReply::OverLimit);
        }
        let own = all.entry(attempt).or_insert_with(|| {
            tokio::spawn(self.clone().forget_names_after(attempt));
            OfJob {
                uid,
                directory: PublishedNames::default(),
                published: watch::Sender::new(()),
            }
        });
        let reply = own
            .directory
            .serve(step, request, |step| snapshot.step(step).is_some());
        is_publish.then(|| own.published.send_replace(()));
        reply.ok_or_else(|| own.published.subscribe())
    }

    async fn forget_names_after(self: Arc<Self>, attempt: Attempt) {
        let _ = self
            .snapshots
            .clone()
            .wait_for(|snapshot| !is_running(snapshot, attempt))
            .await;
        lock(&self.names.0).remove(&attempt);
    }
}
