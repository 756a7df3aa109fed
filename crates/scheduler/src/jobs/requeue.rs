//! `scontrol requeue`: runs a job again, as its next attempt.

use slalom_model::{Ending, Fault, Hold, Job, JobState, Outcome, PendingReason, Refusal, Shared};

use crate::admission::Occasion;
use crate::{Scheduler, reservations};

impl Scheduler {
    /// `groups` are the owner's, or `None` if an administrator vouches for the job.
    pub(crate) fn requeue(
        &mut self,
        mut job: Shared<Job>,
        hold: bool,
        groups: Option<&[String]>,
    ) -> Result<(), Refusal> {
        if job.spec.batch().is_none() {
            return Err(Fault::ONLY_BATCH.because("only a job with a script can be run again"));
        }
        if job.spec.requeue != Some(true) {
            return Err(Fault::DISABLED.because(
                "the job has --no-requeue; `scontrol update JobId=ID Requeue=1` lifts that",
            ));
        }
        if hold {
            job.edit().hold.get_or_insert(Hold::Requeued);
        }
        match job.state.clone() {
            JobState::Pending { .. } => return Err(Fault::JOB_PENDING.into()),
            JobState::Running { .. } => {
                self.stop(job, Outcome::new(Ending::Requeued, self.now), true)
            }
            JobState::Completing { run, outcome, .. } => {
                job.edit().state = JobState::Completing {
                    run,
                    outcome,
                    requeue: true,
                };
                self.put(job);
            }
            JobState::Ended { .. } if job.folded_tasks().is_some() => {
                return Err(Fault::JOB_FINISHED.into());
            }
            JobState::Ended { .. } => self.requeue_ended(job, groups)?,
        }
        Ok(())
    }

    /// A job that has ended has left the queue, so it is checked as a new one would be.
    /// Otherwise requeueing would be a way into closed partitions, and round the limits on submitted jobs.
    fn requeue_ended(
        &mut self,
        job: Shared<Job>,
        groups: Option<&[String]>,
    ) -> Result<(), Refusal> {
        let mut followers = self.view.components(&job);
        followers.retain(|other| other.is_follower() && other.is_ended());
        self.check_queue_takes(1 + followers.len() as u32, 0)?;

        let mut admitted: Vec<Shared<Job>> = Vec::new();
        for mut part in [job].into_iter().chain(followers) {
            part.edit().state = JobState::Pending {
                reason: PendingReason::None,
                expected_start: None,
            };
            // An operator's priority was for the run that has ended. Its owner could otherwise use it for ever.
            if groups.is_some() && part.spec.priority.is_some() {
                part.edit().spec.edit().priority = None;
            }
            reservations::leave_ended_reservation(&self.cluster(), &mut part);
            self.admit(part.edit(), groups, Occasion::Requeued)?;
            let partition = part.spec.partitions[0].clone();
            admitted.push(part);
            self.cluster().check_submit_limits(
                &Vec::from_iter(admitted.iter().map(|part| &**part)),
                &partition,
            )?;
        }
        for part in admitted {
            self.wait_again(part);
        }
        Ok(())
    }
}
