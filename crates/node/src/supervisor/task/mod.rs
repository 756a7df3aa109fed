//! One task: its program, and the helpers that run before and after it, one at a time.

mod environment;
mod start;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Seek};
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use slalom_model::environment::Environment;
use slalom_model::{Bytes, ExitStatus, Signal};
use slalom_os::pinning;
use slalom_protocol::step::TaskEvent;

pub use self::environment::plain_path_with_commands;
pub use self::start::Launcher;
use super::diagnostics;
use super::usage::TaskUsage;
use crate::assignment::Assignment;
use crate::binding::TaskBinding;
use crate::cgroup::Cgroup;
use crate::kernel::spawn::send_signal;

const CAPTURE_LIMIT_BYTES: u64 = 16 << 20;

pub enum Stage {
    /// The owner's login shell, whose variables go under the task's.
    Login,
    TaskProlog(Bytes),
    /// Copies a prolog's `print` lines to the task's output. That may block, so the supervisor does not do it itself.
    Print(File),
    Program {
        words: Vec<Bytes>,
        /// A batch script's first line, for explaining a failure.
        interpreter: Option<Bytes>,
        on_terminal: bool,
    },
    TaskEpilog(Bytes),
    /// One program of the node's Prolog or Epilog, which share a deadline.
    NodeHook {
        path: Bytes,
        deadline: Option<Instant>,
    },
}

struct Running {
    pid: Pid,
    stage: Stage,
    captured: Option<File>,
    deadline: Option<Instant>,
    /// When it was killed for passing its deadline.
    killed_at: Option<Instant>,
}

pub struct Task {
    pub rank: u32,
    stages: VecDeque<Stage>,
    running: Option<Running>,
    pub environment: Environment,
    /// The program's end of its `PMI_FD`.
    pub pmi: Option<std::os::fd::OwnedFd>,
    /// Closed once the last stage has them, so that the task's pipes end when it does.
    stdio: Option<[Rc<File>; 3]>,
    /// The program's pid, which is also its process group.
    pub group: Option<Pid>,
    pub exit: Option<ExitStatus>,
    /// Why the program could not be started.
    pub failure: Option<String>,
    pub usage: TaskUsage,
    pub cgroup: Option<Cgroup>,
    pub binding: TaskBinding,
    /// The program waits for a debugger.
    pub starts_stopped: bool,
}

impl Task {
    pub fn new(
        rank: u32,
        stages: VecDeque<Stage>,
        environment: Environment,
        stdio: [Rc<File>; 3],
    ) -> Self {
        let (stdio, usage) = (Some(stdio), TaskUsage::default());
        Self {
            rank,
            stages,
            running: None,
            environment,
            stdio,
            pmi: None,
            group: None,
            exit: None,
            failure: None,
            cgroup: None,
            binding: TaskBinding::default(),
            starts_stopped: false,
            usage,
        }
    }

    pub fn bound(mut self, mut binding: TaskBinding) -> Self {
        self.environment
            .set_all(std::mem::take(&mut binding.variables));
        Self { binding, ..self }
    }

    pub fn pid(&self) -> Option<Pid> {
        self.running.as_ref().map(|running| running.pid)
    }

    pub fn is_done(&self) -> bool {
        self.running.is_none() && self.stages.is_empty()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.running.as_ref()?.deadline
    }

    /// When the running stage was killed for passing its deadline.
    pub fn killed_at(&self) -> Option<Instant> {
        self.running.as_ref()?.killed_at
    }

    pub fn postpone_deadline(&mut self, by: Duration) {
        if let Some(Running {
            deadline: Some(deadline),
            ..
        }) = &mut self.running
        {
            *deadline += by;
        }
    }

    pub fn enforce_deadline(&mut self, now: Instant) {
        if let Some(running) = &mut self.running
            && running
                .deadline
                .take_if(|deadline| *deadline <= now)
                .is_some()
        {
            running.killed_at = Some(now);
            send_signal(Pid::from_raw(-running.pid.as_raw()), Signal::KILL);
        }
    }

    /// Starts nothing more. A program that has not started counts as ended by `signal`.
    pub fn abandon(&mut self, signal: Signal) -> Option<TaskEvent> {
        self.stages.clear();
        self.stdio = None;
        let exit = ExitStatus::signal(signal.0 as u8);
        (self.group.is_none() && self.exit.is_none())
            .then(|| TaskEvent::Exited(*self.exit.insert(exit)))
    }

