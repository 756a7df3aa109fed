//! `slurmctld`: the controller of a cluster that has a slurm.conf.

use std::ffi::OsString;

use slalom_config::{Config, Site};
use slalom_console::Failure;
use slalom_controller::Listening;
use slalom_daemon::startup;
use slalom_options::daemon::{self, Options};
use slalom_options::{Operands, Table, Takes, advisory, refused};

use super::slurm_user::become_slurm_user;

#[rustfmt::skip]
pub fn table() -> Table<Options> {
    let mut rows = daemon::rows();
    rows.extend([
        advisory("recover", Takes::Nothing,
            "jobs and nodes' states are always recovered").short('r'),
        advisory("recover-all", Takes::Nothing,
            "partitions are recovered unless slurm.conf has changed them").short('R'),
        advisory("ignore-state-errors", Takes::Nothing,
            "a damaged store is never silently emptied").short('i'),
        advisory("background", Takes::Nothing, "it is the default").short('d'),
        refused("clear-state", Takes::Nothing,
            "to start afresh, move slalom.db* out of StateSaveLocation").short('c'),
        refused("nice", Takes::Required("VALUE"), "start the daemon with nice(1)").short('n'),
    ]);
    Table {
        usage: "[OPTIONS]",
        summary: "Runs a cluster's controller, which keeps the queue and the history and decides \
            what runs where.",
        examples: &["slurmctld -D -f /etc/slurm/slurm.conf"],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let options = table().parse_without_operands(arguments)?;
    let Site::Cluster(slurm_conf) = Site::find(options.conf.as_deref())? else {
        let hint = "there is no slurm.conf; name one with -f. A personal cluster needs none, and \
            starts with its first command";
        return Err(Failure::fatal("Unable to process configuration file").hint(hint));
    };
    let config = Config::load(&slurm_conf)?;
    let files = options.files(&config.controller_files);
    startup::start(&files, options.verbosity, options.foreground)?;
    startup::follow_log_level(&config, |config| config.controller_files.log_level);
    for warning in config.warnings() {
        tracing::warn!("{warning}");
    }

    // From here on an error is passed into `startup::run`, which logs it.
    let became_slurm_user = become_slurm_user(&config);
    if config.store.database.url.is_some() {
        startup::run(async {
            became_slurm_user?;
            run_as_leader_or_standby(config).await
        })
    } else {
        let listening = became_slurm_user.and_then(|()| Listening::open(config));
        startup::run(async { listening?.serve().await })
    }
}

/// With PostgreSQL there can be several controllers. While this one stands by, it relays its
/// host's commands to the leader.
async fn run_as_leader_or_standby(config: Config) -> anyhow::Result<()> {
    let contact = config.contact();
    let host = slalom_controller::own_name(&config);
    tokio::select! {
        biased;
        result = slalom_controller::take_turns(config) => result,
        () = slalom_node::run_standby_relay(contact, &host) => Ok(()),
    }
}
