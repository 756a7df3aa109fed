//! Signals for a job's processes: from scancel, for `--signal`, and on preemption.
//!
//! Programs save their work on a signal, so each task should get it exactly once.

use slalom_model::{
    IndexSet, Job, MissedSignal, Order, Reach, Shared, Signal, Step, StepId, StepKey,
};

use crate::Scheduler;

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
            .view
            .steps_of(job.current_attempt())
            .filter(|step| is_meant(step.key.step))
            .cloned()
            .collect();
        // A step comes after the one in which its srun runs.
        for step in steps {
            let shell_only = step.key.step == StepId::Batch && reach != Reach::Everything;
            if !shell_only {
                self.batch.signalled.insert((step.key, signal));
            }
            if !self.is_passed_on_by_srun(&step, signal) {
                self.send_signal(step, signal, shell_only);
            }
        }
    }

    /// Sends the job's `--signal`, if it has one. The caller records that it has been warned.
    pub(crate) fn send_warning(&mut self, job: &Job) {
        let Some(warning) = job.spec.warning else {
            return;
        };
        let reach = if warning.batch_only {
            Reach::BatchShell
        } else {
            Reach::Steps
        };
        self.signal_job(job, None, warning.signal, reach);
    }

    /// Whether the step's srun is getting this signal, and will give it to the tasks.
    fn is_passed_on_by_srun(&self, step: &Step, signal: Signal) -> bool {
        let Some(relay) = step.spec.as_ref().and_then(|spec| spec.relay.as_ref()) else {
            return false;
        };
        let Some(job) = self.view.jobs.get(&relay.job) else {
            return false;
        };
        let surrounding = StepKey {
            attempt: job.current_attempt(),
            step: relay.step,
        };
        surrounding != step.key
            && relay.signals.contains(&signal)
            && self.batch.signalled.contains(&(surrounding, signal))
    }

    fn send_signal(&mut self, mut step: Shared<Step>, signal: Signal, shell_only: bool) {
        let mut unreachable = Vec::new();
        for (position, node) in (0..)
            .zip(&step.nodes)
            .filter(|(_, node)| node.end.is_none())
        {
            if self.inventory.is_up(&node.share.node) {
                self.order(
                    &node.share.node,
                    Order::Signal {
                        step: step.key,
                        signal,
                        shell_only,
                    },
                );
            } else {
                unreachable.push(position);
            }
        }
        if unreachable.is_empty() {
            return;
        }
        let nodes = IndexSet::from_iter(unreachable);
        let missed = &mut step.edit().missed_signals;
        match missed
            .iter_mut()
            .find(|earlier| (earlier.signal, earlier.shell_only) == (signal, shell_only))
        {
            Some(earlier) => earlier.nodes = earlier.nodes.union(&nodes),
            None => missed.push(MissedSignal {
                signal,
                shell_only,
                nodes,
            }),
        }
        self.put_step(step);
    }

    /// The node's agent has connected again.
    pub(crate) fn send_missed_signals(&mut self, key: StepKey, node: &str) {
        let Some(step) = self
            .view
            .steps
            .get(&key)
            .filter(|step| !step.missed_signals.is_empty())
        else {
            return;
        };
        let Some(position) = self.running_part(step, node) else {
            return;
        };
        let position = position as u32;
        let mut orders = Vec::new();
        self.edit_step(key, |step| {
            for missed in step
                .missed_signals
                .iter_mut()
                .filter(|missed| missed.nodes.contains(position))
            {
                missed.nodes = missed.nodes.difference(&(position..position + 1).into());
                orders.push(Order::Signal {
                    step: key,
                    signal: missed.signal,
                    shell_only: missed.shell_only,
                });
            }
            step.missed_signals
                .retain(|missed| !missed.nodes.is_empty());
        });
        for order in orders {
            self.order(node, order);
        }
    }
}
