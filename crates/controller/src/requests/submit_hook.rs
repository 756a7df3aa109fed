//! Passes submissions and updates through the site's job_submit.lua, one at a time and before the engine sees them.

use std::mem::take;
use std::sync::Arc;

use slalom_config::Config;
use slalom_lua::{Description, Script, Setting};
use slalom_model::{JobAction, JobChange, JobFilter, Refusal};
use slalom_protocol::{Acted, Submit};
use slalom_scheduler::{Caller, Operation, Submitter, authorize};
use tokio::sync::Mutex;

use crate::controller::{Controller, blocking};

pub(crate) type SubmitHook = Arc<Mutex<Option<Script>>>;

/// The script that the configuration asks for. It blocks, and fails with the file, the line and the cause.
pub(crate) fn load(config: &Config) -> Result<Option<Script>, String> {
    config
        .submit_script()
        .map(|path| Script::load(&path, &config.cluster_name))
        .transpose()
}

impl Controller {
    async fn with_script<T: Send + 'static>(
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
        blocking(move || {
            script
                .as_mut()
                .map(|script| call(script, setting))
                .transpose()
        })
        .await?
    }

    /// Gives what the script has to say to the user.
    pub(crate) async fn screen_submission(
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
        for (offset, submission) in (0..).zip(
            [&mut submit.submission]
                .into_iter()
                .chain(&mut submit.followers),
        ) {
            let job = Description {
                submission: submission.clone(),
                script: submit.script.clone(),
                environment: submit.context.environment.clone(),
                owner: submitter.owner.clone(),
                component: is_heterogeneous.then_some(offset),
                job: None,
            };
            let answer = self
                .with_script(caller, submitter, |script, setting| {
                    script.submit(job, setting)
                })
                .await;
            let said_before = |refusal: Refusal| Refusal {
                messages: [take(&mut messages), refusal.messages].concat(),
                ..refusal
            };
            if let Some((job, said)) = answer.map_err(said_before)? {
                (*submission, submit.script, submit.context.environment) =
                    (job.submission, job.script, job.environment);
                messages.extend(said);
            }
        }
        Ok(messages)
    }

    /// `scontrol update`, job by job, since the script may change each differently.
    pub(crate) async fn screen_update(
        &self,
        caller: Caller,
        filter: JobFilter,
        changes: Vec<JobChange>,
    ) -> Result<Vec<Acted>, Refusal> {
        let (person, snapshot) = (
            self.people.find(caller.uid, Some(caller.gid)).await?,
            self.snapshot(),
        );
        let mut named = filter.jobs.clone();
        if named.is_empty() {
            let jobs = snapshot.select(&filter).0.into_iter();
            let own = jobs
                .filter(|job| !job.is_ended() && (caller.is_admin || job.owner.uid == caller.uid));
            named.extend(own.map(|job| job.reference()));
        }
        let mut results = Vec::new();
        for wanted in named {
            let (label, filter) = (
                wanted.to_string(),
                JobFilter {
                    jobs: vec![wanted],
                    ..filter.clone()
                },
            );
            let (jobs, unknown) = snapshot.select(&filter);
            let asked = changes.clone();
            let screened = async {
                let Some(job) = jobs.into_iter().min_by_key(|job| job.is_ended()) else {
                    return if unknown.is_empty() {
                        Ok(None)
                    } else {
                        Err(slalom_model::Fault::INVALID_JOB.into())
                    };
                };
                authorize(
                    &caller,
                    Operation::Act(&job, &JobAction::Update(asked.clone())),
                )?;
                let call = |script: &mut Script, setting| script.modify(job, asked, setting);
                let answer = self.with_script(&caller, &person, call).await?;
                Ok(Some(
                    answer.unwrap_or_else(|| (changes.clone(), Vec::new())),
                ))
            };
            match screened.await {
                Ok(None) => {}
                Ok(Some((changes, mut messages))) => {
                    let acted = self
                        .act_unscreened(caller.clone(), filter, JobAction::Update(changes))
                        .await?;
                    results.extend(acted.into_iter().map(|acted| Acted {
                        messages: take(&mut messages),
                        ..acted
                    }));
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
}
