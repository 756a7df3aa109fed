//! `scontrol update NodeName=` and `scontrol reboot`.

use slalom_model::{
    Amended, Cause, Fault, Link, NodeChange, NodeId, NodeReason, NodeTransition, Owner, Reboot,
    Refusal, Service, Timestamp,
};

use super::{NodeState, gres_update};
use crate::Scheduler;
use crate::timers::Timer;

const NOT_AVAILABLE: Fault = Fault::from_text("Active features not subset of available features");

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
        if change.gres.is_some() {
            self.reindex();
        } else if change.weight.is_some() {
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
        if change.gres.is_some() {
            self.nodes.edit(id, |state| {
                state.node.spec.edit().hardware.gres = state.configured.hardware.gres.clone();
            });
            self.check_hardware(id);
        }
        self.nodes.edit(id, NodeState::apply_scontrol_settings);
        self.index.timers.extend(self.resume_timer(id));
        self.needs_pass = true;

        if is_down {
            self.end_epilogs_on(id);
            self.lose_jobs_on(id, "an administrator set the node down");
        } else if change.ends_jobs {
            self.lose_jobs_on(id, "an administrator forced the node to reboot");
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

    pub(crate) fn resume_timer(&self, id: NodeId) -> Option<(Timestamp, Timer)> {
        Some((
            self.nodes.get(id).node.service.resume_at?,
            Timer::Resume(id),
        ))
    }

    /// Does what `State=RESUME` would, if the node's ResumeAfter is over.
    pub(crate) fn resume_if_due(&mut self, id: NodeId) {
        if self.resume_timer(id).is_none_or(|(at, _)| at > self.now) {
            return;
        }
        let change = NodeChange {
            state: Some(NodeTransition::Idle),
            ..NodeChange::default()
        };
        // IDLE is never refused, and gives no reason that would need an author.
        let _ = self.change_node(&Owner::default(), id, &change);
    }
}

impl NodeState {
    /// Gives the node the GRES that scontrol set. It does the same for the weight and the features,
    /// unless slurm.conf's have changed since.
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
        if let Some(wanted) = &service.gres {
            gres_update::amend(&mut self.node.spec.edit().hardware, wanted);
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
        Some(NodeTransition::Reboot { .. }) if service.reason.is_none() => {
            service.reason = Some(reason("reboot requested", Cause::Administrator));
        }
        Some(NodeTransition::Future) if state.node.jobs > 0 => {
            let cause = format!(
                "{} has jobs, and would be hidden with them",
                state.node.spec.name
            );
            return Err(Fault::INVALID_NODE_STATE.because(cause));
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
    // A reason would keep the node from being drained for a cause of its own.
    if !(service.down || service.drain || service.failing || service.reboot.is_some()) {
        service.reason = None;
    }
    if let Some(seconds) = change.resume_after {
        service.resume_at = (seconds >= 0).then(|| now.plus_seconds(seconds.min(u32::MAX.into())));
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
    if let Some(wanted) = &change.gres {
        gres_update::check(state, wanted)?;
        service.gres = Some(wanted.clone());
    }
    if change.features.is_some() || change.active_features.is_some() {
        change_features(&mut service, state, change)?;
    }
    Ok(service)
}

/// The active features follow the available ones, until they are set by themselves.
fn change_features(
    service: &mut Service,
    state: &NodeState,
    change: &NodeChange,
) -> Result<(), Refusal> {
    let old_available = state.node.available_features();
    let old_active = &state.node.spec.features[..];
    let available = change.features.as_deref().unwrap_or(old_available);
    let active = match &change.active_features {
        Some(active) => active,
        None if old_active == old_available => available,
        None => old_active,
    };
    if let Some(name) = active.iter().find(|name| !available.contains(name)) {
        let cause = format!("{name} would be active but not available; set both lists at once");
        return Err(NOT_AVAILABLE.because(cause));
    }
    service.available_features = (available != active).then(|| available.to_vec());
    service.features = Some(Amended {
        configured: state.configured.features.clone(),
        value: active.to_vec(),
    });
    Ok(())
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
        NodeTransition::Resume if service.takes_jobs() && service.reboot.is_none() => {
            return Err("in service already");
        }
        NodeTransition::Resume | NodeTransition::Idle => {
            service.down = false;
            service.drain = false;
            service.failing = false;
            service.future = false;
            service.resume_at = None;
            // RESUME also withdraws a reboot that has not begun. Both stop waiting for one that has.
            service
                .reboot
                .take_if(|reboot| reboot.issued || transition == NodeTransition::Resume);
        }
        NodeTransition::Undrain => {
            service.drain = false;
            service.failing = false;
        }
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
    Ok(())
}
