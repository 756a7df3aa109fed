//! The job of an srun or salloc, from its submission until its resources are given back.
//!
//! A thread *attends* the job: it keeps a connection to the controller, which sends each change of
//! the job on it, and which ends the job if the command is gone.

use std::io::{Read, Write};
use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use slalom_client::Client;
use slalom_console::Failure;
use slalom_model::{ExitStatus, Fault, Job, JobId, Refusal, Shared};
use slalom_protocol::calls;

use super::{Signals, cannot_wait};

type Update = Result<Shared<Job>, Refusal>;

/// A job that lasts until [`GrantedJob::finish`] or the end of this process.
pub struct GrantedJob {
    /// The job as it was when it started.
    pub job: Shared<Job>,
    /// All the components if the job leads a heterogeneous job, and otherwise empty.
    pub components: Vec<Shared<Job>>,
    client: Client,
    updates: Receiver<Update>,
    /// Gets a byte after each update, because `poll` cannot wait for a channel.
    wakeups: UnixStream,
}

pub enum Event {
    Changed(Shared<Job>),
    /// The controller no longer knows the job.
    Lost(Refusal),
    Signal(Signal),
    DeadlinePassed,
}

impl GrantedJob {
    pub(super) fn attend(client: Client, job: Shared<Job>) -> Result<Self, Failure> {
        let (sender, updates) = channel();
        let (wakeups, waker) = UnixStream::pair().map_err(cannot_wait)?;
        waker.set_nonblocking(true).map_err(cannot_wait)?;
        let thread_client = client.clone();
        let id = job.id;
        std::thread::Builder::new()
            .name("attend".into())
            .spawn(move || forward_updates(&thread_client, id, &sender, waker))
            .map_err(cannot_wait)?;
        Ok(Self {
            job,
            components: Vec::new(),
            client,
            updates,
            wakeups,
        })
    }

    /// Blocks until the job changes, one of the signals arrives, or the deadline passes.
    pub fn next_event(
        &self,
        signals: &Signals,
        deadline: Option<Instant>,
    ) -> Result<Event, Failure> {
        let mut is_attending = true;
        loop {
            match self.updates.try_recv() {
                Ok(Ok(job)) => return Ok(Event::Changed(job)),
                Ok(Err(refusal)) => return Ok(Event::Lost(refusal)),
                Err(_) => {}
            }
            if let Some(signal) = signals.take().map_err(cannot_wait)? {
                return Ok(Event::Signal(signal));
            }
            let mut timeout = PollTimeout::NONE;
            if let Some(deadline) = deadline {
                let left = deadline.saturating_duration_since(Instant::now());
                if left.is_zero() {
                    return Ok(Event::DeadlinePassed);
                }
                // `poll` counts whole milliseconds, so round up.
                let left = left + Duration::from_millis(1);
                timeout = PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX);
            }

            let mut sources = [
                PollFd::new(signals.as_fd(), PollFlags::POLLIN),
                PollFd::new(self.wakeups.as_fd(), PollFlags::POLLIN),
            ];
            // After the thread has ended, its closed socket would wake `poll` again and again.
            let source_count = if is_attending { 2 } else { 1 };
            match poll(&mut sources[..source_count], timeout) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => return Err(cannot_wait(error)),
            }
            if sources[1].any() == Some(true) {
                let byte_count = (&self.wakeups).read(&mut [0; 64]).map_err(cannot_wait)?;
                is_attending = byte_count > 0;
            }
        }
    }

    /// Gives the resources back. The job ends with this status, unless it has ended already.
    pub fn finish(self, exit: ExitStatus) {
        let id = self.job.id;
        if let Err(refusal) = self.client.call(calls::finish(id, exit))
            && refusal.fault != Fault::ALREADY_DONE
        {
            let doing = format!("Unable to clean up job allocation {id}");
            Failure::refused(doing, &refusal).report();
        }
    }
}

/// The attending thread. It runs until the job has ended or the controller no longer knows it.
fn forward_updates(client: &Client, id: JobId, updates: &Sender<Update>, mut waker: UnixStream) {
    // Signals are for the main thread.
    let _ = SigSet::all().thread_block();
    let mut forward = |update| {
        let _ = updates.send(update);
        let _ = waker.write(&[0]);
    };
    let result = client.follow(calls::attend(id), |job| {
        let has_ended = job.is_ended();
        forward(Ok(job));
        if has_ended {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    if let Err(refusal) = result {
        forward(Err(refusal));
    }
}
