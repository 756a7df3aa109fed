//! The life of a step on one node: one loop over child exits, orders, srun, the tasks' streams and deadlines.

use std::collections::HashSet;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::Pid;
use slalom_model::{Ending, ExitStatus, Order, Signal, StepEnd, StepId, Trouble};

use super::agent_link::LISTEN_INTERVAL;
use super::identity::Identity;
use super::plan::Plan;
use super::srun_link::SrunLink;
use super::task::{Launcher, Task};
use super::{Supervisor, notice, tree, usage};
use crate::assignment::{Assignment, FromSupervisor, ToSupervisor};
use crate::kernel::spawn::{Reaped, reap, send_signal};
use crate::step::{CHUNK_BYTES, FromSrun, MpiOrder, TaskEvent, ToSrun};

/// Between passes of killing, each of which may miss a process that is being forked.
const SWEEP_INTERVAL: Duration = Duration::from_millis(200);
/// How long after KillWait an ended step's last output may wait for a reader.
const OUTPUT_GRACE: Duration = Duration::from_secs(5);

pub struct Supervision<'a> {
    supervisor: &'a mut Supervisor,
    assignment: &'a Assignment,
    identity: &'a Identity,
    plan: Plan,
    /// For reading from srun and the tasks.
    buffer: Vec<u8>,
    has_begun: bool,
    has_children: bool,
    is_suspended: bool,
    has_said_finished: bool,
    sample_at: Option<Instant>,
    /// Set once the step is ending: when KILL is next sent.
    kill_at: Option<Instant>,
    /// Set once the controller has ended the step: when srun is no longer waited for.
    abandon_srun_at: Option<Instant>,
}

impl<'a> Supervision<'a> {
    pub fn new(supervisor: &'a mut Supervisor, assignment: &'a Assignment, identity: &'a Identity, plan: Plan) -> Self {
        Self {
            buffer: vec![0; if plan.srun.is_some() { CHUNK_BYTES } else { 0 }],
            sample_at: plan.usage_interval.map(|interval| Instant::now() + interval),
            supervisor,
            assignment,
            identity,
            plan,
            has_begun: false,
            has_children: false,
            is_suspended: false,
            has_said_finished: false,
            kill_at: None,
            abandon_srun_at: None,
        }
    }

    /// Returns when every process is gone, and srun has all the output.
    pub fn run(mut self) -> StepEnd {
        std::mem::take(&mut self.plan.notices).into_iter().for_each(|line| self.say(line));
        loop {
            while let Some(message) = self.supervisor.agent.next_message() {
                self.obey(message);
            }
            self.advance_tasks();
            self.meet_deadlines();
            if self.is_over() {
                let lines = self.plan.containment.last_check(self.assignment, self.identity);
                lines.into_iter().for_each(|lines| self.say(lines));
            }
            self.write_to_srun();
            self.plan.srun.iter_mut().for_each(|srun| srun.onlookers.flush(&self.plan.streams));
            let is_watched = self.plan.srun.as_ref().is_some_and(|srun| !srun.onlookers.is_empty());
            if self.is_over() && !self.has_srun() && !is_watched && !self.plan.streams.has_output() {
                return self.end();
            }
            self.wait_and_read();
        }
    }

    fn is_over(&self) -> bool {
        !self.has_children && self.plan.tasks.iter().all(Task::is_done) && !self.plan.mpi.is_needed()
    }

    fn has_srun(&self) -> bool {
        self.plan.srun.as_ref().is_some_and(SrunLink::is_open)
    }

    fn end(self) -> StepEnd {
        let Plan { mut tasks, failure, containment, mpi, .. } = self.plan;
        let shortage = containment.finish(&mut tasks, self.identity);
        let worst = tasks.iter().filter_map(|task| task.exit).chain(mpi.failure()).reduce(ExitStatus::worst);
        // srun shows a task that could not start as one that failed, and so does the record of its step.
        let step = self.assignment.launch.step.key.step;
        let (is_script, is_hook) = (step == StepId::Batch, matches!(step, StepId::Hook(_)));
        let trouble = if is_hook { Trouble::HookFailed } else { Trouble::LaunchFailed };
        let failure = failure.or_else(|| tasks.first().filter(|_| is_script || is_hook)?.failure.clone());
        let end = crate::end_now(worst.unwrap_or(ExitStatus::code(1)), shortage.or(failure.map(trouble)));
        StepEnd { usage: usage::summarise(&tasks), ..end }
    }

