//! A job for srun or salloc: submitted, waited for, attended while the command runs, and given back.

use std::io::{Read, Write};
use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use slalom_model::{ExitStatus, Fault, Job, JobAction, JobFilter, JobId, JobState, PendingReason, Refusal, Shared};
use slalom_wire::{Client, Reply, Submit};

use super::{Command, Request, with_status_from};
use crate::failure::Failure;
use crate::output;

/// While the job waits, any of these withdraws it.
pub const ENDING_SIGNALS: [Signal; 6] =
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGUSR1, Signal::SIGUSR2];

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
        let pending =
            SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK).map_err(cannot_wait)?;
        Ok(Self { pending, earlier_mask: set.thread_swap_mask(SigmaskHow::SIG_BLOCK).map_err(cannot_wait)? })
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        let _ = self.earlier_mask.thread_set_mask();
    }
}

/// Submits the job and waits until it runs, with Slurm's messages. Call it before starting any thread, so that signals
/// come here. It gives `None` for `--test-only`. Its failures already have the status that SLURM_EXIT_ERROR or
/// SLURM_EXIT_IMMEDIATE asks for.
pub fn allocate(
    client: &Client,
    request: &Request,
    command: Command,
    mut components: Vec<slalom_model::Submission>,
) -> Result<Option<Grant>, Failure> {
    let refused = |refusal: &Refusal| with_status_from("SLURM_EXIT_ERROR", request.refused(command, refusal));
    let submission = components.remove(0);
    let message = Submit { submission, followers: components, test_only: request.test_only, ..Submit::default() };
    let reply = client.call(slalom_wire::Request::Submit(Box::new(message))).map_err(|refusal| refused(&refusal))?;
    if let (Reply::Submitted { notes, messages, .. } | Reply::Trial { notes, messages, .. }, false) =
        (&reply, request.quiet)
    {
        messages.iter().for_each(output::say);
        notes.iter().for_each(output::hint);
    }
    let Reply::Submitted { job, .. } = reply else { return report_trial(&reply).map(|()| None) };

    let signals = Signals::catch(ENDING_SIGNALS)?;
    let mut grant = Grant::attend(client.clone(), job)?;
    let mut narrator = Narrator { command, quiet: request.quiet, said_queued: false, said_held: false };
    let deadline = request.patience_seconds.map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
    let id = grant.job.id;
    while grant.job.is_pending() || grant.job.is_being_prepared() {
        let failure = match grant.next_event(&signals, deadline.filter(|_| grant.job.is_pending()))? {
            Event::Changed(job) if job.is_pending() && request.patience_seconds == Some(1) => busy(&job),
            Event::Changed(job) => {
                narrator.waits(&job);
                grant.job = job;
                continue;
            }
            Event::TimeUp => busy(&grant.job),
            Event::Lost(refusal) => refused(&refusal),
            Event::Signal(_) => {
                narrator.say(format_args!("Job allocation {id} has been revoked{}", narrator.full_stop()));
                with_status_from("SLURM_EXIT_ERROR", Failure::silent(1))
            }
        };
        // Another signal may end the command while the controller is away: it drops a job that nobody attends.
        drop(signals);
        withdraw(client, id);
        return Err(failure);
    }
    if let Some(outcome) = grant.job.outcome() {
        if command == Command::Salloc {
            narrator.say(format_args!("Job allocation {id} has been revoked."));
        }
        narrator.say("Job has been cancelled");
        let cause = outcome.explanation.clone().unwrap_or(format!("job {id} ended as {}", outcome.ending.phase()));
        return Err(refused(&Fault::ALREADY_DONE.because(cause)));
    }
    if grant.job.components.is_some() {
        grant.components = client.jobs(JobFilter::of(id), false).map_err(|refusal| refused(&refusal))?.jobs;
    }
    if narrator.said_queued {
        narrator.say(format_args!("job {id} has been allocated resources"));
    }
    Ok(Some(grant))
}

/// Says when the job of a `--test-only` would start.
pub fn report_trial(reply: &Reply) -> Result<(), Failure> {
    let Reply::Trial { job, starts_at, allocation, .. } = reply else {
        return Err(slalom_wire::unexpected_reply().into());
    };
    output::say(format_args!(
        "Job {job} to start at {} using {} processors on nodes {} in partition {}",
        starts_at.iso(&TimeZone::system()),
        allocation.totals().cpus,
        allocation.node_list(),
        allocation.partition,
    ));
    Ok(())
}

