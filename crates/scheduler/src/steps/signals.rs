//! Signals for a job's processes: from scancel, for `--signal`, and on preemption.
//!
//! Programs save their work on a signal, so each task should get it exactly once.

use slalom_model::{IndexSet, Job, MissedSignal, Order, Reach, Signal, Step, StepId, StepKey};

use crate::{Scheduler, Snapshot};

impl Scheduler {
    /// Signals the step `only`, or else those that `reach` names.
    pub(crate) fn signal_job(
        &mut self,
        job: &Job,
        only: Option<StepId>,
        signal: Signal,
        reach: Reach,
    ) {
        let is_meant = |step: StepId| match (only, reach) {
            (Some(only), _) => step == only,
            (None, Reach::Steps) => step != StepId::Batch && step.is_listed(),
            (None, Reach::BatchShell) => step == StepId::Batch,
            (None, Reach::Everything) => true,
        };
        let steps: Vec<_> = self
            .records
            .steps_of(job.current_attempt())
            .filter(|step| is_meant(step.key.step))
            .cloned()
            .collect();
        // In this order, a step comes after the one in which its srun runs.
        for step in steps {
            let shell_only = step.key.step == StepId::Batch && reach != Reach::Everything;
            if !shell_only {
                self.records.steps.note_signalled(step.key, signal);
            }
            if !is_passed_on_by_srun(&self.records, &step, signal) {
                self.send_signal(&step, signal, shell_only);
            }
        }
    }

    /// Sends the job's `--signal`, if it has one. The caller records that it has been warned.
    pub(crate) fn send_warning(&mut self, job: &Job) {
        let Some(warning) = job.request.warning else {
            return;
        };
        let reach = if warning.batch_only {
            Reach::BatchShell
        } else {
            Reach::Steps
        };
        self.signal_job(job, None, warning.signal, reach);
    }

    /// For the nodes that are not connected, the step's record keeps the signal.
    fn send_signal(&mut self, step: &Step, signal: Signal, shell_only: bool) {
        let order = Order::Signal {
            step: step.key,
            signal,
            shell_only,
        };
        let mut unreachable = Vec::new();
        for (position, part) in (0..).zip(&step.nodes) {
            if part.end.is_some() {
                continue;
            }
            if self.nodes.is_up(&part.share.node) {
                self.order(&part.share.node, order.clone());
            } else {
                unreachable.push(position);
            }
        }
        if !unreachable.is_empty() {
            let missed = MissedSignal {
                signal,
                shell_only,
                nodes: IndexSet::from_iter(unreachable),
            };
            self.records
                .steps
                .edit(step.key, |step| keep_missed_signal(step, missed));
        }
    }

    /// The node's agent has connected again.
    pub(crate) fn send_missed_signals(&mut self, key: StepKey, node: &str) {
        if let Some(step) = self.records.steps.get(key)
            && !step.missed_signals.is_empty()
            && let Some(position) = self.running_part(step, node)
        {
            let mut orders = Vec::new();
            self.records.steps.edit(key, |step| {
                orders = take_missed_signals(step, position as u32);
            });
            for order in orders {
                self.order(node, order);
            }
        }
    }
}

/// Whether the step's srun is getting this signal, and will give it to the tasks.
fn is_passed_on_by_srun(records: &Snapshot, step: &Step, signal: Signal) -> bool {
    let Some(relay) = step.spec.as_ref().and_then(|spec| spec.relay.as_ref()) else {
        return false;
    };
    let Some(job) = records.jobs.get(&relay.job) else {
        return false;
    };
    let step_of_srun = StepKey {
        attempt: job.current_attempt(),
        step: relay.step,
    };
    step_of_srun != step.key
        && relay.signals.contains(&signal)
        && records.steps.was_signalled(step_of_srun, signal)
}

/// A node gets a signal once, however often it has missed it.
fn keep_missed_signal(step: &mut Step, missed: MissedSignal) {
    for earlier in &mut step.missed_signals {
        if earlier.signal == missed.signal && earlier.shell_only == missed.shell_only {
            earlier.nodes = earlier.nodes.union(&missed.nodes);
            return;
        }
    }
    step.missed_signals.push(missed);
}

/// The orders that the step's node at this position has missed, which the record then forgets.
fn take_missed_signals(step: &mut Step, position: u32) -> Vec<Order> {
    let mut orders = Vec::new();
    for missed in &mut step.missed_signals {
        if missed.nodes.contains(position) {
            missed.nodes = missed.nodes.difference(&(position..position + 1).into());
            orders.push(Order::Signal {
                step: step.key,
                signal: missed.signal,
                shell_only: missed.shell_only,
            });
        }
    }
    step.missed_signals
        .retain(|missed| !missed.nodes.is_empty());
    orders
}
