//! Finds what has happened to the nodes in a batch, by comparing them with the published ones.

use imbl::Vector;
use slalom_model::{Node, Shared, TriggerEvent, hostlist};

use crate::nodes::Inventory;

#[derive(Default)]
pub(super) struct NodeEvents {
    /// Each with the node's name.
    pub events: Vec<(String, TriggerEvent)>,
    /// Some node has begun or ended a spell of being idle.
    pub has_idleness_changed: bool,
}

impl NodeEvents {
    pub fn since(published: &Vector<Shared<Node>>, nodes: &Inventory) -> Self {
        let mut found = Self::default();
        for node_id in nodes.touched() {
            let new = &nodes.get(node_id).node;
            let Some(old) = find_published(published, nodes.position(node_id), &new.spec.name)
            else {
                continue;
            };
            found.has_idleness_changed |= is_idle(old) != is_idle(new)
                || (is_idle(new) && old.last_busy_at != new.last_busy_at);
            for ((event, holds), (_, held)) in conditions(new).into_iter().zip(conditions(old)) {
                if holds && !held {
                    found.events.push((new.spec.name.clone(), event));
                }
            }
        }
        found
    }
}

fn find_published<'a>(
    published: &'a Vector<Shared<Node>>,
    position: usize,
    name: &str,
) -> Option<&'a Shared<Node>> {
    if let Some(node) = published.get(position)
        && node.spec.name == name
    {
        return Some(node);
    }
    // A new configuration has moved it.
    let position =
        published.binary_search_by(|node| hostlist::natural_order(&node.spec.name, name));
    published.get(position.ok()?)
}

pub(super) fn is_idle(node: &Node) -> bool {
    node.jobs == 0 && node.takes_jobs()
}

/// For each event, whether the node is in the state that the event begins.
fn conditions(node: &Node) -> [(TriggerEvent, bool); 6] {
    let service = &node.service;
    let is_in_service = !(service.down || service.drain || service.failing);
    [
        (TriggerEvent::Down, service.down),
        (TriggerEvent::Drained, service.drain && node.jobs == 0),
        (TriggerEvent::Draining, service.drain && node.jobs > 0),
        (TriggerEvent::Failing, service.failing),
        (TriggerEvent::Up, !service.down),
        (TriggerEvent::Resumed, is_in_service),
    ]
}
