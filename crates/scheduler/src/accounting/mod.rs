//! Accounts and QOS: their limits, what they have used, and the priority that follows.
//!
//! [`AccountingState`] holds it all. In come sacctmgr's edits and every change to a job's record.
//! Out go the rows to store, and answers to questions such as whether a job may start. Start with
//! `events.rs`, which has every way in.
//!
//! | file | its job |
//! |---|---|
//! | `edit/` | sacctmgr's changes to the directory of accounts, users, associations and QOS |
//! | `amend.rs` | its changes to the records of jobs |
//! | `rights.rs` | who may make those changes, and who may see what |
//! | `job_association.rs` | the association and QOS that a job runs under |
//! | `admission.rs` | choosing and checking those when a job is submitted or changed |
//! | `names.rs` | a job's wckey, and the full names of its remote licenses |
//! | `tracking.rs` | entering each job into the next two |
//! | `in_use.rs` | what live jobs hold now; an index, rebuilt after a restart |
//! | `usage.rs` | what jobs have used, with decay; stored |
//! | `limits/` | whether a job would exceed a limit |
//! | `capacity.rs` | what the limits of a Relative QOS are percentages of |
//! | `fair_share.rs`, `priority.rs` | the fair-share factor, and multifactor priority |
//! | `periodic.rs` | the work done once in each PriorityCalcPeriod |
//! | `listing.rs` | what sshare and sprio show |
//!
//! Checking a job costs the depth of the account tree. A cluster that enforces no limits, has no
//! priority weights and has added no account tracks no jobs at all.

mod admission;
mod amend;
mod capacity;
mod edit;
mod events;
mod fair_share;
mod in_use;
mod job_association;
mod limits;
mod listing;
mod names;
mod periodic;
mod priority;
mod rights;
mod summary;
mod tracking;
mod usage;

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use imbl::OrdMap;
use slalom_config::Policy;
use slalom_model::accounting::{Directory, Entry};
use slalom_model::{Job, JobId, License, Partition, Shared, Timestamp};

use self::capacity::Capacities;
use self::in_use::InUseByGroup;
use self::periodic::Schedule;
use self::priority::PriorityBasis;
pub(crate) use self::priority::{totals_of, with_licenses};
pub use self::rights::{Private, Rights};
pub(crate) use self::rights::{may_edit, may_see, may_use_reservation};
use self::summary::DirectorySummary;
use self::usage::{Decay, UsageCounters};

/// It is part of each snapshot, so a copy shares its structure with the original.
#[derive(Clone, Default)]
pub(crate) struct AccountingState {
    directory: Shared<Directory>,
    /// Until the first edit, the directory is the default one and has no rows in the store.
    is_directory_stored: bool,
    summary: DirectorySummary,
    /// Whether jobs are entered into the next four fields.
    tracks_jobs: bool,
    usage: UsageCounters,
    in_use: InUseByGroup,
    /// The records that wait only for resources or limits.
    queued_records: u32,
    /// The jobs that hold resources.
    running_jobs: u32,
    priority_basis: Arc<PriorityBasis>,
    capacities: Arc<Capacities>,
    schedule: Schedule,
    revision: u64,
    /// The directory's rows that this batch has changed, by key. `None` deletes one.
    unsaved_rows: BTreeMap<String, Option<Entry>>,
}

/// What a change to [`AccountingState`] reads from the rest of the scheduler.
#[derive(Clone, Copy)]
struct Context<'a> {
    now: Timestamp,
    policy: &'a Policy,
    partitions: &'a [Shared<Partition>],
    jobs: &'a OrdMap<JobId, Shared<Job>>,
    licenses: &'a [License],
}

impl Context<'_> {
    fn decay(&self) -> Decay {
        Decay::new(&self.policy.priority, self.now)
    }
}

impl AccountingState {
    /// From the stored rows. No job is tracked until [`Self::track_all_jobs`].
    pub fn restore(entries: &[Entry]) -> Self {
        let is_directory_stored = entries
            .iter()
            .any(|entry| matches!(entry, Entry::LastIds(_)));
        let directory = if is_directory_stored {
            Directory::of(entries.iter().cloned())
        } else {
            Directory::default()
        };
        Self {
            summary: DirectorySummary::of(&directory),
            directory: directory.into(),
            is_directory_stored,
            usage: UsageCounters::restore(entries),
            ..Self::default()
        }
    }

    pub fn directory(&self) -> &Shared<Directory> {
        &self.directory
    }

    /// Raised whenever the priority or the limits of a job may have changed, though its record has
    /// not. What was worked out from either is out of date then.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The rows for this batch's commit, by key. `None` deletes one.
    pub fn take_unsaved_rows(&mut self) -> Vec<(String, Option<Entry>)> {
        let mut rows = Vec::from_iter(take(&mut self.unsaved_rows));
        for entry in self.usage.take_unsaved() {
            rows.push((entry.key(), Some(entry)));
        }
        rows
    }
}
