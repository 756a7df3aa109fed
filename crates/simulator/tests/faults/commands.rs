//! sbatch, srun, scancel and scontrol, which ask again by the real rules.

use std::io;
use std::time::Duration;

use slalom_client::{Break, Persistence, SLOW_FACTOR, Tries};
use slalom_controller::Engine;
use slalom_model::{
    JobAction, JobFilter, JobId, JobKind, JobRef, Owner, Refusal, RetryKey, StepKey, StepSpec,
    Submission,
};
use slalom_protocol::{digest_of, frame};
use slalom_scheduler::{Caller, StepRequest, StepStart, Submitter};

use crate::network::{End, Message, Peer};
use crate::world::{SECOND, STORM_ENDS, World};

pub const ADMIN: Caller = Caller {
    uid: 0,
    gid: 0,
    is_admin: true,
    rights: None,
};
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub enum Request {
    /// The components of a heterogeneous job, or just one.
    Submit(Vec<Submission>),
    Act(JobRef, JobAction),
    /// From the script that runs as that step on that node.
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
    StepWaits,
}

pub struct Command {
    pub request: Request,
    pub is_over: bool,
    name: String,
    tries: Tries,
    began: i64,
    pause: i64,
    link: Option<usize>,
}

impl Request {
    pub fn serve(self, engine: &mut Engine) -> Result<Answer, Refusal> {
        match self {
            Self::Submit(mut parts) => {
                let (script, context) =
                    (parts[0].spec.name.clone(), slalom_model::Context::default());
                let contents = [script.into_bytes(), frame::to_bytes(&context)]
                    .map(|bytes| (digest_of(&bytes), bytes));
                if let JobKind::Batch(batch) = &mut parts[0].spec.kind {
                    (batch.script, batch.context) = (contents[0].0, contents[1].0);
                }
                let uid = 1 + u32::from(parts[0].retry_key.0[0] % 2);
                let owner = Owner {
                    uid,
                    gid: 1,
                    user: format!("user{uid}"),
                    group: "users".into(),
                };
                let submitter = Submitter {
                    owner: owner.into(),
                    ..Submitter::default()
                };
                engine.scheduler.enrol(&submitter.owner);
                let accepted =
                    engine.submit(&submitter, parts.remove(0), parts, contents.into())?;
                Ok(Answer::Submitted(accepted.job.family()))
            }
            Self::Act(job, action) => engine
                .scheduler
                .act(&ADMIN, &[], &JobFilter::of(job), &action)
                .remove(0)
                .1
                .map(|()| Answer::Done),
            Self::Step {
                script,
                spec,
                retry_key,
                ..
            } => {
                let instructions = digest_of(&retry_key.0);
                let part = StepRequest {
                    job: script.attempt.job,
                    spec: *spec,
                    instructions,
                };
                Ok(
                    match engine.start_step(
                        &ADMIN,
                        &[part],
                        &[(instructions, retry_key.0.into())],
                        retry_key,
                    )? {
                        StepStart::Started(_) => Answer::Done,
                        StepStart::Waits(_) => Answer::StepWaits,
                    },
                )
            }
        }
    }
}

impl World {
    pub fn run_command(&mut self, name: String, request: Request) {
        let persistence = match &request {
            Request::Step { .. } => Persistence::Endless,
            Request::Act(_, JobAction::Requeue { .. } | JobAction::Suspend | JobAction::Resume) => {
                Persistence::Once
            }
            Request::Submit(_) | Request::Act(..) => Persistence::Repeatable,
        };
        self.note(format_args!("`{name}` begins"));
        let tries = Tries::new(persistence, PATIENCE);
        self.commands.push(Command {
            request,
            is_over: false,
            name,
            tries,
            began: self.now,
            pause: 50,
            link: None,
        });
        self.ask(self.commands.len() - 1);
    }

    fn ask(&mut self, command: usize) {
        let request = self.commands[command].request.clone();
        if let Request::Step { node, script, .. } = &request
            && !self.nodes[*node].processes.contains_key(script)
        {
            return self.conclude(command, "died with its script");
        }
        let Some(link) = self.dial(Peer::Command(command)) else {
            return self.try_failed(
                command,
                Break::NotConnected(io::ErrorKind::ConnectionRefused.into()),
            );
        };
        self.commands[command].link = Some(link);
        self.send(link, End::Controller, Message::Request(request));
        if self.now < STORM_ENDS {
            self.threaten_request(link);
        }
        self.at(
            self.now + (PATIENCE * SLOW_FACTOR).as_millis() as i64,
            move |world| world.hang_up(link, End::Peer),
        );
    }

    pub fn command_hears(&mut self, command: usize, message: Message) {
        self.commands[command]
            .link
            .take()
            .into_iter()
            .for_each(|link| self.close(link, End::Peer));
        match message {
            Message::Reply(Ok(Answer::Submitted(job))) => {
                self.audit.accepted.push((command, job));
                self.conclude(command, &format!("is given job {job}"));
            }
            // srun sends its request again whenever it loses the controller, for as long as the step runs.
            Message::Reply(Ok(Answer::Done))
                if !matches!(self.commands[command].request, Request::Step { .. })
                    || self.one_in(2) =>
            {
                self.conclude(command, "succeeds");
            }
            Message::Reply(Ok(_)) => self.after(0..20 * SECOND, move |world| world.ask(command)),
            Message::Reply(Err(refusal)) => self.try_failed(command, refusal.into()),
            _ => self.try_failed(command, Break::cut_off(io::ErrorKind::UnexpectedEof.into())),
        }
    }

    fn try_failed(&mut self, command: usize, end: Break) {
        let own = &mut self.commands[command];
        let Some(end) = own.tries.after(
            end,
            Duration::from_millis((self.now - own.began).unsigned_abs()),
        ) else {
            own.pause = (own.pause * 4).min(15 * SECOND);
            let pause = own.pause;
            return self.after(0..pause, move |world| world.ask(command));
        };
        let is_in_doubt = match &end {
            Break::InDoubt(_) => true,
            Break::Final(refusal) => refusal
                .hint
                .as_ref()
                .is_some_and(|hint| hint.contains("may have taken effect")),
            Break::NotConnected(_) => false,
        };
        self.audit.refused.extend((!is_in_doubt).then_some(command));
        self.conclude(command, &format!("fails: {end:?}"));
    }

    fn conclude(&mut self, command: usize, how: &str) {
        self.commands[command].is_over = true;
        self.note(format!("`{}` {how}", self.commands[command].name));
    }
}
