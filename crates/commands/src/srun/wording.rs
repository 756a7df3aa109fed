//! How srun names tasks and their ends.

use slalom_model::{ExitStatus, IndexSet};

/// As the C library words them.
const SIGNALS: &[(i32, &str)] = &[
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

pub fn tasks(ranks: &IndexSet) -> String {
    format!("task{} {ranks}", if ranks.len() == 1 { "" } else { "s" })
}

pub fn end(exit: ExitStatus) -> String {
    match SIGNALS
        .iter()
        .find(|(number, _)| *number == i32::from(exit.signal))
    {
        Some((_, words)) => (*words).to_owned(),
        None if exit.signal == 0 => format!("Exited with exit code {}", exit.code),
        None => format!("Signal {}", exit.signal),
    }
}
