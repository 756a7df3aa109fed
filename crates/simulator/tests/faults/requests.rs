//! The controller's side of a client's request: it reads history, queues a command, and waits.
//!
//! The command's batch runs some time after that read, as in service. So jobs leave memory and
//! steps end in between.

use std::sync::Arc;

use slalom_controller::engine::{
    ActionOnJobs, Checked, Command, EarlierTry, Engine, NewJob, NewStep, OldParents, Response,
    StepDecision,
};
use slalom_model::{
    Context, Dependency, JobAction, JobFilter, JobId, JobKind, JobRef, Owner, Refusal, RetryKey,
    StepKey, StepSpec, Submission,
};
use slalom_protocol::{Acted, digest_of, frame};
use slalom_scheduler::{Accepted, Caller, StepRequest, Submitter};
use tokio::sync::oneshot;

pub const ADMIN: Caller = Caller {
    uid: 0,
    gid: 0,
    is_admin: true,
    rights: None,
};

#[derive(Clone)]
pub enum Request {
    /// The components of a heterogeneous job, or just one job.
    Submit(Vec<Submission>),
    Act(JobRef, JobAction),
    /// An srun in the batch script that runs as the step `script` on `node`.
    Step {
        node: usize,
        script: StepKey,
        spec: Box<StepSpec>,
        retry_key: RetryKey,
    },
}

#[derive(Clone, Debug)]
pub enum Answer {
    Submitted(JobId),
    Done,
}

/// Stands for the task that serves a request.
pub struct RequestTask {
    request: Request,
    awaited: Awaited,
}

enum Awaited {
    Submission(Response<Checked<Accepted>>),
    Action(Response<Checked<Vec<Acted>>>),
    StepDecision(Response<Checked<StepDecision>>),
    /// The step is in the scheduler's queue of waiting steps.
    StepStart(Response<StepKey>),
}

pub enum Progress {
    Waiting,
    /// The request is to be begun anew.
    HistoryOutdated(Request),
    Answered(Result<Answer, Refusal>),
}

impl RequestTask {
    /// Gives the task, and the command to queue.
    pub fn begin(request: Request, engine: &Engine) -> (Self, Command) {
        let (awaited, command) = match request.clone() {
            Request::Submit(components) => {
                let job = Arc::new(new_job(components));
                let parents = old_parents(engine, &job.dependencies());
                let (reply, response) = oneshot::channel();
                (
                    Awaited::Submission(response),
                    Command::Submit {
                        job,
                        parents,
                        reply,
                    },
                )
            }
            Request::Act(job, action) => {
                let action = as_admin(JobFilter::of(job), action);
                let parents = old_parents(engine, &action.dependencies());
                let (reply, response) = oneshot::channel();
                (
                    Awaited::Action(response),
                    Command::ActOnJobs {
                        action,
                        parents,
                        reply,
                    },
                )
            }
            Request::Step {
                script,
                spec,
                retry_key,
                ..
            } => {
                let step = Arc::new(new_step(script.attempt.job, *spec, retry_key));
                let ended = engine.store().reader.ended_step_made_by(retry_key).unwrap();
                let earlier_try = EarlierTry {
                    ended_step: ended.map(|step| step.key),
                    as_of: engine.ended_step_count().get(),
                };
                let (reply, response) = oneshot::channel();
                (
                    Awaited::StepDecision(response),
                    Command::StartStep {
                        step,
                        earlier_try,
                        reply,
                    },
                )
            }
        };
        (Self { request, awaited }, command)
    }

    pub fn poll(&mut self) -> Progress {
        match self.try_answer() {
            Ok(Some(Checked::Decided(answer))) => Progress::Answered(Ok(answer)),
            Ok(Some(Checked::HistoryOutdated)) => Progress::HistoryOutdated(self.request.clone()),
            Ok(None) => Progress::Waiting,
            Err(refusal) => Progress::Answered(Err(refusal)),
        }
    }

    /// `None` while the engine has not answered.
    fn try_answer(&mut self) -> Result<Option<Checked<Answer>>, Refusal> {
        /// The decision in a response. Without one, it returns from the function.
        macro_rules! decision {
            ($response:expr) => {
                match $response.try_recv().ok().transpose()? {
                    Some(Checked::Decided(decision)) => decision,
                    Some(Checked::HistoryOutdated) => return Ok(Some(Checked::HistoryOutdated)),
                    None => return Ok(None),
                }
            };
        }
        let answer = match &mut self.awaited {
            Awaited::Submission(response) => {
                Answer::Submitted(decision!(response).job.array_or_own_id())
            }
            Awaited::Action(response) => match decision!(response).remove(0).refusal {
                Some(refusal) => return Err(refusal),
                None => Answer::Done,
            },
            Awaited::StepDecision(response) => match decision!(response) {
                StepDecision::Started(_) => Answer::Done,
                StepDecision::Waits { outcome, .. } => {
                    self.awaited = Awaited::StepStart(outcome);
                    return self.try_answer();
                }
            },
            Awaited::StepStart(response) => match response.try_recv().ok().transpose()? {
                Some(_) => Answer::Done,
                None => return Ok(None),
            },
        };
        Ok(Some(Checked::Decided(answer)))
    }

    /// For when the client has gone. It gives the command that withdraws its step, if that waits.
    pub fn abandon(self) -> Option<Command> {
        match self.request {
            Request::Step { retry_key, .. } => Some(Command::WithdrawStep(retry_key)),
            _ => None,
        }
    }
}

pub fn as_admin(filter: JobFilter, action: JobAction) -> Arc<ActionOnJobs> {
    Arc::new(ActionOnJobs {
        caller: ADMIN,
        filter,
        action,
        owners: Vec::new(),
    })
}

fn old_parents(engine: &Engine, dependencies: &[&Dependency]) -> OldParents {
    let mut parents = OldParents::default();
    for dependency in dependencies {
        parents
            .ids
            .extend(engine.scheduler().view().forgotten_parents(dependency));
    }
    parents.ended_attempts = engine.store().reader.ended_attempts(&parents.ids).unwrap();
    parents
}

/// A job's script is its name, so that the audit can tell whose script ran. It belongs to one of
/// two users.
fn new_job(mut components: Vec<Submission>) -> NewJob {
    let mut leader = components.remove(0);
    let script = leader.request.name.clone().into_bytes();
    let context = frame::to_bytes(&Context::default());
    if let JobKind::Batch(batch) = &mut leader.request.kind {
        batch.script = digest_of(&script);
        batch.context = digest_of(&context);
    }
    let uid = 1 + u32::from(leader.retry_key.0[0] % 2);
    let owner = Owner {
        uid,
        gid: 1,
        user: format!("user{uid}"),
        group: "users".into(),
    };
    NewJob {
        submitter: Arc::new(Submitter {
            owner: owner.into(),
            ..Submitter::default()
        }),
        leader,
        followers: components,
        contents: vec![(digest_of(&script), script), (digest_of(&context), context)],
    }
}

fn new_step(job: JobId, spec: StepSpec, retry_key: RetryKey) -> NewStep {
    let instructions = digest_of(&retry_key.0);
    NewStep {
        caller: ADMIN,
        parts: vec![StepRequest {
            job,
            spec,
            instructions,
        }],
        contents: vec![(instructions, retry_key.0.into())],
        retry_key,
    }
}
