//! Takes over what a Slurm cluster had: accounts, usage, reservations, nodes' states and the jobs
//! that waited. `slalom migrate import` leads here.
//!
//! The methods run in the order of this file, in one batch. A refusal of the accounts ends the
//! import, and the caller then drops the scheduler. Anything else that this cluster cannot take is
//! left out, with a sentence in `left_out`.

use std::collections::BTreeMap;
use std::sync::Arc;

use slalom_config::EnforceLimits;
use slalom_model::{
    ArrayTasks, Awaited, Components, Condition, Dependency, EndedAttempt, Fault, Hold, Imported,
    ImportedCluster, ImportedNode, Job, JobId, KeptOption, Refusal, Release, Shared, TaskSet,
    WaitingImport,
};

use crate::arrays::take_throttle;
use crate::dependencies::Parents;
use crate::jobs::{LAST_JOB_ID, draft_components};
use crate::{Caller, Scheduler, Snapshot, Submitter};

/// What history knows of the waiting jobs, their arrays and their parents.
pub struct ImportedPast {
    /// For the ids that have had an attempt.
    pub next_attempts: BTreeMap<JobId, u32>,
    pub ended_attempts: Vec<EndedAttempt>,
}

impl Snapshot {
    /// A job from Slurm may share its id with one of this cluster that has ended, but with no other.
    pub fn check_id_for_import(&self, id: JobId) -> Result<(), Refusal> {
        if self.jobs.contains_key(&id) || self.arrays.get(id).is_some() {
            return Err(Fault::INVALID_JOB.because(format!(
                "the export has a job {id}, and so has this cluster's queue; let that one end first"
            )));
        }
        Ok(())
    }
}

impl Scheduler {
    pub fn import_cluster(
        &mut self,
        caller: &Caller,
        cluster: &ImportedCluster,
        left_out: &mut Vec<String>,
    ) -> Result<(), Refusal> {
        if cluster.next_job_id > LAST_JOB_ID {
            let cause = format!("job ids go up to {LAST_JOB_ID}, and the export has higher ones");
            return Err(Fault::INVALID_JOB.because(cause));
        }
        self.records.next_job_id = self.records.next_job_id.max(cluster.next_job_id);
        self.batch.ids_taken = true;

        self.edit_directory(caller, &cluster.edits, false)?;
        self.add_imported_usage(cluster);
        for (name, settings) in &cluster.reservations {
            if let Err(refusal) = self.import_reservation(name, settings) {
                left_out.push(format!("reservation {name}: {}", refusal.cause()));
            }
        }
        for node in &cluster.nodes {
            if let Err(refusal) = self.import_node(node) {
                left_out.push(format!("the state of {}: {}", node.name, refusal.cause()));
            }
        }
        Ok(())
    }

    fn import_node(&mut self, node: &ImportedNode) -> Result<(), Refusal> {
        self.change_nodes(&node.by, std::slice::from_ref(&node.name), &node.change)?;
        if let (Some(id), Some(at)) = (self.nodes.find(&node.name), node.at) {
            self.change_service(id, |service| {
                if let Some(reason) = &mut service.reason {
                    reason.at = at;
                }
            });
        }
        Ok(())
    }

    /// Queues the jobs under their own ids, held until [`Self::release_imported`]. Each is admitted
    /// as a new job is, but for limits. Their ids have passed [`Snapshot::check_id_for_import`].
    pub fn import_waiting(
        &mut self,
        waiting: &[(Arc<Submitter>, WaitingImport)],
        past: &ImportedPast,
        left_out: &mut Vec<String>,
    ) {
        self.recall(&past.ended_attempts);
        let arrays = whole_arrays(waiting, &past.ended_attempts);
        for ended in &past.ended_attempts {
            if matches!(&ended.array, Some((id, _)) if arrays.contains_key(id)) {
                self.records.arrays.add_from_history(ended);
            }
        }
        // Slurm has accepted these jobs. One that is over a limit now waits, rather than being lost.
        let policy = self.policy.clone();
        self.policy.edit().enforce.limits = false;
        self.policy.edit().enforce_partition_limits = EnforceLimits::No;
        let drafts = waiting
            .iter()
            .map(|(submitter, import)| self.draft_imported(submitter, import));
        let drafts: Vec<_> = drafts.collect();
        self.policy = policy;

        let mut accepted = Vec::new();
        for (draft, (_, import)) in drafts.into_iter().zip(waiting) {
            match draft {
                Ok(components) => {
                    self.put_imported(components, import, &arrays, past);
                    accepted.push(import);
                }
                Err(refusal) => left_out.push(format!("job {}: {}", import.id, refusal.cause())),
            }
        }
        // A job may wait for one with a higher id, so all must be there first.
        for import in accepted {
            for (id, submission) in (import.id.0..).zip(&import.components) {
                self.give_dependency(JobId(id), &submission.dependency, left_out);
            }
        }
    }

