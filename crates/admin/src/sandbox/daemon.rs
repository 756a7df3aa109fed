//! A sandbox's one background process: the controller, and an agent for every node.

use std::ffi::{CStr, OsString};
use std::path::Path;

use anyhow::Context;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use slalom_config::Config;
use slalom_console::Failure;
use slalom_daemon::startup;

use crate::personal;

/// The word after `slalom` that runs it. It is not for people, so help leaves it out.
pub const COMMAND: &str = "serve-sandbox";
/// As `ps` shows it.
pub const NAME: &CStr = c"slalom-cluster";

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let [folder] = &arguments[..] else {
        return Err(Failure::error(format_args!(
            "{COMMAND} is run by `slalom sandbox`"
        )));
    };
    let _ = prctl::set_name(NAME);
    prctl::set_pdeathsig(Signal::SIGKILL)
        .and(SigSet::empty().thread_set_mask())
        .map_err(Failure::fatal)?;
    let forks = personal::leave_the_command(|| {})?;
    let config = Config::load(&Path::new(folder).join("slurm.conf"))?;
    let listening = personal::listen(&config)?;
    startup::run(async {
        // They have a thread of their own because connecting blocks while the controller's backlog is full.
        let (report, failure) = tokio::sync::oneshot::channel();
        std::thread::Builder::new()
            .name("agents".into())
            .spawn(move || {
                let runtime = tokio::runtime::Builder::new_current_thread()
                    .enable_all()
                    .build();
                let ran = runtime.context("cannot start the agents");
                report.send(ran.and_then(|runtime| {
                    runtime.block_on(slalom_node::run_all_agents(config, forks))
                }))
            })?;
        tokio::select! {
            ended = listening.serve() => ended,
            Ok(Err(error)) = failure => Err(error),
        }
    })
}
