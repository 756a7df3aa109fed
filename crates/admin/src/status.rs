//! `slalom status` and `slalom stop`. Neither starts a job.

use std::collections::BTreeMap;
use std::ffi::OsString;

use slalom_client::Client;
use slalom_client::personal::unit::Unit;
use slalom_client::personal::{LOG_FILE, lock, stopped};
use slalom_config::{Contact, Site};
use slalom_console::{Failure, output};
use slalom_model::{Link, Megabytes, Node, Shared, duration, gpus_in, hostlist};
use slalom_options::Table;
use slalom_os::clock::now;
use slalom_protocol::calls::{self, Pong};

use super::personal::stop::{self, JobCounts};

/// As systemctl has it, for a service that is not running.
const NOT_RUNNING: u8 = 3;

pub fn status_table() -> Table<()> {
    let summary =
        "Shows whether the cluster is running, and what it has. Exits with 3 if it is not.";
    Table::plain(
        "status",
        summary,
        &["slalom status", "slalom status > /dev/null && squeue"],
    )
}

pub fn stop_table() -> Table<()> {
    let summary = "Stops your personal cluster until your next command. Running jobs go on, with their time limits and\n\
        their srun, and no other job starts. The queue and the history are kept.";
    Table::plain(
        "stop",
        summary,
        &["slalom stop", "scancel --me && slalom stop"],
    )
}

fn client(table: Table<()>, arguments: Vec<OsString>) -> Result<Client, Failure> {
    table.parse_without_operands(arguments)?;
    Ok(Client::new(Contact::read(&Site::find(None)?)?))
}

pub fn status(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let client = client(status_table(), arguments)?;
    let contact = client.contact();
    let title = match &contact.site {
        Site::Personal(_) => "Your personal cluster".to_owned(),
        Site::Cluster(_) => format!("Cluster {}", contact.cluster_name),
    };
    let places = || match &contact.site {
        Site::Personal(folder) => {
            row("state", folder.display().to_string());
            row("log", folder.join(LOG_FILE).display().to_string());
            if let Some(unit) = Unit::find(folder).filter(Unit::is_enabled) {
                row(
                    "enabled",
                    format!("systemd starts it at boot, as {}", unit.name),
                );
            }
        }
        Site::Cluster(file) => row("config", file.display().to_string()),
    };
    let (pid, started_at) = match (client.call_once(calls::ping()), &contact.site) {
        (
            Ok(Pong {
                pid, started_at, ..
            }),
            _,
        ) => (pid, started_at),
        (answer, site) => {
            let state = match site {
                Site::Personal(folder) => match lock::holders(folder).first() {
                    Some(pid) => {
                        format!(
                            "does not answer (pid {pid}): after `slalom stop`, your next command starts it anew"
                        )
                    }
                    None => "is not running: it starts with your next command".to_owned(),
                },
                Site::Cluster(_) => {
                    let cause = answer.err().and_then(|refusal| refusal.hint);
                    format!(
                        "is not running: {}",
                        cause.as_deref().unwrap_or("its controller does not answer")
                    )
                }
            };
            output::line(format_args!("{title} {state}."));
            places();
            return Ok(NOT_RUNNING);
        }
    };
    if matches!(&contact.site, Site::Personal(folder) if stopped::is_stopping(folder)) {
        let running = JobCounts::of(&client).unwrap_or_default().running;
        output::line(format_args!(
            "{title} is stopped, but serves {running} running jobs until they end (pid {pid})."
        ));
        places();
        return Ok(NOT_RUNNING);
    }
    let up_for = duration::short(now().seconds() - started_at.seconds());
    output::line(format_args!("{title} is running (pid {pid}, up {up_for})."));
    let cluster = client.call(calls::cluster())?;
    if cluster.hides_node_states {
        row("nodes", "hidden by PrivateData".to_owned());
    } else {
        show_nodes(&cluster.nodes);
    }
    let JobCounts { running, pending } = JobCounts::of(&client)?;
    row("jobs", format!("{running} running, {pending} pending"));
    places();
    Ok(0)
}

fn row(label: &str, value: String) {
    output::line(format_args!("  {label:9}{}", output::printable(&value)));
}

fn show_nodes(nodes: &[Shared<Node>]) {
    let in_service = nodes.iter().filter(|node| node.takes_jobs()).count();
    let connected = nodes.iter().filter(|node| node.link == Link::Up).count();
    row(
        "nodes",
        format!(
            "{}: {connected} connected, {in_service} in service",
            nodes.len()
        ),
    );
    let sum = |part: &dyn Fn(&Node) -> u64| nodes.iter().map(|node| part(node)).sum::<u64>();
    let gpus = |gres: &[slalom_model::GresShare]| {
        gpus_in(
            &gres
                .iter()
                .map(|gres| slalom_model::GresRequest::new(&gres.name, None, gres.count))
                .collect::<Vec<_>>(),
        )
    };
    row(
        "CPUs",
        format!(
            "{} of {} in use",
            sum(&|node| node.used.cpus.len().into()),
            sum(&|node| node.spec.hardware.cpus.into())
        ),
    );
    let (used, all) = (
        Megabytes(sum(&|node| node.used.memory.0)),
        Megabytes(sum(&|node| node.spec.hardware.memory.0)),
    );
    row("memory", format!("{used} of {all} in use"));
    row(
        "GPUs",
        format!(
            "{} of {} in use",
            sum(&|node| gpus(&node.used.gres)),
            sum(&|node| gpus(&node.spec.hardware.gres))
        ),
    );
    let rows_by_node = |label: &str, text_of: fn(&Node) -> Option<&str>| {
        let mut alike = BTreeMap::<&str, Vec<&str>>::new();
        for node in nodes {
            if let Some(text) = text_of(node) {
                alike.entry(text).or_default().push(&node.spec.name);
            }
        }
        for (text, names) in &alike {
            let place = if names.len() < nodes.len() {
                format!("on {}: ", hostlist::fold(names))
            } else {
                String::new()
            };
            row(label, format!("{place}{text}"));
        }
    };
    rows_by_node("", |node| node.gpu_status()?.restriction.as_deref());
    rows_by_node("FAULT", |node| {
        node.host
            .gpu_problem
            .as_deref()
            .or(node.gpu_status()?.fault.as_deref())
    });
    rows_by_node("enforced", |node| node.host.enforced.as_deref());
}

pub fn stop(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let client = client(stop_table(), arguments)?;
    let hidden = client
        .contact()
        .site
        .hidden_personal()
        .and_then(|site| Contact::read(&site).ok())
        .map(Client::new);
    let client = hidden
        .filter(|hidden| hidden.call_once(calls::ping()).is_ok())
        .unwrap_or(client);
    if let Site::Cluster(_) = client.contact().site {
        return Err(Failure::error("this is not a personal cluster")
            .hint("an administrator stops a cluster with `scontrol shutdown`"));
    }
    let Some(JobCounts { running, pending }) = stop::stop(client.contact())? else {
        output::line("Your personal cluster is not running.");
        return Ok(0);
    };
    output::line("Stopped your personal cluster.");
    if running > 0 {
        output::hint(format_args!(
            "{running} running jobs go on, and its daemon stays for them until they end"
        ));
    }
    if pending > 0 {
        output::hint(format_args!(
            "{pending} pending jobs wait until the next command starts the cluster again"
        ));
    }
    Ok(0)
}