    fn say(&mut self, line: String) {
        match (&mut self.plan.srun, &self.plan.error_file) {
            (Some(srun), _) => srun.send(&ToSrun::Notice(line)),
            (None, Some(file)) => notice::write(file, &line),
            (None, None) => {}
        }
    }

    fn tell_srun(&mut self, rank: u32, event: Option<TaskEvent>) {
        let (Some(srun), Some(event)) = (&mut self.plan.srun, event) else { return };
        if event != TaskEvent::Started {
            self.plan.streams.read_rank(rank, srun, &mut self.buffer);
        } else {
            let task = self.plan.tasks.iter().find(|task| task.rank == rank);
            task.and_then(|task| task.group).into_iter().for_each(|pid| srun.note_pid(rank, pid));
            if !self.plan.streams.has_output_of(rank) {
                srun.note(rank, TaskEvent::Drained);
            }
        }
        srun.note(rank, event);
    }

    fn advance_tasks(&mut self) {
        let is_welcome = self.plan.srun.as_ref().is_none_or(SrunLink::is_trusted) && !self.plan.mpi.is_expected();
        if self.is_suspended || !is_welcome {
            return;
        }
        self.has_begun = true;
        for index in 0..self.plan.tasks.len() {
            let Plan { tasks, limits, search_path, .. } = &mut self.plan;
            let task = &mut tasks[index];
            self.has_children |= !task.is_done();
            let (spawner, assignment, identity) = (&mut self.supervisor.spawner, self.assignment, self.identity);
            let (rank, event) =
                (task.rank, task.advance(&mut Launcher { spawner, assignment, identity, limits, search_path }));
            self.tell_srun(rank, event);
        }
        self.serve_mpi(&HashSet::new());
        if self.has_children && self.plan.tasks.iter().all(Task::is_done) && !self.plan.mpi.is_needed() {
            // What the tasks left behind goes with them. What has been sent TERM keeps the rest of its KillWait,
            // since a shell dies of it at once while the program under it saves its work.
            self.reap_children();
            self.kill_at = self.kill_at.or(self.has_children.then(Instant::now));
        }
    }

    fn serve_mpi(&mut self, ready: &HashSet<RawFd>) {
        let Plan { mpi, tasks, limits, search_path, srun: Some(srun), .. } = &mut self.plan else { return };
        let (spawner, assignment, identity) = (&mut self.supervisor.spawner, self.assignment, self.identity);
        let launcher = &mut Launcher { spawner, assignment, identity, limits, search_path };
        mpi.serve(ready, tasks, launcher, srun, &mut self.buffer);
    }

    fn obey_mpi(&mut self, order: MpiOrder) {
        let Err(cause) = self.plan.mpi.obey(order, &mut self.plan.tasks, &self.assignment.node) else { return };
        for index in 0..self.plan.tasks.len() {
            let event = self.plan.tasks[index].fail(cause.clone(), 1);
            self.tell_srun(self.plan.tasks[index].rank, Some(event));
        }
    }

    fn check_memory(&mut self) {
        if let Some(lines) = self.plan.containment.check(self.assignment, self.identity) {
            self.identity.with_privilege(|| self.plan.containment.kill());
            usage::sample(&mut self.plan.tasks);
            self.signal(Signal::KILL);
            self.say(lines);
        }
    }

    fn reap_children(&mut self) {
        self.check_memory();
        loop {
            match reap() {
                Reaped::Child { pid, exit, usage } => {
                    let index = self.plan.tasks.iter().position(|task| task.pid() == Some(pid));
                    let Some(task) = self.plan.tasks.get_mut(index.unwrap_or(0)) else { continue };
                    task.usage.add_reaped(&usage);
                    let exit = self.plan.containment.judge(exit);
                    let (rank, event) = (task.rank, index.and_then(|_| task.stage_ended(exit, self.assignment)));
                    self.tell_srun(rank, event);
                }
                Reaped::OthersRun => return,
                Reaped::NoneLeft => return self.has_children = false,
            }
        }
    }

