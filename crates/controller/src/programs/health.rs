//! Tells agents when to run HealthCheckProgram.
//!
//! It is timed here because HealthCheckNodeState goes by a node's state, which only the controller
//! knows.

use std::sync::Arc;
use std::time::Duration;

use slalom_config::HealthCheck;
use slalom_model::{Node, Order};

use crate::controller::Controller;
use crate::engine::Command;

pub(crate) async fn order_checks(controller: Arc<Controller>) {
    let mut configs = controller.config.subscribe();
    let mut group = 0;
    loop {
        let check = configs.borrow_and_update().policy.hooks.health.clone();
        let is_on = check.program.is_some() && check.interval_seconds > 0 && !check.only_at_start;
        // Under CYCLE the nodes are checked in groups, one group each second.
        let (groups, pause_seconds) = if check.cycles {
            (check.interval_seconds as usize, 1)
        } else {
            (1, check.interval_seconds)
        };
        tokio::select! {
            () = tokio::time::sleep(Duration::from_secs(pause_seconds.into())), if is_on => {}
            _ = configs.wait_for(|config| config.policy.hooks.health != check) => continue,
        }
        group = (group + 1) % groups;
        let mut orders = Vec::new();
        for node in controller.snapshot().nodes().skip(group).step_by(groups) {
            if applies_to(&check, node) {
                orders.push((node.spec.name.clone(), Order::CheckHealth));
            }
        }
        controller.tell(Command::SendOrders(orders)).await;
    }
}

/// Whether the node is in a state that HealthCheckNodeState names. Naming none means any.
fn applies_to(check: &HealthCheck, node: &Node) -> bool {
    let is_idle = node.jobs == 0;
    let is_full = node.used.cpus.len() >= node.spec.hardware.effective_cpu_count();
    // Whether each state is named, and whether the node is in it.
    let states = [
        (check.on_any, true),
        (check.on_allocated, is_full),
        (check.on_mixed, !is_idle && !is_full),
        (check.on_idle, is_idle),
        (check.on_undrained_idle, is_idle && !node.service.drain),
    ];
    let names_none = states.iter().all(|(is_named, _)| !is_named);
    names_none || states.contains(&(true, true))
}
