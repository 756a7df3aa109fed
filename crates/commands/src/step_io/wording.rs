//! How srun and sattach name tasks and their ends.

use slalom_model::{ExitStatus, IndexSet};

/// As the C library words them.
const SIGNAL_DESCRIPTIONS: &[(i32, &str)] = &[
    (libc::SIGHUP, "Hangup"),
    (libc::SIGINT, "Interrupt"),
    (libc::SIGQUIT, "Quit"),
    (libc::SIGILL, "Illegal instruction"),
    (libc::SIGTRAP, "Trace/breakpoint trap"),
    (libc::SIGABRT, "Aborted"),
    (libc::SIGBUS, "Bus error"),
    (libc::SIGFPE, "Floating point exception"),
    (libc::SIGKILL, "Killed"),
    (libc::SIGUSR1, "User defined signal 1"),
    (libc::SIGSEGV, "Segmentation fault"),
    (libc::SIGUSR2, "User defined signal 2"),
    (libc::SIGPIPE, "Broken pipe"),
    (libc::SIGALRM, "Alarm clock"),
    (libc::SIGTERM, "Terminated"),
    (libc::SIGXCPU, "CPU time limit exceeded"),
    (libc::SIGXFSZ, "File size limit exceeded"),
    (libc::SIGSYS, "Bad system call"),
];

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
    let signal = i32::from(exit.signal);
    match SIGNAL_DESCRIPTIONS
        .iter()
        .find(|(number, _)| *number == signal)
    {
        Some((_, description)) => (*description).to_owned(),
        None => format!("Signal {signal}"),
    }
}
