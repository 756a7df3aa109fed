//! Takes in new jobs: look-ups, the site's hook, size limits and hashing here, the decision on the engine's thread.

use std::sync::Arc;

use slalom_config::short_host_name;
use slalom_model::{Dependency, Digest, Fault, JobKind, Phase, Refusal, Submission};
use slalom_protocol::{Reply, Submit, digest_of, frame};
use slalom_scheduler::{Accepted, Caller, Operation, Submitter, authorize};

use crate::controller::Controller;
use crate::engine::{Engine, unreadable};
use crate::identity::callers::host_of;

/// For a job's description, which is kept in memory: its name, comment, paths, arguments and lists of nodes.
const DESCRIPTION_LIMIT_BYTES: usize = 4 << 20;
/// Linux starts no program with more than 6 MB of arguments and variables.
const ENVIRONMENT_LIMIT_BYTES: usize = 8 << 20;

pub(crate) fn check_size(what_is: &str, bytes: usize, limit_bytes: usize) -> Result<(), Refusal> {
    let refusal = || Fault::TOO_LONG.because(format!("{what_is} over {} MB", limit_bytes >> 20));
    (bytes <= limit_bytes).then_some(()).ok_or_else(refusal)
}

pub(crate) fn check_description(encoded: &[u8]) -> Result<(), Refusal> {
    check_size(
        "the options and arguments are",
        encoded.len(),
        DESCRIPTION_LIMIT_BYTES,
    )
}

fn together(leader: Submission, followers: Vec<Submission>) -> Vec<Submission> {
    [leader].into_iter().chain(followers).collect()
}

impl Engine {
    /// `contents` are the script and the environment, by the digests that the submission names.
    pub fn submit(
        &mut self,
        submitter: &Submitter,
        submission: Submission,
        followers: Vec<Submission>,
        contents: Vec<(Digest, Vec<u8>)>,
    ) -> Result<Accepted, Refusal> {
        followers
            .iter()
            .chain([&submission])
            .try_for_each(|part| self.recall_parents(&part.dependency))?;
        let next_id = self.scheduler.view().next_job_id();
        let accepted = match followers.is_empty() {
            true => self.scheduler.submit(submitter, submission)?,
            false => self
                .scheduler
                .submit_together(submitter, together(submission, followers))?,
        };
        // A retry makes no job, and must not bring back an environment that has been dropped.
        if self.scheduler.view().next_job_id() != next_id {
            self.commit.contents.extend(contents);
        }
        Ok(accepted)
    }

    /// Lets the scheduler settle a dependency on jobs that only history knows.
    pub fn recall_parents(&mut self, dependency: &Dependency) -> Result<(), Refusal> {
        let verdicts = self
            .store
            .reader
            .verdicts(
                &self
                    .scheduler
                    .view()
                    .forgotten_parents(dependency)
                    .into_iter()
                    .collect(),
            )
            .map_err(unreadable)?;
        self.scheduler.recall(&verdicts);
        Ok(())
    }
}

/// A submission that is ready for the engine.
pub(crate) struct Prepared {
    submitter: Arc<Submitter>,
    pub submission: Submission,
    followers: Vec<Submission>,
    pub contents: Vec<(Digest, Vec<u8>)>,
    /// From the site's submit hook.
    pub messages: Vec<String>,
}

impl Controller {
    /// Every way of submitting a job goes through this.
    pub(crate) async fn prepare(
        &self,
        caller: &Caller,
        relayed_by: Option<&str>,
        mut submit: Submit,
    ) -> Result<Prepared, Refusal> {
        let (config, uid) = (self.config(), submit.uid);
        let gid = submit.gid.or(uid.is_none().then_some(caller.gid));
        let host = relayed_by.map_or_else(short_host_name, |member| {
            host_of(&config, member).to_owned()
        });
        for submission in submit.followers.iter_mut().chain([&mut submit.submission]) {
            authorize(
                caller,
                Operation::Submit {
                    submission,
                    as_another: uid.is_some(),
                },
            )?;
            // AllocNodes goes by this, so it is not the submitter's to say.
            submission.spec.submit_host.clone_from(&host);
        }
        let submitter = self.people.find(uid.unwrap_or(caller.uid), gid).await?;
        let messages = self
            .screen_submission(caller, &submitter, &mut submit)
            .await?;
        let Submit {
            mut submission,
            script,
            context,
            followers,
            ..
        } = submit;
        let limit = config.policy.max_script_bytes;
        if script.len() > limit as usize {
            return Err(Fault::TOO_LONG.because(format!(
                "the script has {} bytes, and max_script_size is {limit}",
                script.len()
            )));
        }
        check_description(&frame::to_bytes(&(&submission, &followers)))?;
        let mut contents = Vec::new();
        if let JobKind::Batch(batch) = &mut submission.spec.kind {
            let context = frame::to_bytes(&context);
            check_size("the environment is", context.len(), ENVIRONMENT_LIMIT_BYTES)?;
            batch.environment_expires = !config.store.keeps_environments;
            batch.script = digest_of(&script);
            batch.context = crate::purge::environments::digest(&context, batch.environment_expires);
            contents.extend([(batch.script, script.0), (batch.context, context)]);
        }
        Ok(Prepared {
            submitter,
            submission,
            followers,
            contents,
            messages,
        })
    }

    pub(crate) async fn submit(
        self: &Arc<Self>,
        caller: &Caller,
        relayed_by: Option<&str>,
        submit: Submit,
    ) -> Result<Reply, Refusal> {
        let test_only = submit.test_only;
        let Prepared {
            submitter,
            submission,
            followers,
            contents,
            messages,
        } = self.prepare(caller, relayed_by, submit).await?;
        let said = messages.clone();
        let reply = self.decide(move |engine| {
            engine.scheduler.enrol(&submitter.owner);
            if test_only {
                followers
                    .iter()
                    .chain([&submission])
                    .try_for_each(|part| engine.recall_parents(&part.dependency))?;
                let trial = match followers.is_empty() {
                    true => engine.scheduler.trial(&submitter, submission)?,
                    false => engine
                        .scheduler
                        .trial_together(&submitter, together(submission, followers))?,
                };
                let Accepted { job, notes } = trial.accepted;
                return Ok(Reply::Trial {
                    job: job.id,
                    starts_at: trial.starts_at,
                    allocation: trial.allocation,
                    notes,
                    messages,
                });
            }
            let Accepted { job, notes } =
                engine.submit(&submitter, submission, followers, contents)?;
            Ok(Reply::Submitted {
                job,
                notes,
                messages,
            })
        });
        let mut reply = reply.await.map_err(|refusal| Refusal {
            messages: said,
            ..refusal
        })?;
        if let Reply::Submitted { job, .. } = &mut reply {
            self.expect_attendant(job);
            // If its batch has started it, srun need not wait to hear so.
            let running = self
                .snapshot()
                .job(job.id)
                .filter(|now| now.phase() == Phase::Running);
            if let Some(running) =
                running.filter(|_| job.spec.kind == JobKind::Attended && job.components.is_none())
            {
                *job = running;
            }
        }
        Ok(reply)
    }
}
