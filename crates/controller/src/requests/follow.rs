//! Requests that wait: each new snapshot is looked at, and what has changed is sent, so that no command has to poll.

use std::sync::Arc;
use std::time::Duration;

use slalom_model::{Fault, Job, JobId, JobRef, Progress, Refusal, Shared};
use slalom_protocol::Reply;
use slalom_scheduler::{Caller, Operation, Snapshot, authorize};
use slalom_transport::Stream;
use slalom_transport::async_frame;
use tokio::io::AsyncReadExt;
use tokio::sync::watch;

use crate::controller::Controller;

/// An array's progress is reported no more often than this.
const PROGRESS_PAUSE: Duration = Duration::from_millis(50);

/// One command's view of the snapshots. Its methods fail once the command has gone.
pub(crate) struct Follower<'a> {
    snapshots: watch::Receiver<Arc<Snapshot>>,
    pub stream: &'a mut Stream,
}

impl Follower<'_> {
    pub fn latest(&mut self) -> Arc<Snapshot> {
        self.snapshots.borrow_and_update().clone()
    }

    pub async fn send(&mut self, reply: Reply) -> Result<(), Refusal> {
        send(self.stream, reply).await
    }

    pub async fn changed(&mut self) -> Result<(), Refusal> {
        unless_gone(self.stream, self.snapshots.changed())
            .await?
            .map_err(|_| Fault::UNREACHABLE.into())
    }
}

/// One of a stream of replies.
pub(crate) async fn send(stream: &mut Stream, reply: Reply) -> Result<(), Refusal> {
    async_frame::send(stream, &reply)
        .await
        .map_err(|_| Fault::UNREACHABLE.into())
}

pub(crate) async fn unless_gone<T>(
    stream: &mut Stream,
    event: impl Future<Output = T>,
) -> Result<T, Refusal> {
    crate::connections::intake::give_up_turn();
    tokio::select! {
        value = event => Ok(value),
        // A command sends nothing after its request, so this is the end of the connection.
        _ = stream.read_u8() => Err(Fault::UNREACHABLE.into()),
    }
}

impl Controller {
    pub(crate) fn follower<'a>(&self, stream: &'a mut Stream) -> Follower<'a> {
        Follower {
            snapshots: self.snapshots.clone(),
            stream,
        }
    }

    pub(crate) async fn job_anywhere(
        &self,
        snapshot: &Snapshot,
        id: JobId,
    ) -> Result<Shared<Job>, Refusal> {
        match snapshot.job(id) {
            Some(job) => Ok(job),
            None => Ok(self.find_anywhere(id.into()).await?.swap_remove(0)),
        }
    }

    pub(crate) async fn wait(&self, job: JobRef, stream: &mut Stream) -> Result<Reply, Refusal> {
        let (mut follower, mut sent) = (self.follower(stream), None);
        loop {
            let progress = match follower.latest().progress(&job) {
                Some(progress) if !(progress.is_over() && job.tasks.is_some()) => progress,
                // Some of what it names may have left memory.
                _ => Snapshot::progress_of(
                    self.find_anywhere(job.clone())
                        .await?
                        .iter()
                        .map(|job| &**job),
                    &job,
                ),
            };
            if progress.is_over() {
                return Ok(Reply::Progress(progress));
            }
            if sent.replace(progress) != Some(progress) {
                follower.send(Reply::Progress(progress)).await?;
                let Progress {
                    pending, running, ..
                } = progress;
                if pending + running > 1 {
                    tokio::time::sleep(PROGRESS_PAUSE).await;
                }
            }
            follower.changed().await?;
        }
    }

    pub(crate) async fn attend(
        self: &Arc<Self>,
        caller: &Caller,
        id: JobId,
        is_relayed: bool,
        stream: &mut Stream,
    ) -> Result<Reply, Refusal> {
        let mut follower = self.follower(stream);
        let mut job = self.job_anywhere(&follower.latest(), id).await?;
        authorize(caller, Operation::UseJob(&job))?;
        let _present = self.note_attendant(&job, is_relayed);
        while !job.is_ended() {
            follower.send(Reply::Job(job.clone())).await?;
            let sent = job.clone();
            while job.is(&sent) || job == sent {
                follower.changed().await?;
                job = self.job_anywhere(&follower.latest(), id).await?;
            }
        }
        Ok(Reply::Job(job))
    }
}
