//! Ends every descendant of this process, which must be a subreaper.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use slalom_console::output;
use slalom_node::{Reaped, reap};
use slalom_os::processes::descendants;

use super::daemon;

/// From SIGTERM to SIGKILL.
const KILL_AFTER: Duration = Duration::from_secs(2);
/// Supervisors get longer, since they remove what MPI programs leave in /dev/shm.
const KILL_SUPERVISORS_AFTER: Duration = Duration::from_secs(4);
const GIVE_UP_AFTER: Duration = Duration::from_secs(10);

pub fn living() -> Vec<Pid> {
    descendants(Pid::this())
        .into_iter()
        .map(|process| process.pid)
        .collect()
}

/// Reaps those that have ended. Only the kernel can say, since a walk through /proc misses a process whose parent ends
/// meanwhile.
fn has_children() -> bool {
    loop {
        match reap() {
            Reaped::Child { .. } => {}
            Reaped::OthersRun => return true,
            Reaped::NoneLeft => return false,
        }
    }
}

/// `spared` are left alone, and so are their children.
pub fn end_all(spared: &[Pid]) {
    let (began, mut told) = (Instant::now(), HashSet::new());
    loop {
        if !has_children() {
            return;
        }
        let mut left = descendants(Pid::this());
        left.retain(|process| !spared.contains(&process.pid) && !spared.contains(&process.parent));
        if left.is_empty() && !spared.is_empty() {
            return;
        }
        let (waited, told_earlier) = (began.elapsed(), told.clone());
        if waited > GIVE_UP_AFTER {
            let pids: Vec<String> = left.iter().map(|process| process.pid.to_string()).collect();
            return output::hint(format_args!(
                "these processes cannot be killed: {}",
                pids.join(" ")
            ));
        }
        let name = |pid: Pid| std::fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
        let mut left: Vec<_> = left
            .into_iter()
            .map(|process| (name(process.pid), process))
            .collect();
        // The cluster goes first, or it would start waiting jobs in the place of those that end.
        left.sort_by_key(|(name, _)| name.trim_ascii_end() != daemon::NAME.to_bytes());
        for (name, process) in left {
            let signals: &[Signal] = match name.trim_ascii_end() {
                b"slalom-step" if waited < KILL_SUPERVISORS_AFTER => &[],
                name if name == daemon::NAME.to_bytes() || waited >= KILL_AFTER => {
                    &[Signal::SIGKILL]
                }
                // What a process starts after SIGTERM is its way of clearing up.
                _ if !told_earlier.contains(&process.parent) && told.insert(process.pid) => {
                    &[Signal::SIGTERM, Signal::SIGCONT]
                }
                _ => &[],
            };
            signals
                .iter()
                .for_each(|signal| _ = kill(process.pid, *signal));
        }
        std::thread::sleep(Duration::from_millis(1) + waited / 16);
    }
}
