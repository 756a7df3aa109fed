//! srun's view of its step: a state machine that only moves forward, and does no I/O.
//!
//! Each method takes a piece of news, and queues what srun should do about it.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use slalom_model::{ExitStatus, IndexSet, Signal, StepEnd, StepKey, Trouble};
use slalom_protocol::step::TaskEvent;

use super::options::OnInterrupt;
use super::wording;

/// Two interrupts this close together end the step.
const DOUBLE_INTERRUPT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Rules {
    pub kill_on_bad_exit: bool,
    /// How long the others get after the first task ends.
    pub wait: Option<Duration>,
    pub launch_timeout: Duration,
    pub on_interrupt: OnInterrupt,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Lines that follow the output so far.
    Error(String),
    Inform(String),
    /// A line that someone at the keyboard waits for.
    Answer(String),
    Signal(Signal),
    Terminate,
    /// The user has called the step off.
    Cancel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Life {
    Initializing,
    Running,
    FailedToLaunch(ExitStatus),
    Exited(ExitStatus),
}

#[derive(Clone, Copy)]
struct Task {
    life: Life,
    is_drained: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum HostState {
    Contacted,
    Replied,
    Finished,
    Unreachable,
}

struct Host {
    name: String,
    ranks: IndexSet,
    state: HostState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Running,
    Terminating,
    /// Nothing more is waited for.
    Forced,
}

pub struct Progress {
    step: StepKey,
    rules: Rules,
    tasks: Vec<Task>,
    hosts: Vec<Host>,
    open_hosts: usize,
    stage: Stage,
    called_off_at: Option<Instant>,
    interrupted_at: Option<Instant>,
    launch_deadline: Option<Instant>,
    awaits_prolog: bool,
    wait_deadline: Option<Instant>,
    actions: Vec<Action>,
}

impl Task {
    fn state(self) -> &'static str {
        match self.life {
            Life::Initializing => "initializing",
            Life::Running => "running",
            Life::FailedToLaunch(_) => "failed to launch",
            Life::Exited(_) if !self.is_drained => "waiting for I/O",
            Life::Exited(exit) if exit.is_success() => "exited",
            Life::Exited(_) => "exited abnormally",
        }
    }

    fn is_alive(self) -> bool {
        matches!(self.life, Life::Initializing | Life::Running)
    }
}

impl Progress {
    /// The hosts' ranks together count from 0.
    pub fn new(
        step: StepKey,
        hosts: impl Iterator<Item = (String, IndexSet)>,
        rules: Rules,
        now: Instant,
    ) -> Self {
        let hosts: Vec<Host> = hosts
            .map(|(name, ranks)| Host {
                name,
                ranks,
                state: HostState::Contacted,
            })
            .collect();
        let task_count = hosts.iter().map(|host| host.ranks.len() as usize).sum();
        Self {
            step,
            rules,
            tasks: vec![
                Task {
                    life: Life::Initializing,
                    is_drained: false
                };
                task_count
            ],
            open_hosts: hosts.len(),
            hosts,
            stage: Stage::Running,
            called_off_at: None,
            interrupted_at: None,
            launch_deadline: Some(now + rules.launch_timeout),
            awaits_prolog: false,
            wait_deadline: None,
            actions: Vec::new(),
        }
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    pub fn host_name(&self, host: usize) -> &str {
        &self.hosts[host].name
    }

    pub fn is_over(&self) -> bool {
        self.open_hosts == 0 || self.is_forced()
    }

    pub fn is_forced(&self) -> bool {
        self.stage == Stage::Forced
    }

    /// Whether every host has said that it is done, so that the controller hears the same by itself.
    pub fn is_complete(&self) -> bool {
        self.hosts
            .iter()
            .all(|host| host.state == HostState::Finished)
    }

    /// Nobody has begun to end the step.
    pub fn is_running(&self) -> bool {
        self.stage == Stage::Running
    }

    pub fn exit(&self) -> ExitStatus {
        self.exit_of(&IndexSet::below(self.tasks.len() as u32))
    }

    /// The highest of these tasks'. One whose end is unknown counts as killed.
    pub fn exit_of(&self, ranks: &IndexSet) -> ExitStatus {
        let exits = ranks
            .iter()
            .map(|rank| match self.tasks[rank as usize].life {
                Life::Exited(exit) => exit,
                Life::FailedToLaunch(exit) => exit.worst(ExitStatus::code(1)),
                Life::Initializing | Life::Running => ExitStatus::signal(Signal::KILL.0 as u8),
            });
        exits.fold(ExitStatus::default(), ExitStatus::worst)
    }

    pub fn deadline(&self) -> Option<Instant> {
        let wait = self.wait_deadline.filter(|_| self.stage == Stage::Running);
        self.launch_deadline.into_iter().chain(wait).min()
    }

    pub fn time_passed(&mut self, now: Instant) {
        if self
            .launch_deadline
            .take_if(|deadline| *deadline <= now)
            .is_some()
        {
            let cause = format!(
                "the node did not answer within {} s",
                self.rules.launch_timeout.as_secs()
            );
            for host in 0..self.hosts.len() {
                if self.hosts[host].state == HostState::Contacted {
                    self.host_lost(host, &cause);
                }
            }
        }
        if let (Some(deadline), Some(wait), Stage::Running) =
            (self.wait_deadline, self.rules.wait, self.stage)
            && deadline <= now
        {
            self.actions.push(Action::Inform(format!(
                "First task exited {}s ago",
                wait.as_secs()
            )));
            self.show_tasks(Action::Inform);
            self.terminate();
        }
    }

    /// The nodes' time to answer starts when the site's prologs are through. Gives what it was before.
    pub fn set_awaiting_prolog(&mut self, awaits: bool, now: Instant) -> bool {
        if awaits != self.awaits_prolog {
            self.launch_deadline = (!awaits).then(|| now + self.rules.launch_timeout);
        }
        std::mem::replace(&mut self.awaits_prolog, awaits)
    }

    /// False if this host is not, or no longer, expected.
    pub fn host_replied(&mut self, host: usize) -> bool {
        let state = &mut self.hosts[host].state;
        let is_expected = *state == HostState::Contacted;
        if is_expected {
            *state = HostState::Replied;
        }
        is_expected
    }

    pub fn host_finished(&mut self, host: usize) {
        self.close(host, HostState::Finished);
    }

    pub fn host_lost(&mut self, host: usize, cause: &str) {
        let never_replied = self.hosts[host].state == HostState::Contacted;
        if !self.close(host, HostState::Unreachable) {
            return;
        }
        let Host { name, ranks, .. } = &self.hosts[host];
        self.actions.push(Action::Error(format!(
            "{name}: {}: {cause}",
            wording::tasks(ranks)
        )));
        for rank in ranks.iter().filter(|_| never_replied) {
            self.tasks[rank as usize].life = Life::FailedToLaunch(ExitStatus::code(1));
        }
        self.terminate();
    }

    fn close(&mut self, host: usize, last: HostState) -> bool {
        let was_open = matches!(
            self.hosts[host].state,
            HostState::Contacted | HostState::Replied
        );
        if was_open {
            self.hosts[host].state = last;
            self.open_hosts -= 1;
        }
        was_open
    }

    /// The controller has the host's end. A host that is in touch tells more, unless it has been lost.
    pub fn host_ended(&mut self, host: usize, end: &StepEnd) {
        match (&end.trouble, self.hosts[host].state) {
            (Some(Trouble::Lost(cause)), _) => self.host_lost(host, cause),
            (
                Some(Trouble::LaunchFailed(cause) | Trouble::NodeUnfit(cause)),
                HostState::Contacted,
            ) => self.host_lost(host, cause),
            (_, HostState::Contacted) => {
                self.host_lost(host, "the step was ended before it started here")
            }
            _ => {}
        }
    }

    /// The controller has told the nodes to end the step.
    pub fn step_is_ending(&mut self) {
        if self.stage == Stage::Running && !self.is_over() {
            self.stage = Stage::Terminating;
            self.actions.push(Action::Inform(
                "Job step aborted: Waiting for the job step to finish.".into(),
            ));
        }
    }

    /// A host can speak only for its own tasks.
    pub fn tasks_changed(&mut self, host: usize, ranks: &IndexSet, event: TaskEvent, now: Instant) {
        let mut ended = Vec::new();
        for rank in ranks.intersection(&self.hosts[host].ranks).iter() {
            let task = &mut self.tasks[rank as usize];
            match event {
                TaskEvent::Drained => task.is_drained = true,
                _ if !task.is_alive() => {}
                TaskEvent::Started => task.life = Life::Running,
                TaskEvent::NotStarted(exit) | TaskEvent::Exited(exit) => {
                    task.life = if event == TaskEvent::Exited(exit) {
                        Life::Exited(exit)
                    } else {
                        Life::FailedToLaunch(exit)
                    };
                    ended.push(rank);
                }
            }
        }
        let (TaskEvent::NotStarted(exit) | TaskEvent::Exited(exit), false) =
            (event, ended.is_empty())
        else {
            return;
        };
        self.wait_deadline = self
            .wait_deadline
            .or(self.rules.wait.map(|wait| now + wait));
        if !exit.is_success() {
            let (name, tasks) = (
                &self.hosts[host].name,
                wording::tasks(&ended.into_iter().collect()),
            );
            self.actions.push(Action::Error(format!(
                "{name}: {tasks}: {}",
                wording::end(exit)
            )));
            if self.rules.kill_on_bad_exit
                && self.stage == Stage::Running
                && self.tasks.iter().any(|task| task.is_alive())
            {
                self.actions
                    .push(Action::Inform(format!("Terminating StepId={}", self.step)));
                self.terminate();
            }
        }
    }

    pub fn terminate(&mut self) {
        if self.stage == Stage::Running {
            self.stage = Stage::Terminating;
            self.actions.push(Action::Terminate);
        }
    }

    /// srun itself got a signal.
    pub fn signalled(&mut self, signal: Signal, now: Instant) {
        let since_called_off = self.called_off_at.map(|at| now - at);
        match signal.0 {
            // A wrapper such as `timeout` passes on a TERM that srun has had already.
            libc::SIGTERM | libc::SIGHUP
                if since_called_off.is_some_and(|since| since <= DOUBLE_INTERRUPT) => {}
            libc::SIGINT | libc::SIGTERM | libc::SIGHUP | libc::SIGQUIT
                if since_called_off.is_some() =>
            {
                self.stage = Stage::Forced;
                self.actions.extend([
                    Action::Answer("forcing job termination".into()),
                    Action::Signal(Signal::KILL),
                ]);
            }
            libc::SIGINT => self.interrupted(now),
            libc::SIGTERM | libc::SIGHUP | libc::SIGQUIT => self.call_off(now),
            _ => self.actions.push(Action::Signal(signal)),
        }
    }

    fn interrupted(&mut self, now: Instant) {
        let is_second = self
            .interrupted_at
            .replace(now)
            .is_some_and(|first| now - first <= DOUBLE_INTERRUPT);
        if !is_second && self.rules.on_interrupt == OnInterrupt::ShowTasks {
            self.actions.push(Action::Answer(
                "interrupt (one more within 1 sec to abort)".into(),
            ));
            return self.show_tasks(Action::Answer);
        }
        self.actions.extend([
            Action::Answer(format!("sending Ctrl-C to StepId={}", self.step)),
            Action::Signal(Signal::INT),
        ]);
        if is_second || self.rules.on_interrupt == OnInterrupt::EndStep {
            self.call_off(now);
        }
    }

    fn call_off(&mut self, now: Instant) {
        self.called_off_at = Some(now);
        self.terminate();
        self.actions.push(Action::Cancel);
    }

    fn show_tasks(&mut self, line: fn(String) -> Action) {
        let mut by_state = BTreeMap::<&str, Vec<u32>>::new();
        (0..)
            .zip(&self.tasks)
            .for_each(|(rank, task)| by_state.entry(task.state()).or_default().push(rank));
        for (state, ranks) in by_state {
            let tasks = wording::tasks(&ranks.into_iter().collect());
            self.actions
                .push(line(format!("StepId={} {tasks}: {state}", self.step)));
        }
    }
}
