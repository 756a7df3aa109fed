//! A user's own cluster: a controller and an agent in one background process, started by the first command.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::unistd::{User, geteuid};
use slalom_config::{Config, Contact, DaemonFiles, short_host_name};
use slalom_controller::Listening;
use slalom_model::Link;
use slalom_node::ForkServer;
use slalom_wire::{Client, Reply, Request};

use super::enable::Unit;
use crate::daemon;
use crate::failure::Failure;

/// The word after `slalom` that runs the background process. It is not for people, so help leaves it out.
pub const DAEMON_COMMAND: &str = "personal-daemon";
pub const LOG_FILE: &str = "slalom.log";
/// Held for as long as the background process lives.
pub const LOCK_FILE: &str = "daemon.lock";
/// A longer log is set aside when the cluster next starts.
const LOG_LIMIT_BYTES: u64 = 8 << 20;
pub const START_WITHIN: Duration = Duration::from_secs(60);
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
    let client = Client::new(contact.clone());
    // If systemd fails to start it, it runs without, or says why it cannot.
    if Unit::find(folder).is_some_and(|unit| unit.start(|| is_up(&client))) {
        return Ok(());
    }
    let (mut child, began) = (spawn(DAEMON_COMMAND, folder)?, Instant::now());
    while began.elapsed() < START_WITHIN {
        if is_up(&client) {
            return Ok(());
        }
        if child.try_wait()?.is_some_and(|status| !status.success()) {
            anyhow::bail!("{}", last_words(folder));
        }
        sleep(LOOK_EVERY);
    }
    anyhow::bail!("it did not come up; see {}", log_path.display())
}

/// Runs `slalom WORD FOLDER`, which logs to that folder.
pub fn spawn(word: &str, folder: &Path) -> std::io::Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0("slalom").arg(word).arg(folder).current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(daemon::append_to(&folder.join(LOG_FILE))?).spawn()
}

/// Whether every node's agent is connected.
pub fn is_up(client: &Client) -> bool {
    let Ok(Reply::Cluster(cluster)) = client.call_once(Request::Cluster) else { return false };
    cluster.nodes.iter().all(|node| node.link == Link::Up)
}

/// Why the background process ended.
pub fn last_words(folder: &Path) -> String {
    let log = String::from_utf8_lossy(&fs::read(folder.join(LOG_FILE)).unwrap_or_default()).into_owned();
    log.lines().last().unwrap_or("it ended without a word").trim_start_matches("slalom: fatal: ").to_owned()
}

pub fn own_user() -> String {
    User::from_uid(geteuid()).ok().flatten().map_or_else(|| geteuid().to_string(), |user| user.name)
}

/// The background process.
pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let [folder] = &arguments[..] else {
        return Err(Failure::error(format_args!("{DAEMON_COMMAND} takes the state folder")));
    };
    let folder = PathBuf::from(folder);
    // Before the lock is taken, so that no supervisor inherits it.
    let forks = leave_the_command()?;
    let host = short_host_name();
    let config = Config::personal(&folder, &host, &own_user(), slalom_node::detect_hardware());
    let Some(_lock) = take_turn(&folder, &config.contact()).map_err(fatal)? else { return Ok(0) };
    let listening = listen(&config)?;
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

fn fatal(error: anyhow::Error) -> Failure {
    Failure::fatal(format_args!("{error:#}"))
}

/// Starts the log, on standard error, and opens the controller.
pub fn listen(config: &Config) -> Result<Listening, Failure> {
    let files = DaemonFiles { log_level: config.controller_files.log_level, ..DaemonFiles::default() };
    daemon::start(&daemon::Options { foreground: true, ..daemon::Options::default() }, &files)?;
    Listening::open(config.clone()).map_err(fatal)
}

/// Lets go of the terminal, and of pipes whose readers would otherwise wait for this process. Then it forks.
pub fn leave_the_command() -> Result<ForkServer, Failure> {
    let _ = nix::unistd::setsid();
    let open = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let inherited: Vec<i32> =
        open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(|fd| *fd > 2).collect();
    inherited.into_iter().for_each(|fd| _ = nix::unistd::close(fd));
    ForkServer::start().map_err(|error| Failure::fatal(format_args!("cannot start the fork server: {error}")))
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
