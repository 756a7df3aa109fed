//! Passes submissions and updates through the site's job_submit.lua, one at a time and before the
//! engine sees them.

use std::mem::take;
use std::sync::Arc;

use slalom_config::Config;
use slalom_lua::{Description, Script, Setting};
use slalom_model::{Fault, JobAction, JobChange, JobFilter, JobRef, Refusal};
use slalom_protocol::{Acted, Submit};
use slalom_scheduler::{Caller, Operation, Snapshot, Submitter, authorize};
use tokio::sync::Mutex;

use crate::controller::{Controller, blocking};

/// `None` if the site has no script.
pub(crate) type SubmitHook = Arc<Mutex<Option<Script>>>;

/// Loads the script that the configuration asks for. It blocks, and fails with the file, the line
/// and the cause.
pub(crate) fn load(config: &Config) -> Result<Option<Script>, String> {
    let Some(path) = config.submit_script() else {
        return Ok(None);
    };
    Script::load(&path, &config.cluster_name).map(Some)
}

/// An update as the script has left it.
struct CheckedUpdate {
    changes: Vec<JobChange>,
    messages: Vec<String>,
}

impl Controller {
    /// Runs `call` on the pool. `None` if a reconfiguration has just removed the script.
    async fn call_script<T: Send + 'static>(
        &self,
        caller: &Caller,
        submitter: &Arc<Submitter>,
        call: impl FnOnce(&mut Script, Setting) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<Option<T>, Refusal> {
        let mut script = self.submit_hook.clone().lock_owned().await;
        let setting = Setting {
            caller: caller.clone(),
            submitter: submitter.clone(),
            cluster: self.snapshot(),
        };
        blocking(move || match script.as_mut() {
            Some(script) => call(script, setting).map(Some),
            None => Ok(None),
        })
        .await?
    }

    /// Lets the script change or refuse each component. It gives what the script says to the user.
    pub(super) async fn submit_through_hook(
        &self,
        caller: &Caller,
        submitter: &Arc<Submitter>,
        submit: &mut Submit,
    ) -> Result<Vec<String>, Refusal> {
        let mut messages = Vec::new();
        if !self.config().policy.hooks.runs_submit_script {
            return Ok(messages);
        }
        let is_heterogeneous = !submit.followers.is_empty();
        let components = [&mut submit.submission]
            .into_iter()
            .chain(&mut submit.followers);
        for (offset, submission) in (0..).zip(components) {
            let job = Description {
                submission: submission.clone(),
                script: submit.script.clone(),
                environment: submit.context.environment.clone(),
                owner: submitter.owner.clone(),
                component: is_heterogeneous.then_some(offset),
                job: None,
            };
            let call = |script: &mut Script, setting| script.submit(job, setting);
            match self.call_script(caller, submitter, call).await {
                Ok(Some((changed, said))) => {
                    *submission = changed.submission;
                    submit.script = changed.script;
                    submit.context.environment = changed.environment;
                    messages.extend(said);
                }
                Ok(None) => {}
                Err(mut refusal) => {
                    refusal.messages.splice(..0, messages);
                    return Err(refusal);
                }
            }
        }
        Ok(messages)
    }

    /// `scontrol update`, job by job, since the script may change each update differently.
    pub(super) async fn update_through_hook(
        &self,
        caller: Caller,
        mut filter: JobFilter,
        changes: Vec<JobChange>,
    ) -> Result<Vec<Acted>, Refusal> {
        let user = self.users.submitter(caller.uid, Some(caller.gid)).await?;
        let snapshot = self.snapshot();
        let mut named = take(&mut filter.jobs);
        if named.is_empty() {
            named = live_jobs_of(&caller, &snapshot, &filter);
        }
        let mut results = Vec::new();
        for wanted in named {
            let label = wanted.to_string();
            let mut filter = filter.clone();
            filter.jobs.push(wanted);
            let checked = self.check_update(&caller, &user, &snapshot, &filter, &changes);
            match checked.await {
                Ok(None) => {}
                Ok(Some(update)) => {
                    let action = JobAction::Update(update.changes);
                    let mut acted = self.ask_to_act(caller.clone(), filter, action).await?;
                    if let Some(first) = acted.first_mut() {
                        first.messages = update.messages;
                    }
                    results.extend(acted);
                }
                Err(refusal) => results.push(Acted {
                    job: label,
                    refusal: Some(refusal),
                    messages: Vec::new(),
                }),
            }
        }
        Ok(results)
    }

    /// `filter` names one job. `None` if that job exists, but the rest of the filter excludes it.
    async fn check_update(
        &self,
        caller: &Caller,
        user: &Arc<Submitter>,
        snapshot: &Snapshot,
        filter: &JobFilter,
        changes: &[JobChange],
    ) -> Result<Option<CheckedUpdate>, Refusal> {
        let (records, unknown) = snapshot.select(filter);
        if !unknown.is_empty() {
            return Err(Fault::INVALID_JOB.into());
        }
        // Of an array, the script is shown a task that is still live if there is one.
        let Some(job) = records.into_iter().min_by_key(|job| job.is_ended()) else {
            return Ok(None);
        };
        authorize(
            caller,
            Operation::Act(&job, &JobAction::Update(changes.to_vec())),
        )?;
        let asked = changes.to_vec();
        let call = |script: &mut Script, setting| script.modify(job, asked, setting);
        let answer = self.call_script(caller, user, call).await?;
        let (changes, messages) = answer.unwrap_or_else(|| (changes.to_vec(), Vec::new()));
        Ok(Some(CheckedUpdate { changes, messages }))
    }
}

/// The live jobs that the filter admits: the caller's own, or for an administrator everyone's.
fn live_jobs_of(caller: &Caller, snapshot: &Snapshot, filter: &JobFilter) -> Vec<JobRef> {
    let (mut jobs, _) = snapshot.select(filter);
    jobs.retain(|job| !job.is_ended() && (caller.is_admin || job.owner.uid == caller.uid));
    jobs.iter().map(|job| job.reference()).collect()
}
