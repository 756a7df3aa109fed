//! Acts on jobs that exist: cancel, signal, update, hold, release, requeue, suspend and resume.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slalom_model::{Fault, JobAction, JobFilter, JobId, Refusal};
use slalom_protocol::Acted;
use slalom_scheduler::{Caller, Operation, Snapshot, Submitter, authorize};
use slalom_store::{Error, Reader};

use crate::controller::{Controller, blocking};
use crate::engine::{ActionOnJobs, Command};

impl Controller {
    /// Gives the outcome for each job.
    pub(super) async fn act(
        &self,
        caller: Caller,
        filter: JobFilter,
        action: JobAction,
    ) -> Result<Vec<Acted>, Refusal> {
        match action {
            JobAction::Update(changes) if self.config().policy.hooks.runs_submit_script => {
                self.update_through_hook(caller, filter, changes).await
            }
            JobAction::Requeue { .. } => self.requeue(caller, filter, action).await,
            _ => self.ask_to_act(caller, filter, action).await,
        }
    }

    pub(super) async fn ask_to_act(
        &self,
        caller: Caller,
        filter: JobFilter,
        action: JobAction,
    ) -> Result<Vec<Acted>, Refusal> {
        let owners = self.owners_to_admit(&caller, &filter, &action).await?;
        self.send_action(ActionOnJobs {
            caller,
            filter,
            action,
            owners,
        })
        .await
    }

    async fn send_action(&self, action: ActionOnJobs) -> Result<Vec<Acted>, Refusal> {
        let action = Arc::new(action);
        self.ask_with_old_parents(&action.dependencies(), |parents, reply| {
            Command::ActOnJobs {
                action: action.clone(),
                parents,
                reply,
            }
        })
        .await
    }

    /// The users whose jobs the action may send through admission again, with their present groups.
    async fn owners_to_admit(
        &self,
        caller: &Caller,
        filter: &JobFilter,
        action: &JobAction,
    ) -> Result<Vec<Arc<Submitter>>, Refusal> {
        let admits_again = matches!(action, JobAction::Update(_) | JobAction::Requeue { .. });
        if caller.is_operator() || !admits_again {
            return Ok(Vec::new());
        }
        let mut owners = vec![self.users.submitter(caller.uid, Some(caller.gid)).await?];
        // Only with accounts can the caller be a coordinator of other users' jobs.
        if caller.rights.is_some() {
            let snapshot = self.snapshot();
            let caller = caller.clone();
            let filter = filter.clone();
            let coordinated = blocking(move || snapshot.coordinated_owners(&caller, &filter));
            for (uid, gid) in coordinated.await? {
                owners.push(self.users.submitter(uid, Some(gid)).await?);
            }
        }
        Ok(owners)
    }

    /// Refuses the jobs whose script or environment is no longer kept, and requeues the others.
    async fn requeue(
        &self,
        caller: Caller,
        mut filter: JobFilter,
        action: JobAction,
    ) -> Result<Vec<Acted>, Refusal> {
        let owners = self.owners_to_admit(&caller, &filter, &action).await?;
        // Nothing may be deleted between the check and the requeue. After that the job is live, and
        // a purge spares what it uses.
        let _no_deletion = self.purge_locks.deletion.read().await;
        let lost = {
            let named = filter.jobs.iter().map(|wanted| wanted.job).collect();
            let snapshot = self.snapshot();
            let caller = caller.clone();
            let action = action.clone();
            self.read(move |reader| lost_contents(reader, &snapshot, &caller, &action, named))
                .await?
        };
        let mut results = Vec::new();
        for wanted in filter
            .jobs
            .extract_if(.., |wanted| lost.contains_key(&wanted.job))
        {
            let what = lost[&wanted.job];
            let cause = format!(
                "the job's {what} is no longer kept, so it cannot run again; submit it anew"
            );
            results.push(Acted {
                job: wanted.to_string(),
                refusal: Some(Fault::DISABLED.because(cause)),
                messages: Vec::new(),
            });
        }
        // A filter that names no job any more would mean all of them.
        if results.is_empty() || !filter.jobs.is_empty() {
            results.extend(
                self.send_action(ActionOnJobs {
                    caller,
                    filter,
                    action,
                    owners,
                })
                .await?,
            );
        }
        Ok(results)
    }
}

/// The named jobs that cannot run again, each with the word for what it has lost.
///
/// A job that the caller may not requeue is left for the scheduler to refuse.
fn lost_contents(
    reader: &Reader,
    snapshot: &Snapshot,
    caller: &Caller,
    action: &JobAction,
    named: BTreeSet<JobId>,
) -> Result<BTreeMap<JobId, &'static str>, Error> {
    let mut lost = BTreeMap::new();
    for id in named {
        // All the tasks of an array have the same script and environment, and a heterogeneous job
        // has its leader's.
        let records = snapshot.resolve(&id.into());
        let first = records.first().and_then(|first| snapshot.job(*first));
        let Some(job) = first.and_then(|first| snapshot.job(first.leader())) else {
            continue;
        };
        if let Some(batch) = job.request.batch()
            && authorize(caller, Operation::Act(&job, action)).is_ok()
        {
            if !reader.has_content(batch.script)? {
                lost.insert(id, "script");
            } else if !reader.has_content(batch.context)? {
                lost.insert(id, "environment");
            }
        }
    }
    Ok(lost)
}
