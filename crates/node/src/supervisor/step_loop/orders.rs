//! What the agent and srun ask of a running step.

use std::time::Instant;

use slalom_model::{Order, Signal};
use slalom_protocol::step::FromSrun;

use super::StepLoop;
use super::signals::Target;
use crate::assignment::{FromSupervisor, ToSupervisor};
use crate::supervisor::{diagnostics, process_tree, usage};

impl StepLoop<'_> {
    pub(super) fn obey(&mut self, message: ToSupervisor) {
        match message {
            ToSupervisor::Order(Order::Signal {
                signal,
                shell_only: true,
                ..
            }) => {
                self.signal_to(Target::BatchShell, signal);
            }
            ToSupervisor::Order(Order::Signal { signal, .. }) => self.signal(signal),
            ToSupervisor::Order(Order::End { ending, .. }) => self.end_on_order(&ending),
            ToSupervisor::Order(Order::Suspend {
                suspended: true, ..
            }) if self.kill_at.is_none() => {
                self.suspended_since.get_or_insert_with(Instant::now);
                self.identity.with_privilege(|| {
                    self.prepared
                        .confinement
                        .without_forks(process_tree::stop_all)
                });
            }
            ToSupervisor::Order(Order::Suspend {
                suspended: false, ..
            }) => self.end_suspension(),
            ToSupervisor::Order(Order::Notify { text, .. }) if self.speaks_for_step() => {
                self.say(diagnostics::error(text))
            }
            ToSupervisor::Order(Order::Attach { invitation, .. }) => {
                self.prepared.srun.iter_mut().for_each(|srun| {
                    srun.attached
                        .invite(&invitation, &self.assignment.node.name)
                });
            }
            ToSupervisor::Measure { ticket } => {
                let pids = usage::sample(&mut self.prepared.tasks);
                let usage = usage::summarise(&self.prepared.tasks);
                self.supervisor.agent.send(&FromSupervisor::Measured {
                    ticket,
                    usage,
                    pids,
                });
            }
            ToSupervisor::Order(_) | ToSupervisor::Start(_) => {}
        }
    }

    /// Continues the processes. A task's prolog, epilog or login shell gets back the time for which it was stopped.
    pub(super) fn end_suspension(&mut self) {
        let Some(since) = self.suspended_since.take() else {
            return;
        };
        self.signals.put_first(Signal::CONT);
        for task in &mut self.prepared.tasks {
            task.postpone_deadline(since.elapsed());
        }
    }

    pub(super) fn obey_srun(&mut self, message: FromSrun) {
        match message {
            FromSrun::Input(bytes) => self.prepared.streams.add_input(&bytes),
            FromSrun::Signal(signal) => {
                // It may have come in one read with the welcome, and is meant for running tasks.
                if !self.has_begun {
                    self.advance_tasks();
                }
                self.signal(signal);
            }
            FromSrun::Terminate => self.terminate(),
            FromSrun::Resize(size) => self.prepared.streams.resize(size),
            FromSrun::Mpi(order) => self.obey_mpi(order),
            FromSrun::Welcome(_) => {}
        }
    }

    /// What concerns the whole step is said by its first node alone.
    pub(super) fn speaks_for_step(&self) -> bool {
        self.assignment
            .launch
            .step
            .nodes
            .first()
            .is_some_and(|first| first.share.node == self.assignment.node.name)
    }
}
