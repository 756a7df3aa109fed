//! A user's own cluster: a controller and an agent in one background process, started by the first command.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Context;
use nix::unistd::{User, geteuid};
use slalom_config::{Config, Contact, DaemonFiles, short_host_name};
use slalom_controller::Listening;
use slalom_model::Link;
use slalom_node::ForkServer;
use slalom_wire::{Client, Reply, Request};

use crate::daemon;
use crate::failure::Failure;

/// The word after `slalom` that runs the background process. It is not for people, so help leaves it out.
pub const DAEMON_COMMAND: &str = "personal-daemon";
pub const LOG_FILE: &str = "slalom.log";
/// Held for as long as the background process lives.
pub const LOCK_FILE: &str = "daemon.lock";
/// A longer log is set aside when the cluster next starts.
const LOG_LIMIT_BYTES: u64 = 8 << 20;
const START_WITHIN: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(2);

/// Returns once the node can take jobs, whether this call started the cluster or another did.
pub fn start(contact: &Contact) -> Result<(), String> {
    let folder = &contact.state_dir;
    launch(contact).map_err(|error| format!("cannot start the personal cluster in {}: {error:#}", folder.display()))
}

fn launch(contact: &Contact) -> anyhow::Result<()> {
    let (folder, log_path) = (&contact.state_dir, contact.state_dir.join(LOG_FILE));
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    if fs::metadata(&log_path).is_ok_and(|log| log.len() > LOG_LIMIT_BYTES) {
        fs::rename(&log_path, log_path.with_extension("log.old"))?;
    }
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0("slalom").arg(DAEMON_COMMAND).arg(folder).current_dir("/");
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(daemon::append_to(&log_path)?).spawn()?;
    let (client, began) = (Client::new(contact.clone()), Instant::now());
    while began.elapsed() < START_WITHIN {
        if matches!(client.call_once(Request::Cluster), Ok(Reply::Cluster(cluster)) if cluster.nodes.iter().all(|node| node.link == Link::Up))
        {
            return Ok(());
        }
        if child.try_wait()?.is_some_and(|status| !status.success()) {
            let log = String::from_utf8_lossy(&fs::read(&log_path)?).into_owned();
            anyhow::bail!(
                "{}",
                log.lines().last().unwrap_or("it ended without a word").trim_start_matches("slalom: fatal: ")
            );
        }
        sleep(LOOK_EVERY);
    }
    anyhow::bail!("it did not come up; see {}", log_path.display())
}

/// The background process.
pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let [folder] = &arguments[..] else {
        return Err(Failure::error(format_args!("{DAEMON_COMMAND} takes the state folder")));
    };
    let folder = PathBuf::from(folder);
    let fatal = |error: anyhow::Error| Failure::fatal(format_args!("{error:#}"));
    leave_the_command();
    // Before the lock is taken, so that no supervisor inherits it.
    let forks = ForkServer::start().context("cannot start the fork server").map_err(fatal)?;
    let user = User::from_uid(geteuid()).ok().flatten().map_or_else(|| geteuid().to_string(), |user| user.name);
    let host = short_host_name();
    let config = Config::personal(&folder, &host, &user, slalom_node::detect_hardware());
    let Some(_lock) = take_turn(&folder, &config.contact()).map_err(fatal)? else { return Ok(0) };
    let files = DaemonFiles { log_level: config.controller_files.log_level, ..DaemonFiles::default() };
    daemon::start(&daemon::Options { foreground: true, ..daemon::Options::default() }, &files)?;
    let listening = Listening::open(config.clone()).map_err(fatal)?;
    daemon::run(async {
        let agent = async {
            slalom_node::run_agent(config, host, forks).await?;
            // Told to stop, it leaves the last word to the controller.
            std::future::pending().await
        };
        tokio::select! {
            ended = listening.serve() => ended,
            ended = agent => ended,
        }
    })
}

/// Lets go of the terminal, and of pipes whose readers would otherwise wait for this process.
fn leave_the_command() {
    let _ = nix::unistd::setsid();
    let open = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let inherited: Vec<i32> =
        open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(|fd| *fd > 2).collect();
    inherited.into_iter().for_each(|fd| _ = nix::unistd::close(fd));
}

/// `None` if another process serves this folder. One that is only stopping is waited for.
fn take_turn(folder: &Path, contact: &Contact) -> anyhow::Result<Option<File>> {
    let (lock, began) = (daemon::append_to(&folder.join(LOCK_FILE))?, Instant::now());
    while lock.try_lock().is_err() {
        if Client::new(contact.clone()).call_once(Request::Ping).is_ok() {
            return Ok(None);
        }
        anyhow::ensure!(began.elapsed() < START_WITHIN, "another process holds {LOCK_FILE} and does not answer");
        sleep(LOOK_EVERY);
    }
    Ok(Some(lock))
}
