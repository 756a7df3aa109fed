//! An agent connects, reports, and goes away.
//!
//! Orders to agents are never acknowledged or sent twice. Instead an agent reports all that it has
//! when it connects, and whatever differs from the records is put right: that is *reconciling*.

use std::collections::BTreeSet;

use slalom_model::{
    Cause, Ending, Fault, Host, JobId, Link, Megabytes, NodeId, NodeReport, Order, Refusal,
    Service, StepKey, Timestamp,
};

use super::service::reason_for_being_out;
use crate::Scheduler;
use crate::timers::Timer;

impl Scheduler {
    pub fn node_connected(&mut self, name: &str, report: NodeReport) -> Result<(), Refusal> {
        let Some(id) = self.nodes.find(name) else {
            let cause = format!("the controller's configuration has no node {name:?}");
            return Err(Fault::INVALID_NODE.because(cause));
        };
        let host = Host {
            booted_at: Some(report.booted_at),
            agent_started_at: Some(report.started_at),
            system: report.system,
            architecture: report.architecture,
            detected: Some(report.hardware),
            ..Host::default()
        };
        self.set_link(id, Link::Up);
        self.nodes.edit(id, |state| state.node.host = host.into());

        // The incarnation changes when the host reboots or loses its spool.
        let known = self.nodes.get(id).node.service.incarnation.as_ref();
        let is_new_incarnation = known.is_some_and(|known| *known != report.incarnation);
        let return_to_service = self.policy.return_to_service;
        self.change_service(id, |service| {
            service.incarnation = Some(report.incarnation);
            on_return(
                service,
                return_to_service,
                is_new_incarnation || report.claims_reboot,
                report.started_at,
            );
        });
        self.hardware_reported(id);

        for (step, end) in report.ended {
            self.step_ended(name, step, end);
        }
        let running: BTreeSet<StepKey> = report.running.into_iter().collect();
        for &step in &running {
            self.end_if_stray(id, name, step);
        }
        for job in self.nodes.jobs_on(id) {
            self.reconcile(job, name, &running, is_new_incarnation);
        }
        Ok(())
    }

    /// A *stray* step was given up for lost, and turns out to run. The node takes no jobs until it
    /// has been killed.
    fn end_if_stray(&mut self, id: NodeId, name: &str, step: StepKey) {
        if self.steps_running_on(step.attempt, name).contains(&step)
            || self.hooks_running_on(step.attempt, name).contains(&step)
        {
            return;
        }
        let ending = Ending::NodeFailed {
            node: name.to_owned(),
        };
        self.order(name, Order::End { step, ending });
        self.nodes
            .edit(id, |state| state.node.host.edit().strays.push(step));
    }

    /// Notes the end of a step, if it was one of the node's strays. Gives whether it was.
    pub(crate) fn forget_stray(&mut self, name: &str, step: StepKey) -> bool {
        let Some(id) = self.nodes.find(name) else {
            return false;
        };
        if !self.nodes.get(id).node.host.strays.contains(&step) {
            return false;
        }
        self.nodes.edit(id, |state| {
            state.node.host.edit().strays.retain(|stray| *stray != step);
        });
        self.needs_pass = true;
        true
    }

    /// Compares what one job should have on the node with what is `running` there.
    fn reconcile(
        &mut self,
        id: JobId,
        node: &str,
        running: &BTreeSet<StepKey>,
        is_new_incarnation: bool,
    ) {
        let job = self.records.jobs[&id].clone();
        let attempt = job.current_attempt();
        self.reconcile_hooks(attempt, node, is_new_incarnation);
        if is_new_incarnation {
            let steps = self.steps_running_on(attempt, node);
            // A step that still runs shows that only the spool was lost, which the job can outlive.
            if !steps.iter().any(|step| running.contains(step)) {
                let cause = "the node was restarted";
                self.lose_job_on(id, node, cause);
                for step in steps {
                    self.lose_step(step, node, cause);
                }
                return;
            }
            for step in steps {
                if !running.contains(&step) {
                    self.lose_step(step, node, "the node lost its spool");
                }
            }
        }

        let suspended = job.run().is_some_and(|run| run.suspended_since.is_some());
        for step in self.steps_running_on(attempt, node) {
            self.send_missed_signals(step, node);
            if let Some(ending) = self.records.step(step).and_then(|step| step.ending.clone()) {
                self.order(node, Order::End { step, ending });
                continue;
            }
            if job.has_given_back(node) {
                let ending = Ending::Cancelled { by: None };
                self.order(node, Order::End { step, ending });
                continue;
            }
            if !running.contains(&step) {
                self.order_launch(step, node);
            }
            // The agent may have missed the order to suspend, or the one to resume.
            if suspended || running.contains(&step) {
                self.order(node, Order::Suspend { step, suspended });
            }
        }
        self.wake_job(id);
    }

