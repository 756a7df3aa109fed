//! Changes what a running job holds: it gives nodes back, or gets other licenses.
//!
//! A node leaves the job's allocation at once, so the job is no longer shown on it or charged for
//! it. It becomes free as the node of a completing job does (`completing.rs`): once the tasks there
//! have ended, and the Epilog has run.

use std::collections::BTreeSet;

use slalom_model::{
    Allocation, Ending, Fault, HostList, IndexSet, Job, JobChange, JobId, JobPatch, JobState,
    LicenseCount, Order, Refusal, Resize, ResourceChange, Run, Shared,
};

use crate::{Scheduler, Snapshot};

impl Scheduler {
    /// `scontrol update` of a running job. It makes all of the changes, or none.
    ///
    /// `groups` are the owner's, or `None` if the caller is an operator.
    pub(super) fn update_running(
        &mut self,
        job: Shared<Job>,
        patch: &JobPatch,
        groups: Option<&[String]>,
    ) -> Result<(), Refusal> {
        let JobState::Running { run } = &job.state else {
            return self.update(job, patch, groups);
        };
        let mut removed = IndexSet::default();
        let mut new_licenses = None;
        let mut others = Vec::new();
        for change in patch {
            match change {
                JobChange::Resources(ResourceChange::Nodes(range)) if range.min == range.max => {
                    removed = removed.union(&positions_beyond(&job, run, range.min)?);
                }
                JobChange::Resources(ResourceChange::RequiredNodes(kept)) => {
                    removed = removed.union(&positions_without(&job, run, kept)?);
                }
                JobChange::Resources(ResourceChange::Licenses(licenses)) => {
                    check_licenses(&self.records, run, licenses, groups.is_none())?;
                    new_licenses = Some(licenses);
                }

                _ => others.push(change.clone()),
            }
        }
        if removed.len() as usize == run.allocation.nodes.len() {
            return Err(Fault::INVALID_NODE_COUNT.because("that would leave the job no node"));
        }
        if !removed.is_empty() && !self.policy.jobs_may_shrink {
            return Err(Fault::NOT_SUPPORTED.because("SchedulerParameters has disable_job_shrink"));
        }

        let id = job.id;
        self.update(job.clone(), &others.into_iter().collect(), groups)?;
        if let Some(licenses) = new_licenses {
            self.replace_licenses(id, licenses);
        }
        self.shrink(id, &removed);
        Ok(())
    }

    fn replace_licenses(&mut self, id: JobId, licenses: &[LicenseCount]) {
        let mut job = self.records.jobs[&id].clone();
        let record = job.edit();
        let JobState::Running { run } = &mut record.state else {
            return;
        };
        run.allocation.edit().licenses = licenses.to_vec();
        record.request.edit().resources.edit().licenses = licenses.to_vec();
        record.admitted.edit().resources.edit().licenses = licenses.to_vec();
        self.put(job);
    }

    /// Takes the nodes at these positions out of a running job's allocation, and ends its tasks
    /// there. Its steps go on elsewhere.
    pub(super) fn shrink(&mut self, id: JobId, positions: &IndexSet) {
        let mut job = self.records.jobs[&id].clone();
        let JobState::Running { run } = &job.state else {
            return;
        };
        if positions.is_empty() {
            return;
        }
        let (kept, removed) = split(&run.allocation, positions);
        let nodes: BTreeSet<String> = removed
            .nodes
            .iter()
            .map(|share| share.node.clone())
            .collect();
        let since_start = self.now.seconds() - run.started_at.seconds();
        let resize = Resize {
            at: self.now,
            removed: removed.into(),
            positions: positions.clone(),
            leaving: IndexSet::below(positions.len()),
            suspended_seconds: since_start - run.elapsed_seconds(self.now),
            billed_thousandths: job.accounting.billed_thousandths,
        };
        let mut run = Run::clone(run);
        run.resizes.push(resize);
        if job.accounting.billed_thousandths.is_some() {
            let billed = self.cluster().billed(&kept.partition, &kept.totals(), &job);
            job.edit().accounting.billed_thousandths = billed;
        }
        run.allocation = kept.into();
        self.put_running(job.clone(), run);

        let steps: Vec<_> = self
            .records
            .steps_of(job.current_attempt())
            .cloned()
            .collect();
        for step in steps {
            for part in step.running_parts() {
                if nodes.contains(&part.share.node) {
                    let ending = Ending::Cancelled { by: None };
                    self.order(
                        &part.share.node,
                        Order::End {
                            step: step.key,
                            ending,
                        },
                    );
                }
            }
        }
        self.stop_awaiting_prologs_on(id, &nodes);
        self.index.completing_with_news.insert(id);
    }
}

