//! The clients sbatch, srun, scancel and scontrol, which try again by the real rules.

use std::io;
use std::time::Duration;

use slalom_client::{Break, Persistence, Tries};
use slalom_model::JobAction;
use slalom_protocol::SLOW_FACTOR;

use crate::network::{End, Message, Peer};
use crate::requests::{Answer, Request};
use crate::world::{FAULTS_END, SECOND, World};

const MESSAGE_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: i64 = 50;
const LONGEST_PAUSE: i64 = 15 * SECOND;

pub struct Client {
    pub request: Request,
    pub has_exited: bool,
    command_line: String,
    tries: Tries,
    began: i64,
    /// The longest pause before the next try.
    pause: i64,
    link: Option<usize>,
}

impl World {
    pub fn run_client(&mut self, command_line: String, request: Request) {
        let persistence = match &request {
            Request::Step { .. } => Persistence::Endless,
            Request::Act(_, JobAction::Requeue { .. } | JobAction::Suspend | JobAction::Resume) => {
                Persistence::Once
            }
            Request::Submit(_) | Request::Act(..) => Persistence::Repeatable,
        };
        self.trace(format_args!("`{command_line}` begins"));
        self.clients.push(Client {
            request,
            has_exited: false,
            command_line,
            tries: Tries::new(persistence, MESSAGE_TIMEOUT),
            began: self.now,
            pause: FIRST_PAUSE,
            link: None,
        });
        self.send_request(self.clients.len() - 1);
    }

    fn send_request(&mut self, client: usize) {
        let request = self.clients[client].request.clone();
        if let Request::Step { node, script, .. } = &request
            && !self.nodes[*node].processes.contains_key(script)
        {
            self.client_exits(client, "died with its script");
            return;
        }
        let Some(link) = self.connect_to_controller(Peer::Client(client)) else {
            let refused = io::ErrorKind::ConnectionRefused.into();
            self.try_failed(client, Break::NotConnected(refused));
            return;
        };
        self.clients[client].link = Some(link);
        self.send(link, End::Controller, Message::Request(request));
        if self.now < FAULTS_END {
            self.maybe_strike_request(link);
        }
        let reply_timeout = (MESSAGE_TIMEOUT * SLOW_FACTOR).as_millis() as i64;
        self.at(self.now + reply_timeout, move |world| {
            world.hang_up(link, End::Peer)
        });
    }

    pub fn client_receives(&mut self, client: usize, message: Message) {
        if let Some(link) = self.clients[client].link.take() {
            self.close(link, End::Peer);
        }
        match message {
            Message::Reply(Ok(Answer::Submitted(job))) => {
                self.audit.accepted.push((client, job));
                self.client_exits(client, &format!("is given job {job}"));
            }
            Message::Reply(Ok(Answer::Done)) => {
                // srun sends its request again whenever it loses the controller, for as long as
                // the step runs.
                let is_srun = matches!(self.clients[client].request, Request::Step { .. });
                if is_srun && self.one_in(2) {
                    self.after(0..20 * SECOND, move |world| world.send_request(client));
                } else {
                    self.client_exits(client, "succeeds");
                }
            }
            Message::Reply(Err(refusal)) => self.try_failed(client, refusal.into()),
            _ => self.try_failed(client, Break::cut_off(io::ErrorKind::UnexpectedEof.into())),
        }
    }

    /// Tries again, or gives up, as the real client would.
    fn try_failed(&mut self, index: usize, failure: Break) {
        let client = &mut self.clients[index];
        let elapsed = Duration::from_millis((self.now - client.began).unsigned_abs());
        let Some(failure) = client.tries.after(failure, elapsed) else {
            client.pause = (client.pause * 4).min(LONGEST_PAUSE);
            let pause = client.pause;
            self.after(0..pause, move |world| world.send_request(index));
            return;
        };
        let admits_doubt = match &failure {
            Break::InDoubt(_) => true,
            Break::Final(refusal) => {
                let hint = refusal.hint.as_deref().unwrap_or_default();
                hint.contains("may have taken effect")
            }
            Break::NotConnected(_) => false,
        };
        if !admits_doubt {
            self.audit.refused.push(index);
        }
        self.client_exits(index, &format!("fails: {failure:?}"));
    }

    fn client_exits(&mut self, client: usize, how: &str) {
        self.clients[client].has_exited = true;
        self.trace(format!("`{}` {how}", self.clients[client].command_line));
    }
}
