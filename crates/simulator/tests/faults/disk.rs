//! What an engine finds around it: a clock, and the real store behind a disk that can fail.

use std::io;

use fastrand::Rng;
use slalom_controller::Surroundings;
use slalom_model::Timestamp;
use slalom_scheduler::{Conclusion, Mail, Scheduler, Snapshot};
use slalom_store::{Commit, Error, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ailment {
    Full,
    /// The data has reached the disk, or has not, or may yet.
    SyncFails,
    DiesBeforeCommit,
    DiesAfterCommit,
}

#[derive(Default)]
pub struct Disk {
    /// And until when.
    pub ailment: Option<(Ailment, i64)>,
    /// A commit whose sync failed. It can take effect at any time before the next that succeeds.
    lurking: Option<Commit>,
}

impl Disk {
    pub fn is_sound(&self, now: i64) -> bool {
        self.lurking.is_none() && self.ailment.is_none_or(|(_, until)| until <= now)
    }

    pub fn maybe_land(&mut self, store: &mut Store, chance: &mut Rng) {
        if let Some(commit) = self.lurking.take().filter(|_| chance.bool()) {
            let _ = store.commit(&commit);
        }
    }
}

/// For one batch.
pub struct Around<'a> {
    pub clock: Timestamp,
    pub disk: &'a mut Disk,
    pub chance: &'a mut Rng,
    /// For [`crate::world::Flaw::IgnoresEpoch`]: a store that holds the last epoch, and so passes the check.
    pub borrowed_epoch: Option<&'a mut Store>,
    pub trusts_failed_sync: bool,
    pub notes: Vec<String>,
    pub has_written: bool,
    pub published: Option<Snapshot>,
    /// The scheduler's passes had to be cut short.
    pub is_spinning: bool,
}

impl<'a> Around<'a> {
    pub fn new(clock: Timestamp, disk: &'a mut Disk, chance: &'a mut Rng) -> Self {
        let (borrowed_epoch, trusts_failed_sync, notes, has_written, published) =
            Default::default();
        Self {
            clock,
            disk,
            chance,
            borrowed_epoch,
            trusts_failed_sync,
            notes,
            has_written,
            published,
            is_spinning: false,
        }
    }
}

fn describe(commit: &Commit) -> String {
    let jobs = commit.changes.finished.iter().chain(&commit.changes.live);
    let jobs = jobs.map(|job| {
        format!(
            "{}({})#{} {}",
            job.id,
            job.label(),
            job.attempt,
            job.phase()
        )
    });
    let nodes = commit.changes.nodes.iter().map(|(name, service)| {
        format!(
            "{name} {}",
            service
                .reason
                .as_ref()
                .map_or("in service", |reason| &reason.text)
        )
    });
    let steps = commit
        .changes
        .steps
        .iter()
        .map(|step| format!("{} {}", step.key, step.phase()));
    let barrier = commit.is_barrier.then(|| "a barrier".to_owned());
    jobs.chain(steps)
        .chain(nodes)
        .chain(barrier)
        .collect::<Vec<_>>()
        .join(", ")
}

impl Surroundings for Around<'_> {
    fn now(&self) -> Timestamp {
        self.clock
    }

    fn conclude(&mut self, scheduler: &mut Scheduler) -> Conclusion {
        let conclusion = scheduler.conclude();
        self.is_spinning = conclusion.activity.is_spinning;
        conclusion
    }

    fn commit(&mut self, own: &mut Store, commit: &Commit) -> Result<(), Error> {
        let store = self.borrowed_epoch.as_deref_mut().unwrap_or(own);
        if commit.changes.is_empty() && !commit.is_barrier {
            return store.commit(commit);
        }
        let ailment = self.disk.ailment.map(|(ailment, _)| ailment);
        let mark = ailment.map_or_else(String::new, |ailment| format!(" [{ailment:?}]"));
        self.notes
            .push(format!("commits{mark} {}", describe(commit)));
        let full = || Error::File {
            path: "the disk".into(),
            cause: io::ErrorKind::StorageFull.into(),
        };
        match ailment {
            None => {
                self.disk.maybe_land(store, self.chance);
                self.has_written = true;
                store.commit(commit)
            }
            Some(Ailment::Full) => Err(full()),
            Some(Ailment::SyncFails) => {
                self.disk.lurking.get_or_insert_with(|| commit.clone());
                if self.chance.bool() {
                    self.disk.maybe_land(store, self.chance);
                }
                Err(if self.trusts_failed_sync {
                    full()
                } else {
                    Error::InDoubt("the sync failed".into())
                })
            }
            // That error ends the engine on the spot, with nothing said.
            Some(Ailment::DiesBeforeCommit) => Err(Error::Superseded),
            Some(Ailment::DiesAfterCommit) => {
                self.disk.maybe_land(store, self.chance);
                store.commit(commit).and(Err(Error::Superseded))
            }
        }
    }

    fn publish(&mut self, snapshot: Snapshot, _: Vec<Mail>) {
        self.published = Some(snapshot);
    }
}
