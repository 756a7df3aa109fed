//! `slalom status`: whether the cluster is running, and what it has. It never starts a cluster.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::Path;

use slalom_client::Client;
use slalom_client::personal::unit::Unit;
use slalom_client::personal::{LOG_FILE, lock, stopped};
use slalom_config::{Contact, Site};
use slalom_console::{Failure, output};
use slalom_model::{
    GresRequest, GresShare, Link, Megabytes, Node, Shared, duration, gpus_in, hostlist,
};
use slalom_options::Table;
use slalom_os::clock::now;
use slalom_protocol::calls::{self, Pong};

use crate::job_counts::JobCounts;

const RUNNING: u8 = 0;
/// The exit status that systemctl has for a service that is not running.
const NOT_RUNNING: u8 = 3;

pub fn table() -> Table<()> {
    let summary =
        "Shows whether the cluster is running, and what it has. Exits with 3 if it is not.";
    let examples = &["slalom status", "slalom status > /dev/null && squeue"];
    Table::plain("status", summary, examples)
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    table().parse_without_operands(arguments)?;
    let client = Client::new(Contact::read(&Site::find(None)?)?);
    match &client.contact().site {
        Site::Cluster(slurm_conf) => {
            let status = print_shared_cluster(&client)?;
            print_row("config", slurm_conf.display());
            Ok(status)
        }
        Site::Personal(state_folder) => {
            let status = print_personal_cluster(&client, state_folder);
            print_personal_files(state_folder);
            Ok(status)
        }
    }
}

/// Returns the exit status.
fn print_shared_cluster(client: &Client) -> Result<u8, Failure> {
    let title = format!("Cluster {}", client.contact().cluster_name);
    match client.call_once(calls::ping()) {
        Ok(pong) => print_running(client, &title, &pong),
        Err(refusal) => {
            let cause = refusal.hint.as_deref();
            let cause = cause.unwrap_or("its controller does not answer");
            output::line(format_args!("{title} is not running: {cause}."));
            Ok(NOT_RUNNING)
        }
    }
}

/// Returns the exit status.
fn print_personal_cluster(client: &Client, state_folder: &Path) -> u8 {
    let title = "Your personal cluster";
    if let Ok(pong) = client.call_once(calls::ping()) {
        if stopped::is_stopping(state_folder) {
            let running = JobCounts::fetch(client).unwrap_or_default().running;
            let pid = pong.pid;
            output::line(format_args!(
                "{title} is stopped, but serves {running} running jobs until they end (pid {pid})."
            ));
            return NOT_RUNNING;
        }
        // A daemon that was stopped may exit just after the ping.
        if let Ok(status) = print_running(client, title, &pong) {
            return status;
        }
    }
    let state = match lock::holders(state_folder).first() {
        Some(pid) => format!(
            "does not answer (pid {pid}): after `slalom stop`, your next command starts it anew"
        ),
        None => "is not running: it starts with your next command".to_owned(),
    };
    output::line(format_args!("{title} {state}."));
    NOT_RUNNING
}

fn print_personal_files(state_folder: &Path) {
    print_row("state", state_folder.display());
    print_row("log", state_folder.join(LOG_FILE).display());
    if let Some(unit) = Unit::find(state_folder).filter(Unit::is_enabled) {
        let name = unit.name;
        print_row("enabled", format!("systemd starts it at boot, as {name}"));
    }
}

/// Prints nothing unless the controller answers. It asks once, so as not to wait for one that has gone.
fn print_running(client: &Client, title: &str, pong: &Pong) -> Result<u8, Failure> {
    let cluster = client.call_once(calls::cluster())?;
    let JobCounts { running, pending } = JobCounts::fetch(client)?;

    let pid = pong.pid;
    let uptime = duration::short(now().seconds() - pong.started_at.seconds());
    output::line(format_args!("{title} is running (pid {pid}, up {uptime})."));

    if cluster.hides_node_states {
        print_row("nodes", "hidden by PrivateData");
    } else {
        print_nodes(&cluster.nodes);
    }

    print_row("jobs", format!("{running} running, {pending} pending"));
    Ok(RUNNING)
}

fn print_row(label: &str, value: impl Display) {
    let value = value.to_string();
    output::line(format_args!("  {label:9}{}", output::printable(&value)));
}

fn print_nodes(nodes: &[Shared<Node>]) {
    let count = nodes.len();
    let connected = nodes.iter().filter(|node| node.link == Link::Up).count();
    let in_service = nodes.iter().filter(|node| node.takes_jobs()).count();
    let summary = format!("{count}: {connected} connected, {in_service} in service");
    print_row("nodes", summary);

    let sum = |amount_of: fn(&Node) -> u64| nodes.iter().map(|node| amount_of(node)).sum::<u64>();
    print_use(
        "CPUs",
        sum(|node| node.used.cpus.len().into()),
        sum(|node| node.spec.hardware.cpus.into()),
    );
    print_use(
        "memory",
        Megabytes(sum(|node| node.used.memory.0)),
        Megabytes(sum(|node| node.spec.hardware.memory.0)),
    );
    print_use(
        "GPUs",
        sum(|node| count_gpus(&node.used.gres)),
        sum(|node| count_gpus(&node.spec.hardware.gres)),
    );

    // Without a label, since it continues the row of GPUs.
    print_grouped(nodes, "", |node| node.gpu_status()?.restriction.as_deref());
    print_grouped(nodes, "FAULT", gpu_fault);
    print_grouped(nodes, "enforced", |node| node.host.enforced.as_deref());
}

fn print_use(label: &str, used: impl Display, total: impl Display) {
    print_row(label, format!("{used} of {total} in use"));
}

fn count_gpus(gres: &[GresShare]) -> u64 {
    let amounts: Vec<GresRequest> = gres
        .iter()
        .map(|share| GresRequest::new(&share.name, None, share.count))
        .collect();
    gpus_in(&amounts)
}

/// What keeps the node from taking jobs, or else what its driver reports.
fn gpu_fault(node: &Node) -> Option<&str> {
    let status = node.gpu_status()?;
    node.host.gpu_problem.as_deref().or(status.fault.as_deref())
}

/// Prints a row for each different text that the nodes have. It names those nodes, unless all have
/// the same.
fn print_grouped(nodes: &[Shared<Node>], label: &str, text_of: fn(&Node) -> Option<&str>) {
    let mut names_by_text = BTreeMap::<&str, Vec<&str>>::new();
    for node in nodes {
        if let Some(text) = text_of(node) {
            names_by_text.entry(text).or_default().push(&node.spec.name);
        }
    }
    for (text, names) in &names_by_text {
        if names.len() < nodes.len() {
            print_row(label, format!("on {}: {text}", hostlist::fold(names)));
        } else {
            print_row(label, text);
        }
    }
}
