//! `sacctmgr modify job`: changes to the records of jobs, be they live, ended or only in history.

use slalom_model::accounting::Amendment;
use slalom_model::{Fault, Job, Refusal, Shared};

use crate::{Caller, Operation, Scheduler, authorize};

impl Scheduler {
    /// Amends all of the jobs, or none. A trial only says whether that would be refused.
    ///
    /// `jobs` are as the caller has read them. Those that are still in memory are changed there.
    /// The others are given back, for the store.
    pub fn amend_jobs(
        &mut self,
        caller: &Caller,
        jobs: &[Shared<Job>],
        amendments: &[Amendment],
        is_trial: bool,
    ) -> Result<Vec<Shared<Job>>, Refusal> {
        let mut in_memory = Vec::new();
        let mut in_history = Vec::new();
        for job in jobs {
            if let Some(present) = self.records.jobs.get(&job.id) {
                in_memory.push(self.amended(caller, present, amendments)?);
            } else if job.is_ended() {
                in_history.push(self.amended(caller, job, amendments)?);
            } else {
                let cause = format!("job {} has just ended; try again", job.label());
                return Err(Fault::JOB_FINISHED.because(cause));
            }
        }
        if is_trial {
            return Ok(Vec::new());
        }
        for job in jobs {
            self.site_records
                .note_amendments(caller, job, amendments, self.now);
        }
        for job in in_memory {
            self.put(job);
        }
        Ok(in_history)
    }

    fn amended(
        &self,
        caller: &Caller,
        job: &Shared<Job>,
        amendments: &[Amendment],
    ) -> Result<Shared<Job>, Refusal> {
        authorize(caller, Operation::Amend(job, amendments))?;
        let cluster = self.cluster();
        let mut job = job.clone();
        for amendment in amendments {
            amendment.apply_to(job.edit())?;
            if let Amendment::Wckey(wckey) = amendment {
                if !caller.is_operator() {
                    cluster.choose_wckey(&job.owner, Some(wckey))?;
                }
                job.edit().accounting.wckey = cluster.wckey_id(&job);
            }
        }
        Ok(job)
    }
}
