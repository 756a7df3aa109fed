//! Tells agents when to run HealthCheckProgram. It is timed here because only the controller knows a node's state.

use std::sync::Arc;
use std::time::Duration;

use slalom_config::HealthCheck;
use slalom_model::{Node, Order};

use crate::controller::Controller;

pub(crate) async fn order_checks(controller: Arc<Controller>) {
    let (mut configs, mut turn) = (controller.config.subscribe(), 0);
    loop {
        let check = configs.borrow_and_update().policy.hooks.health.clone();
        let is_on = check.program.is_some() && check.interval_seconds > 0 && !check.only_at_start;
        // Under CYCLE the nodes take turns, a second apart.
        let (turns, pause_seconds) = if check.cycles {
            (check.interval_seconds, 1)
        } else {
            (1, check.interval_seconds)
        };
        tokio::select! {
            () = tokio::time::sleep(Duration::from_secs(pause_seconds.into())), if is_on => {}
            _ = configs.wait_for(|config| config.policy.hooks.health != check) => continue,
        }
        turn = (turn + 1) % turns as usize;
        let snapshot = controller.snapshot();
        let due = snapshot
            .nodes()
            .skip(turn)
            .step_by(turns as usize)
            .filter(|node| applies(&check, node));
        let orders = due
            .map(|node| (node.spec.name.clone(), Order::CheckHealth))
            .collect();
        controller.tell(move |engine| engine.deliver(orders));
    }
}

fn applies(check: &HealthCheck, node: &Node) -> bool {
    let (is_idle, is_full) = (
        node.jobs == 0,
        node.used.cpus.len() >= node.spec.hardware.cpus,
    );
    let states = [
        (check.on_any, true),
        (check.on_allocated, is_full),
        (check.on_mixed, !is_idle && !is_full),
        (check.on_idle, is_idle),
        (check.on_undrained_idle, is_idle && !node.service.drain),
    ];
    states.iter().all(|(is_named, _)| !is_named) || states.contains(&(true, true))
}
