//! `slalom init --join`: makes this machine a node or a login host of an existing cluster.

use std::fs;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use slalom_client::connect::MEMBER_FILE;
use slalom_config::short_host_name;
use slalom_console::{Failure, output};
use slalom_node::ConfServer;
use slalom_transport::{JOIN_FILE, LOGIN_PREFIX};

use super::installation::Installation;
use super::{FETCHED_SLURM_CONF, Options, Service};
use crate::runtime;

const MAX_JOIN_FILE_BYTES: u64 = 16 << 10;

/// It gets its certificate before it changes anything else, so that a refusal is printed here
/// rather than in a daemon's log.
pub fn join_cluster(options: &Options, controller: &str) -> Result<(), Failure> {
    let host = short_host_name();
    let (service, member_name) = if options.is_login {
        (Service::Sackd, format!("{LOGIN_PREFIX}{host}"))
    } else {
        (Service::Slurmd, host.clone())
    };
    let daemon_arguments = format!("--conf-server {controller}");
    let member_note =
        format!("# This host has joined {controller}, so its users get no personal clusters.\n");
    let files = vec![
        service.defaults_with(&daemon_arguments),
        (MEMBER_FILE.into(), member_note),
    ];
    let installation = Installation::plan(vec![service], files, options.force)?;

    let join_file = read_piped_input().map_err(Failure::error)?;
    if join_file.is_empty() {
        let usage = usage(options, &host, controller);
        return Err(Failure::error("--join reads a join file from standard input").hint(usage));
    }
    fetch_certificate_and_configuration(controller, &member_name, &join_file)
        .map_err(|error| cannot_join(controller, &error))?;
    installation.write_files()?;

    if !installation.has_systemd {
        installation.print_start_commands(&daemon_arguments);
        return Ok(());
    }
    let (node, role) = if options.is_login {
        (None, "login host")
    } else {
        (Some(host.as_str()), "node")
    };
    installation.start_services(Path::new(FETCHED_SLURM_CONF), node)?;
    output::line(format_args!("{host} has joined as a {role}."));
    Ok(())
}

/// Standard input, or nothing if that is a terminal.
fn read_piped_input() -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let stdin = io::stdin();
    if !stdin.is_terminal() {
        stdin.take(MAX_JOIN_FILE_BYTES).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

fn usage(options: &Options, host: &str, controller: &str) -> String {
    let command = if options.is_login {
        format!("slalom join-file {host} | ssh {host} slalom init --join {controller} --login")
    } else {
        format!("slalom join-file | ssh {host} slalom init --join {controller}")
    };
    format!("on the controller's host: {command}")
}

fn cannot_join(controller: &str, error: &anyhow::Error) -> Failure {
    let failure = Failure::error(format_args!("cannot join {controller}: {error:#}"));
    if !error.to_string().contains("has no node") {
        return failure;
    }
    failure.hint(
        "a node must first be in the controller's slurm.conf; after adding it, run \
         `scontrol reconfigure`",
    )
}

/// The join file is on disk only meanwhile, since the one for compute nodes admits any of them.
fn fetch_certificate_and_configuration(
    controller: &str,
    member_name: &str,
    join_file: &[u8],
) -> anyhow::Result<()> {
    let server = ConfServer::new(controller, None, member_name)?;
    let runtime = runtime::single_threaded()?;
    // The first place in which the connection to the controller looks for it.
    let path = server.conf_file().with_file_name(JOIN_FILE);
    slalom_transport::write_private(&path, join_file)?;
    let fetched = if slalom_transport::is_join_file(&path) {
        runtime.block_on(server.fetch())
    } else {
        Err(anyhow::anyhow!(
            "the input is not what `slalom join-file` prints"
        ))
    };
    fs::remove_file(path)?;
    fetched
}
