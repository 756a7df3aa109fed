//! The main of a personal cluster's daemon, which runs the controller and the one node's agent.

use std::ffi::OsString;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Context;
use slalom_client::personal::unit::Unit;
use slalom_client::personal::{launch, lock, stopped};
use slalom_config::{Config, Contact, DAEMON_COMMAND, MachineIdentity, Site, has_daemon};
use slalom_console::Failure;
use slalom_daemon::{pool, service_manager, startup};
use slalom_model::Hardware;
use slalom_node::{AgentOptions, ForkServer};

use super::{has_running_steps, node_name, stop};
use crate::failures::fatal_with_causes;
use crate::{catalog, single_process};

/// How long the fork server waits before it restarts the daemon. A command's daemon is preferred,
/// since it may inherit fewer restrictions.
const RESTART_DELAY: Duration = Duration::from_secs(2);

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let [state_folder] = &arguments[..] else {
        let text = format!("{DAEMON_COMMAND} takes the state folder");
        return Err(Failure::error(text));
    };
    let state_folder = Path::new(state_folder);
    // The fork server starts before the lock is taken, so that no supervisor inherits the lock.
    let fork_server =
        single_process::detach_and_start_fork_server(|| restart_for_running_jobs(state_folder))?;
    MachineIdentity::of_this_machine()
        .claim(state_folder)
        .with_context(|| format!("cannot write in {}", state_folder.display()))
        .map_err(fatal_with_causes)?;
    let contact = Contact::read(&Site::Personal(state_folder.to_owned()))?;
    let Some(_lock) = lock::acquire(&contact).map_err(fatal_with_causes)? else {
        // Another daemon is serving. Without "ready", systemd would take this exit for a failure,
        // and start this one again.
        service_manager::say_ready();
        return Ok(0);
    };

    let is_stopping = stopped::is_stopping(state_folder);
    stopped::forget_stopped(state_folder);
    let mut config = config_for_this_machine(state_folder);
    config.policy.starts_jobs = !is_stopping;
    let controller = single_process::start_log_and_controller(&config)?;
    startup::run(async {
        let last_job_ended = async { pool::run(move || stop::await_last_job(&contact)).await };
        tokio::select! {
            result = controller.serve() => result,
            result = run_agent(config, fork_server) => result,
            result = last_job_ended, if is_stopping => Ok(result?),
        }
    })
}

/// The cluster's configuration, with the hardware that this machine has now.
fn config_for_this_machine(state_folder: &Path) -> Config {
    let hardware = slalom_node::hardware_without_gpus();
    node_name::rename_after_host(state_folder, &hardware);
    let mut config = super::config(state_folder, hardware);
    // The GPUs are found here already, because commands are answered before the agent has reported.
    // They must not be refused GPUs, nor promised other people's.
    config.nodes[0].hardware = Hardware {
        gpu_status: None,
        ..slalom_node::inspect_node(&config, &config.nodes[0])
    };
    config
}

/// Returns only with an error. When the daemon is told to stop, the controller's end is the one
/// that ends the process.
async fn run_agent(config: Config, fork_server: ForkServer) -> anyhow::Result<()> {
    let node_name = config.nodes[0].name.clone();
    let options = AgentOptions {
        commands: catalog::program_names().collect(),
        ..AgentOptions::default()
    };
    slalom_node::run_agent(config, node_name, fork_server, options).await?;
    std::future::pending().await
}

/// Runs in the fork server once the daemon has exited, and starts another if jobs are running.
/// They need one for their time limits and their steps. Under systemd that is left to systemd.
fn restart_for_running_jobs(state_folder: &Path) {
    let is_needed = || Unit::find(state_folder).is_none() && has_running_steps(state_folder);
    if !is_needed() {
        return;
    }
    sleep(RESTART_DELAY);
    if is_needed()
        && !has_daemon(state_folder)
        && let Ok(program) = launch::own_program()
    {
        let _ = launch::spawn_daemon(&program, state_folder);
    }
}
