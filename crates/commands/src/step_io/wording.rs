//! How srun and sattach name tasks and their ends.

use slalom_model::{ExitStatus, IndexSet, Signal};

/// `task 3` or `tasks 0-2`.
pub fn tasks(ranks: &IndexSet) -> String {
    let noun = if ranks.len() == 1 { "task" } else { "tasks" };
    format!("{noun} {ranks}")
}

/// Such as `n1: tasks 0-1: Killed`.
pub fn failed_tasks(node: &str, ranks: &IndexSet, exit: ExitStatus) -> String {
    format!("{node}: {}: {}", tasks(ranks), describe_exit(exit))
}

fn describe_exit(exit: ExitStatus) -> String {
    if exit.signal == 0 {
        return format!("Exited with exit code {}", exit.code);
    }
    Signal(exit.signal.into()).description()
}