/// Where the job's script runs, if it has one.
fn script_position(job: &Job, run: &Run) -> Option<u32> {
    let host = run.batch_share().filter(|_| job.runs_script())?;
    let mut shares = run.allocation.nodes.iter();
    Some(shares.position(|share| share.node == host.node)? as u32)
}

/// `NumNodes=`: the job keeps the node of its script, and its first others.
fn positions_beyond(job: &Job, run: &Run, count: u32) -> Result<IndexSet, Refusal> {
    let present = run.allocation.nodes.len() as u32;
    if count > present {
        let cause = format!("a running job cannot grow, and this one has {present} nodes");
        return Err(Fault::NOT_SUPPORTED.because(cause));
    }
    Ok(match script_position(job, run) {
        Some(script) if count > 0 && script >= count => {
            IndexSet::from(count - 1..present).difference(&(script..script + 1).into())
        }
        _ => (count..present).into(),
    })
}

/// `NodeList=`.
fn positions_without(job: &Job, run: &Run, kept: &HostList) -> Result<IndexSet, Refusal> {
    let shares = &run.allocation.nodes;
    // A few characters can name a million nodes, so the list is counted before it is expanded.
    let kept = if kept.len() <= shares.len() {
        kept.to_set()
    } else {
        Default::default()
    };
    let mut removed = Vec::new();
    for (position, share) in (0..).zip(shares) {
        if !kept.contains(&share.node) {
            removed.push(position);
        }
    }
    if kept.is_empty() || kept.len() + removed.len() > shares.len() {
        let cause = format!(
            "name some of the job's nodes, {}",
            run.allocation.node_list()
        );
        return Err(Fault::INVALID_NODE.because(cause));
    }
    if let Some(script) = script_position(job, run)
        && removed.contains(&script)
    {
        let cause = format!(
            "the job must keep {}, where its script runs",
            shares[script as usize].node
        );
        return Err(Fault::INVALID_NODE.because(cause));
    }
    Ok(removed.into_iter().collect())
}

/// What stays of an allocation, and what goes.
fn split(allocation: &Allocation, removed_positions: &IndexSet) -> (Allocation, Allocation) {
    let mut removed = Allocation {
        partition: allocation.partition.clone(),
        ..Allocation::default()
    };
    let mut kept = Allocation {
        licenses: allocation.licenses.clone(),
        ..removed.clone()
    };
    for (position, share) in (0..).zip(&allocation.nodes) {
        if removed_positions.contains(position) {
            removed.nodes.push(share.clone());
        } else {
            kept.nodes.push(share.clone());
        }
    }
    (kept, removed)
}

/// It is for operators. More licenses would pass the queue and the limits, and fewer would take
/// those that the job has used out of its record.
fn check_licenses(
    records: &Snapshot,
    run: &Run,
    wanted: &[LicenseCount],
    by_operator: bool,
) -> Result<(), Refusal> {
    let count_in = |licenses: &[LicenseCount], name: &str| -> u64 {
        let named = licenses.iter().filter(|license| license.name == name);
        named.map(|license| u64::from(license.count)).sum()
    };
    let names: BTreeSet<&String> = wanted.iter().map(|license| &license.name).collect();
    for name in names {
        let Some(license) = records
            .licenses
            .iter()
            .find(|license| license.name == *name)
        else {
            return Err(Fault::INVALID_LICENSE.because(format!("there is no license {name:?}")));
        };
        let more = count_in(wanted, name).saturating_sub(count_in(&run.allocation.licenses, name));
        let free = license.total.saturating_sub(license.used);
        if more > u64::from(free) {
            let cause = format!("{free} of the {} {name} licenses are free", license.total);
            return Err(Fault::INVALID_LICENSE.because(cause));
        }
    }
    if !by_operator && wanted != run.allocation.licenses {
        let cause = "only an administrator may change a running job's licenses";
        return Err(Fault::ACCESS_DENIED.because(cause));
    }
    Ok(())
}
