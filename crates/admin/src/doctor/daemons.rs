//! What the controller says when it is asked as any command would: about itself, its nodes and the time.

use slalom_client::Client;
use slalom_client::personal::unit::Unit;
use slalom_config::Config;
use slalom_model::{Link, Node, Refusal, Shared, hostlist};
use slalom_os::clock::now;
use slalom_protocol::calls;

use super::{Finding, Patient, fault, unknown, warning, well};

/// Times are shown in whole seconds, so less than this is seldom seen.
const SKEW_WARNING_MILLISECONDS: i64 = 2000;
const SKEW_FAULT_MILLISECONDS: i64 = 30_000;

pub struct Heard {
    pub nodes: Vec<Shared<Node>>,
    /// PrivateData keeps the state of every node from this user.
    hides_node_states: bool,
    /// The least by which this host's clock can be ahead of the controller's, or behind it if negative. An older
    /// controller does not tell the time.
    skew_milliseconds: Option<i64>,
}

impl Heard {
    pub fn from(config: &Config) -> Result<Self, String> {
        let client = Client::new(config.contact());
        let ask = || -> Result<Self, Refusal> {
            let (before, pong, after) = (now(), client.call_once(calls::ping())?, now());
            let theirs = pong.now;
            let cluster = client.call_once(calls::cluster())?;
            let skew_milliseconds =
                theirs.map(|theirs| theirs.0.max(before.0).min(after.0) - theirs.0);
            let hides_node_states = cluster.hides_node_states && cluster.own_nodes.is_empty();
            Ok(Self {
                nodes: cluster.nodes,
                hides_node_states,
                skew_milliseconds,
            })
        };
        ask().map_err(|refusal| refusal.hint.unwrap_or_else(|| refusal.fault.to_string()))
    }
}

fn restart(daemon: &str) -> String {
    format!(
        "`systemctl restart {daemon}`; if that does not help, `journalctl -u {daemon}` says why"
    )
}

pub fn check(patient: &Patient) -> Vec<Finding> {
    let heard = match &patient.heard {
        Ok(heard) => heard,
        Err(_) if patient.is_personal() => {
            return vec![well(
                "your cluster is stopped, and starts with your next command",
            )];
        }
        Err(cause) if patient.is_controller => return vec![fault(cause, restart("slurmctld"))],
        Err(cause) if cause.contains("relay") => {
            return vec![fault(cause, "see the join file and the ports below")];
        }
        Err(cause) => {
            return vec![fault(
                cause,
                restart(if patient.node.is_some() {
                    "slurmd"
                } else {
                    "sackd"
                }),
            )];
        }
    };
    let mut findings = vec![match Unit::find(&patient.config.state_dir)
        .filter(|_| patient.is_personal())
    {
        Some(unit) if !unit.is_active() => warning(
            format_args!("your cluster is enabled, but runs outside {}", unit.name),
            "`slalom enable` again",
        ),
        _ => well("the controller answers"),
    }];
    if heard.hides_node_states {
        let mend = "run this as root, on a node or on the controller's host";
        findings.push(warning(
            "the nodes were not checked, since PrivateData hides them",
            mend,
        ));
        return findings;
    }
    if let Some(own) = &patient.node {
        let name = &own.name;
        findings.push(match patient.connected_node() {
            None => fault(
                format_args!("the agent of {name} is not connected"),
                restart("slurmd"),
            ),
            Some(node) if node.takes_jobs() => well(format_args!("{name} takes jobs")),
            Some(node) => warning(
                format_args!(
                    "{name} takes no jobs: {}",
                    node.service.reason.as_ref().map_or("", |why| &why.text)
                ),
                format_args!(
                    "once that is dealt with, `scontrol update NodeName={name} State=RESUME`"
                ),
            ),
        });
    }
    let is_own = |node: &Node| {
        patient
            .node
            .as_ref()
            .is_some_and(|own| own.name == node.spec.name)
    };
    let absent = heard
        .nodes
        .iter()
        .filter(|node| node.link != Link::Up && !node.service.future && !is_own(node));
    let absent = hostlist::fold(absent.map(|node| &node.spec.name));
    if patient.is_controller && !absent.is_empty() {
        findings.push(warning(
            format_args!("not connected: {absent}"),
            "run `slalom doctor` there",
        ));
    }
    findings
}

pub fn check_clock(patient: &Patient) -> Vec<Finding> {
    const MEND: &str = "keep time by NTP on both hosts, as with `timedatectl set-ntp true`; jobs' times depend on it";
    let skew = match patient.heard.as_ref().map(|heard| heard.skew_milliseconds) {
        _ if patient.is_personal() => return vec![well("one host has one clock")],
        Ok(Some(skew)) => skew,
        Ok(None) => {
            return vec![unknown(
                "the controller is of an older version, which does not tell its time",
            )];
        }
        Err(_) => return vec![unknown("there is no controller to compare it with")],
    };
    let side = if skew > 0 { "ahead of" } else { "behind" };
    let text = format!(
        "it is {} s {side} the controller's",
        (skew.abs() + 500) / 1000
    );
    vec![match skew.abs() {
        SKEW_FAULT_MILLISECONDS.. => fault(text, MEND),
        SKEW_WARNING_MILLISECONDS.. => warning(text, MEND),
        _ => well("it agrees with the controller's"),
    }]
}
