//! The footprints that searches have found, kept from pass to pass.
//!
//! So plans improve as effort is spent on them, and do not wander from node to node.

use std::collections::BTreeMap;

use slalom_model::{Job, JobId, Shared};

use super::Footprint;
use crate::placement::Feasibility;

/// Entries are not swept while there are fewer than this.
const FEW_ENTRIES: usize = 64;

/// An entry holds the job's record and its line's feasibility as they were, and is used only while
/// both are the very same. So nothing has to invalidate it.
struct Entry {
    job: Shared<Job>,
    feasibility: Shared<Feasibility>,
    footprint: Shared<Footprint>,
}

#[derive(Default)]
pub(super) struct KeptFootprints {
    /// By job, and by how many tasks of the same record come before.
    entries: BTreeMap<(JobId, u32), Entry>,
    entries_after_sweep: usize,
}

impl KeptFootprints {
    pub fn get(
        &self,
        job: &Shared<Job>,
        task: u32,
        feasibility: &Shared<Feasibility>,
    ) -> Option<&Shared<Footprint>> {
        let entry = self.entries.get(&(job.id, task))?;
        (entry.job.is(job) && entry.feasibility.is(feasibility)).then_some(&entry.footprint)
    }

    pub fn insert(
        &mut self,
        job: &Shared<Job>,
        task: u32,
        feasibility: &Shared<Feasibility>,
        footprint: &Shared<Footprint>,
    ) {
        let entry = Entry {
            job: job.clone(),
            feasibility: feasibility.clone(),
            footprint: footprint.clone(),
        };
        self.entries.insert((job.id, task), entry);
    }

    /// Frees the entries of records that are gone, whenever the entries have doubled in number.
    pub fn sweep(&mut self, is_current: impl Fn(&Shared<Job>) -> bool) {
        if self.entries.len() > FEW_ENTRIES.max(2 * self.entries_after_sweep) {
            self.entries.retain(|_, entry| is_current(&entry.job));
            self.entries_after_sweep = self.entries.len();
        }
    }
}
