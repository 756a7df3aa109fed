//! `slurmctld`: the controller of a cluster that has a slurm.conf.

use std::ffi::{CString, OsString};
use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, chown};

use anyhow::Context;
use nix::unistd::{User, geteuid, initgroups, setgid, setuid};
use slalom_config::{Config, Site};
use slalom_console::Failure;
use slalom_controller::Listening;
use slalom_daemon::startup;
use slalom_options::daemon::{self, Options};
use slalom_options::{Operands, Table, Takes, advisory, refused};

pub fn table() -> Table<Options> {
    let mut rows = daemon::rows();
    rows.extend([
        advisory(
            "recover",
            Takes::Nothing,
            "jobs and nodes' states are always recovered",
        )
        .short('r'),
        advisory(
            "recover-all",
            Takes::Nothing,
            "partitions are recovered unless slurm.conf has changed them",
        )
        .short('R'),
        advisory(
            "ignore-state-errors",
            Takes::Nothing,
            "a damaged store is never silently emptied",
        )
        .short('i'),
        advisory("background", Takes::Nothing, "it is the default").short('d'),
        refused(
            "clear-state",
            Takes::Nothing,
            "to start afresh, move slalom.db* out of StateSaveLocation",
        )
        .short('c'),
        refused(
            "nice",
            Takes::Required("VALUE"),
            "start the daemon with nice(1)",
        )
        .short('n'),
    ]);
    Table {
        usage: "[OPTIONS]",
        summary: "Runs a cluster's controller, which keeps the queue and the history and decides what runs where.",
        examples: &["slurmctld -D -f /etc/slurm/slurm.conf"],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let options = table().parse_without_operands(arguments)?;
    let Site::Cluster(path) = Site::find(options.conf.as_deref())? else {
        return Err(Failure::fatal("Unable to process configuration file")
            .hint("there is no slurm.conf; name one with -f. A personal cluster needs none, and starts with its first command"));
    };
    let config = Config::load(&path)?;
    startup::start(
        &options.files(&config.controller_files),
        options.verbosity,
        options.foreground,
    )?;
    startup::follow_log_level(&config, |config| config.controller_files.log_level);
    config
        .warnings()
        .iter()
        .for_each(|warning| tracing::warn!("{warning}"));
    let became = become_slurm_user(&config);
    if config.store.database.url.is_none() {
        let listening = became.and_then(|()| Listening::open(config));
        return startup::run(async { listening?.serve().await });
    }
    startup::run(async {
        became?;
        let (contact, host) = (config.contact(), slalom_controller::own_name(&config));
        tokio::select! {
            biased;
            ended = slalom_controller::take_turns(config) => ended,
            () = slalom_node::run_standby_relay(contact, &host) => Ok(()),
        }
    })
}

/// Makes the state folder. Gives SlurmUser, if this is root and that is someone else.
pub fn prepare_state_folder(config: &Config) -> anyhow::Result<Option<User>> {
    let (folder, name) = (&config.state_dir, &config.slurm_user);
    let is_new = !folder.exists();
    DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    if !geteuid().is_root() {
        return Ok(None);
    }
    let user = User::from_name(name)?
        .with_context(|| format!("SlurmUser is {name:?}, and there is no such user"))?;
    if is_new {
        chown(folder, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
    }
    Ok(Some(user).filter(|user| !user.uid.is_root()))
}

fn become_slurm_user(config: &Config) -> anyhow::Result<()> {
    if let Some(user) = prepare_state_folder(config)? {
        let name = &user.name;
        if let Err(error) = slalom_daemon::log_file::give_to(user.uid.as_raw()) {
            tracing::warn!("cannot give the log to {name}: {error}");
        }
        initgroups(&CString::new(name.as_str())?, user.gid)?;
        setgid(user.gid)
            .and_then(|()| setuid(user.uid))
            .with_context(|| format!("cannot become {name}"))?;
    }
    Ok(())
}
