//! Signals for every process of a step, which are all of the supervisor's descendants.

use std::collections::HashSet;

use nix::unistd::Pid;
use slalom_model::Signal;

use crate::kernel::processes::descendants;
use crate::kernel::spawn::send_signal;

/// A tree that keeps forking is given up on after this many passes.
const STOP_PASSES: usize = 16;

/// Each process gets each signal once. `groups` are those that unreaped children lead: a group's signal is not
/// missed by a process that is being forked.
pub fn signal_all(groups: &[Pid], signals: &[Signal]) {
    let grouped: HashSet<&Pid> = groups.iter().collect();
    let strays = descendants(Pid::this()).into_iter().filter(|process| !grouped.contains(&process.group));
    let targets: Vec<Pid> =
        groups.iter().map(|group| Pid::from_raw(-group.as_raw())).chain(strays.map(|stray| stray.pid)).collect();
    for signal in signals {
        targets.iter().for_each(|target| send_signal(*target, *signal));
    }
}

/// Goes on until a pass finds no process that an earlier one did not stop.
pub fn stop_all() {
    let mut stopped = HashSet::new();
    for _ in 0..STOP_PASSES {
        let before = stopped.len();
        for process in descendants(Pid::this()).into_iter().filter(|process| stopped.insert(process.pid)) {
            send_signal(process.pid, Signal::STOP);
        }
        if stopped.len() == before {
            return;
        }
    }
}
