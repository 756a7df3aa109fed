//! Heterogeneous jobs: a record for each component, all accepted, started, requeued and ended
//! together.
//!
//! The first component is the *leader*, and the others are its *followers*. Only the leader is
//! queued. Whenever a component's record changes, [`Scheduler::keep_together`] brings the others
//! into line in the same batch, so a restart finds nothing half done.

use slalom_model::{
    COMPONENTS_LIMIT, Components, Ending, Fault, Job, JobAction, JobId, JobRef, JobState, Outcome,
    PendingReason, Refusal, Shared, Submission,
};

use super::submit::{check_queue_takes, draft};
use crate::cluster::ClusterView;
use crate::dependencies::Parents;
use crate::placement::{Applicant, all_empty, allocate_together};
use crate::snapshot::license_count;
use crate::{Accepted, Scheduler, Snapshot, Submitter};

impl Snapshot {
    /// All the components of the job that this is one of, in order. An ordinary job has none.
    pub fn components(&self, job: &Job) -> Vec<Shared<Job>> {
        let ids = job.components.into_iter().flat_map(Components::ids);
        ids.filter_map(|id| self.jobs.get(&id).cloned()).collect()
    }

    /// The job alone, or those of its components that are still running.
    pub(crate) fn running_components(&self, job: &Shared<Job>) -> Vec<Shared<Job>> {
        let mut components = match job.components {
            Some(_) => self.components(job),
            None => vec![job.clone()],
        };
        components.retain(|component| matches!(component.state, JobState::Running { .. }));
        components
    }

    /// For a follower: what keeps its leader out of the queue.
    pub(crate) fn reason_of_leader(&self, job: &Job) -> Option<PendingReason> {
        if !job.is_follower() {
            return None;
        }
        match &self.jobs.get(&job.leader())?.state {
            JobState::Pending { reason, .. } if *reason != PendingReason::None => {
                Some(reason.clone())
            }
            _ => None,
        }
    }

    /// The number of the job's next attempt.
    ///
    /// A leader's is later than that of any component which has ended, so that those are seen to be
    /// behind it. A follower catches up with its leader.
    pub(super) fn next_attempt(&self, job: &Job) -> u32 {
        let mut next = job.attempt + 1;
        for other in self.components(job) {
            if job.is_follower() && !other.is_follower() {
                next = next.max(other.attempt);
            } else if !job.is_follower() && other.is_ended() {
                next = next.max(other.attempt + 1);
            }
        }
        next
    }

    /// The records to act on. Some things can be done only to the whole of a heterogeneous job.
    pub(super) fn targets(
        &self,
        wanted: &JobRef,
        action: &JobAction,
    ) -> Result<Vec<JobId>, Refusal> {
        let named = self.resolve(wanted);
        let first = named.first().map(|id| &self.jobs[id]);
        let Some(job) = first.filter(|job| job.components.is_some()) else {
            return Ok(named);
        };
        let leader = job.leader();
        let names_whole_job = wanted.component.is_none() && wanted.job == leader;
        // Under whole_hetjob, the id of any component stands for all of them.
        let means_whole_job = self.policy.whole_heterogeneous_jobs
            && wanted.component.is_none()
            && wanted.step.is_none();
        match action {
            JobAction::Requeue { .. } | JobAction::Suspend | JobAction::Resume
                if !names_whole_job =>
            {
                Err(only_whole(job))
            }
            JobAction::Requeue { .. } => Ok(vec![leader]),
            JobAction::Cancel | JobAction::Hold { .. } | JobAction::Release if means_whole_job => {
                Ok(self.resolve(&leader.into()))
            }
            _ => Ok(named),
        }
    }

    /// A job that has yet to run cannot do without one of its components.
    pub(super) fn check_may_cancel_component(&self, job: &Job) -> Result<(), Refusal> {
        if job.is_follower()
            && job.is_pending()
            && let Some(leader) = self.jobs.get(&job.leader())
            && leader.has_yet_to_run()
        {
            return Err(only_whole(job));
        }
        Ok(())
    }
}

fn only_whole(job: &Job) -> Refusal {
    Fault::NOT_WHOLE_JOB.because(format!("name the whole job, which is {}", job.leader()))
}

/// The records that the submissions would become, and notes for the submitter. Nothing is changed.
pub(crate) fn draft_components(
    cluster: &ClusterView,
    parents: Parents,
    submitter: &Submitter,
    submissions: Vec<Submission>,
) -> Result<(Vec<Shared<Job>>, Vec<String>), Refusal> {
    check_can_be_components(&submissions)?;
    let all = Components {
        leader: JobId(cluster.records.next_job_id),
        count: submissions.len() as u32,
    };
    check_queue_takes(cluster, all.count, all.count)?;

    let leaders_kind = submissions[0].request.kind.clone();
    let mut components: Vec<Shared<Job>> = Vec::new();
    let mut notes = Vec::new();
    for (id, mut submission) in all.ids().zip(submissions) {
        let offset = components.len();
        submission.request.kind = leaders_kind.clone();
        let mut accepted = draft(cluster, parents, submitter, submission)
            .map_err(|refusal| in_component(offset, refusal))?;
        for note in accepted.notes {
            notes.push(format!("component {offset}: {note}"));
        }
        let job = accepted.job.edit();
        job.id = id;
        job.components = Some(all);
        // The leader's retry key stands for the whole.
        if job.is_follower() {
            job.retry_key = None;
        }
        let partition = job.admitted.partitions[0].clone();
        components.push(accepted.job);
        let so_far: Vec<&Job> = components.iter().map(|job| &**job).collect();
        cluster.check_submit_limits(&so_far, &partition)?;
    }
    check_fit_together(cluster, &components)?;
    Ok((components, notes))
}

