//! Ends every descendant of this process, which must be a subreaper.
//!
//! The daemon is killed at once. Other processes get SIGTERM, and SIGKILL a little later.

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

const SUPERVISOR_PROCESS_NAME: &[u8] = b"slalom-step";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Daemon,
    Supervisor,
    Other,
}

pub fn descendant_pids() -> Vec<Pid> {
    descendants(Pid::this())
        .into_iter()
        .map(|process| process.pid)
        .collect()
}

/// Returns once all have ended, or it has given up. `spared` are left alone, and so are their
/// children.
pub fn end_descendants(spared: &[Pid]) {
    let began = Instant::now();
    let mut got_sigterm = HashSet::new();
    while reap_and_check_for_children() {
        let mut remaining = Vec::new();
        for process in descendants(Pid::this()) {
            if !spared.contains(&process.pid) && !spared.contains(&process.parent) {
                remaining.push((role_of(process.pid), process));
            }
        }
        if remaining.is_empty() && !spared.is_empty() {
            return;
        }
        let waited = began.elapsed();
        if waited > GIVE_UP_AFTER {
            hint_at_survivors(remaining.iter().map(|(_, process)| process.pid));
            return;
        }

        // The daemon goes first, or it would start waiting jobs in the place of those that end.
        remaining.sort_by_key(|(role, _)| *role != Role::Daemon);
        let got_sigterm_earlier = got_sigterm.clone();
        for (role, process) in remaining {
            if role == Role::Supervisor && waited < KILL_SUPERVISORS_AFTER {
                continue;
            }
            // What a process starts after its SIGTERM is its way of cleaning up.
            let is_cleaning_up = got_sigterm_earlier.contains(&process.parent);
            if role == Role::Daemon || waited >= KILL_AFTER {
                let _ = kill(process.pid, Signal::SIGKILL);
            } else if !is_cleaning_up && !got_sigterm.contains(&process.pid) {
                got_sigterm.insert(process.pid);
                let _ = kill(process.pid, Signal::SIGTERM);
                let _ = kill(process.pid, Signal::SIGCONT);
            }
        }
        std::thread::sleep(Duration::from_millis(1) + waited / 16);
    }
}

/// Reaps the children that have ended, and says whether any is left. Only the kernel can say that,
/// since a walk through /proc misses a process whose parent ends meanwhile.
fn reap_and_check_for_children() -> bool {
    loop {
        match reap() {
            Reaped::Child { .. } => {}
            Reaped::OthersRun => return true,
            Reaped::NoneLeft => return false,
        }
    }
}

fn role_of(pid: Pid) -> Role {
    let name = std::fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
    let name = name.trim_ascii_end();
    if name == daemon::PROCESS_NAME.to_bytes() {
        Role::Daemon
    } else if name == SUPERVISOR_PROCESS_NAME {
        Role::Supervisor
    } else {
        Role::Other
    }
}

fn hint_at_survivors(pids: impl Iterator<Item = Pid>) {
    let pids: Vec<String> = pids.map(|pid| pid.to_string()).collect();
    let pids = pids.join(" ");
    output::hint(format_args!("these processes cannot be killed: {pids}"));
}
