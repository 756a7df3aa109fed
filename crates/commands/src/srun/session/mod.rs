//! srun while its step runs: news goes to [`Progress`], and what that decides is carried out.

mod clock;
mod gate;
mod mpi;
pub mod opening;
pub mod outbound;
mod verbose;

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use slalom_console::{Failure, output};
use slalom_model::{ExitStatus, Job, JobAction, JobFilter, JobRef, Refusal, Signal, Step, StepKey};
use slalom_protocol::RunStep;
use slalom_protocol::calls::{self, StepNews};
use slalom_protocol::step::{FromSrun, Party, Program, Secret, TaskEvent, pattern_values};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::sleep_until;

use self::clock::StepClock;
use self::outbound::Outbound;
use super::console::{self, Console, RawTerminal, Writer};
use super::debugger::{self, ProcessTable};
use super::hosts::{Arrival, HostEvent, Listener};
use super::progress::{Action, Progress, Rules};
use super::{Part, Srun, programs};
use crate::exit_status::with_error_status;

/// A node gets this many times MessageTimeout to answer, which rides out a restart of its agent.
const LAUNCH_TIMEOUT_FACTOR: u32 = 6;
/// For a last KILL to be written.
const PARTING_PAUSE: Duration = Duration::from_millis(20);

pub enum Event {
    Controller(Result<StepNews, Refusal>),
    Signal(Signal),
    Arrived(Arrival),
    Host(usize, HostEvent),
    /// For that host.
    Names(
        usize,
        slalom_protocol::step::Asker,
        slalom_protocol::NameReply,
    ),
    OutputFailed(io::Error),
}

pub struct Session<'a> {
    srun: &'a Srun,
    /// Of each part.
    keys: Vec<StepKey>,
    /// Of all the parts.
    programs: Vec<Program>,
    owns_job: bool,
    progress: Progress,
    clock: StepClock,
    /// A broadcast has none.
    processes: Option<ProcessTable>,
    mpi: mpi::Mpi,
    console: Console,
    outbound: Outbound,
    gate: gate::Gate,
    host_by_name: HashMap<String, usize>,
    sender: UnboundedSender<Event>,
    events: UnboundedReceiver<Event>,
    cancellation: Option<std::thread::JoinHandle<()>>,
    /// The controller has recorded the step's end, or never will.
    is_recorded: bool,
    has_lost_output: bool,
}

fn cannot_run(error: io::Error) -> Failure {
    Failure::error(format_args!("cannot run the step: {error}"))
}

impl<'a> Session<'a> {
    pub(super) fn run(
        parts: &[Part<'a>],
        request: RunStep,
        listener: Listener,
        secret: Secret,
        owns_job: bool,
    ) -> Result<ExitStatus, Failure> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(cannot_run)?;
        runtime.block_on(async {
            let ((sender, mut events), srun, id) = (unbounded_channel(), parts[0].srun, parts[0].job.id);
            opening::catch_signals(&srun.options.ignored_signals, &sender).map_err(cannot_run)?;
            opening::follow(srun.client.clone(), calls::run_step(request), sender.clone())
                .map_err(cannot_run)?;
            let (job, step) = opening::await_step(&srun.options.request, id, &mut events).await?;

            let (task_count, world) = (step.world_size(), step.world());
            let missing = programs::ranks_without_program(&srun.programs, task_count);
            if !missing.is_empty() {
                let hint =
                    format!("the file has no line for rank {missing}; a line that starts with * is for all others");
                return Err(with_error_status(Failure::error("No executable program specified for this task").hint(hint)));
            }
            let mut programs = Vec::new();
            for (part, (key, ranks)) in parts.iter().zip(&world.parts) {
                let hosts = world.hosts.iter().filter(|(_, there)| !there.intersection(ranks).is_empty());
                part.srun
                    .copy_program(part.job, *key, hosts.map(|(name, _)| name.clone()).collect())
                    .map_err(with_error_status)?;
                let within =
                    |own: &Program| Program { ranks: own.ranks.clone().or(Some(ranks.clone())), ..own.clone() };
                programs.extend(part.srun.programs.iter().map(within));
            }
            let ends = srun.routes.open(&pattern_values(parts[0].job, step.key.step), task_count).map_err(with_error_status)?;
            let stdio = &srun.routes.stdio;
            let raw = stdio.terminal.map(|_| RawTerminal::enter()).transpose().map_err(cannot_run)?;
            listener.admit(secret.clone(), sender.clone()).map_err(cannot_run)?;
            let failures = sender.clone();
            let writer = Writer {
                sinks: [Some(ends.output), Some(ends.error)],
                labels_for: stdio.label.then_some(task_count),
                is_raw: raw.is_some(),
                on_failure: move |error| drop(failures.send(Event::OutputFailed(error))),
            };
            let input = ends.input.map(console::read_input).transpose().map_err(cannot_run)?;
            let hosts = || step.nodes.iter().map(|node| (node.share.node.clone(), node.ranks.clone()));
            let supervisors = || step.nodes.iter().map(|node| step.supervisor_name(node));
            let welcome = |name: String| FromSrun::Welcome(secret.proof(Party::Srun, &name));
            let has_lists = parts.iter().any(|part| super::binding::request(&part.srun.options, part.job).has_lists());
            let started_at = Instant::now();
            let mut session = Self {
                srun,
                keys: world.parts.iter().map(|(key, _)| *key).collect(),
                programs,
                owns_job,
                progress: Progress::new(step.key, hosts(), rules(srun), started_at),
                clock: StepClock::starting_at(started_at),
                processes: step.key.step.is_listed().then(|| ProcessTable::new(&step)),
                mpi: mpi::Mpi::default(),
                console: Console::start(writer).map_err(cannot_run)?,
                outbound: Outbound::new(supervisors().map(welcome), input),
                gate: gate::Gate::awaiting(if has_lists { step.nodes.len() } else { 0 }),
                host_by_name: supervisors().zip(0..).collect(),
                sender,
                events,
                cancellation: None,
                is_recorded: false,
                has_lost_output: false,
            };
            session.say_if_verbose(|_| parts.iter().filter_map(|part| verbose::job(part.job)));
            session.say_if_verbose(|_| verbose::launches(&step));
            session.offer_mpi(&step);
            session.step_changed(&job, &step);
            Ok(session.see_out().await)
        })
    }