    fn obey(&mut self, message: ToSupervisor) {
        match message {
            ToSupervisor::Order(Order::Signal { signal, shell_only: true, .. }) => {
                let shell = self.plan.tasks.first().and_then(Task::pid);
                self.identity.with_privilege(|| shell.into_iter().for_each(|shell| send_signal(shell, signal)));
            }
            ToSupervisor::Order(Order::Signal { signal, .. }) => self.signal(signal),
            ToSupervisor::Order(Order::End { ending, .. }) => self.end_on_order(&ending),
            ToSupervisor::Order(Order::Suspend { suspended, .. }) if self.kill_at.is_none() => {
                self.is_suspended = suspended;
                let stop = || self.plan.containment.without_forks(tree::stop_all);
                if suspended { self.identity.with_privilege(stop) } else { self.signal(Signal::CONT) }
            }
            ToSupervisor::Order(Order::Notify { text, .. }) if self.speaks_for_step() => self.say(notice::error(text)),
            ToSupervisor::Order(Order::Attach { invitation, .. }) => {
                self.plan
                    .srun
                    .iter_mut()
                    .for_each(|srun| srun.onlookers.invite(&invitation, &self.assignment.node.name));
            }
            ToSupervisor::Measure { ticket } => {
                let pids = usage::sample(&mut self.plan.tasks);
                let usage = usage::summarise(&self.plan.tasks);
                self.supervisor.agent.send(&FromSupervisor::Measured { ticket, usage, pids });
            }
            ToSupervisor::Order(_) | ToSupervisor::Start(_) => {}
        }
    }

    /// What concerns the whole step is said by its first node alone.
    fn speaks_for_step(&self) -> bool {
        self.assignment.launch.step.nodes.first().is_some_and(|first| first.share.node == self.assignment.node.name)
    }

    fn kill_wait(&self) -> Duration {
        Duration::from_secs(self.assignment.node.kill_wait_seconds.into())
    }

    fn end_on_order(&mut self, ending: &Ending) {
        if self.abandon_srun_at.is_some() {
            return;
        }
        self.abandon_srun_at = Some(Instant::now() + self.kill_wait() + OUTPUT_GRACE);
        let is_listed = self.assignment.launch.step.key.step.is_listed();
        if is_listed && self.speaks_for_step() && !self.plan.tasks.iter().all(Task::is_done) {
            let (step, node) = (self.assignment.launch.step.key, &self.assignment.node.name);
            self.say(notice::ended(step, node, ending, crate::now(), &TimeZone::system()));
        }
        self.terminate();
        if *ending == Ending::OutOfMemory {
            self.signal(Signal::KILL);
        }
    }

    fn signal_all(&self, signals: &[Signal]) {
        let groups: Vec<Pid> = self.plan.tasks.iter().filter_map(Task::pid).collect();
        if self.has_children {
            self.identity.with_privilege(|| {
                signals.contains(&Signal::KILL).then(|| self.plan.containment.kill());
                tree::signal_all(&groups, signals);
            });
        }
    }

    fn signal(&mut self, signal: Signal) {
        match signal {
            Signal::KILL => self.kill_at = Some(Instant::now()),
            _ => self.signal_all(&[signal]),
        }
    }

    fn abandon_tasks(&mut self, chosen: fn(&Task) -> bool, signal: Signal) {
        for index in 0..self.plan.tasks.len() {
            let task = &mut self.plan.tasks[index];
            let (rank, event) = (task.rank, chosen(task).then(|| task.abandon(signal)).flatten());
            self.tell_srun(rank, event);
        }
    }

    fn terminate(&mut self) {
        if self.kill_at.is_some() {
            return;
        }
        (self.kill_at, self.is_suspended) = (Some(Instant::now() + self.kill_wait()), false);
        self.plan.mpi.step_is_ending();
        self.abandon_tasks(|task| task.group.is_none(), Signal::TERM);
        if self.has_children {
            usage::sample(&mut self.plan.tasks);
        }
        self.signal_all(&[Signal::CONT, Signal::TERM]);
    }

