//! The daemon's main.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use anyhow::Context;
use slalom_client::personal::unit::Unit;
use slalom_client::personal::{launch, lock, stopped};
use slalom_config::DAEMON_COMMAND;
use slalom_config::{
    Config, Contact, DaemonFiles, MachineIdentity, Site, has_daemon, short_host_name,
};
use slalom_console::Failure;
use slalom_controller::Listening;
use slalom_daemon::service_manager;
use slalom_daemon::startup;
use slalom_model::Hardware;
use slalom_node::{AgentOptions, ForkServer};

use super::{node_name, own_user, stop};

/// How long the fork server leaves it to commands to start the next daemon, since theirs may be less restricted.
const REVIVE_AFTER: Duration = Duration::from_secs(2);

/// The configuration of the personal cluster in that folder.
pub fn config(folder: &Path, hardware: Hardware) -> Config {
    let mut config = Config::personal(folder, &node_name::last_used(folder), &own_user(), hardware);
    let host = short_host_name();
    config.controllers[0].name.clone_from(&host);
    config.nodes[0].host = host;
    config
}

pub(super) fn spool_folder(folder: &Path) -> PathBuf {
    Config::personal(folder, "", "", Hardware::default())
        .agent
        .spool_dir
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let [folder] = &arguments[..] else {
        return Err(Failure::error(format_args!(
            "{DAEMON_COMMAND} takes the state folder"
        )));
    };
    let folder = PathBuf::from(folder);
    // Before the lock is taken, so that no supervisor inherits it.
    let forks = leave_the_command(|| revive(&folder))?;
    let noted = MachineIdentity::of_this_machine().claim(&folder);
    noted
        .with_context(|| format!("cannot write in {}", folder.display()))
        .map_err(fatal)?;
    let contact = Contact::read(&Site::Personal(folder.clone()))?;
    let Some(_lock) = lock::acquire(&contact).map_err(fatal)? else {
        // Another daemon serves. systemd would take an exit before this for a failure, and start this one again.
        service_manager::say_ready();
        return Ok(0);
    };
    let is_stopping = stopped::is_stopping(&folder);
    stopped::forget_stopped(&folder);
    let hardware = slalom_node::hardware_without_gpus();
    node_name::follow_host(&folder, &hardware);
    let mut config = config(&folder, hardware);
    // Commands are answered before the agent has reported, and must not be refused GPUs or promised other people's.
    config.nodes[0].hardware = Hardware {
        gpu_status: None,
        ..slalom_node::inspect_node(&config, &config.nodes[0])
    };
    config.policy.starts_jobs = !is_stopping;
    let listening = listen(&config)?;
    startup::run(async {
        let agent = async {
            let node = config.nodes[0].name.clone();
            let options = AgentOptions {
                commands: crate::catalog::names().collect(),
                ..AgentOptions::default()
            };
            slalom_node::run_agent(config, node, forks, options).await?;
            // Told to stop, it leaves the last word to the controller.
            std::future::pending().await
        };
        let last_job =
            async { slalom_daemon::pool::run(move || stop::await_last_job(&contact)).await };
        tokio::select! {
            ended = listening.serve() => ended,
            ended = agent => ended,
            ended = last_job, if is_stopping => Ok(ended?),
        }
    })
}

/// In the fork server, once the daemon has gone. Running jobs need another for their time limits and their steps.
/// Under systemd that is for systemd to decide.
fn revive(folder: &Path) {
    let is_needed =
        || Unit::find(folder).is_none() && slalom_node::has_running_steps(&spool_folder(folder));
    if !is_needed() {
        return;
    }
    sleep(REVIVE_AFTER);
    if is_needed()
        && !has_daemon(folder)
        && let Ok(program) = launch::own_program()
    {
        let _ = launch::spawn_daemon(&program, folder);
    }
}

fn fatal(error: anyhow::Error) -> Failure {
    Failure::fatal(format_args!("{error:#}"))
}

/// Starts the log, on standard error, and opens the controller.
pub fn listen(config: &Config) -> Result<Listening, Failure> {
    let files = DaemonFiles {
        log_level: config.controller_files.log_level,
        ..DaemonFiles::default()
    };
    startup::start(&files, 0, true)?;
    Listening::open(config.clone()).map_err(fatal)
}

/// Lets go of the terminal, and of pipes whose readers would otherwise wait for this process. Then it starts
/// the fork server, which calls `after_agent` once this process has gone.
pub fn leave_the_command(after_agent: impl FnOnce()) -> Result<ForkServer, Failure> {
    let _ = nix::unistd::setsid();
    let open = fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    let inherited: Vec<i32> = open
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|fd| *fd > 2)
        .collect();
    inherited
        .into_iter()
        .for_each(|fd| _ = nix::unistd::close(fd));
    ForkServer::start_then(after_agent)
        .map_err(|error| Failure::fatal(format_args!("cannot start the fork server: {error}")))
}
