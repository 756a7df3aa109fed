//! Accepts a job, or says where and when it would run.

use slalom_model::{
    Allocation, ArrayPart, ArraySpec, ArrayTasks, Fault, Hold, Job, JobId, JobState, Owner,
    PendingReason, Refusal, Shared, Submission, TimeLimit, Timestamp,
};

use crate::Scheduler;
use crate::admission::Occasion;
use crate::explain::explain_reason;
use crate::placement::{all_empty, allocate};
use crate::planning::plan_alone;
use crate::reservations;

/// Whose job it will be, with the look-ups already done.
#[derive(Clone, Debug, Default)]
pub struct Submitter {
    pub owner: Shared<Owner>,
    /// The names of the owner's groups, or at least of those that a partition or a reservation names.
    pub groups: Vec<String>,
}

#[derive(Debug)]
pub struct Accepted {
    pub job: Shared<Job>,
    /// Things that the submitter should know, for hint lines.
    pub notes: Vec<String>,
}

pub struct Trial {
    pub accepted: Accepted,
    pub starts_at: Timestamp,
    pub allocation: Allocation,
}

impl Scheduler {
    /// The caller has been authorised. A submission that was accepted before gives the same job again.
    pub fn submit(
        &mut self,
        submitter: &Submitter,
        submission: Submission,
    ) -> Result<Accepted, Refusal> {
        if let Some(accepted) = self.accepted_before(submitter, &submission) {
            return Ok(accepted);
        }
        let Accepted { mut job, notes } = self.draft(submitter, submission)?;
        self.interner.share(job.edit());
        let id = self.take_job_id();
        let throttle = crate::arrays::take_throttle(&mut job);
        self.set_throttle(id, throttle);
        if job.spec.is_unallocated {
            self.start_unallocated(&job);
        } else {
            self.put_with_new_dependency(job);
        }
        let job = self.view.jobs[&id].clone();
        self.batch.activity.submitted.push(job.clone());
        self.retry_keys
            .remember(&job, self.now, self.view.next_job_id);
        Ok(Accepted { job, notes })
    }

    /// `--test-only`.
    pub fn trial(&self, submitter: &Submitter, submission: Submission) -> Result<Trial, Refusal> {
        let accepted = self.draft(submitter, submission).map_err(|refusal| {
            match refusal.fault == Fault::NODE_CONFIGURATION {
                true => Refusal {
                    preface: None,
                    ..refusal
                },
                false => refusal,
            }
        })?;
        let job = &accepted.job;
        let cluster = self.cluster();
        let unavailable = |reason: PendingReason| {
            Fault::PARTITION_CONFIGURATION.because(explain_reason(&cluster, job, &reason))
        };
        let partitions = cluster.open_partitions(job).map_err(unavailable)?;
        let (starts_at, allocation) = match plan_alone(&cluster, job) {
            Some(plan) => (
                plan.start().unwrap_or(Timestamp::NEVER),
                plan.footprint.allocations[0].clone(),
            ),
            None => (
                Timestamp::NEVER,
                allocate(&cluster, job, &partitions, &all_empty)
                    .ok_or(Fault::NODE_CONFIGURATION)?,
            ),
        };
        // Slurm counts a wait without end as a year.
        let starts_at = starts_at.min(self.now.plus_seconds(365 * 86_400)).max(
            job.spec
                .begin
                .max(reservations::job_waits_until(&cluster, job))
                .unwrap_or(self.now),
        );
        Ok(Trial {
            accepted,
            starts_at,
            allocation,
        })
    }

    pub(crate) fn accepted_before(
        &self,
        submitter: &Submitter,
        submission: &Submission,
    ) -> Option<Accepted> {
        let job = self
            .retry_keys
            .find(submitter.owner.uid, &submission.retry_key)?;
        Some(Accepted {
            job: job.clone(),
            notes: Vec::new(),
        })
    }

    pub(crate) fn check_queue_takes(&self, records: u32, ids: u32) -> Result<(), Refusal> {
        if self.index.live_records + records > self.policy.max_job_count {
            let limit = self.policy.max_job_count;
            return Err(Fault::QUEUE_FULL.because(format!(
                "the queue holds {limit} jobs, which is MaxJobCount"
            )));
        }
        // Ids are never used twice, and the tasks that already wait will need theirs.
        if self
            .view
            .next_job_id
            .checked_add(ids)
            .is_none_or(|last| last > u32::MAX - (1 << 30))
        {
            return Err(Fault::QUEUE_FULL.because("this cluster has used up its job ids"));
        }
        Ok(())
    }

    /// The record that the submission would become.
    pub(crate) fn draft(
        &self,
        submitter: &Submitter,
        submission: Submission,
    ) -> Result<Accepted, Refusal> {
        self.check_queue_takes(
            1,
            submission
                .array
                .as_ref()
                .map_or(1, |array| array.tasks.len()),
        )?;
        let id = JobId(self.view.next_job_id);
        let mut job = Job {
            id,
            attempt: 0,
            array: submission
                .array
                .map(|array| self.array_part(id, array).map(Box::new))
                .transpose()?,
            owner: submitter.owner.clone(),
            spec: submission.spec.into(),
            state: JobState::Pending {
                reason: PendingReason::None,
                expected_start: None,
            },
            submitted_at: self.now,
            eligible_at: None,
            time_limit: TimeLimit::Unlimited,
            requested: Shared::default(),
            hold: submission.hold.then_some(Hold::User),
            awaited: self
                .dependencies
                .parents(&self.view)
                .validate(&submission.dependency, None)?,
            retry_key: Some(submission.retry_key),
            components: None,
            standing: Default::default(),
            follows_lost_run: false,
        };
        if job.array.is_some() && job.spec.batch().is_none() {
            return Err(Fault::INVALID_ARRAY.because("only a batch job can be an array"));
        }
        if job.spec.is_unallocated {
            self.admit_unallocated(&mut job)?;
            return Ok(Accepted {
                job: job.into(),
                notes: Vec::new(),
            });
        }
        let notes = self.admit(&mut job, Some(&submitter.groups), Occasion::Submitted)?;
        Ok(Accepted {
            job: job.into(),
            notes,
        })
    }

    fn array_part(
        &self,
        id: JobId,
        ArraySpec { tasks, throttle }: ArraySpec,
    ) -> Result<ArrayPart, Refusal> {
        let (Some(min), Some(max)) = (tasks.first(), tasks.last()) else {
            return Err(Fault::INVALID_ARRAY.because("the array has no tasks"));
        };
        let limit = self.policy.max_array_size;
        if max >= limit {
            return Err(Fault::INVALID_ARRAY.because(format!(
                "index {max} is not below MaxArraySize, which is {limit}"
            )));
        }
        let (count, step, throttle) =
            (tasks.len(), tasks.step(), throttle.filter(|most| *most > 0));
        Ok(ArrayPart {
            id,
            tasks: ArrayTasks::Folded(tasks),
            throttle,
            count,
            min,
            max,
            step,
        })
    }
}
