//! Requests that wait for a job. Each looks at every new snapshot and sends what has changed, so
//! that no command has to poll.
//!
//! A slow command skips snapshots rather than queueing them, so nothing piles up for it.

use std::sync::Arc;
use std::time::Duration;

use slalom_model::{Fault, JobId, JobRef, Progress, Refusal};
use slalom_protocol::{Reply, frame};
use slalom_scheduler::{Caller, Operation, Snapshot, authorize};
use slalom_transport::Stream;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;

use super::history::{Attempts, never_existed};
use crate::connections::intake::release_request_permits;
use crate::controller::Controller;

/// An array's progress is reported no more often than this.
const PROGRESS_PAUSE: Duration = Duration::from_millis(50);

/// One command's view of the snapshots. Its methods fail once the command has gone.
pub(super) struct Follower<'a> {
    snapshots: watch::Receiver<Arc<Snapshot>>,
    stream: &'a mut Stream,
}

impl Follower<'_> {
    pub fn latest(&mut self) -> Arc<Snapshot> {
        self.snapshots.borrow_and_update().clone()
    }

    pub async fn send(&mut self, reply: Reply) -> Result<(), Refusal> {
        send(self.stream, reply).await
    }

    /// Waits for a snapshot newer than the last that [`Self::latest`] gave.
    pub async fn changed(&mut self) -> Result<(), Refusal> {
        let changed = unless_gone(self.stream, self.snapshots.changed()).await?;
        changed.map_err(|_| Fault::UNREACHABLE.into())
    }
}

/// Sends one of a stream of replies.
pub(super) async fn send(stream: &mut Stream, reply: Reply) -> Result<(), Refusal> {
    send_frame(stream, &frame::encode(&reply)).await
}

pub(super) async fn send_frame(stream: &mut Stream, frame: &[u8]) -> Result<(), Refusal> {
    stream.write_all(frame).await.or(Err(Fault::UNREACHABLE))?;
    stream.flush().await.or(Err(Fault::UNREACHABLE))?;
    Ok(())
}

/// Waits for an event, but fails if the command goes away first. The wait can take days, so the
/// user's other requests go ahead meanwhile.
pub(super) async fn unless_gone<T>(
    stream: &mut Stream,
    event: impl Future<Output = T>,
) -> Result<T, Refusal> {
    release_request_permits();
    tokio::select! {
        value = event => Ok(value),
        // A command sends nothing after its request, so this is the end of the connection.
        _ = stream.read_u8() => Err(Fault::UNREACHABLE.into()),
    }
}

impl Controller {
    pub(super) fn follower<'a>(&self, stream: &'a mut Stream) -> Follower<'a> {
        Follower {
            snapshots: self.engine.snapshots.clone(),
            stream,
        }
    }

    /// Reports a job's or an array's progress until it is over, for `sbatch --wait` and swait.
    pub(super) async fn wait(
        &self,
        caller: &Caller,
        job: JobRef,
        stream: &mut Stream,
    ) -> Result<Reply, Refusal> {
        self.check_visible(caller, job.clone()).await?;
        let mut follower = self.follower(stream);
        let mut last_sent = None;
        loop {
            let in_memory = follower.latest().progress(&job);
            let progress = match in_memory {
                // If only some tasks are named, others of them may have left memory.
                Some(progress) if !progress.is_over() || job.tasks.is_none() => progress,
                _ => self.progress_from_history(&job).await?,
            };
            if progress.is_over() {
                return Ok(Reply::Progress(progress));
            }
            if last_sent != Some(progress) {
                follower.send(Reply::Progress(progress)).await?;
                last_sent = Some(progress);
                if progress.pending + progress.running > 1 {
                    tokio::time::sleep(PROGRESS_PAUSE).await;
                }
            }
            follower.changed().await?;
        }
    }

    async fn progress_from_history(&self, wanted: &JobRef) -> Result<Progress, Refusal> {
        let mut attempts = self.last_attempts_of(wanted);
        let mut total = Progress::default();
        while !attempts.is_finished() {
            let page;
            (attempts, page) = self.read_on(attempts, Attempts::next_page).await?;
            let part = Snapshot::progress_of(page.iter().map(|job| &**job), wanted);
            total.pending += part.pending;
            total.running += part.running;
            total.succeeded += part.succeeded;
            total.failed += part.failed;
            total.worst_exit = total.worst_exit.worst(part.worst_exit);
        }
        if total == Progress::default() {
            return Err(never_existed(wanted));
        }
        Ok(total)
    }

    /// Sends a job's record whenever it changes, until it has ended. srun and salloc hold this open
    /// for as long as they live.
    pub(super) async fn attend(
        self: &Arc<Self>,
        caller: &Caller,
        id: JobId,
        relayed_by: Option<&str>,
        stream: &mut Stream,
    ) -> Result<Reply, Refusal> {
        let mut follower = self.follower(stream);
        let mut job = self.job_anywhere(&follower.latest(), id).await?;
        authorize(caller, Operation::UseJob(&job))?;
        let _connected = self.interactive_command_connected(&job, relayed_by);
        while !job.is_ended() {
            let last_sent = job.clone();
            follower.send(Reply::Job(job.clone())).await?;
            while job.is(&last_sent) || job == last_sent {
                follower.changed().await?;
                job = self.job_anywhere(&follower.latest(), id).await?;
            }
        }
        Ok(Reply::Job(job))
    }
}
