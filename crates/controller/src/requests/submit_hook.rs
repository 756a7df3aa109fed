//! Passes submissions and updates through the site's job_submit.lua, one at a time and before the
//! engine sees them.

use std::collections::HashSet;
use std::mem::take;
use std::sync::Arc;

use slalom_config::Config;
use slalom_lua::{CallContext, JobDescription, Script};
use slalom_model::accounting::Directory;
use slalom_model::{
    Bytes, Fault, Job, JobAction, JobFilter, JobPatch, JobRef, Partition, Phase, Refusal,
    Reservation, Shared,
};
use slalom_protocol::{Acted, Submit};
use slalom_scheduler::{Caller, Operation, Snapshot, Submitter, authorize};
use tokio::runtime::Handle;
use tokio::sync::Mutex;

use crate::controller::{Controller, blocking};
use crate::readers::Readers;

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
    patch: JobPatch,
    messages: Vec<String>,
}

/// What the script may read of a snapshot.
struct ClusterForScript {
    snapshot: Arc<Snapshot>,
    config: Arc<Config>,
    readers: Arc<Readers>,
    runtime: Handle,
}

impl slalom_lua::Cluster for ClusterForScript {
    fn partitions(&self) -> &[Shared<Partition>] {
        self.snapshot.partitions()
    }

    fn reservations(&self) -> &[Shared<Reservation>] {
        self.snapshot.reservations()
    }

    fn directory(&self) -> &Directory {
        self.snapshot.directory()
    }

    fn live_jobs(&self) -> Vec<Shared<Job>> {
        let live = JobFilter {
            phases: Phase::LIVE.to_vec(),
            ..JobFilter::default()
        };
        let (jobs, _) = self.snapshot.select(&live);
        jobs
    }

    fn total_cpus(&self, partition: &Partition) -> u64 {
        let names: HashSet<&String> = partition.nodes.iter().collect();
        let nodes = self.snapshot.nodes();
        let members = nodes.filter(|node| names.contains(&node.spec.name));
        members.map(|node| u64::from(node.spec.hardware.cpus)).sum()
    }

    fn tracked_resources(&self) -> &[String] {
        &self.config.tracked_resources
    }

    fn script_of(&self, job: &Job) -> Option<Bytes> {
        let digest = job.request.batch()?.script;
        let reading = self.readers.read(move |reader| reader.content(digest));
        self.runtime.block_on(reading).ok().map(Bytes)
    }
}

impl Controller {
    /// Runs `call` on the pool. `None` if a reconfiguration has just removed the script.
    async fn call_script<T: Send + 'static>(
        &self,
        caller: &Caller,
        submitter: &Arc<Submitter>,
        call: impl FnOnce(&mut Script, CallContext) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<Option<T>, Refusal> {
        let mut script = self.submit_hook.clone().lock_owned().await;
        let context = CallContext {
            caller_uid: caller.uid,
            caller_is_admin: caller.is_admin,
            groups: submitter.groups.clone(),
            cluster: Box::new(ClusterForScript {
                snapshot: self.snapshot(),
                config: self.config(),
                readers: self.readers.clone(),
                runtime: Handle::current(),
            }),
        };
        blocking(move || match script.as_mut() {
            Some(script) => call(script, context).map(Some),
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
            let job = JobDescription {
                submission: submission.clone(),
                script: submit.script.clone(),
                environment: submit.context.environment.clone(),
                owner: submitter.owner.clone(),
                component: is_heterogeneous.then_some(offset),
                ..JobDescription::default()
            };
            let call = |script: &mut Script, context| script.submit(job, context);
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
        patch: JobPatch,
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
            let checked = self.check_update(&caller, &user, &snapshot, &filter, &patch);
            match checked.await {
                Ok(None) => {}
                Ok(Some(update)) => {
                    let action = JobAction::Update(update.patch);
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
        patch: &JobPatch,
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
            Operation::Act(&job, &JobAction::Update(patch.clone())),
        )?;
        let asked = patch.clone();
        let call = |script: &mut Script, context| script.modify(job, asked, context);
        let answer = self.call_script(caller, user, call).await?;
        let (patch, messages) = answer.unwrap_or_else(|| (patch.clone(), Vec::new()));
        Ok(Some(CheckedUpdate { patch, messages }))
    }
}

/// The live jobs that the filter matches: the caller's own, or for an administrator everyone's.
fn live_jobs_of(caller: &Caller, snapshot: &Snapshot, filter: &JobFilter) -> Vec<JobRef> {
    let (mut jobs, _) = snapshot.select(filter);
    jobs.retain(|job| !job.is_ended() && (caller.is_admin || job.owner.uid == caller.uid));
    jobs.iter().map(|job| job.reference()).collect()
}
