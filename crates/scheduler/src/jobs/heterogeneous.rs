//! Heterogeneous jobs: a record for each component, which are accepted, started, requeued and ended together.
//!
//! Only the leader is queued. Whenever a component's record changes, [`Scheduler::keep_together`] brings the others
//! into line in the same batch, so a restart finds nothing half done.

use slalom_model::{
    COMPONENTS_LIMIT, Components, Ending, Fault, Job, JobAction, JobId, JobRef, JobState, Outcome,
    PendingReason, Refusal, Shared, Submission,
};

use crate::placement::{Applicant, all_empty, allocate_together, free_for};
use crate::snapshot::license_count;
use crate::{Accepted, Scheduler, Snapshot, Submitter, Trial};

impl Snapshot {
    /// All the components of the job that this is one of, in order. An ordinary job has none.
    pub fn components(&self, job: &Job) -> Vec<Shared<Job>> {
        job.components
            .into_iter()
            .flat_map(Components::ids)
            .filter_map(|id| self.jobs.get(&id).cloned())
            .collect()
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

    /// What keeps the job's leader out of the queue.
    pub(crate) fn reason_of_leader(&self, job: &Job) -> Option<PendingReason> {
        match &self.jobs.get(&job.leader())?.state {
            JobState::Pending { reason, .. } if *reason != PendingReason::None => {
                Some(reason.clone())
            }
            _ => None,
        }
    }
}

fn in_component(offset: u32, refusal: Refusal) -> Refusal {
    let hint = refusal
        .hint
        .as_ref()
        .map_or_else(|| refusal.fault.to_string(), Clone::clone);
    Refusal {
        hint: Some(format!("component {offset}: {hint}")),
        ..refusal
    }
}

impl Scheduler {
    /// All are accepted, or none. It gives the leader, whose retry key stands for the whole.
    pub fn submit_together(
        &mut self,
        submitter: &Submitter,
        parts: Vec<Submission>,
    ) -> Result<Accepted, Refusal> {
        if let Some(accepted) = parts
            .first()
            .and_then(|leader| self.accepted_before(submitter, leader))
        {
            return Ok(accepted);
        }
        let (components, notes) = self.draft_together(submitter, parts)?;
        for job in &components {
            self.take_job_id();
            self.put_pending(job.clone());
        }
        self.batch.activity.submitted.extend_from_slice(&components);
        let job = self.view.jobs[&components[0].id].clone();
        self.retry_keys
            .remember(&job, self.now, self.view.next_job_id);
        Ok(Accepted { job, notes })
    }

    /// `--test-only`: no sooner than its last component could start.
    pub fn trial_together(
        &self,
        submitter: &Submitter,
        parts: Vec<Submission>,
    ) -> Result<Trial, Refusal> {
        let (components, notes) = self.draft_together(submitter, parts.clone())?;
        let trials: Vec<_> = parts
            .into_iter()
            .map(|part| self.trial(submitter, part))
            .collect::<Result<_, _>>()?;
        let cluster = self.cluster();
        let free = allocate_together(&cluster, &components, &free_for(&cluster, &components[0]));
        let found = free.or_else(|| allocate_together(&cluster, &components, &all_empty));
        let mut allocations = found.ok_or(Fault::NODE_CONFIGURATION)?;
        let mut allocation = allocations.remove(0);
        for share in allocations.into_iter().flat_map(|other| other.nodes) {
            match allocation
                .nodes
                .iter_mut()
                .find(|own| own.node == share.node)
            {
                Some(own) => own.cpus = own.cpus.union(&share.cpus),
                None => allocation.nodes.push(share),
            }
        }
        let starts_at = trials
            .iter()
            .map(|trial| trial.starts_at)
            .fold(self.now, Ord::max);
        Ok(Trial {
            accepted: Accepted {
                job: components[0].clone(),
                notes,
            },
            starts_at,
            allocation,
        })
    }

