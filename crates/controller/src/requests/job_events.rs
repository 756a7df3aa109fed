//! The stream of jobs that have changed. Each commit's records go into one ring, which all readers share, so the
//! engine's cost and the memory held depend neither on how many readers there are nor on how slow they are.

use std::sync::Arc;

use slalom_model::{Changes, Job, Refusal, Shared};
use slalom_protocol::{Listing, Reply};
use slalom_scheduler::{Caller, Operation, Private, Snapshot, authorize};
use slalom_transport::Stream;
use tokio::sync::broadcast;

use crate::controller::Controller;
use crate::requests::follow::{send, unless_gone};

/// A reader that falls this many batches behind is told so, and dropped.
const BATCHES_LIMIT: usize = 1024;
const JOBS_IN_A_BATCH: usize = 256;

type Batch = Arc<[Shared<Job>]>;

/// It has no ring while nobody reads.
#[derive(Default)]
pub(crate) struct JobFeed(Option<broadcast::Sender<Batch>>);

impl JobFeed {
    fn subscribe(&mut self) -> broadcast::Receiver<Batch> {
        self.0
            .get_or_insert_with(|| broadcast::Sender::new(BATCHES_LIMIT))
            .subscribe()
    }

    /// The end of a requeued attempt comes before the record of the next.
    pub fn publish(&mut self, changes: &Changes, snapshot: &Snapshot) {
        self.0.take_if(|ring| ring.receiver_count() == 0);
        let Some(ring) = &self.0 else { return };
        let live = changes.live.iter().filter_map(|job| snapshot.job(job.id));
        let changed: Vec<_> = changes.finished.iter().cloned().chain(live).collect();
        changed
            .chunks(JOBS_IN_A_BATCH)
            .for_each(|batch| drop(ring.send(batch.into())));
    }
}

impl Controller {
    pub(crate) async fn follow_jobs(
        &self,
        mut caller: Caller,
        stream: &mut Stream,
    ) -> Result<Reply, Refusal> {
        let mut batches = self
            .decide(|engine| Ok(engine.job_feed.subscribe()))
            .await?;
        send(
            stream,
            Reply::Jobs(Listing {
                about: self.about(&self.snapshot()),
                ..Listing::default()
            }),
        )
        .await?;
        while let Ok(batch) = unless_gone(stream, batches.recv()).await? {
            // PrivateData may have been set since the stream began, or the caller's level taken away.
            caller.rights = self.rights_of(&caller, caller.is_operator()).await?;
            let is_shown =
                |job: &&Shared<Job>| authorize(&caller, Operation::See(Private::Job(job))).is_ok();
            let shown: Vec<_> = batch.iter().filter(is_shown).cloned().collect();
            if !shown.is_empty() {
                send(stream, Reply::ChangedJobs(shown)).await?;
            }
        }
        Ok(Reply::Done)
    }
}
