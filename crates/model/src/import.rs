//! What `slalom migrate import` brings from a Slurm cluster.
//!
//! A job that has come over is an ordinary [`Job`] under its old id, with an [`Imported`] beside
//! it. If an id has stood for several jobs, they become successive attempts of that id.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};

use crate::accounting::{AssociationKey, DecayedUsage, Edit};
use crate::{
    Hold, Job, JobId, NodeChange, Owner, ReservationSetting, Shared, Step, Submission, Timestamp,
};

/// What the record of a job from Slurm has beyond those of this cluster's own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Imported {
    /// How many of the earlier attempts of its id were other jobs.
    #[n(0)]
    pub attempts_of_others: u32,
    /// Set while the job waits for `slalom migrate release`.
    #[n(1)]
    pub release: Option<Release>,
    #[n(2)]
    pub printed: PrintedFields,
}

/// What `slalom migrate release` does with a waiting job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Release {
    /// The hold that the job has afterwards.
    #[n(0)]
    pub hold: Option<Hold>,
}

/// The fields of sacct that do not follow from the rest of a record, by name, as Slurm printed
/// them. `ConsumedEnergy` is one, since Slalom measures no energy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct PrintedFields(#[n(0)] pub Vec<(String, String)>);

impl PrintedFields {
    pub fn get(&self, field: &str) -> Option<&str> {
        let (_, text) = self.0.iter().find(|(name, _)| name == field)?;
        Some(text)
    }

    pub fn remove(&mut self, field: &str) {
        self.0.retain(|(name, _)| name != field);
    }
}

impl Job {
    /// How often this job has been requeued.
    pub fn restart_count(&self) -> u32 {
        let of_others = self.imported.as_ref().map(|from| from.attempts_of_others);
        self.attempt.saturating_sub(of_others.unwrap_or(0))
    }

    /// Makes an imported job this attempt of its id. Its count of restarts stays, if the id has had
    /// that many attempts.
    pub fn renumber_attempt(&mut self, attempt: u32) {
        let attempts_of_others = attempt.saturating_sub(self.restart_count());
        self.attempt = attempt;
        self.imported.get_or_insert_default().attempts_of_others = attempts_of_others;
    }

    /// What `slalom migrate release` would do, if the job waits for that.
    pub fn awaited_release(&self) -> Option<Release> {
        if !self.is_pending() || self.hold != Some(Hold::Admin) {
            return None;
        }
        self.imported.as_ref()?.release
    }
}

/// Which export an import is of. A cluster's is imported only once.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct ExportName {
    #[n(0)]
    pub cluster: String,
    /// Random, so that it differs between two exports of one cluster.
    #[n(1)]
    pub id: String,
    #[n(2)]
    pub made_at: Timestamp,
}

/// All of a Slurm cluster but its jobs and its records of the past.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct ImportedCluster {
    #[n(0)]
    pub edits: Vec<Edit>,
    /// An account's includes that of all below it.
    #[n(1)]
    pub association_usage: Vec<(AssociationKey, DecayedUsage)>,
    #[n(2)]
    pub qos_usage: Vec<(String, DecayedUsage)>,
    /// By name.
    #[n(3)]
    pub reservations: Vec<(String, Vec<ReservationSetting>)>,
    #[n(4)]
    pub nodes: Vec<ImportedNode>,
    /// Above every id that Slurm has used.
    #[n(5)]
    pub next_job_id: u32,
    /// The parent of each account that it has ever had, for reports on those that are gone.
    #[n(6)]
    pub parents: BTreeMap<String, String>,
}

/// A node that was out of service, or had a comment.
#[derive(Clone, Debug, Encode, Decode)]
pub struct ImportedNode {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub change: NodeChange,
    /// Who gave the reason, and when.
    #[n(2)]
    pub by: Owner,
    #[n(3)]
    pub at: Option<Timestamp>,
}

/// One ended attempt with its steps. The job's `attempt` is its count of restarts.
#[derive(Clone, Debug, Encode, Decode)]
pub struct EndedImport {
    #[n(0)]
    pub job: Shared<Job>,
    #[n(1)]
    pub steps: Vec<Shared<Step>>,
}

/// A job that waited in Slurm.
#[derive(Clone, Debug, Encode, Decode)]
pub struct WaitingImport {
    /// Later components have the ids that follow it.
    #[n(0)]
    pub id: JobId,
    /// The array that its tasks are of.
    #[n(1)]
    pub array_id: Option<JobId>,
    /// One, unless the job is heterogeneous.
    #[n(2)]
    pub components: Vec<Submission>,
    #[n(3)]
    pub submitted_at: Timestamp,
    #[n(4)]
    pub restart_count: u32,
    #[n(5)]
    pub release: Release,
}