    fn draft_together(
        &self,
        submitter: &Submitter,
        parts: Vec<Submission>,
    ) -> Result<(Vec<Shared<Job>>, Vec<String>), Refusal> {
        if !(2..=COMPONENTS_LIMIT).contains(&parts.len()) {
            let cause = format!(
                "a heterogeneous job has from 2 to {COMPONENTS_LIMIT} components, not {}",
                parts.len()
            );
            return Err(Fault::INVALID_VALUE.because(cause));
        }
        if parts.iter().any(|part| part.array.is_some()) {
            return Err(Fault::INVALID_ARRAY.because("a heterogeneous job cannot be an array"));
        }
        if parts.iter().any(|part| part.spec.is_unallocated) {
            return Err(
                Fault::NOT_SUPPORTED.because("--no-allocate cannot make a heterogeneous job")
            );
        }
        let all = Components {
            leader: JobId(self.view.next_job_id),
            count: parts.len() as u32,
        };
        self.check_queue_takes(all.count, all.count)?;
        let kind = parts[0].spec.kind.clone();
        let (mut components, mut notes) = (Vec::new(), Vec::new());
        for ((offset, id), mut part) in (0..).zip(all.ids()).zip(parts) {
            part.spec.kind = kind.clone();
            let mut accepted = self
                .draft(submitter, part)
                .map_err(|refusal| in_component(offset, refusal))?;
            let job = accepted.job.edit();
            (job.id, job.components, job.retry_key) =
                (id, Some(all), job.retry_key.filter(|_| offset == 0));
            notes.extend(
                accepted
                    .notes
                    .iter()
                    .map(|note| format!("component {offset}: {note}")),
            );
            components.push(accepted.job);
            self.cluster().check_submit_limits(
                &Vec::from_iter(components.iter().map(|job| &**job)),
                &components[offset as usize].admitted().partitions[0],
            )?;
        }
        let wanted = Applicant::new(&components, &[]).licenses();
        if let Some(short) = self
            .view
            .licenses
            .iter()
            .find(|own| license_count(&wanted, &own.name) > own.total.into())
        {
            let cause = format!(
                "together the components ask for over {} {} licenses",
                short.total, short.name
            );
            return Err(Fault::INVALID_LICENSE.because(cause));
        }
        // One that is over a partition's limits may wait for those to change, as any job does.
        let are_open = components
            .iter()
            .all(|job| self.cluster().open_partitions(job).is_ok());
        if are_open && allocate_together(&self.cluster(), &components, &all_empty).is_none() {
            let cause =
                "each component would fit by itself, but the nodes cannot hold them all at once";
            return Err(Fault::NODE_CONFIGURATION.because(cause));
        }
        Ok((components, notes))
    }

    /// Followers end, and are requeued, with their leader. One that is requeued or can never start takes it along.
    pub(crate) fn keep_together(&mut self, leader: JobId) {
        let all = self.view.jobs.get(&leader).and_then(|job| job.components);
        let Some(all) = all.filter(|all| all.leader == leader) else {
            return;
        };
        for id in all.ids().skip(1) {
            let Some(mut follower) = self.view.jobs.get(&id).cloned() else {
                continue;
            };
            let leader = self.view.jobs[&leader].clone();
            let is_behind = follower.attempt < leader.attempt;
            match (leader.state.clone(), follower.state.clone()) {
                (JobState::Pending { .. }, JobState::Pending { .. }) => drop(self.stale.insert(id)),
                (JobState::Pending { .. }, JobState::Ended { .. }) if is_behind => {
                    self.wait_again(follower)
                }
                (JobState::Pending { .. }, JobState::Ended { outcome, .. }) => {
                    self.stop(leader, outcome, false)
                }
                (
                    JobState::Pending { .. } | JobState::Completing { requeue: true, .. },
                    JobState::Running { .. },
                ) => {
                    self.stop(follower, Outcome::new(Ending::Requeued, self.now), true);
                }
                (
                    JobState::Running { .. },
                    JobState::Pending { .. } | JobState::Completing { requeue: true, .. },
                ) => {
                    let requeue = leader.spec.requeue == Some(true);
                    let ending = if requeue {
                        Ending::Requeued
                    } else {
                        Ending::Cancelled { by: None }
                    };
                    let explanation =
                        Some(format!("component {} had to start again", follower.label()));
                    self.stop(
                        leader,
                        Outcome {
                            explanation,
                            ..Outcome::new(ending, self.now)
                        },
                        requeue,
                    );
                }
                (
                    JobState::Completing {
                        outcome,
                        requeue: false,
                        ..
                    }
                    | JobState::Ended { outcome, .. },
                    state,
                ) => {
                    if let JobState::Completing {
                        run, requeue: true, ..
                    } = state
                    {
                        follower.edit().state = JobState::Completing {
                            run,
                            outcome,
                            requeue: false,
                        };
                        self.put(follower);
                    } else {
                        self.stop(follower, outcome, false);
                    }
                }
                _ => {}
            }
        }
    }