    /// The node's jobs are taken to be running until SlurmdTimeout has passed.
    pub fn node_disconnected(&mut self, name: &str) {
        let Some(id) = self.nodes.find(name) else {
            return;
        };
        if self.nodes.get(id).node.link != Link::Up {
            return;
        }
        self.set_link(id, Link::Silent { since: self.now });
        if self.nodes.get(id).node.service.down {
            self.lose_jobs_on(id, "the node is down");
        }
        self.needs_pass = true;
    }

    /// The agent's heartbeat.
    pub fn node_alive(
        &mut self,
        name: &str,
        load_hundredths: u32,
        free_memory: Megabytes,
        can_launch: bool,
    ) {
        let Some(id) = self.nodes.find(name) else {
            return;
        };
        self.nodes.edit_host(id, |host| {
            host.load_hundredths = Some(load_hundredths);
            host.free_memory = Some(free_memory);
        });
        if can_launch {
            self.undrain_for(id, Cause::Launch);
        }
    }

    /// The agent says which limits it holds jobs to.
    pub fn node_enforces(&mut self, name: &str, enforced: Option<String>) {
        if let Some(id) = self.nodes.find(name) {
            self.nodes.edit_host(id, |host| host.enforced = enforced);
        }
    }

    /// Sets the state of the node's connection, and moves its timer for SlurmdTimeout to match.
    pub(super) fn set_link(&mut self, id: NodeId, link: Link) {
        if let Some(timer) = self.silence_timer(id) {
            self.index.timers.remove(&timer);
        }
        self.nodes.edit(id, |state| state.node.link = link);
        self.index.timers.extend(self.silence_timer(id));
    }

    /// When the node will have been silent for SlurmdTimeout, if it is silent and there is a
    /// timeout.
    pub(crate) fn silence_timer(&self, id: NodeId) -> Option<(Timestamp, Timer)> {
        let seconds = self.policy.node_timeout_seconds;
        match self.nodes.get(id).node.link {
            Link::Unknown { since } | Link::Silent { since } if seconds > 0 => {
                Some((since.plus_seconds(seconds.into()), Timer::Silence(id)))
            }
            _ => None,
        }
    }

    /// SlurmdTimeout has passed.
    pub(crate) fn give_up_on_silent(&mut self, id: NodeId) {
        let service = &self.nodes.get(id).node.service;
        if !service.down && !service.future {
            let reason = self.automatic_reason("Not responding", Cause::Silence);
            self.change_service(id, |service| {
                if reason_for_being_out(service).is_none() {
                    service.reason = Some(reason);
                }
                service.down = true;
                service.timed_out = true;
            });
        }
        self.lose_jobs_on(id, "the node stopped responding");
    }

    pub(super) fn lose_jobs_on(&mut self, id: NodeId, cause: &str) {
        let name = self.nodes.name(id).to_owned();
        for job in self.nodes.jobs_on(id) {
            self.lose_job_on(job, &name, cause);
        }
    }
}

/// Puts a node whose agent has come back into service, as far as that return allows.
fn on_return(
    service: &mut Service,
    return_to_service: u8,
    has_rebooted: bool,
    agent_started_at: Timestamp,
) {
    let reason = service.reason.as_ref();
    if let Some(reboot) = service.reboot
        && reboot.issued
        && has_rebooted
    {
        let was_drained_for_it = reason.is_some_and(|reason| reason.cause == Cause::Reboot);
        service.reboot = None;
        service.down = reboot.then_down;
        if reboot.then_resume || was_drained_for_it {
            service.drain = false;
        }
    } else {
        // ReturnToService=1 is for a node that was only silent, and 2 also for any whose agent has
        // been restarted since it was set down.
        let was_restarted = reason.is_some_and(|reason| agent_started_at > reason.at);
        if (return_to_service >= 1 && service.timed_out)
            || (return_to_service >= 2 && was_restarted)
        {
            service.down = false;
        }
    }
    if !service.down {
        service.timed_out = false;
    }
    if !(service.down || service.drain || service.failing) {
        service.reason = None;
    }
}