    fn meet_deadlines(&mut self) {
        let now = Instant::now();
        let is_due = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= now);
        self.plan.tasks.iter_mut().for_each(|task| task.enforce_deadline(now));
        if is_due(self.sample_at) {
            usage::sample(&mut self.plan.tasks);
            self.sample_at = self.plan.usage_interval.map(|interval| now + interval);
        }
        if is_due(self.plan.containment.deadline()) {
            self.check_memory();
        }
        if is_due(self.kill_at) {
            self.is_suspended = false;
            self.plan.mpi.step_is_ending();
            self.abandon_tasks(|_| true, Signal::KILL);
            self.signal_all(&[Signal::KILL]);
            self.kill_at = Some(now + SWEEP_INTERVAL).filter(|_| self.has_children);
        }
        if is_due(self.abandon_srun_at) {
            self.lose_srun();
        }
        if self.supervisor.agent.descriptor().is_none() {
            self.identity.with_privilege(|| self.supervisor.agent.listen());
        }
    }

    /// Without srun the tasks end.
    fn lose_srun(&mut self) {
        if let Some(srun) = self.plan.srun.as_mut().filter(|srun| srun.is_open()) {
            srun.close();
            self.plan.streams.hang_up();
            self.terminate();
        }
    }

    fn write_to_srun(&mut self) {
        loop {
            let owes_last_words = self.is_over() && !self.has_said_finished;
            let (Some(srun), streams) = (&mut self.plan.srun, &mut self.plan.streams) else { return };
            if owes_last_words {
                streams.read_remains(srun, &mut self.buffer);
                self.has_said_finished = !streams.has_output();
                self.has_said_finished.then(|| srun.send(&ToSrun::Finished));
            } else if !self.has_said_finished {
                streams.write_input(srun);
            }
            match srun.flush() {
                Err(_) => self.lose_srun(),
                Ok(()) if owes_last_words && srun.has_room() => {}
                Ok(()) => return,
            }
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        let hooks = self.plan.tasks.iter().filter_map(Task::deadline);
        let listen = self.supervisor.agent.descriptor().is_none().then(|| Instant::now() + LISTEN_INTERVAL);
        let abandon = self.abandon_srun_at.filter(|_| self.has_srun());
        let parting = self.plan.srun.as_ref().and_then(|srun| srun.onlookers.deadline());
        [self.sample_at, self.plan.containment.deadline(), self.kill_at, abandon, parting, listen]
            .into_iter()
            .flatten()
            .chain(hooks)
            .min()
    }

    fn wait(&self) -> HashSet<RawFd> {
        let own = [
            Some(self.supervisor.child_exits.as_fd()),
            self.supervisor.agent.descriptor(),
            self.plan.containment.alarm(),
        ];
        let own = own.into_iter().flatten().map(|descriptor| (descriptor, PollFlags::POLLIN));
        let stdio = self.plan.srun.iter().flat_map(|srun| self.plan.streams.interests(srun).chain(srun.interest()));
        let stdio = stdio.chain(self.plan.srun.iter().flat_map(|srun| srun.onlookers.interests()));
        let mut watched: Vec<PollFd> = own
            .chain(stdio)
            .chain(self.plan.mpi.interests())
            .map(|(descriptor, flags)| PollFd::new(descriptor, flags))
            .collect();
        let timeout = self.next_deadline().map_or(PollTimeout::NONE, |deadline| {
            let left = deadline.saturating_duration_since(Instant::now()) + Duration::from_millis(1);
            left.try_into().unwrap_or(PollTimeout::MAX)
        });
        let _ = poll(&mut watched, timeout);
        watched.iter().filter(|entry| entry.any().unwrap_or(true)).map(|entry| entry.as_fd().as_raw_fd()).collect()
    }

    fn wait_and_read(&mut self) {
        let ready = self.wait();
        if self.plan.containment.alarm().is_some_and(|alarm| ready.contains(&alarm.as_raw_fd())) {
            self.check_memory();
        }
        if self.supervisor.agent.descriptor().is_some_and(|agent| ready.contains(&agent.as_raw_fd())) {
            self.supervisor.agent.receive();
        }
        if let Some(srun) = &mut self.plan.srun {
            srun.onlookers.receive(&ready, &mut self.plan.streams, &self.plan.tasks, &mut self.buffer);
            self.plan.streams.read_ready(&ready, srun, &mut self.buffer);
            let has_news = srun.interest().is_some_and(|(socket, _)| ready.contains(&socket.as_raw_fd()));
            match has_news.then(|| srun.receive(&mut self.buffer)) {
                Some(Ok(messages)) => messages.into_iter().for_each(|message| self.obey_srun(message)),
                Some(Err(_)) => self.lose_srun(),
                None => {}
            }
        }
        self.serve_mpi(&ready);
        if ready.contains(&self.supervisor.child_exits.as_raw_fd()) {
            let _ = self.supervisor.child_exits.read_signal();
            self.reap_children();
        }
    }

    fn obey_srun(&mut self, message: FromSrun) {
        match message {
            FromSrun::Input(bytes) => self.plan.streams.add_input(&bytes),
            // Only the scheduler lifts a suspension.
            FromSrun::Signal(Signal::CONT) if self.is_suspended => {}
            FromSrun::Signal(signal) => {
                // It may have come in one read with the welcome, and is meant for running tasks.
                if !self.has_begun {
                    self.advance_tasks();
                }
                self.signal(signal);
            }
            FromSrun::Terminate => self.terminate(),
            FromSrun::Resize(size) => self.plan.streams.resize(size),
            FromSrun::Mpi(order) => self.obey_mpi(order),
            FromSrun::Welcome(_) => {}
        }
    }
}
