//! Sends signals to a step's processes, one at a time.
//!
//! When bash gets two trapped signals together during `wait`, it runs only one of the traps. So a
//! signal waits until the processes that catch the one before it have had time for that. Signals
//! also wait out a suspension, after which they would all arrive together with its CONT. KILL waits
//! for nothing.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use slalom_model::Signal;

use super::StepLoop;
use crate::kernel::spawn::send_signal;
use crate::supervisor::process_tree::{self, Handling};
use crate::supervisor::task::Task;

/// The least time between a signal that is caught and the next.
const HANDLER_TIME: Duration = Duration::from_millis(100);
/// The most time between two signals, however long a process leaves the first pending.
const LONGEST_WAIT: Duration = Duration::from_millis(500);
const RETRY_INTERVAL: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    BatchShell,
    AllProcesses,
}

#[derive(Default)]
pub struct SignalQueue {
    /// As in the kernel, a signal that is waiting already is not added again. So it holds each of
    /// the kernel's signals at most once for each target.
    waiting: VecDeque<(Signal, Target)>,
    last_sent: Option<(Signal, Instant)>,
    pub retry_at: Option<Instant>,
}

impl SignalQueue {
    fn push(&mut self, signal: Signal, target: Target) {
        // The number comes from srun. The kernel would refuse any other.
        let exists = (0..=libc::SIGRTMAX()).contains(&signal.0);
        if exists && !self.waiting.contains(&(signal, target)) {
            self.waiting.push_back((signal, target));
        }
    }

    /// For the CONT that ends a suspension.
    pub fn put_first(&mut self, signal: Signal) {
        let entry = (signal, Target::AllProcesses);
        self.waiting.retain(|waiting| *waiting != entry);
        self.waiting.push_front(entry);
    }

    /// Whether a process may still be handling the last signal.
    fn must_wait(&self) -> bool {
        let Some((signal, sent_at)) = self.last_sent else {
            return false;
        };
        if sent_at.elapsed() >= LONGEST_WAIT {
            return false;
        }
        match process_tree::handling_of(signal) {
            Handling::NotCaught => false,
            Handling::Delivered => sent_at.elapsed() < HANDLER_TIME,
            Handling::Pending => true,
        }
    }
}

impl StepLoop<'_> {
    pub(super) fn signal(&mut self, signal: Signal) {
        self.signal_to(Target::AllProcesses, signal);
    }

    pub(super) fn signal_to(&mut self, target: Target, signal: Signal) {
        match (signal, target) {
            (Signal::KILL, Target::AllProcesses) => self.kill_at = Some(Instant::now()),
            (Signal::KILL, Target::BatchShell) => self.send_now(target, signal),
            _ => {
                self.signals.push(signal, target);
                self.send_waiting_signals();
            }
        }
    }

    pub(super) fn send_waiting_signals(&mut self) {
        self.signals.retry_at = None;
        while !self.is_suspended()
            && let Some(&(signal, target)) = self.signals.waiting.front()
        {
            if self.signals.must_wait() {
                self.signals.retry_at = Some(Instant::now() + RETRY_INTERVAL);
                return;
            }
            self.signals.waiting.pop_front();
            self.send_now(target, signal);
            self.signals.last_sent = Some((signal, Instant::now()));
        }
    }

    pub(super) fn send_now(&self, target: Target, signal: Signal) {
        if !self.has_children {
            return;
        }
        let tasks: Vec<Pid> = self.prepared.tasks.iter().filter_map(Task::pid).collect();
        self.identity.with_privilege(|| match target {
            // A batch step has one task.
            Target::BatchShell => {
                for shell in &tasks {
                    send_signal(*shell, signal);
                }
            }
            Target::AllProcesses => {
                if signal == Signal::KILL {
                    self.prepared.confinement.kill();
                }
                process_tree::signal_all(&tasks, signal);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_queue_holds_each_of_the_kernels_signals_once() {
        let mut queue = SignalQueue::default();
        for number in (-1000..1000).chain(-1000..1000) {
            queue.push(Signal(number), Target::AllProcesses);
        }
        let waiting: Vec<i32> = queue.waiting.iter().map(|(signal, _)| signal.0).collect();
        assert_eq!(waiting, Vec::from_iter(0..=libc::SIGRTMAX()));
    }
}
