//! Takes in new jobs. Look-ups, the site's hook, size limits and hashing happen here, and only the
//! decision on the engine's thread.

use std::sync::Arc;

use slalom_config::{Config, short_host_name};
use slalom_model::{Batch, Bytes, Context, Fault, Job, JobKind, Owner, Phase, Refusal, Shared};
use slalom_protocol::{Reply, Submit, digest_of, frame};
use slalom_scheduler::{Accepted, Caller, Operation, authorize};

use crate::controller::{Controller, blocking, now};
use crate::engine::{Command, Contents, NewJob};
use crate::identity::callers::host_of;
use crate::purge::environments;

/// For a job's or a step's description, which is kept in memory: its name, comment, paths,
/// arguments and lists of nodes.
const DESCRIPTION_LIMIT_BYTES: usize = 4 << 20;
/// Linux starts no program with more than 6 MB of arguments and variables.
const ENVIRONMENT_LIMIT_BYTES: usize = 8 << 20;

/// `what_is` begins the refusal's sentence, as in "the environment is".
pub(super) fn check_size(what_is: &str, bytes: usize, limit_bytes: usize) -> Result<(), Refusal> {
    if bytes > limit_bytes {
        let limit_megabytes = limit_bytes >> 20;
        return Err(Fault::TOO_LONG.because(format!("{what_is} over {limit_megabytes} MB")));
    }
    Ok(())
}

pub(super) fn check_description(encoded: &[u8]) -> Result<(), Refusal> {
    check_size(
        "the options and arguments are",
        encoded.len(),
        DESCRIPTION_LIMIT_BYTES,
    )
}

/// A submission that is ready for the engine.
pub(super) struct Prepared {
    pub job: NewJob,
    /// What the site's submit hook has to say to the user.
    pub messages: Vec<String>,
}

impl Controller {
    pub(super) async fn submit(
        self: &Arc<Self>,
        caller: &Caller,
        relayed_by: Option<&str>,
        submit: Submit,
    ) -> Result<Reply, Refusal> {
        let is_test_only = submit.test_only;
        let Prepared { job, messages } = self.prepare(caller, relayed_by, submit).await?;
        let result = if is_test_only {
            self.try_out(job, messages.clone()).await
        } else {
            self.accept(job, messages.clone()).await
        };
        result.map_err(|refusal| Refusal {
            messages,
            ..refusal
        })
    }

    /// Every way of submitting a job goes through this.
    pub(super) async fn prepare(
        &self,
        caller: &Caller,
        relayed_by: Option<&str>,
        mut submit: Submit,
    ) -> Result<Prepared, Refusal> {
        let config = self.config();
        let host = match relayed_by {
            Some(member) => host_of(&config, member).to_owned(),
            None => short_host_name(),
        };
        let as_another = submit.uid.is_some();
        for submission in submit.followers.iter_mut().chain([&mut submit.submission]) {
            authorize(
                caller,
                Operation::Submit {
                    submission,
                    as_another,
                },
            )?;
            // AllocNodes goes by this, so it is not the submitter's to say.
            submission.request.submit_host.clone_from(&host);
        }
        let submitter = match submit.uid {
            Some(uid) => self.users.submitter(uid, submit.gid).await?,
            None => {
                self.users
                    .submitter(caller.uid, submit.gid.or(Some(caller.gid)))
                    .await?
            }
        };
        let messages = self
            .submit_through_hook(caller, &submitter, &mut submit)
            .await?;

        let script_bytes = submit.script.len();
        let limit = config.policy.max_script_bytes;
        if script_bytes > limit as usize {
            let cause =
                format!("the script has {script_bytes} bytes, and max_script_size is {limit}");
            return Err(Fault::TOO_LONG.because(cause));
        }
        check_description(&frame::to_bytes(&(&submit.submission, &submit.followers)))?;
        let contents = match &mut submit.submission.request.kind {
            JobKind::Batch(batch) => name_contents(batch, submit.script, &submit.context, &config)?,
            _ => Vec::new(),
        };
        let job = NewJob {
            submitter,
            leader: submit.submission,
            followers: submit.followers,
            contents,
        };
        Ok(Prepared { job, messages })
    }

    async fn accept(
        self: &Arc<Self>,
        new: NewJob,
        messages: Vec<String>,
    ) -> Result<Reply, Refusal> {
        let new = Arc::new(new);
        let Accepted { job, notes } = self
            .ask_with_old_parents(&new.dependencies(), |parents, reply| Command::Submit {
                job: new.clone(),
                parents,
                reply,
            })
            .await?;
        self.await_interactive_command(&job);
        let job = self.running_allocation(&job).unwrap_or(job);
        Ok(Reply::Submitted {
            job,
            notes,
            messages,
        })
    }

    /// The record of srun's or salloc's job, if the batch that accepted it has also started it. The
    /// command then need not ask again to hear so.
    fn running_allocation(&self, accepted: &Job) -> Option<Shared<Job>> {
        if accepted.request.kind != JobKind::Attended || accepted.components.is_some() {
            return None;
        }
        self.snapshot()
            .job(accepted.id)
            .filter(|job| job.phase() == Phase::Running)
    }

    /// Under NewUserAccount, a user's first job can be tried out only once they have an
    /// association.
    async fn add_if_new_user(&self, owner: &Shared<Owner>) -> Result<(), Refusal> {
        let is_known = self.snapshot().directory().users.contains_key(&owner.user);
        if is_known || self.config().policy.new_user_account.is_none() {
            return Ok(());
        }
        let owner = owner.clone();
        self.ask(|reply| Command::AddNewUser { owner, reply }).await
    }

    /// `--test-only`: says when and where the job would start, and submits nothing. It runs on a
    /// snapshot.
    async fn try_out(&self, new: NewJob, messages: Vec<String>) -> Result<Reply, Refusal> {
        self.add_if_new_user(&new.submitter.owner).await?;
        let snapshot = self.snapshot();
        let parents = self.old_parents(&snapshot, &new.dependencies()).await?;
        let trial = blocking(move || {
            let components = new.components().cloned().collect();
            snapshot.trial(now(), &new.submitter, components, &parents.ended_attempts)
        })
        .await??;
        Ok(Reply::Trial {
            job: trial.accepted.job.id,
            starts_at: trial.starts_at,
            allocation: trial.allocation,
            notes: trial.accepted.notes,
            messages,
        })
    }
}

/// Writes the digests of the script and the environment into `batch`, and gives both for the store.
pub(super) fn name_contents(
    batch: &mut Batch,
    script: Bytes,
    context: &Context,
    config: &Config,
) -> Result<Contents, Refusal> {
    let context = frame::to_bytes(context);
    check_size("the environment is", context.len(), ENVIRONMENT_LIMIT_BYTES)?;
    batch.environment_expires = !config.store.keeps_environments;
    batch.script = digest_of(&script);
    batch.context = environments::digest(&context, batch.environment_expires);
    Ok(vec![(batch.script, script.0), (batch.context, context)])
}
