//! The stream of jobs that have changed, for REST and the dashboard.
//!
//! Each commit's records go into one ring, which all readers share. So the engine's cost and the
//! memory held depend neither on how many readers there are nor on how slow they are.

use std::sync::{Arc, Mutex};

use slalom_daemon::lock;
use slalom_model::{Changes, Job, Refusal, Shared};
use slalom_protocol::{Listing, Reply};
use slalom_scheduler::{Caller, Private, Snapshot};
use slalom_transport::Stream;
use tokio::sync::broadcast;

use super::follow::{send, unless_gone};
use super::privacy::may_see;
use crate::controller::Controller;

/// A reader that falls this many groups behind is told so, and dropped.
const RING_GROUPS: usize = 1024;
const JOBS_IN_A_GROUP: usize = 256;

type Group = Arc<[Shared<Job>]>;

/// The ring. There is none while nobody reads.
#[derive(Default)]
pub(crate) struct JobFeed(Mutex<Option<broadcast::Sender<Group>>>);

impl JobFeed {
    fn subscribe(&self) -> broadcast::Receiver<Group> {
        lock(&self.0)
            .get_or_insert_with(|| broadcast::Sender::new(RING_GROUPS))
            .subscribe()
    }

    /// The end of a requeued attempt comes before the record of the next.
    pub fn publish(&self, changes: &Changes, snapshot: &Snapshot) {
        let Some(ring) = self.ring_if_read() else {
            return;
        };
        let mut changed = changes.finished.clone();
        changed.extend(changes.live.iter().filter_map(|job| snapshot.job(job.id)));
        for group in changed.chunks(JOBS_IN_A_GROUP) {
            let _ = ring.send(group.into());
        }
    }

    fn ring_if_read(&self) -> Option<broadcast::Sender<Group>> {
        let mut ring = lock(&self.0);
        ring.take_if(|ring| ring.receiver_count() == 0);
        ring.clone()
    }
}

impl Controller {
    /// It returns `Ok` only for a reader that has fallen too far behind.
    pub(super) async fn send_job_events(
        &self,
        mut caller: Caller,
        stream: &mut Stream,
    ) -> Result<(), Refusal> {
        let mut groups = self.engine.job_feed.subscribe();
        // An empty listing tells the reader that no later change will be missed.
        let start = Listing {
            about: self.about(&self.snapshot()),
            ..Listing::default()
        };
        send(stream, Reply::Jobs(start)).await?;
        while let Ok(group) = unless_gone(stream, groups.recv()).await? {
            // PrivateData may have been set since the stream began, or the caller's level lowered.
            caller.rights = self.rights_of(&caller, caller.is_operator()).await?;
            let mut jobs = group.to_vec();
            jobs.retain(|job| may_see(&caller, Private::Job(job)));
            if !jobs.is_empty() {
                send(stream, Reply::ChangedJobs(jobs)).await?;
            }
        }
        Ok(())
    }
}
