//! Takes nodes out of service and puts them back, for an administrator or of Slalom's own accord.

use slalom_model::{
    Amended, Cause, Fault, Link, NodeChange, NodeReason, NodeTransition, Order, Owner, Reboot,
    Refusal, Service,
};

use crate::Scheduler;

pub(crate) fn unknown_node(name: &str) -> Refusal {
    Fault::INVALID_NODE.because(format!("there is no node called {name:?}"))
}

impl Scheduler {
    pub(crate) fn change_service(&mut self, index: usize, change: impl FnOnce(&mut Service)) {
        let old = self.nodes.get(index).node.service.clone();
        let mut service = (*old).clone();
        change(&mut service);
        if service != *old {
            self.nodes.edit(index).node.service = service.into();
            self.batch.services.insert(index);
            self.needs_pass = true;
        }
    }

    pub(crate) fn automatic_reason(&self, text: &str, cause: Cause) -> NodeReason {
        NodeReason {
            text: text.to_owned(),
            user: "root".to_owned(),
            uid: 0,
            at: self.now,
            cause,
        }
    }

    /// It leaves alone a node that is out of service for another cause.
    pub(crate) fn drain(&mut self, index: usize, text: &str, cause: Cause) {
        let reason = self.automatic_reason(text, cause);
        self.change_service(index, |service| {
            if service
                .reason
                .as_ref()
                .is_none_or(|old| old.cause == cause && old.text != text)
            {
                (service.drain, service.reason) = (true, Some(reason));
            }
        });
    }

    /// Undoes a drain whose cause has gone.
    pub(crate) fn lift(&mut self, index: usize, cause: Cause) {
        self.change_service(index, |service| {
            if service
                .reason
                .take_if(|reason| reason.cause == cause)
                .is_some()
            {
                service.drain = false;
            }
        });
        self.keep_out_for_gpus(index);
    }

    /// Nothing changes if any name is unknown. Otherwise each node that can change does, and the first refusal is given.
    pub fn change_nodes(
        &mut self,
        by: &Owner,
        names: &[String],
        change: &NodeChange,
    ) -> Result<(), Refusal> {
        let find = |name: &String| self.nodes.find(name).ok_or_else(|| unknown_node(name));
        let indices = match names {
            [all] if all.eq_ignore_ascii_case("ALL") => (0..self.nodes.len()).collect(),
            names => names.iter().map(find).collect::<Result<Vec<_>, _>>()?,
        };
        let results: Vec<_> = indices
            .into_iter()
            .map(|index| self.change_node(by, index, change))
            .collect();
        if change.weight.is_some() {
            self.reindex();
        }
        results.into_iter().collect()
    }

    fn change_node(
        &mut self,
        by: &Owner,
        index: usize,
        change: &NodeChange,
    ) -> Result<(), Refusal> {
        let reason = |text: &str, cause| NodeReason {
            user: by.user.clone(),
            uid: by.uid,
            ..self.automatic_reason(text, cause)
        };
        let mut service = (*self.nodes.get(index).node.service).clone();
        if let Some(text) = change.reason.as_ref().filter(|text| !text.is_empty()) {
            service.reason = Some(reason(text, Cause::Administrator));
        }
        match change.state {
            Some(NodeTransition::Reboot { asap: true, .. }) if service.takes_jobs() => {
                service.reason = Some(reason(
                    change.reason.as_deref().unwrap_or("Reboot ASAP"),
                    Cause::Reboot,
                ));
            }
            Some(NodeTransition::Down | NodeTransition::Drain | NodeTransition::Fail)
                if service.reason.is_none() =>
            {
                return Err(
                    Fault::INVALID_VALUE.because("taking a node out of service needs a Reason")
                );
            }
            _ => {}
        }
        let name = self.nodes.name(index);
        let unchanged =
            |state: &str| Fault::INVALID_NODE_STATE.because(format!("{name} is {state}"));
        change.state.map_or(Ok(()), |transition| {
            transit(&mut service, transition).map_err(unchanged)
        })?;
        for (text, field) in [
            (&change.comment, &mut service.comment),
            (&change.extra, &mut service.extra),
        ] {
            if let Some(text) = text {
                *field = Some(text.clone()).filter(|text| !text.is_empty());
            }
        }
        let configured = &self.nodes.get(index).configured;
        if let Some(value) = change.weight {
            service.weight = Some(Amended {
                configured: configured.weight,
                value,
            });
        }
        if let Some(value) = change.features.clone() {
            service.features = Some(Amended {
                configured: configured.features.clone(),
                value,
            });
        }
        let went_down = service.down;
        self.change_service(index, |old| *old = service);
        self.keep_out_for_gpus(index);
        if matches!(
            change.state,
            Some(NodeTransition::Resume | NodeTransition::Idle | NodeTransition::Undrain)
        ) {
            self.order_gpu_survey(index);
        }
        self.amend_node(index);
        self.needs_pass = true;
        if went_down {
            self.end_epilogs_on(index);
            self.lose_jobs_on(index, "an administrator set the node down");
        } else if let Link::Unknown { since } | Link::Silent { since } =
            self.nodes.get(index).node.link
            && since < self.now
            && change.state.is_some()
        {
            // Its silence is timed anew, so that it goes down again if it still does not answer.
            self.unwatch_silence(index);
            self.nodes.edit(index).node.link = Link::Silent { since: self.now };
            self.watch_silence(index);
        }
        Ok(())
    }

    /// Gives the node the weight and features that scontrol set, unless slurm.conf's have changed since.
    pub(crate) fn amend_node(&mut self, index: usize) {
        let slot = self.nodes.edit(index);
        let (configured, service) = (&slot.configured, slot.node.service.clone());
        if let Some(weight) = service
            .weight
            .as_ref()
            .filter(|own| own.configured == configured.weight)
        {
            slot.node.spec.edit().weight = weight.value;
        }
        if let Some(features) = service
            .features
            .as_ref()
            .filter(|own| own.configured == configured.features)
        {
            slot.node.spec.edit().features = features.value.clone();
        }
    }

    pub(crate) fn reboot_idle_nodes(&mut self) {
        for index in self.nodes.touched() {
            let node = &self.nodes.get(index).node;
            if node.jobs == 0
                && node.link == Link::Up
                && node.service.reboot.is_some_and(|reboot| !reboot.issued)
            {
                let name = node.spec.name.clone();
                self.change_service(index, |service| {
                    service
                        .reboot
                        .iter_mut()
                        .for_each(|reboot| reboot.issued = true)
                });
                self.order(&name, Order::Reboot);
            }
        }
    }
}

/// Fails with the state that makes the transition meaningless.
fn transit(service: &mut Service, transition: NodeTransition) -> Result<(), &'static str> {
    match transition {
        NodeTransition::Down => (service.down, service.timed_out) = (true, false),
        NodeTransition::Drain => (service.drain, service.failing) = (true, false),
        NodeTransition::Fail => (service.drain, service.failing) = (false, true),
        NodeTransition::Future => service.future = true,
        NodeTransition::Resume if service.takes_jobs() => return Err("in service already"),
        NodeTransition::Resume | NodeTransition::Idle => {
            (service.down, service.drain, service.failing, service.future) =
                (false, false, false, false);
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
            service
                .reboot
                .take_if(|reboot| !reboot.issued)
                .ok_or("not waiting to reboot")?;
            service.drain &= service
                .reason
                .as_ref()
                .is_none_or(|reason| reason.cause != Cause::Reboot);
        }
    }
    if !(service.down || service.drain || service.failing || service.reboot.is_some()) {
        service.reason = None;
    }
    Ok(())
}
