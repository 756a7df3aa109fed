//! Slalom takes a node out of service, and puts it back.
//!
//! A node's *service* is whether it is down, drained and so on, and why. Each reason has a
//! [`Cause`], which says what may lift it.

use slalom_model::{Cause, Link, NodeId, NodeReason, Order, Service};

use crate::Scheduler;

/// `None` for a node in service. That has a reason only for a reboot that it waits for, which must
/// not keep it from being taken out for a fault.
pub(super) fn reason_for_being_out(service: &Service) -> Option<&NodeReason> {
    if service.takes_jobs() {
        return None;
    }
    service.reason.as_ref()
}

impl Scheduler {
    pub(crate) fn change_service(&mut self, id: NodeId, change: impl FnOnce(&mut Service)) {
        let mut service = Service::clone(&self.nodes.get(id).node.service);
        change(&mut service);
        // However it came back, a later drain must not be lifted by an earlier ResumeAfter.
        if service.takes_jobs() {
            service.resume_at = None;
        }
        if self.nodes.set_service(id, service) {
            self.needs_pass = true;
        }
    }

    /// A reason that no administrator gave. As in Slurm, it is shown as root's.
    pub(super) fn automatic_reason(&self, text: &str, cause: Cause) -> NodeReason {
        NodeReason {
            text: text.to_owned(),
            user: "root".to_owned(),
            uid: 0,
            at: self.now,
            cause,
        }
    }

    /// Drains the node until [`Self::undrain_for`] the same cause. It leaves alone a node that is
    /// out of service for another cause.
    pub(crate) fn drain(&mut self, id: NodeId, text: &str, cause: Cause) {
        let reason = self.automatic_reason(text, cause);
        self.change_service(id, |service| {
            let old = reason_for_being_out(service);
            if old.is_none_or(|old| old.cause == cause && old.text != text) {
                service.drain = true;
                service.reason = Some(reason);
            }
        });
    }

    /// Undoes a drain whose cause has gone.
    pub(super) fn undrain_for(&mut self, id: NodeId, cause: Cause) {
        self.change_service(id, |service| {
            if service
                .reason
                .as_ref()
                .is_some_and(|old| old.cause == cause)
            {
                service.drain = false;
                service.reason = None;
            }
        });
        self.keep_out_for_gpus(id);
    }

    /// Drains the node until an administrator resumes it. The text replaces any reason that would
    /// be lifted without one.
    pub(crate) fn drain_until_resumed(&mut self, id: NodeId, text: &str) {
        let reason = self.automatic_reason(text, Cause::Hook);
        self.change_service(id, |service| {
            let old_cause = reason_for_being_out(service).map(|old| old.cause);
            service.drain = true;
            if !matches!(old_cause, Some(Cause::Administrator | Cause::Hook)) {
                service.reason = Some(reason);
            }
        });
    }

    /// Tells the nodes that wait to reboot, and have become idle in this batch, to do so.
    pub(crate) fn reboot_idle_nodes(&mut self) {
        for id in self.nodes.touched() {
            let node = &self.nodes.get(id).node;
            if let Some(mut reboot) = node.service.reboot
                && !reboot.issued
                && node.jobs == 0
                && node.link == Link::Up
            {
                let name = node.spec.name.clone();
                reboot.issued = true;
                self.change_service(id, |service| service.reboot = Some(reboot));
                self.order(&name, Order::Reboot);
            }
        }
    }
}
