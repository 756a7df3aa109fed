//! What srun knows about one task.

use slalom_model::{ExitStatus, Signal};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TaskState {
    #[default]
    Initializing,
    Running,
    FailedToLaunch(ExitStatus),
    Exited(ExitStatus),
}

#[derive(Clone, Copy, Default)]
pub struct Task {
    pub state: TaskState,
    /// Whether all its output has arrived.
    pub is_drained: bool,
}

impl Task {
    pub fn is_alive(self) -> bool {
        matches!(self.state, TaskState::Initializing | TaskState::Running)
    }

    /// A task whose end is unknown counts as killed.
    pub fn exit(self) -> ExitStatus {
        match self.state {
            TaskState::Exited(exit) => exit,
            TaskState::FailedToLaunch(exit) => exit.worst(ExitStatus::code(1)),
            TaskState::Initializing | TaskState::Running => {
                ExitStatus::signal(Signal::KILL.0 as u8)
            }
        }
    }

    /// The state in Slurm's words, as Ctrl-C shows it.
    pub fn describe(self) -> &'static str {
        match self.state {
            TaskState::Initializing => "initializing",
            TaskState::Running => "running",
            TaskState::FailedToLaunch(_) => "failed to launch",
            TaskState::Exited(_) if !self.is_drained => "waiting for I/O",
            TaskState::Exited(exit) if exit.is_success() => "exited",
            TaskState::Exited(_) => "exited abnormally",
        }
    }
}