fn check_can_be_components(submissions: &[Submission]) -> Result<(), Refusal> {
    let count = submissions.len();
    if !(2..=COMPONENTS_LIMIT).contains(&count) {
        return Err(Fault::INVALID_VALUE.because(format!(
            "a heterogeneous job has from 2 to {COMPONENTS_LIMIT} components, not {count}"
        )));
    }
    if submissions.iter().any(|part| part.array.is_some()) {
        return Err(Fault::INVALID_ARRAY.because("a heterogeneous job cannot be an array"));
    }
    if submissions.iter().any(|part| part.request.is_unallocated) {
        return Err(Fault::NOT_SUPPORTED.because("--no-allocate cannot make a heterogeneous job"));
    }
    Ok(())
}

/// Each component has been admitted by itself. This checks that the cluster could hold all at once.
fn check_fit_together(cluster: &ClusterView, components: &[Shared<Job>]) -> Result<(), Refusal> {
    let wanted = Applicant::new(components, &[]).licenses();
    for license in cluster.records.licenses() {
        if license_count(&wanted, &license.name) > license.total.into() {
            return Err(Fault::INVALID_LICENSE.because(format!(
                "together the components ask for over {} {} licenses",
                license.total, license.name
            )));
        }
    }
    // One that is over a partition's limits may wait for those to change, as any job does.
    let is_open = |job: &Shared<Job>| cluster.open_partitions(job).is_ok();
    if components.iter().all(is_open)
        && allocate_together(cluster, components, &all_empty).is_none()
    {
        let cause =
            "each component would fit by itself, but the nodes cannot hold them all at once";
        return Err(Fault::NODE_CONFIGURATION.because(cause));
    }
    Ok(())
}

fn in_component(offset: usize, mut refusal: Refusal) -> Refusal {
    refusal.hint = Some(format!("component {offset}: {}", refusal.cause()));
    refusal
}

impl Scheduler {
    /// Accepts all the components, or none. It gives the leader.
    pub fn submit_together(
        &mut self,
        submitter: &Submitter,
        submissions: Vec<Submission>,
    ) -> Result<Accepted, Refusal> {
        if let Some(leader) = submissions.first()
            && let Some(accepted) = self.accepted_before(submitter, leader)
        {
            return Ok(accepted);
        }
        let parents = self.dependencies.parents(&self.records);
        let (components, notes) =
            draft_components(&self.cluster(), parents, submitter, submissions)?;
        for job in &components {
            self.take_job_id();
            self.put_pending(job.clone());
        }
        self.batch.activity.submitted.extend_from_slice(&components);
        let job = self.records.jobs[&components[0].id].clone();
        self.retry_keys
            .remember(&job, self.now, self.records.next_job_id);
        Ok(Accepted { job, notes })
    }

    /// Brings the components of the job that `leader` leads into line with each other.
    pub(super) fn keep_together(&mut self, leader: JobId) {
        let Some(job) = self.records.jobs.get(&leader) else {
            return;
        };
        let Some(all) = job.components.filter(|all| all.leader == leader) else {
            return;
        };
        for id in all.ids().skip(1) {
            if let Some(follower) = self.records.jobs.get(&id).cloned() {
                // Each follower may change the leader, so that is looked up each time.
                self.keep_pair_together(self.records.jobs[&leader].clone(), follower);
            }
        }
    }

    /// A follower ends, and is requeued, with its leader. A follower that is requeued, or that can
    /// never start, takes the leader along.
    fn keep_pair_together(&mut self, leader: Shared<Job>, mut follower: Shared<Job>) {
        use JobState::{Completing, Ended, Pending, Running};
        match (leader.state.clone(), follower.state.clone()) {
            (Pending { .. }, Pending { .. }) => {
                self.stale.insert(follower.id);
            }
            (Pending { .. }, Ended { .. }) if follower.attempt < leader.attempt => {
                self.queue_next_attempt(follower);
            }
            (Pending { .. }, Ended { outcome, .. }) => self.stop(leader, outcome, false),
            (Pending { .. } | Completing { requeue: true, .. }, Running { .. }) => {
                self.stop(follower, Outcome::new(Ending::Requeued, self.now), true);
            }
            (Running { .. }, Pending { .. } | Completing { requeue: true, .. }) => {
                let requeue = leader.admitted.requeue;
                let ending = if requeue {
                    Ending::Requeued
                } else {
                    Ending::Cancelled { by: None }
                };
                let cause = format!("component {} had to start again", follower.label());
                self.stop(leader, Outcome::explained(ending, self.now, cause), requeue);
            }
            (
                Completing {
                    outcome,
                    requeue: false,
                    ..
                }
                | Ended { outcome, .. },
                _,
            ) => {
                if follower.is_being_requeued() {
                    self.cancel_requeue(&mut follower, outcome);
                } else {
                    self.stop(follower, outcome, false);
                }
            }
            _ => {}
        }
    }

    /// Drops an ended job from memory. A requeue brings back the components that ended early, so
    /// those stay for as long as their leader does.
    pub(crate) fn forget_together(&mut self, job: &Job) {
        if job.is_follower() && self.records.jobs.contains_key(&job.leader()) {
            return;
        }
        for component in self.records.components(job) {
            if component.is_ended() {
                self.forget(component.id);
            }
        }
        self.forget(job.id);
    }
}
