//! `scontrol update NodeName=` and `scontrol reboot`.

use slalom_model::{
    Amended, Cause, Fault, Link, NodeChange, NodeId, NodeReason, NodeTransition, Owner, Reboot,
    Refusal, Service, Timestamp,
};

use super::NodeState;
use crate::Scheduler;

pub(crate) fn unknown_node(name: &str) -> Refusal {
    Fault::INVALID_NODE.because(format!("there is no node called {name:?}"))
}

impl Scheduler {
    /// Nothing changes if any name is unknown. Otherwise each node that can change does, and the
    /// first refusal is given.
    pub fn change_nodes(
        &mut self,
        by: &Owner,
        names: &[String],
        change: &NodeChange,
    ) -> Result<(), Refusal> {
        let mut ids = Vec::new();
        if matches!(names, [only] if only.eq_ignore_ascii_case("ALL")) {
            ids.extend(self.nodes.ids());
        } else {
            for name in names {
                ids.push(self.nodes.find(name).ok_or_else(|| unknown_node(name))?);
            }
        }
        let mut result = Ok(());
        for id in ids {
            let this_result = self.change_node(by, id, change);
            result = result.and(this_result);
        }
        if change.weight.is_some() {
            self.index_partitions();
        }
        result
    }

    fn change_node(&mut self, by: &Owner, id: NodeId, change: &NodeChange) -> Result<(), Refusal> {
        let changed = changed_service(self.nodes.get(id), change, by, self.now)?;
        let is_down = changed.down;
        self.change_service(id, |service| *service = changed);
        self.keep_out_for_gpus(id);
        if let Some(NodeTransition::Resume | NodeTransition::Idle | NodeTransition::Undrain) =
            change.state
        {
            self.order_gpu_scan(id);
        }
        self.nodes.edit(id, NodeState::apply_scontrol_settings);
        self.needs_pass = true;

        if is_down {
            self.end_epilogs_on(id);
            self.lose_jobs_on(id, "an administrator set the node down");
        } else if let Link::Unknown { since } | Link::Silent { since } =
            self.nodes.get(id).node.link
            && since < self.now
            && change.state.is_some()
        {
            // Its silence is timed anew, so that it goes down again if it still does not answer.
            self.set_link(id, Link::Silent { since: self.now });
        }
        Ok(())
    }
}

impl NodeState {
    /// Gives the node the weight and features that scontrol set, unless slurm.conf's have changed
    /// since.
    pub(super) fn apply_scontrol_settings(&mut self) {
        let service = &self.node.service;
        if let Some(weight) = &service.weight
            && weight.configured == self.configured.weight
        {
            self.node.spec.edit().weight = weight.value;
        }
        if let Some(features) = &service.features
            && features.configured == self.configured.features
        {
            self.node.spec.edit().features = features.value.clone();
        }
    }
}

/// The node's service as the change would leave it.
fn changed_service(
    state: &NodeState,
    change: &NodeChange,
    by: &Owner,
    now: Timestamp,
) -> Result<Service, Refusal> {
    let reason = |text: &str, cause| NodeReason {
        text: text.to_owned(),
        user: by.user.clone(),
        uid: by.uid,
        at: now,
        cause,
    };
    let mut service = Service::clone(&state.node.service);
    if let Some(text) = &change.reason
        && !text.is_empty()
    {
        service.reason = Some(reason(text, Cause::Administrator));
    }
    match change.state {
        Some(NodeTransition::Reboot { asap: true, .. }) if service.takes_jobs() => {
            let text = change.reason.as_deref().unwrap_or("Reboot ASAP");
            service.reason = Some(reason(text, Cause::Reboot));
        }
        Some(NodeTransition::Down | NodeTransition::Drain | NodeTransition::Fail)
            if service.reason.is_none() =>
        {
            let cause = "taking a node out of service needs a Reason";
            return Err(Fault::INVALID_VALUE.because(cause));
        }
        _ => {}
    }
    if let Some(transition) = change.state
        && let Err(present_state) = make_transition(&mut service, transition)
    {
        let cause = format!("{} is {present_state}", state.node.spec.name);
        return Err(Fault::INVALID_NODE_STATE.because(cause));
    }

    let unless_empty = |text: &String| (!text.is_empty()).then(|| text.clone());
    if let Some(text) = &change.comment {
        service.comment = unless_empty(text);
    }
    if let Some(text) = &change.extra {
        service.extra = unless_empty(text);
    }
    if let Some(value) = change.weight {
        let configured = state.configured.weight;
        service.weight = Some(Amended { configured, value });
    }
    if let Some(value) = change.features.clone() {
        let configured = state.configured.features.clone();
        service.features = Some(Amended { configured, value });
    }
    Ok(service)
}

/// Fails with the state that makes the transition meaningless.
fn make_transition(service: &mut Service, transition: NodeTransition) -> Result<(), &'static str> {
    match transition {
        NodeTransition::Down => {
            service.down = true;
            service.timed_out = false;
        }
        NodeTransition::Drain => {
            service.drain = true;
            service.failing = false;
        }
        NodeTransition::Fail => {
            service.drain = false;
            service.failing = true;
        }
        NodeTransition::Future => service.future = true,
        NodeTransition::Resume if service.takes_jobs() => return Err("in service already"),
        NodeTransition::Resume | NodeTransition::Idle => {
            service.down = false;
            service.drain = false;
            service.failing = false;
            service.future = false;
            // Stop waiting for a node that was told to reboot and has not come back.
            service.reboot.take_if(|reboot| reboot.issued);
        }
        NodeTransition::Undrain if !service.drain => return Err("not drained"),
        NodeTransition::Undrain => service.drain = false,
        NodeTransition::Reboot {
            asap,
            then_down,
            then_resume,
        } => {
            service.reboot = Some(Reboot {
                issued: false,
                then_down,
                then_resume,
            });
            service.drain |= asap;
        }
        NodeTransition::CancelReboot => {
            if service.reboot.is_none_or(|reboot| reboot.issued) {
                return Err("not waiting to reboot");
            }
            service.reboot = None;
            if service
                .reason
                .as_ref()
                .is_some_and(|reason| reason.cause == Cause::Reboot)
            {
                service.drain = false;
            }
        }
    }
    if !(service.down || service.drain || service.failing || service.reboot.is_some()) {
        service.reason = None;
    }
    Ok(())
}
