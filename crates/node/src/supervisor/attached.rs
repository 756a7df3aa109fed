//! The sattach commands that watch a step. They get copies of what goes to srun, and the step never waits for them:
//! one that falls behind misses output, and is told how much.

use std::collections::{HashSet, VecDeque};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use nix::poll::PollFlags;
use slalom_protocol::frame;
use slalom_protocol::step::{FromSrun, Invitation, TaskEvent, ToSrun};

use super::diagnostics;
use super::srun_link::SrunLink;
use super::streams::Streams;
use super::task::Task;

const BACKLOG_LIMIT_BYTES: usize = 4 << 20;
/// How much of the latest output a newcomer is shown.
const RECENT_LIMIT_BYTES: usize = 16 << 10;
/// One more takes the place of the oldest.
const COUNT_LIMIT: usize = 16;
/// Short, because the step's output waits meanwhile.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the record of a finished step may wait for its last output to be fetched.
const PARTING_GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct AttachedClients {
    all: Vec<AttachedClient>,
    recent: VecDeque<ToSrun>,
    recent_bytes: usize,
    /// Set once the step has finished.
    part_at: Option<Instant>,
}

struct AttachedClient {
    link: SrunLink,
    invitation: Invitation,
    input_given: u64,
    input_confirmed: u64,
    missed_bytes: usize,
}

fn output_bytes(message: &ToSrun) -> usize {
    if let ToSrun::Output { bytes, .. } = message {
        bytes.len()
    } else {
        0
    }
}

impl AttachedClient {
    fn pass_on(&mut self, message: &ToSrun) {
        let is_behind = self.link.backlog_bytes() > BACKLOG_LIMIT_BYTES;
        match message {
            ToSrun::Output { rank, channel, .. } if !self.invitation.shows(*rank, *channel) => {}
            ToSrun::Output { .. } | ToSrun::Notice(_) if is_behind => {
                self.missed_bytes += output_bytes(message)
            }
            ToSrun::Output { .. } | ToSrun::Notice(_) | ToSrun::Finished => {
                let missed = std::mem::take(&mut self.missed_bytes);
                if missed > 0 {
                    let text = format_args!(
                        "sattach fell behind the step, and missed {missed} bytes of output"
                    );
                    self.link.send(&ToSrun::Notice(diagnostics::error(text)));
                }
                self.link.send(message);
            }
            ToSrun::Tasks { .. } => self.link.send(message),
            _ => {}
        }
    }
}

impl AttachedClients {
    /// sattach notices by itself that a node has not come.
    pub fn invite(&mut self, invitation: &[u8], node: &str) {
        let (Ok(invitation), None) = (frame::from_bytes::<Invitation>(invitation), self.part_at)
        else {
            return;
        };
        let Ok(link) = SrunLink::connect(
            &invitation.rendezvous,
            &invitation.secret,
            node,
            CONNECT_TIMEOUT,
        ) else {
            return;
        };
        if self.all.len() == COUNT_LIMIT {
            self.all.remove(0);
        }
        self.all.push(AttachedClient {
            link,
            invitation,
            input_given: 0,
            input_confirmed: 0,
            missed_bytes: 0,
        });
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Takes every message for srun.
    pub fn overhear(&mut self, message: &ToSrun) {
        self.all
            .iter_mut()
            .filter(|own| own.link.is_authenticated())
            .for_each(|own| own.pass_on(message));
        match (message, output_bytes(message)) {
            (ToSrun::Finished, _) => self.part_at = Some(Instant::now() + PARTING_GRACE),
            (_, 0) => {}
            // A flood is not worth copying.
            (_, size) if size > RECENT_LIMIT_BYTES => {
                (self.recent, self.recent_bytes) = Default::default()
            }
            (_, size) => {
                self.recent_bytes += size;
                self.recent.push_back(message.clone());
                while self.recent_bytes > RECENT_LIMIT_BYTES
                    && let Some(oldest) = self.recent.pop_front()
                {
                    self.recent_bytes -= output_bytes(&oldest);
                }
            }
        }
    }

    /// When those that are left of a finished step are dropped.
    pub fn deadline(&self) -> Option<Instant> {
        self.part_at.filter(|_| !self.all.is_empty())
    }

    /// Input is confirmed only once the tasks have it, which holds sattach to its window.
    pub fn flush(&mut self, streams: &Streams) {
        let is_late = self
            .deadline()
            .is_some_and(|deadline| deadline <= Instant::now());
        self.all.retain_mut(|own| {
            let may_confirm =
                self.part_at.is_none() && own.link.backlog_bytes() <= BACKLOG_LIMIT_BYTES;
            if own.input_confirmed < own.input_given && may_confirm && !streams.has_side_input() {
                own.input_confirmed = own.input_given;
                own.link.send(&ToSrun::InputTaken(own.input_given));
            }
            own.link.flush().is_ok() && !is_late
        });
    }

    pub fn interests(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        self.all.iter().filter_map(|own| own.link.interest())
    }

    /// They can give the tasks input, but can neither end that input nor send signals.
    pub fn receive(
        &mut self,
        ready: &HashSet<RawFd>,
        streams: &mut Streams,
        tasks: &[Task],
        buffer: &mut [u8],
    ) {
        self.all.retain_mut(|own| {
            if !own
                .link
                .interest()
                .is_some_and(|(socket, _)| ready.contains(&socket.as_raw_fd()))
            {
                return true;
            }
            let was_trusted = own.link.is_authenticated();
            let Ok(messages) = own.link.receive(buffer) else {
                return false;
            };
            if own.link.is_authenticated() && !was_trusted {
                self.recent.iter().for_each(|message| own.pass_on(message));
                for task in tasks {
                    task.exit
                        .into_iter()
                        .for_each(|exit| own.link.note(task.rank, TaskEvent::Exited(exit)));
                }
                self.part_at
                    .iter()
                    .for_each(|_| own.pass_on(&ToSrun::Finished));
            }
            messages.into_iter().all(|message| {
                let FromSrun::Input(bytes) = message else {
                    return true;
                };
                own.input_given += bytes.len() as u64;
                streams.add_side_input(own.invitation.input_rank, &bytes)
            })
        });
    }
}
