//! An agent comes and goes. On connecting it reports all that it has, and whatever differs from the records is put right.

use std::collections::BTreeSet;

use slalom_model::{
    Cause, Ending, Fault, Host, JobId, Link, Megabytes, NodeReport, Order, Refusal, Service,
    StepKey,
};

use crate::Scheduler;

impl Scheduler {
    pub fn node_connected(&mut self, name: &str, report: NodeReport) -> Result<(), Refusal> {
        let unknown = || {
            Fault::INVALID_NODE.because(format!(
                "the controller's configuration has no node {name:?}"
            ))
        };
        let index = self.nodes.find(name).ok_or_else(unknown)?;
        self.unwatch_silence(index);
        let node = &mut self.nodes.edit(index).node;
        let is_new_life = node
            .service
            .incarnation
            .as_ref()
            .is_some_and(|known| *known != report.incarnation);
        node.link = Link::Up;
        node.host = Host {
            booted_at: Some(report.booted_at),
            agent_started_at: Some(report.started_at),
            system: report.system,
            architecture: report.architecture,
            detected: Some(report.hardware),
            ..Host::default()
        }
        .into();
        let policy = self.policy.return_to_service;
        self.change_service(index, |service| {
            service.incarnation = Some(report.incarnation);
            come_back(service, policy, is_new_life, report.started_at);
        });
        self.take_in_hardware(index);

        for (key, end) in report.ended {
            self.step_ended(name, key, end);
        }
        let running: BTreeSet<StepKey> = report.running.into_iter().collect();
        for key in &running {
            if !self.steps_running_on(key.attempt, name).contains(key)
                && !self.hooks_running_on(key.attempt, name).contains(key)
            {
                self.order(
                    name,
                    Order::End {
                        step: *key,
                        ending: Ending::NodeFailed {
                            node: name.to_owned(),
                        },
                    },
                );
                self.nodes.edit(index).node.host.edit().strays.push(*key);
            }
        }
        for id in self.jobs_on(index) {
            self.reconcile(id, name, &running, is_new_life);
        }
        Ok(())
    }

    /// Gives whether the step was one that ran on the node unwanted.
    pub(crate) fn forget_stray(&mut self, node: &str, step: StepKey) -> bool {
        let is_there = |index: &usize| self.nodes.get(*index).node.host.strays.contains(&step);
        let Some(index) = self.nodes.find(node).filter(is_there) else {
            return false;
        };
        self.nodes
            .edit(index)
            .node
            .host
            .edit()
            .strays
            .retain(|stray| *stray != step);
        self.needs_pass = true;
        true
    }

    fn reconcile(&mut self, id: JobId, node: &str, running: &BTreeSet<StepKey>, is_new_life: bool) {
        let job = self.records.jobs[&id].clone();
        self.reconcile_hooks(job.current_attempt(), node, is_new_life);
        if is_new_life {
            let steps = self.steps_running_on(job.current_attempt(), node);
            // A step that still runs shows that the node has only lost its spool, which the job can outlive.
            let has_survived = steps.iter().any(|key| running.contains(key));
            let cause = if has_survived {
                "the node lost its spool"
            } else {
                "the node was restarted"
            };
            if !has_survived {
                self.lose_job_on(id, node, cause);
            }
            for key in steps.into_iter().filter(|key| !running.contains(key)) {
                self.lose_step(key, node, cause);
            }
            if !has_survived {
                return;
            }
        }
        let steps = self.steps_running_on(job.current_attempt(), node);
        let suspended = job.run().is_some_and(|run| run.suspended_since.is_some());
        for step in steps {
            self.send_missed_signals(step, node);
            if let Some(ending) = self.records.steps[&step].ending.clone() {
                self.order(node, Order::End { step, ending });
                continue;
            }
            if !running.contains(&step) {
                self.order_launch(step, node);
            }
            // The agent may have missed either order.
            if suspended || running.contains(&step) {
                self.order(node, Order::Suspend { step, suspended });
            }
        }
        self.wake_job(id);
    }

    /// Its jobs are taken to be running until SlurmdTimeout has passed.
    pub fn node_disconnected(&mut self, name: &str) {
        let Some(index) = self.nodes.find(name).filter(|_| self.nodes.is_up(name)) else {
            return;
        };
        self.nodes.edit(index).node.link = Link::Silent { since: self.now };
        self.watch_silence(index);
        if self.nodes.get(index).node.service.down {
            self.lose_jobs_on(index, "the node is down");
        }
        self.needs_pass = true;
    }

    pub fn node_alive(
        &mut self,
        name: &str,
        load_hundredths: u32,
        free_memory: Megabytes,
        can_launch: bool,
    ) {
        let Some(index) = self.nodes.find(name) else {
            return;
        };
        let host = self.nodes.edit_host(index);
        (host.load_hundredths, host.free_memory) = (Some(load_hundredths), Some(free_memory));
        if can_launch {
            self.lift(index, Cause::Launch);
        }
    }

    pub fn node_enforces(&mut self, name: &str, enforced: Option<String>) {
        let Some(index) = self.nodes.find(name) else {
            return;
        };
        self.nodes.edit_host(index).enforced = enforced;
    }

    pub(crate) fn give_up_on_silent(&mut self, index: usize) {
        let service = &self.nodes.get(index).node.service;
        if !service.down && !service.future {
            let reason = self.automatic_reason("Not responding", Cause::Silence);
            self.change_service(index, |service| {
                (service.down, service.timed_out) = (true, true);
                service.reason.get_or_insert(reason);
            });
        }
        self.lose_jobs_on(index, "the node stopped responding");
    }

    pub(crate) fn jobs_on(&self, index: usize) -> Vec<JobId> {
        self.nodes
            .get(index)
            .jobs
            .keys()
            .map(|(_, id)| *id)
            .collect()
    }

    pub(crate) fn lose_jobs_on(&mut self, index: usize, cause: &str) {
        let name = self.nodes.name(index).to_owned();
        self.jobs_on(index)
            .into_iter()
            .for_each(|id| self.lose_job_on(id, &name, cause));
    }
}

/// What a node's return undoes.
fn come_back(
    service: &mut Service,
    return_to_service: u8,
    is_new_life: bool,
    agent_started_at: slalom_model::Timestamp,
) {
    let cause = service.reason.as_ref().map(|reason| reason.cause);
    if let Some(reboot) = service
        .reboot
        .take_if(|reboot| reboot.issued && is_new_life)
    {
        service.down = reboot.then_down;
        service.drain &= !(reboot.then_resume || cause == Some(Cause::Reboot));
    } else if service.down {
        let was_restarted = service
            .reason
            .as_ref()
            .is_some_and(|reason| agent_started_at > reason.at);
        service.down = !((return_to_service > 0 && service.timed_out)
            || (return_to_service > 1 && was_restarted));
    }
    service.timed_out &= service.down;
    if !(service.down || service.drain || service.failing) {
        service.reason = None;
    }
}