    /// Starts the next stage, if none is running.
    pub fn advance(&mut self, launcher: &mut Launcher) -> Option<TaskEvent> {
        let mut event = None;
        while self.running.is_none()
            && let Some(stage) = self.stages.pop_front()
        {
            match (self.start(&stage, launcher), &stage) {
                (Ok((pid, captured, limit)), _) => {
                    if let Stage::Program { .. } = stage {
                        (self.group, self.pmi, event) = (Some(pid), None, Some(TaskEvent::Started));
                        self.binding
                            .verbose_lines
                            .iter()
                            .for_each(|report| self.say(&report.line(pid.as_raw())));
                    }
                    self.running = Some(Running {
                        pid,
                        stage,
                        captured,
                        killed_at: None,
                        deadline: limit.map(|limit| Instant::now() + limit),
                    });
                }
                (Err(pinning::REFUSED), _) => {
                    let cpus = self
                        .binding
                        .cpus
                        .as_ref()
                        .map_or(String::new(), |cpus| format!(" CPUs {cpus} or its"));
                    let cause = format!(
                        "the kernel will not bind the task to its{cpus} memory nodes: the job has no such"
                    );
                    event = Some(self.fail(cause, 1));
                }
                (
                    Err(error),
                    Stage::Program {
                        words, interpreter, ..
                    },
                ) => {
                    let cause = match interpreter {
                        Some(line) => format!(
                            "cannot run the script with its interpreter, {line}: {}",
                            error.desc()
                        ),
                        None => format!("execve(): {}: {}", words[0], error.desc()),
                    };
                    event = Some(self.fail(cause, error as u8));
                }
                (Err(error), Stage::TaskProlog(path)) => {
                    event = Some(self.fail(
                        format!("cannot run the task prolog {path}: {}", error.desc()),
                        1,
                    ));
                }
                (Err(error), Stage::TaskEpilog(path)) => {
                    self.say(&diagnostics::error(format_args!(
                        "cannot run the task epilog {path}: {}",
                        error.desc()
                    )));
                }
                (Err(error), Stage::NodeHook { path, .. }) => {
                    event = Some(self.fail(format!("cannot run {path}: {}", error.desc()), 1));
                }
                (Err(error), Stage::Print(_)) => self.say(&diagnostics::error(format_args!(
                    "cannot run cat: {}",
                    error.desc()
                ))),
                (Err(_), Stage::Login) => self.take_login(&[], launcher.assignment),
            }
        }
        // An epilog may yet have to be reported as overdue.
        if self.stages.is_empty()
            && !matches!(
                self.running,
                Some(Running {
                    stage: Stage::TaskEpilog(_),
                    ..
                })
            )
        {
            (self.stdio, self.environment) = Default::default();
        }
        event
    }

    /// The running stage has been reaped.
    pub fn stage_ended(&mut self, exit: ExitStatus, assignment: &Assignment) -> Option<TaskEvent> {
        let Running {
            pid,
            stage,
            captured,
            killed_at,
            ..
        } = self.running.take()?;
        let is_overdue = killed_at.is_some();
        let how = || {
            if is_overdue {
                "ran out of time".into()
            } else {
                format!("ended with status {}", exit.shell_status())
            }
        };
        if let Stage::NodeHook { .. } = stage {
            send_signal(Pid::from_raw(-pid.as_raw()), Signal::KILL);
        }
        let mut printed = Vec::new();
        if let Some(mut file) = captured {
            let _ = file
                .rewind()
                .and_then(|()| file.take(CAPTURE_LIMIT_BYTES).read_to_end(&mut printed));
        }
        match stage {
            Stage::Program { .. } => return Some(TaskEvent::Exited(*self.exit.insert(exit))),
            // It was told to end, which is no fault of its own.
            Stage::NodeHook { .. } if self.exit.is_some() => {}
            Stage::NodeHook { .. } if exit.is_success() => {
                self.exit = self.stages.is_empty().then_some(exit)
            }
            Stage::NodeHook { path, .. } => {
                return Some(self.fail(format!("{path} {}", how()), exit.shell_status()));
            }
            Stage::TaskEpilog(path) if is_overdue => self.say(&diagnostics::error(format_args!(
                "the task epilog {path} {}",
                how()
            ))),
            _ if self.stages.is_empty() => {}
            Stage::Login => self.take_login(&printed, assignment),
            Stage::TaskProlog(path) if !exit.is_success() => {
                return Some(self.fail(format!("the task prolog {path} {}", how()), 1));
            }
            Stage::TaskProlog(_) => self.obey_prolog(&printed),
            Stage::Print(_) | Stage::TaskEpilog(_) => {}
        }
        None
    }

    fn say(&self, line: &str) {
        self.stdio
            .iter()
            .for_each(|[_, _, error]| diagnostics::write(error, line));
    }

    pub fn fail(&mut self, cause: String, code: u8) -> TaskEvent {
        self.say(&diagnostics::error(&cause));
        self.stages.clear();
        self.failure = Some(cause);
        TaskEvent::NotStarted(*self.exit.insert(ExitStatus::code(code)))
    }
}