    async fn see_out(mut self) -> ExitStatus {
        self.act();
        while !self.progress.is_over() {
            let deadline = self
                .progress
                .deadline()
                .into_iter()
                .chain(self.mpi.deadline)
                .min();
            let wake_at = deadline.and_then(|deadline| self.clock.next_reading(deadline));
            tokio::select! {
                Some(event) = self.events.recv() => self.take(event),
                () = self.outbound.forward_input() => {}
                () = async { sleep_until(wake_at.unwrap_or_else(Instant::now).into()).await }, if wake_at.is_some() => {
                    let now = self.clock.now();
                    self.progress.time_passed(now);
                    if self.mpi.deadline.is_some_and(|deadline| deadline <= now) {
                        self.end_for_mpi();
                    }
                }
            }
            self.act();
        }
        if !self.progress.is_complete() && !self.is_recorded {
            self.cancel(false);
        }
        self.finish().await;
        let exit = self.mpi.exit.unwrap_or_else(|| self.progress.exit());
        if self.has_lost_output {
            exit.worst(ExitStatus::code(1))
        } else {
            exit
        }
    }

    /// Waits for the last output, and then a while for the step's record, so that whatever runs next finds it ended.
    async fn finish(&mut self) {
        let console = self.console.clone();
        let mut flushed = std::pin::pin!(console.flush());
        let patience =
            Duration::from_secs(self.srun.client.contact().message_timeout_seconds.into());
        let (mut is_flushed, give_up_at) = (false, Instant::now() + patience);
        let mut awaits_record = self.progress.is_complete();
        while !(self.progress.is_forced()
            || is_flushed && (self.is_recorded || !awaits_record) && self.events.is_empty())
        {
            tokio::select! {
                () = &mut flushed, if !is_flushed => is_flushed = true,
                Some(event) = self.events.recv() => self.take(event),
                () = sleep_until(give_up_at.into()), if awaits_record => awaits_record = false,
            }
        }
        if self.progress.is_forced() {
            tokio::time::sleep(PARTING_PAUSE).await;
        } else if let Some(cancellation) = self.cancellation.take() {
            let _ = cancellation.join();
        }
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Controller(Ok(StepNews::Changed { job, step })) => {
                self.step_changed(&job, &step)
            }
            Event::Controller(Ok(StepNews::Waits(_))) => {}
            // The step ended while the controller was away. Its nodes still say how.
            Event::Controller(Err(_)) => self.is_recorded = true,
            Event::Signal(Signal(libc::SIGWINCH)) => {
                let size = self
                    .srun
                    .routes
                    .stdio
                    .terminal
                    .and_then(|_| slalom_os::terminal::window_size(io::stdin()));
                size.into_iter()
                    .for_each(|size| self.outbound.broadcast(&FromSrun::Resize(size)));
            }
            Event::Signal(signal) => self.progress.signalled(signal, Instant::now()),
            Event::Arrived(arrival) => self
                .gate
                .pass(arrival)
                .into_iter()
                .for_each(|arrival| self.welcome(arrival)),
            Event::Host(host, HostEvent::Tasks(ranks, event)) => {
                self.say_if_verbose(|progress| {
                    verbose::tasks(progress.host_name(host), &ranks, event)
                });
                self.progress
                    .tasks_changed(host, &ranks, event, self.clock.now());
                let is_whole = event != TaskEvent::Drained
                    && self
                        .processes
                        .as_mut()
                        .is_some_and(|table| table.settle(&ranks));
                if is_whole && debugger::is_present() {
                    self.outbound.broadcast(&FromSrun::Signal(Signal::CONT));
                }
            }
            Event::Host(_, HostEvent::Pids(pids)) => {
                self.processes
                    .iter_mut()
                    .for_each(|table| table.add(&pids, &self.programs));
            }
            Event::Host(host, HostEvent::InputTaken(count)) => {
                self.outbound.input_taken(host, count)
            }
            Event::Host(host, HostEvent::Mpi(news)) => self.take_mpi_news(host, news),
            Event::Names(host, asker, reply) => self.pass_on_names(host, asker, reply),
            Event::Host(host, HostEvent::Finished) => {
                self.progress.host_finished(host);
                self.mpi_host_finished(host);
            }
            Event::Host(host, HostEvent::Broken) => self
                .progress
                .host_lost(host, "the connection to the node was lost"),
            Event::OutputFailed(error) => {
                if error.kind() != io::ErrorKind::BrokenPipe {
                    output::error(format_args!("cannot write the output: {error}"));
                }
                self.has_lost_output = true;
                self.progress.terminate();
            }
        }
    }

    fn say_if_verbose<Lines: IntoIterator<Item = String>>(
        &self,
        lines: impl FnOnce(&Progress) -> Lines,
    ) {
        if self.srun.options.request.verbosity > 0 {
            lines(&self.progress)
                .into_iter()
                .for_each(|line| self.console.say(&line));
        }
    }

    fn welcome(&mut self, arrival: Arrival) {
        let host = self
            .host_by_name
            .get(&arrival.node)
            .copied()
            .filter(|host| self.progress.host_replied(*host));
        if let Some((host, frames)) =
            host.and_then(|host| Some((host, self.outbound.take_queue(host)?)))
        {
            tokio::spawn(arrival.serve(host, frames, self.console.clone(), self.sender.clone()));
        }
    }

    fn step_changed(&mut self, job: &Job, step: &Step) {
        self.clock.set_suspended(step.suspended_since.is_some());
        let awaited_prolog = self
            .progress
            .set_awaiting_prolog(job.holds_back(step), self.clock.now());
        let cause = job
            .outcome()
            .and_then(|outcome| outcome.explanation.as_ref())
            .filter(|_| awaited_prolog);
        cause
            .into_iter()
            .for_each(|cause| self.console.say(&format!("hint: {cause}")));
        if step.ending.is_some() {
            self.progress.step_is_ending();
        }
        for (host, node) in step.nodes.iter().enumerate() {
            node.end
                .iter()
                .for_each(|end| self.progress.host_ended(host, end));
        }
        self.is_recorded = step.outcome.is_some();
    }

    fn act(&mut self) {
        if !self.progress.is_running() {
            self.gate.close();
        }
        for action in self.progress.take_actions() {
            match action {
                Action::Error(text) => self.console.say(&format!("error: {text}")),
                Action::Inform(_) if self.srun.options.request.quiet => {}
                Action::Inform(text) => self.console.say(&text),
                Action::Answer(text) => output::say(text),
                Action::Signal(signal) => self.outbound.broadcast(&FromSrun::Signal(signal)),
                Action::Terminate => self.outbound.broadcast(&FromSrun::Terminate),
                Action::Cancel => self.cancel(self.owns_job),
            }
        }
    }

    /// Tells the controller, once. The nodes hear from srun itself, so this may fail.
    fn cancel(&mut self, whole_job: bool) {
        if self.cancellation.is_some() {
            return;
        }
        let part = |key: &StepKey| JobRef {
            component: Some(0),
            step: Some(key.step),
            ..key.attempt.job.into()
        };
        let jobs = if whole_job {
            vec![self.keys[0].attempt.job.into()]
        } else {
            self.keys.iter().map(part).collect()
        };
        let filter = JobFilter {
            jobs,
            ..JobFilter::default()
        };
        let client = self.srun.client.clone();
        let request = calls::act(filter, JobAction::Cancel);
        self.cancellation = std::thread::Builder::new()
            .spawn(move || drop(client.call_once(request)))
            .ok();
    }
}

fn rules(srun: &Srun) -> Rules {
    let (options, seconds) = (&srun.options, |count: u32| {
        Duration::from_secs(count.into())
    });
    let usual = srun
        .client
        .contact()
        .message_timeout_seconds
        .max(1)
        .saturating_mul(LAUNCH_TIMEOUT_FACTOR);
    let site = &srun.client.contact().launching;
    Rules {
        kill_on_bad_exit: options.kill_on_bad_exit.unwrap_or(site.kill_on_bad_exit),
        wait: Some(seconds(options.wait_seconds.unwrap_or(site.wait_seconds)))
            .filter(|wait| !wait.is_zero()),
        launch_timeout: seconds(options.launch_timeout_seconds.unwrap_or(usual)),
        on_interrupt: options.on_interrupt,
    }
}
