//! Whether the controller answers, and whether the nodes' agents are connected to it.

use slalom_client::personal::unit::Unit;
use slalom_model::{Link, hostlist};

use super::finding::{Finding, fault, ok, warning};
use super::host::{ControllerAnswer, Host};

const CONTROLLER_ANSWERS: &str = "the controller answers";

pub fn check(host: &Host) -> Vec<Finding> {
    let controller = match &host.controller {
        Ok(controller) => controller,
        Err(cause) => return vec![fault(cause, remedy_for_no_answer(host, cause))],
    };
    let mut findings = vec![ok(CONTROLLER_ANSWERS)];
    findings.extend(check_nodes(host, controller));
    findings
}

pub fn check_personal(host: &Host) -> Vec<Finding> {
    let Ok(controller) = &host.controller else {
        let text = "your cluster is stopped, and starts with your next command";
        return vec![ok(text)];
    };
    let daemon_finding = match Unit::find(&host.config.state_dir) {
        Some(unit) if !unit.is_active() => warning(
            format!("your cluster is enabled, but runs outside {}", unit.name),
            "`slalom enable` again",
        ),
        _ => ok(CONTROLLER_ANSWERS),
    };
    let mut findings = vec![daemon_finding];
    findings.extend(check_nodes(host, controller));
    findings
}

/// A command talks to a daemon on its own host. Unless that daemon says that it cannot relay the
/// request to the controller, it is the one to restart.
fn remedy_for_no_answer(host: &Host, cause: &str) -> String {
    if host.is_controller {
        advise_restart("slurmctld")
    } else if cause.contains("relay") {
        "see the join file and the ports below".to_owned()
    } else if host.node.is_some() {
        advise_restart("slurmd")
    } else {
        advise_restart("sackd")
    }
}

fn advise_restart(daemon: &str) -> String {
    format!(
        "`systemctl restart {daemon}`; if that does not help, `journalctl -u {daemon}` says why"
    )
}

fn check_nodes(host: &Host, controller: &ControllerAnswer) -> Vec<Finding> {
    if controller.hides_node_states {
        return vec![warning(
            "the nodes were not checked, since PrivateData hides them",
            "run this as root, on a node or on the controller's host",
        )];
    }
    let mut findings = Vec::new();
    if let Some(node) = &host.node {
        findings.push(check_local_node(host, &node.name));
    }
    if host.is_controller {
        findings.extend(check_other_nodes(host, controller));
    }
    findings
}

fn check_local_node(host: &Host, name: &str) -> Finding {
    let Some(node) = host.connected_node() else {
        let text = format!("the agent of {name} is not connected");
        return fault(text, advise_restart("slurmd"));
    };
    if node.takes_jobs() {
        return ok(format!("{name} takes jobs"));
    }
    let reason = node.service.reason.as_ref();
    let reason = reason.map_or("", |reason| &reason.text);
    warning(
        format!("{name} takes no jobs: {reason}"),
        format!("once that is dealt with, `scontrol update NodeName={name} State=RESUME`"),
    )
}

fn check_other_nodes(host: &Host, controller: &ControllerAnswer) -> Option<Finding> {
    let local_name = host.node.as_ref().map(|node| &node.name);
    let disconnected = controller
        .nodes
        .iter()
        .filter(|node| node.link != Link::Up && !node.service.future)
        .map(|node| &node.spec.name)
        .filter(|name| Some(*name) != local_name);
    let disconnected = hostlist::fold(disconnected);
    if disconnected.is_empty() {
        return None;
    }
    let text = format!("not connected: {disconnected}");
    Some(warning(text, "run `slalom doctor` there"))
}
