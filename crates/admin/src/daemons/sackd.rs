//! `sackd`: an agent for login hosts, which passes commands on to the controller and runs no jobs.

use std::ffi::OsString;

use slalom_config::{DaemonFiles, short_host_name};
use slalom_console::Failure;
use slalom_daemon::startup;
use slalom_options::{Operands, Table, Takes, advisory, refused};
use slalom_transport::LOGIN_PREFIX;

use super::agent_options::{self, Options};

const USE_JOIN_FILE: &str = "a host is admitted by the join file, which `slalom join-file` prints";

#[rustfmt::skip]
pub fn table() -> Table<Options> {
    let mut rows = agent_options::rows();
    rows.extend([
        advisory("port", Takes::Required("PORT"), "sackd listens on no network port"),
        refused("disable-reconfig", Takes::Nothing,
            "to keep a configuration as it is, name a copy with -f"),
        refused("ca-cert-file", Takes::Required("FILE"), USE_JOIN_FILE),
        refused("jwks-file", Takes::Required("FILE"), USE_JOIN_FILE),
        refused("key-file", Takes::Required("FILE"), USE_JOIN_FILE),
    ]);
    Table {
        usage: "[OPTIONS]",
        summary: "Passes this host's commands on to the controller, and vouches for who ran them.",
        examples: &["sackd -D -f /etc/slurm/slurm.conf", "sackd --conf-server head"],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    agent_options::refuse_operands(&operands)?;
    let member_name = format!("{LOGIN_PREFIX}{}", short_host_name());
    let (config, conf_server) = options.load_config(&member_name)?;
    // Of slurmd's settings for its log and pid files, only the log level applies.
    options.start_daemon(&DaemonFiles {
        log_level: config.agent.files.log_level,
        ..DaemonFiles::default()
    })?;
    startup::follow_log_level(&config, |config| config.agent.files.log_level);
    startup::run(slalom_node::run_relay(config, conf_server))
}
