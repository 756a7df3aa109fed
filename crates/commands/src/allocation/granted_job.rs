//! The job of an srun or salloc: attended while the command runs, and given back.

use std::io::{Read, Write};
use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use slalom_client::Client;
use slalom_console::Failure;
use slalom_model::{ExitStatus, Fault, Job, Refusal, Shared};
use slalom_protocol::calls;

/// A running job, which lasts until [`Grant::finish`] or the end of this process.
pub struct Grant {
    /// As it was when it started.
    pub job: Shared<Job>,
    /// If it leads a heterogeneous job, all the components.
    pub components: Vec<Shared<Job>>,
    client: Client,
    /// From the attending thread, which writes a byte to `bell` after each.
    updates: Receiver<Result<Shared<Job>, Refusal>>,
    bell: UnixStream,
}

pub enum Event {
    Changed(Shared<Job>),
    /// The controller no longer knows the job.
    Lost(Refusal),
    Signal(Signal),
    TimeUp,
}

/// Signals as events. They are blocked in this thread, and so in any thread or child that it starts, until the drop.
pub struct Signals {
    pending: SignalFd,
    earlier_mask: SigSet,
}

impl Signals {
    pub fn catch(signals: impl IntoIterator<Item = Signal>) -> Result<Self, Failure> {
        let set: SigSet = signals.into_iter().collect();
        let pending = SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
            .map_err(cannot_wait)?;
        Ok(Self {
            pending,
            earlier_mask: set
                .thread_swap_mask(SigmaskHow::SIG_BLOCK)
                .map_err(cannot_wait)?,
        })
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        let _ = self.earlier_mask.thread_set_mask();
    }
}

impl Grant {
    pub(super) fn attend(client: Client, job: Shared<Job>) -> Result<Self, Failure> {
        let (sender, updates) = channel();
        let (bell, mut rope) = UnixStream::pair().map_err(cannot_wait)?;
        rope.set_nonblocking(true).map_err(cannot_wait)?;
        let (attendant, id) = (client.clone(), job.id);
        let attend = move || {
            let _ = SigSet::all().thread_block();
            let mut tell = |update| {
                let _ = sender.send(update);
                let _ = rope.write(&[0]);
            };
            let end = attendant.follow(calls::attend(id), |job| {
                let has_ended = job.is_ended();
                tell(Ok(job));
                if has_ended {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            });
            if let Err(refusal) = end {
                tell(Err(refusal));
            }
        };
        std::thread::Builder::new()
            .name("attend".into())
            .spawn(attend)
            .map_err(cannot_wait)?;
        Ok(Self {
            job,
            components: Vec::new(),
            client,
            updates,
            bell,
        })
    }

    pub fn next_event(
        &self,
        signals: &Signals,
        deadline: Option<Instant>,
    ) -> Result<Event, Failure> {
        let mut is_attending = true;
        loop {
            if let Ok(update) = self.updates.try_recv() {
                return Ok(update.map_or_else(Event::Lost, Event::Changed));
            }
            if let Some(caught) = signals.pending.read_signal().map_err(cannot_wait)? {
                return Signal::try_from(caught.ssi_signo.cast_signed())
                    .map(Event::Signal)
                    .map_err(cannot_wait);
            }
            let timeout =
                match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
                    Some(Duration::ZERO) => return Ok(Event::TimeUp),
                    Some(left) => PollTimeout::try_from(left + Duration::from_millis(1))
                        .unwrap_or(PollTimeout::MAX),
                    None => PollTimeout::NONE,
                };
            let mut sources = [signals.pending.as_fd(), self.bell.as_fd()]
                .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            match poll(&mut sources[..1 + usize::from(is_attending)], timeout) {
                Ok(_) | Err(nix::errno::Errno::EINTR) => {}
                Err(error) => return Err(cannot_wait(error)),
            }
            if sources[1].any() == Some(true) {
                is_attending = (&self.bell).read(&mut [0; 64]).map_err(cannot_wait)? > 0;
            }
        }
    }

    /// Gives the resources back. The job ends with this status, unless it has ended already.
    pub fn finish(self, exit: ExitStatus) {
        let job = self.job.id;
        match self.client.call(calls::finish(job, exit)) {
            Err(refusal) if refusal.fault != Fault::ALREADY_DONE => {
                Failure::refused(
                    format_args!("Unable to clean up job allocation {job}"),
                    &refusal,
                )
                .report();
            }
            _ => {}
        }
    }
}

fn cannot_wait(error: impl std::fmt::Display) -> Failure {
    Failure::error(format_args!("cannot wait for the job: {error}"))
}
