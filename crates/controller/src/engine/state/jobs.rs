//! The decisions on jobs that can name a dependency: submissions, updates and crontabs.

use slalom_model::{Dependency, Refusal};
use slalom_protocol::{Acted, Released};
use slalom_scheduler::Accepted;

use super::State;
use crate::engine::{ActionOnJobs, Checked, NewCrontab, NewJob, OldParents};

impl State {
    pub(super) fn submit(
        &mut self,
        job: &NewJob,
        parents: &OldParents,
    ) -> Result<Checked<Accepted>, Refusal> {
        if !self.recall_parents(&job.dependencies(), parents) {
            return Ok(Checked::HistoryOutdated);
        }
        self.scheduler.add_user_if_new(&job.submitter.owner);
        let next_job_id = self.scheduler.view().next_job_id();
        let accepted = if job.followers.is_empty() {
            self.scheduler.submit(&job.submitter, job.leader.clone())?
        } else {
            let components = job.components().cloned().collect();
            self.scheduler.submit_together(&job.submitter, components)?
        };
        // A retry makes no job, and must not bring back an environment that has been dropped.
        if self.scheduler.view().next_job_id() != next_job_id {
            self.commit.contents.extend_from_slice(&job.contents);
        }
        Ok(Checked::Decided(accepted))
    }

    pub(super) fn act_on_jobs(
        &mut self,
        request: &ActionOnJobs,
        parents: &OldParents,
    ) -> Checked<Vec<Acted>> {
        if !self.recall_parents(&request.dependencies(), parents) {
            return Checked::HistoryOutdated;
        }
        let ActionOnJobs {
            caller,
            filter,
            action,
            owners,
        } = request;
        let results = self.scheduler.act(caller, owners, filter, action);
        let acted = results.into_iter().map(|(job, result)| Acted {
            job,
            refusal: result.err(),
            messages: Vec::new(),
        });
        Checked::Decided(acted.collect())
    }

    pub(super) fn set_crontab(
        &mut self,
        crontab: &NewCrontab,
        parents: &OldParents,
    ) -> Result<Checked<Vec<String>>, Refusal> {
        if !self.recall_parents(&crontab.dependencies(), parents) {
            return Ok(Checked::HistoryOutdated);
        }
        self.scheduler.add_user_if_new(&crontab.submitter.owner);
        let notes = self.scheduler.set_crontab(
            &crontab.caller,
            &crontab.submitter,
            crontab.text.clone(),
            crontab.entries.clone(),
        )?;
        self.commit.contents.extend_from_slice(&crontab.contents);
        Ok(Checked::Decided(notes))
    }

    pub(super) fn release_imported(&mut self) -> Released {
        let mut jobs = Released::default();
        for release in self.scheduler.release_imported() {
            match release.hold {
                None => jobs.released += 1,
                Some(_) => jobs.still_held += 1,
            }
        }
        jobs
    }

    /// Tells the scheduler how the jobs ended that these dependencies name and that it has
    /// forgotten. False if it has forgotten one more since `parents` were read.
    fn recall_parents(&mut self, dependencies: &[&Dependency], parents: &OldParents) -> bool {
        for dependency in dependencies {
            let forgotten = self.scheduler.view().forgotten_parents(dependency);
            if forgotten.iter().any(|id| !parents.ids.contains(id)) {
                return false;
            }
        }
        self.scheduler.recall(&parents.ended_attempts);
        true
    }
}
