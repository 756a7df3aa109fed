//! `slurmd`: the agent that runs jobs on a node.

use std::ffi::OsString;

use slalom_config::{Config, short_host_name};
use slalom_console::{Failure, output};
use slalom_daemon::startup;
use slalom_model::{GPU_PARTS, GresShare, NodeSpec};
use slalom_node::{AgentOptions, ForkServer};
use slalom_options::{Operands, Table, Takes, advisory, daemon, flag, refused, set, valued};
use slalom_os::clock;

use super::{agent_options, node_line};
use crate::catalog;

const NO_DYNAMIC_NODES: &str =
    "nodes are those that slurm.conf lists; add this one there, and run `scontrol reconfigure`";
const NO_CLOUD_NODES: &str = "Slalom keeps no record of cloud instances";

#[derive(Default)]
pub struct Options {
    shared: agent_options::Options,
    node: Option<String>,
    show_hardware: bool,
    show_gres: bool,
    claim_reboot: bool,
}

impl AsMut<agent_options::Options> for Options {
    fn as_mut(&mut self) -> &mut agent_options::Options {
        &mut self.shared
    }
}

impl AsMut<daemon::Options> for Options {
    fn as_mut(&mut self) -> &mut daemon::Options {
        &mut self.shared.daemon
    }
}

#[rustfmt::skip]
pub fn table() -> Table<Options> {
    let mut rows = vec![
        valued("nodename", "NODE", "the node to be, if not the one on this host",
            |options: &mut Options, given| set(&mut options.node, Some(given.text()))).short('N'),
        flag("hardware", "print this host's line for slurm.conf, and exit",
            |options: &mut Options, _| set(&mut options.show_hardware, true)).short('C'),
        flag("gres", "print the node's configured generic resources, and exit",
            |options: &mut Options, _| set(&mut options.show_gres, true)).short('G'),
        flag("booted", "report that the node has just rebooted",
            |options: &mut Options, _| set(&mut options.claim_reboot, true)).short('b'),
        advisory("clean", Takes::Nothing,
            "an agent always takes over the jobs that it finds").short('c'),
        advisory("mlock", Takes::Nothing, "the agent does not lock its memory").short('M'),
        advisory("nice", Takes::Required("NUMBER"),
            "jobs would inherit the agent's priority").short('n'),
        advisory("stepd", Takes::Required("FILE"),
            "supervisors are part of this program").short('d'),
        advisory("authinfo", Takes::Required("TEXT"),
            "daemons know each other by their certificates"),
        refused("dynamic", Takes::Nothing, NO_DYNAMIC_NODES).short('Z'),
        refused("future", Takes::Optional("FEATURE"), NO_DYNAMIC_NODES).short('F'),
        refused("conf", Takes::Required("TEXT"), NO_DYNAMIC_NODES),
        refused("extra", Takes::Required("TEXT"),
            "set it with `scontrol update NodeName=NODE Extra=TEXT`"),
        refused("instance-id", Takes::Required("ID"), NO_CLOUD_NODES),
        refused("instance-type", Takes::Required("TYPE"), NO_CLOUD_NODES),
    ];
    rows.extend(agent_options::rows());
    Table {
        usage: "[OPTIONS]",
        summary: "Runs jobs on this node, and passes this host's commands on to the controller.",
        examples: &[
            "slurmd -C",
            "slurmd -D -f /etc/slurm/slurm.conf -N n1",
            "slurmd --conf-server head",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    agent_options::refuse_operands(&operands)?;
    let host = short_host_name();
    if options.show_hardware {
        output::line(node_line::format(&host, &node_line::detect_hardware()));
        output::line(uptime_line());
        return Ok(0);
    }

    let member_name = options.node.as_ref().unwrap_or(&host);
    let (config, conf_server) = options.shared.load_config(member_name)?;
    let node = find_node(&config, options.node.as_deref(), &host)?;
    if options.show_gres {
        for gres in &node.hardware.gres {
            output::line(gres_line(gres));
        }
        return Ok(0);
    }

    let node_name = node.name.clone();
    let files = config.agent.for_node(&node_name, &host).files;
    options.shared.start_daemon(&files)?;
    startup::follow_log_level(&config, |config| config.agent.files.log_level);
    let fork_server = ForkServer::start()
        .map_err(|error| Failure::fatal(format_args!("cannot fork: {error}")))?;
    let agent_options = AgentOptions {
        conf_server,
        claim_reboot: options.claim_reboot,
        commands: catalog::program_names().collect(),
    };
    let agent = slalom_node::run_agent(config, node_name, fork_server, agent_options);
    startup::run(agent)
}

/// The node that `-N` names, or else the one on this host.
fn find_node<'a>(
    config: &'a Config,
    name: Option<&str>,
    host: &str,
) -> Result<&'a NodeSpec, Failure> {
    let file = config.site.path().display();
    let not_found =
        |hint: String| Failure::fatal("Unable to determine this slurmd's NodeName").hint(hint);
    match name {
        Some(name) => config
            .node(name)
            .ok_or_else(|| not_found(format!("{file} has no node called {name}"))),
        None => config.node_on_host(host).ok_or_else(|| {
            not_found(format!(
                "{file} has no node on the host {host}; name one with -N"
            ))
        }),
    }
}

/// The second line of `slurmd -C`.
fn uptime_line() -> String {
    let total_seconds = clock::now().seconds() - clock::booted_at().seconds();
    let days = total_seconds / (24 * 60 * 60);
    let hours = total_seconds / (60 * 60) % 24;
    let minutes = total_seconds / 60 % 60;
    let seconds = total_seconds % 60;
    format!("UpTime={days}-{hours:02}:{minutes:02}:{seconds:02}")
}

/// A line of `slurmd -G`.
fn gres_line(gres: &GresShare) -> String {
    let kind = gres.kind.as_deref().unwrap_or("(null)");
    let line = format!("Gres Name={} Type={kind} Count={}", gres.name, gres.count);
    let is_part_of_gpu = GPU_PARTS.contains(&gres.name.as_str());
    if gres.devices.is_empty() || is_part_of_gpu {
        line
    } else {
        format!("{line} Index={}", gres.devices)
    }
}
