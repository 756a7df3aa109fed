//! `slurmd`: the agent that runs jobs on a node.

use std::ffi::OsString;

use slalom_config::{Config, short_host_name};
use slalom_console::{Failure, output};
use slalom_daemon::startup;
use slalom_model::{GresShare, Hardware, NodeSpec};
use slalom_node::{AgentOptions, ForkServer};
use slalom_options::{Operands, Table, Takes, advisory, daemon, flag, refused, valued};
use slalom_os::clock;

use super::agent_options;

const DYNAMIC: &str =
    "nodes are those that slurm.conf lists; add this one there, and run `scontrol reconfigure`";

#[derive(Default)]
pub struct Options {
    member: agent_options::Options,
    node: Option<String>,
    show_hardware: bool,
    show_gres: bool,
    claim_reboot: bool,
}

impl AsMut<agent_options::Options> for Options {
    fn as_mut(&mut self) -> &mut agent_options::Options {
        &mut self.member
    }
}

impl AsMut<daemon::Options> for Options {
    fn as_mut(&mut self) -> &mut daemon::Options {
        &mut self.member.daemon
    }
}

pub fn table() -> Table<Options> {
    let mut rows = vec![
        valued(
            "nodename",
            "NODE",
            "the node to be, if not the one on this host",
            |options: &mut Options, given| {
                options.node = Some(given.text());
                Ok(())
            },
        )
        .short('N'),
        flag(
            "hardware",
            "print this host's line for slurm.conf, and exit",
            |options: &mut Options, _| {
                options.show_hardware = true;
                Ok(())
            },
        )
        .short('C'),
        flag(
            "gres",
            "print the node's configured generic resources, and exit",
            |options: &mut Options, _| {
                options.show_gres = true;
                Ok(())
            },
        )
        .short('G'),
        flag(
            "booted",
            "report that the node has just rebooted",
            |options: &mut Options, _| {
                options.claim_reboot = true;
                Ok(())
            },
        )
        .short('b'),
        advisory(
            "clean",
            Takes::Nothing,
            "an agent always takes over the jobs that it finds",
        )
        .short('c'),
        advisory(
            "mlock",
            Takes::Nothing,
            "the agent does not lock its memory",
        )
        .short('M'),
        advisory(
            "nice",
            Takes::Required("NUMBER"),
            "jobs would inherit the agent's priority",
        )
        .short('n'),
        advisory(
            "stepd",
            Takes::Required("FILE"),
            "supervisors are part of this program",
        )
        .short('d'),
        advisory(
            "authinfo",
            Takes::Required("TEXT"),
            "daemons know each other by their certificates",
        ),
        refused("dynamic", Takes::Nothing, DYNAMIC).short('Z'),
        refused("future", Takes::Optional("FEATURE"), DYNAMIC).short('F'),
        refused("conf", Takes::Required("TEXT"), DYNAMIC),
        refused(
            "extra",
            Takes::Required("TEXT"),
            "set it with `scontrol update NodeName=NODE Extra=TEXT`",
        ),
        refused(
            "instance-id",
            Takes::Required("ID"),
            "Slalom keeps no record of cloud instances",
        ),
        refused(
            "instance-type",
            Takes::Required("TYPE"),
            "Slalom keeps no record of cloud instances",
        ),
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
        output::line(node_line(&host, &detect_hardware()));
        let seconds = clock::now().seconds() - slalom_os::clock::booted_at().seconds();
        let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
        output::line(format_args!(
            "UpTime={days}-{hours:02}:{minutes:02}:{:02}",
            seconds % 60
        ));
        return Ok(0);
    }
    let (config, conf_server) = options
        .member
        .configuration(options.node.as_ref().unwrap_or(&host))?;
    let spec = find_node(&config, options.node.as_deref(), &host)?;
    if options.show_gres {
        spec.hardware
            .gres
            .iter()
            .for_each(|gres| output::line(gres_line(gres)));
        return Ok(0);
    }
    let node = spec.name.clone();
    startup::start(
        &options
            .member
            .daemon
            .files(&config.agent.for_node(&node, &host).files),
        options.member.daemon.verbosity,
        options.member.daemon.foreground,
    )?;
    startup::follow_log_level(&config, |config| config.agent.files.log_level);
    let forks = ForkServer::start()
        .map_err(|error| Failure::fatal(format_args!("cannot fork: {error}")))?;
    let agent = AgentOptions {
        conf_server,
        claim_reboot: options.claim_reboot,
        commands: crate::catalog::names().collect(),
    };
    startup::run(slalom_node::run_agent(config, node, forks, agent))
}

fn find_node<'a>(
    config: &'a Config,
    named: Option<&str>,
    host: &str,
) -> Result<&'a NodeSpec, Failure> {
    let file = config.site.path().display();
    let (found, hint) = match named {
        Some(name) => (
            config.node(name),
            format!("{file} has no node called {name}"),
        ),
        None => (
            config.node_on_host(host),
            format!("{file} has no node on the host {host}; name one with -N"),
        ),
    };
    found.ok_or_else(|| Failure::fatal("Unable to determine this slurmd's NodeName").hint(hint))
}

/// For a node's line in slurm.conf, which would otherwise lack GPUs without a word.
pub fn detect_hardware() -> Hardware {
    let hardware = slalom_node::detect_hardware();
    if let Some(fault) = hardware
        .gpu_status
        .as_ref()
        .and_then(|status| status.fault.as_ref())
    {
        output::hint(format_args!("Gres= may lack GPUs: {fault}"));
    }
    hardware
}

pub fn node_line(host: &str, hardware: &Hardware) -> String {
    let Hardware {
        cpus,
        boards,
        sockets,
        cores_per_socket,
        threads_per_core,
        memory,
        ..
    } = hardware;
    let gres = hardware.gres.iter().map(|gres| match &gres.kind {
        Some(kind) => format!("{}:{kind}:{}", gres.name, gres.count),
        None => format!("{}:{}", gres.name, gres.count),
    });
    let gres = gres
        .reduce(|list, next| format!("{list},{next}"))
        .map(|list| format!(" Gres={list}"));
    format!(
        "NodeName={host} CPUs={cpus} Boards={boards} SocketsPerBoard={} CoresPerSocket={cores_per_socket} \
         ThreadsPerCore={threads_per_core} RealMemory={}{}",
        sockets / boards.max(&1),
        memory.0,
        gres.unwrap_or_default()
    )
}

fn gres_line(gres: &GresShare) -> String {
    let line = format!(
        "Gres Name={} Type={} Count={}",
        gres.name,
        gres.kind.as_deref().unwrap_or("(null)"),
        gres.count
    );
    let is_part = slalom_model::GPU_PARTS.contains(&gres.name.as_str());
    if gres.devices.is_empty() || is_part {
        line
    } else {
        format!("{line} Index={}", gres.devices)
    }
}