    /// A leader's is later than that of any component which has ended, so that those are seen to be behind it.
    pub(crate) fn next_attempt(&self, job: &Job) -> u32 {
        let components = self.view.components(job);
        let own = job.attempt + 1;
        match job.is_follower() {
            true => components
                .first()
                .map_or(own, |leader| own.max(leader.attempt)),
            false => components
                .iter()
                .filter(|other| other.is_ended())
                .fold(own, |next, other| next.max(other.attempt + 1)),
        }
    }

    /// A requeue brings back the components that ended early, so they stay in memory for as long as their leader.
    pub(crate) fn forget_together(&mut self, job: &Job) {
        if job.is_follower() && self.view.jobs.contains_key(&job.leader()) {
            return;
        }
        let ended: Vec<_> = self
            .view
            .components(job)
            .into_iter()
            .filter(|other| other.is_ended())
            .collect();
        ended
            .iter()
            .map(|other| other.id)
            .chain([job.id])
            .for_each(|id| self.forget(id));
    }

    /// The records to act on. Some things can be done only to the whole of a heterogeneous job.
    pub(crate) fn targets(
        &self,
        wanted: &JobRef,
        action: &JobAction,
    ) -> Result<Vec<JobId>, Refusal> {
        let named = self.view.resolve(wanted);
        let Some((job, all)) = named
            .first()
            .map(|id| &self.view.jobs[id])
            .and_then(|job| Some((job, job.components?)))
        else {
            return Ok(named);
        };
        let is_whole = wanted.component.is_none() && wanted.job == all.leader;
        let is_widened = self.policy.whole_heterogeneous_jobs
            && wanted.component.is_none()
            && wanted.step.is_none();
        match action {
            JobAction::Requeue { .. } | JobAction::Suspend | JobAction::Resume if !is_whole => {
                Err(only_whole(job))
            }
            JobAction::Requeue { .. } => Ok(vec![all.leader]),
            JobAction::Cancel | JobAction::Hold { .. } | JobAction::Release if is_widened => {
                Ok(self.view.resolve(&all.leader.into()))
            }
            _ => Ok(named),
        }
    }

    /// A job that waits cannot do without a component.
    pub(crate) fn check_may_cancel(&self, job: &Job) -> Result<(), Refusal> {
        let leader = self
            .view
            .jobs
            .get(&job.leader())
            .filter(|_| job.is_follower() && job.is_pending());
        match leader.map(|leader| &leader.state) {
            Some(JobState::Pending { .. } | JobState::Completing { requeue: true, .. }) => {
                Err(only_whole(job))
            }
            _ => Ok(()),
        }
    }
}

fn only_whole(job: &Job) -> Refusal {
    Fault::NOT_WHOLE_JOB.because(format!("name the whole job, which is {}", job.leader()))
}
