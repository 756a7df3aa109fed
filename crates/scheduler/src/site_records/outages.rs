//! Records the time for which each node is out of service.
//!
//! A node that is draining still works, so its outage begins when its last job has left. A new
//! state or reason begins a new record.

use std::collections::BTreeMap;

use slalom_model::node_state::{Base, State};
use slalom_model::{Node, NodeId, Outage};

use super::journal::{Journal, OpenRecord};
use super::size::resources_of_node;
use crate::cluster::ClusterView;

/// The open outages, by the node's name.
#[derive(Default)]
pub(super) struct Outages(BTreeMap<String, OpenRecord<Outage>>);

impl Outages {
    pub fn restore(&mut self, open: OpenRecord<Outage>) {
        self.0.insert(open.fact.node.clone(), open);
    }

    pub fn update(&mut self, cluster: &ClusterView, is_layout_new: bool, journal: &mut Journal) {
        if is_layout_new {
            self.end_those_of_removed_nodes(cluster, journal);
        }
        for id in cluster.nodes.touched() {
            self.update_node(cluster, id, journal);
        }
    }

    fn end_those_of_removed_nodes(&mut self, cluster: &ClusterView, journal: &mut Journal) {
        for (name, open) in std::mem::take(&mut self.0) {
            if cluster.nodes.find(&name).is_some() {
                self.0.insert(name, open);
            } else {
                journal.end(open, cluster.now);
            }
        }
    }

    fn update_node(&mut self, cluster: &ClusterView, id: NodeId, journal: &mut Journal) {
        let node = &cluster.nodes.get(id).node;
        let name = &node.spec.name;
        let present = outage_of(cluster, node);
        if let (Some(open), Some(present)) = (self.0.get(name), &present)
            && is_same_outage(&open.fact, present)
        {
            return;
        }
        let mut start = cluster.now;
        if let Some(open) = self.0.remove(name) {
            start = journal.end(open, cluster.now);
        }
        if let Some(outage) = present {
            self.0.insert(name.clone(), journal.begin_at(start, outage));
        }
    }
}

/// Whether its agent answers, and what it has reported, is not known after a restart of the
/// controller. So neither counts.
fn is_same_outage(old: &Outage, new: &Outage) -> bool {
    let lasting_part = |outage: &Outage| {
        let is_down = outage.state_number & Outage::BASE_BITS == Outage::DOWN;
        let flags = outage.state_number & (Outage::DRAIN_FLAG | Outage::FAIL_FLAG);
        let cpus = outage.resources.get(slalom_model::accounting::CPU);
        (is_down, flags, outage.is_planned, cpus)
    };
    old.reason == new.reason && lasting_part(old) == lasting_part(new)
}

/// `None` while the node is in service.
fn outage_of(cluster: &ClusterView, node: &Node) -> Option<Outage> {
    if node.service.takes_jobs() {
        return None;
    }
    let mut state = State::of(node);
    let reason = node.service.reason.as_ref();
    let mut reason_text = reason.map_or("", |reason| &reason.text);
    // Slurm records such a node as down, and tells it apart by its reason.
    if state.base == Base::Future {
        state.base = Base::Down;
        reason_text = "Set to State=FUTURE";
    }
    if node.jobs > 0 && state.base != Base::Down {
        return None;
    }
    Some(Outage {
        node: node.spec.name.clone(),
        state: state_name(state),
        state_number: state_number(state),
        reason: reason_text.to_owned(),
        user: reason.map(|reason| reason.user.clone()).unwrap_or_default(),
        uid: reason.map(|reason| reason.uid),
        resources: resources_of_node(cluster, node),
        is_planned: node.service.future,
    })
}

/// The name leaves out what comes and goes while the outage lasts.
fn state_name(state: State) -> String {
    let lasting = State {
        completing: false,
        reserved: false,
        maintenance: false,
        ..state
    };
    lasting.compact().to_uppercase()
}

fn state_number(state: State) -> u32 {
    let mut number = match state.base {
        Base::Unknown => Outage::UNKNOWN,
        Base::Down => Outage::DOWN,
        Base::Idle => Outage::IDLE,
        Base::Allocated => Outage::ALLOCATED,
        Base::Mixed => Outage::MIXED,
        Base::Future => Outage::FUTURE,
    };
    for (is_set, flag) in [
        (state.draining, Outage::DRAIN_FLAG),
        (state.silent, Outage::NOT_RESPONDING_FLAG),
        (state.failing, Outage::FAIL_FLAG),
    ] {
        if is_set {
            number |= flag;
        }
    }
    number
}