impl Grant {
    fn attend(client: Client, job: Shared<Job>) -> Result<Self, Failure> {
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
            let end = attendant.follow(slalom_wire::Request::Attend(id), |reply| {
                let Reply::Job(job) = reply else { return ControlFlow::Continue(()) };
                let has_ended = job.is_ended();
                tell(Ok(job));
                if has_ended { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            if let Err(refusal) = end {
                tell(Err(refusal));
            }
        };
        std::thread::Builder::new().name("attend".into()).spawn(attend).map_err(cannot_wait)?;
        Ok(Self { job, components: Vec::new(), client, updates, bell })
    }

    pub fn next_event(&self, signals: &Signals, deadline: Option<Instant>) -> Result<Event, Failure> {
        let mut is_attending = true;
        loop {
            if let Ok(update) = self.updates.try_recv() {
                return Ok(update.map_or_else(Event::Lost, Event::Changed));
            }
            if let Some(caught) = signals.pending.read_signal().map_err(cannot_wait)? {
                return Signal::try_from(caught.ssi_signo.cast_signed()).map(Event::Signal).map_err(cannot_wait);
            }
            let timeout = match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
                Some(Duration::ZERO) => return Ok(Event::TimeUp),
                Some(left) => PollTimeout::try_from(left + Duration::from_millis(1)).unwrap_or(PollTimeout::MAX),
                None => PollTimeout::NONE,
            };
            let mut sources = [signals.pending.as_fd(), self.bell.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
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
        match self.client.call(slalom_wire::Request::Finish { job, exit }) {
            Err(refusal) if refusal.fault != Fault::ALREADY_DONE => {
                Failure::refused(format_args!("Unable to clean up job allocation {job}"), &refusal).report();
            }
            _ => {}
        }
    }
}

struct Narrator {
    command: Command,
    quiet: bool,
    said_queued: bool,
    said_held: bool,
}

impl Narrator {
    fn say(&self, text: impl std::fmt::Display) {
        if !self.quiet {
            output::say(text);
        }
    }

    fn full_stop(&self) -> &'static str {
        if self.command == Command::Salloc { "." } else { "" }
    }

    fn waits(&mut self, job: &Job) {
        use PendingReason::{NodesUnavailable, PartitionConfig, PartitionNodeLimit, PartitionTimeLimit};
        let (JobState::Pending { reason, .. }, id) = (&job.state, job.id) else { return };
        let (was_held, was_queued) = (self.said_held, self.said_queued);
        (self.said_held, self.said_queued) = (job.hold.is_some(), true);
        if was_queued {
            if self.said_held && !was_held {
                self.say(format_args!("hint: job {id} has been put on hold; `scontrol release {id}` lets it go on"));
            }
            return;
        }
        match reason {
            PendingReason::Held(_) => self.say("Job is in held state, pending scheduler release"),
            PendingReason::PartitionDown => self.say(Fault::PARTITION_CONFIGURATION),
            PartitionConfig | PartitionNodeLimit | PartitionTimeLimit => self.say(Fault::PARTITION_CONFIGURATION),
            NodesUnavailable(_) => self.say("Required node not available (down, drained or reserved)"),
            _ => {}
        }
        if self.command == Command::Salloc {
            self.say(format_args!("Pending job allocation {id}"));
        }
        self.say(format_args!("job {id} queued and waiting for resources"));
    }
}

fn busy(job: &Job) -> Failure {
    let mut failure = Failure::refused("Unable to allocate resources", &Fault::NODES_BUSY.into());
    if let JobState::Pending { reason, .. } = &job.state {
        failure = failure.hint(format_args!("--immediate gave up on job {}, whose reason was {reason}", job.id));
    }
    with_status_from("SLURM_EXIT_IMMEDIATE", failure)
}

fn withdraw(client: &Client, job: JobId) {
    let filter = Box::new(JobFilter { jobs: vec![job.into()], ..JobFilter::default() });
    let _ = client.call(slalom_wire::Request::Act { filter, action: JobAction::Cancel });
}

fn cannot_wait(error: impl std::fmt::Display) -> Failure {
    Failure::error(format_args!("cannot wait for the job: {error}"))
}
