//! What an engine finds around it: a clock, and the real store behind a disk that can fail.

use std::io;
use std::sync::Arc;

use fastrand::Rng;
use slalom_controller::engine::{Dispatch, SavedBatch, Surroundings};
use slalom_model::Timestamp;
use slalom_scheduler::{Conclusion, Scheduler, Snapshot};
use slalom_store::{Commit, Error, Store};

use crate::world::Flaw;

/// What happens to each commit for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskFault {
    Full,
    /// The data has reached the disk, or has not, or may yet.
    SyncFails,
    DiesBeforeCommit,
    DiesAfterCommit,
}

#[derive(Default)]
pub struct Disk {
    /// With the time until which it lasts.
    pub fault: Option<(DiskFault, i64)>,
    /// A commit whose sync failed. It can take effect at any time before the next that succeeds.
    unsynced_commit: Option<Commit>,
}

impl Disk {
    pub fn is_healthy(&self, now: i64) -> bool {
        self.unsynced_commit.is_none() && self.fault.is_none_or(|(_, until)| until <= now)
    }

    /// Makes the commit whose sync failed take effect, or loses it for good.
    pub fn settle_unsynced_commit(&mut self, store: &mut Store, random: &mut Rng) {
        if let Some(commit) = self.unsynced_commit.take()
            && random.bool()
        {
            let _ = store.commit(&commit);
        }
    }
}

/// The surroundings of one batch.
pub struct SimulatedSurroundings<'a> {
    clock: Timestamp,
    disk: &'a mut Disk,
    random: &'a mut Rng,
    pub flaw: Option<Flaw>,
    /// For [`Flaw::IgnoresEpoch`]: a store that holds the last epoch, and so passes the check.
    pub leaders_store: Option<&'a mut Store>,
    pub record: BatchRecord,
}

/// What the engine did in a batch.
#[derive(Default)]
pub struct BatchRecord {
    pub trace: Vec<String>,
    pub has_written: bool,
    pub published: Option<Arc<Snapshot>>,
    pub dispatches: Vec<Dispatch>,
    /// The scheduler's passes had to be cut short.
    pub is_spinning: bool,
    /// For [`Flaw::RepliesBeforeCommit`]: the engine was told of a commit that has not happened.
    pub dies_after_replying: bool,
}

impl<'a> SimulatedSurroundings<'a> {
    pub fn new(clock: Timestamp, disk: &'a mut Disk, random: &'a mut Rng) -> Self {
        Self {
            clock,
            disk,
            random,
            flaw: None,
            leaders_store: None,
            record: BatchRecord::default(),
        }
    }
}

fn describe(commit: &Commit) -> String {
    let changes = &commit.changes;
    let mut parts = Vec::new();
    for job in changes.finished.iter().chain(&changes.live) {
        parts.push(format!(
            "{}({})#{} {}",
            job.id,
            job.label(),
            job.attempt,
            job.phase()
        ));
    }
    for step in &changes.steps {
        parts.push(format!("{} {}", step.key, step.phase()));
    }
    for (name, service) in &changes.nodes {
        let reason = service
            .reason
            .as_ref()
            .map_or("in service", |reason| &reason.text);
        parts.push(format!("{name} {reason}"));
    }
    if commit.is_barrier {
        parts.push("a barrier".to_owned());
    }
    parts.join(", ")
}

fn disk_full() -> Error {
    Error::File {
        path: "the disk".into(),
        cause: io::ErrorKind::StorageFull.into(),
    }
}

impl Surroundings for SimulatedSurroundings<'_> {
    fn now(&self) -> Timestamp {
        self.clock
    }

    fn slept_seconds(&self) -> Option<i64> {
        None
    }

    fn conclude(&mut self, scheduler: &mut Scheduler) -> Conclusion {
        let conclusion = scheduler.conclude();
        self.record.is_spinning = conclusion.activity.is_spinning;
        conclusion
    }

    fn commit(&mut self, store: &mut Store, commit: &Commit) -> Result<(), Error> {
        let store = self.leaders_store.as_deref_mut().unwrap_or(store);
        if commit.is_empty() {
            return store.commit(commit);
        }
        let Some((fault, _)) = self.disk.fault else {
            self.record
                .trace
                .push(format!("commits {}", describe(commit)));
            self.disk.settle_unsynced_commit(store, self.random);
            self.record.has_written = true;
            return store.commit(commit);
        };
        self.record
            .trace
            .push(format!("commits [{fault:?}] {}", describe(commit)));
        match fault {
            DiskFault::Full | DiskFault::DiesBeforeCommit
                if self.flaw == Some(Flaw::RepliesBeforeCommit) =>
            {
                self.record.dies_after_replying = true;
                Ok(())
            }
            DiskFault::Full => Err(disk_full()),
            DiskFault::SyncFails => {
                self.disk
                    .unsynced_commit
                    .get_or_insert_with(|| commit.clone());
                if self.random.bool() {
                    self.disk.settle_unsynced_commit(store, self.random);
                }
                if self.flaw == Some(Flaw::TrustsFailedSync) {
                    return Err(disk_full());
                }
                Err(Error::InDoubt("the sync failed".into()))
            }
            // That error ends the engine on the spot, with nothing said.
            DiskFault::DiesBeforeCommit => Err(Error::Superseded),
            DiskFault::DiesAfterCommit => {
                self.disk.settle_unsynced_commit(store, self.random);
                store.commit(commit)?;
                Err(Error::Superseded)
            }
        }
    }

    fn publish(&mut self, batch: SavedBatch) {
        self.record.published = Some(batch.snapshot);
    }

    fn dispatch(&mut self, dispatch: Dispatch) {
        self.record.dispatches.push(dispatch);
    }
}
