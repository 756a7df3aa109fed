//! `sacctmgr modify job`: reads the jobs' records wherever they are, and has the engine change them.

use std::collections::BTreeSet;

use slalom_model::accounting::{AMENDED_AT_A_TIME, Amendment};
use slalom_model::{Fault, HistoryFilter, JobFilter, JobId, Refusal};
use slalom_scheduler::Caller;

use super::history::{Attempts, never_existed};
use crate::controller::Controller;
use crate::engine::Command;

/// There are fewer kinds of amendment than this.
const AMENDMENT_LIMIT: usize = 16;

impl Controller {
    pub(super) async fn amend_jobs(
        &self,
        caller: Caller,
        ids: Vec<JobId>,
        amendments: Vec<Amendment>,
        is_trial: bool,
    ) -> Result<(), Refusal> {
        if ids.is_empty() || ids.len() > AMENDED_AT_A_TIME || amendments.len() > AMENDMENT_LIMIT {
            return Err(Fault::INVALID_VALUE.because(format!(
                "a request makes up to {AMENDMENT_LIMIT} changes to 1 to {AMENDED_AT_A_TIME} jobs"
            )));
        }
        let _only_writer = self.amending_history.lock().await;
        let filter = HistoryFilter {
            jobs: JobFilter {
                jobs: ids.iter().map(|id| (*id).into()).collect(),
                ..JobFilter::default()
            },
            ..HistoryFilter::default()
        };
        let mut missing = BTreeSet::from_iter(ids);
        let mut jobs = Vec::new();
        let mut attempts = Attempts::new(self.snapshot(), filter);
        while !attempts.is_finished() && !missing.is_empty() {
            let page;
            (attempts, page) = self.read_on(attempts, Attempts::next_page).await?;
            // An array's id also finds its other tasks.
            jobs.extend(page.into_iter().filter(|job| missing.remove(&job.id)));
        }
        if let Some(id) = missing.pop_first() {
            return Err(never_existed(&id.into()));
        }
        self.ask(|reply| Command::AmendJobs {
            caller,
            jobs,
            amendments,
            is_trial,
            reply,
        })
        .await
    }
}