    /// The records of the job's components, with no dependency and not yet under their own ids.
    fn draft_imported(
        &self,
        submitter: &Submitter,
        import: &WaitingImport,
    ) -> Result<Vec<Shared<Job>>, Refusal> {
        let mut submissions = import.components.clone();
        for submission in &mut submissions {
            submission.dependency = Dependency::default();
        }
        if let [only] = &submissions[..] {
            return Ok(vec![self.draft(submitter, only.clone())?.job]);
        }
        let parents = self.dependencies.parents(&self.records);
        let (components, _notes) =
            draft_components(&self.cluster(), parents, submitter, submissions)?;
        Ok(components)
    }

    fn put_imported(
        &mut self,
        components: Vec<Shared<Job>>,
        import: &WaitingImport,
        arrays: &BTreeMap<JobId, TaskSet>,
        past: &ImportedPast,
    ) {
        let all = Components {
            leader: import.id,
            count: components.len() as u32,
        };
        // The components of a job share one attempt number.
        let next_attempts = all.ids().filter_map(|id| past.next_attempts.get(&id));
        let attempt = next_attempts.fold(import.restart_count, |most, next| most.max(*next));
        for (id, mut record) in all.ids().zip(components) {
            let job = record.edit();
            job.id = id;
            job.components = job.components.and(Some(all));
            job.submitted_at = import.submitted_at;
            job.retry_key = None;
            job.hold = Some(Hold::Admin);
            job.imported = Some(Box::new(Imported {
                release: Some(import.release),
                ..Imported::default()
            }));
            job.attempt = import.restart_count;
            job.renumber_attempt(attempt);
            if let (Some(array), Some(array_id)) = (&mut job.array, import.array_id) {
                let whole = &arrays[&array_id];
                array.id = array_id;
                array.count = whole.len();
                array.min = whole.first().unwrap_or(0);
                array.max = whole.last().unwrap_or(0);
                array.step = whole.step();
                // A task that Slurm has given an id of its own, as for a requeue, is not folded.
                let tasks = array.tasks.to_set();
                if let (Some(only), 1) = (tasks.first(), tasks.len())
                    && (id != array_id || import.restart_count > 0)
                {
                    array.tasks = ArrayTasks::One(only);
                }
            }
            self.interner.share(job);
            if let Some(throttle) = take_throttle(&mut record) {
                self.set_throttle(record.array_or_own_id(), Some(throttle));
            }
            self.put_pending(record);
        }
    }

    /// A job whose parent has not come over loses its dependency, so only its owner can say when it
    /// may run.
    fn give_dependency(&mut self, id: JobId, dependency: &Dependency, left_out: &mut Vec<String>) {
        if dependency.conditions.is_empty() {
            return;
        }
        let mut job = self.records.jobs[&id].clone();
        let parents = self.dependencies.parents(&self.records);
        match awaited_if_all_known(parents, dependency) {
            Ok(awaited) => {
                job.edit().awaited = awaited;
                self.put_with_new_dependency(job);
            }
            Err(cause) => {
                left_out.push(format!("job {id} stays held for its owner: {cause}"));
                let changed = job.edit();
                changed
                    .request
                    .edit()
                    .keep(KeptOption::SystemComment, Some(cause));
                if let Some(Release { hold }) =
                    &mut changed.imported.get_or_insert_default().release
                {
                    hold.get_or_insert(Hold::User);
                }
                self.put_pending(job);
            }
        }
    }

    /// `slalom migrate release`. It gives what has become of each record that waited for it.
    pub fn release_imported(&mut self) -> Vec<Release> {
        let mut releases = Vec::new();
        for mut job in self.records.jobs.clone().values().cloned() {
            let Some(release) = job.awaited_release() else {
                continue;
            };
            let changed = job.edit();
            changed.hold = release.hold;
            changed.imported.get_or_insert_default().release = None;
            self.put(job.clone());
            self.stale.insert(job.id);
            releases.push(release);
        }
        releases
    }
}

/// A new job may wait for the end of one that is unknown, which counts as met. An imported one may
/// not, since its parent may have been left out before it could run.
fn awaited_if_all_known(parents: Parents, dependency: &Dependency) -> Result<Awaited, String> {
    for condition in &dependency.conditions {
        if let Condition::On { job, task, .. } = *condition
            && !parents.knows(job, task)
        {
            return Err(format!("it waited for job {job}, which did not come over"));
        }
    }
    parents
        .validate(dependency, None)
        .map_err(|refusal| refusal.cause())
}

/// All the tasks, ended or waiting, of each array that has waiting ones.
fn whole_arrays(
    waiting: &[(Arc<Submitter>, WaitingImport)],
    ended_attempts: &[EndedAttempt],
) -> BTreeMap<JobId, TaskSet> {
    let mut tasks: BTreeMap<JobId, Vec<u32>> = BTreeMap::new();
    for (_, import) in waiting {
        let spec = import.components.first().and_then(|job| job.array.as_ref());
        if let (Some(id), Some(spec)) = (import.array_id, spec) {
            tasks.entry(id).or_default().extend(spec.tasks.iter());
        }
    }
    for (id, ended) in ended_attempts
        .iter()
        .filter_map(|ended| ended.array.as_ref())
    {
        if let Some(known) = tasks.get_mut(id) {
            known.extend(ended.to_set().iter());
        }
    }
    let sets = tasks.into_iter();
    sets.map(|(id, tasks)| (id, tasks.into_iter().collect()))
        .collect()
}
