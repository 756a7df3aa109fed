//! A sandbox's one background process: the controller, and an agent for every node.

use std::ffi::{CStr, OsString};
use std::path::Path;

use anyhow::Context;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use slalom_config::Config;
use slalom_console::Failure;
use slalom_daemon::startup;
use slalom_node::ForkServer;

use crate::{runtime, single_process};

/// The word after `slalom` that runs it. It is not for people, so help leaves it out.
pub const COMMAND: &str = "serve-sandbox";
/// The name that `ps` shows, and by which the clean-up knows it.
pub(super) const PROCESS_NAME: &CStr = c"slalom-cluster";

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let [folder] = &arguments[..] else {
        let text = format!("{COMMAND} is run by `slalom sandbox`");
        return Err(Failure::error(text));
    };
    let _ = prctl::set_name(PROCESS_NAME);
    // It dies with the keeper, and unblocks the signals that the keeper has blocked.
    prctl::set_pdeathsig(Signal::SIGKILL).map_err(Failure::fatal)?;
    SigSet::empty().thread_set_mask().map_err(Failure::fatal)?;
    let fork_server = single_process::detach_and_start_fork_server(|| {})?;
    let config = Config::load(&Path::new(folder).join("slurm.conf"))?;
    let controller = single_process::start_log_and_controller(&config)?;
    startup::run(async {
        // The agents have a thread of their own, because connecting blocks while the controller's
        // backlog is full.
        let (sender, agents_ended) = tokio::sync::oneshot::channel();
        std::thread::Builder::new()
            .name("agents".into())
            .spawn(move || sender.send(run_agents(config, fork_server)))?;
        tokio::select! {
            result = controller.serve() => result,
            Ok(Err(error)) = agents_ended => Err(error),
        }
    })
}

fn run_agents(config: Config, fork_server: ForkServer) -> anyhow::Result<()> {
    let runtime = runtime::single_threaded().context("cannot start the agents")?;
    runtime.block_on(slalom_node::run_all_agents(config, fork_server))
}
