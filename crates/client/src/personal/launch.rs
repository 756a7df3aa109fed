//! Starts the daemon, waits until it serves, and says why if it does not.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use nix::sys::resource::{Resource, getrlimit};
use slalom_config::DAEMON_COMMAND;
use slalom_config::{Contact, MachineIdentity, has_daemon};
use slalom_console::output;
use slalom_model::Link;
use slalom_protocol::calls;
use slalom_transport::local;

use super::LOG_FILE;
use crate::Client;
use crate::personal::unit::Unit;

pub const START_WITHIN: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// A longer log is set aside when the cluster next starts.
const LOG_LIMIT_BYTES: u64 = 8 << 20;
/// How long a command waits for the node once the controller answers. On a full disk the node
/// cannot register.
const NODE_WITHIN: Duration = Duration::from_secs(3);
/// How many daemons one command starts, if each exits with no complaint or is killed.
const STARTS_LIMIT: u32 = 5;
/// About what a small commit adds to the store's log.
const PROBE_BYTES: usize = 64 << 10;
/// These variables are one command's, and would shape the crontab's times and the store's temporary
/// files for all later ones.
const DROPPED_VARIABLES: [&str; 2] = ["TZ", "TMPDIR"];
/// systemd's variables are meant for one process, and not for the daemons that a command starts.
const SYSTEMD_VARIABLES: [&str; 3] = ["NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC"];

/// Returns once the cluster serves, whether this call started it or another did.
pub fn start(contact: &Contact) -> Result<(), String> {
    let folder = &contact.state_dir;
    launch(contact).map_err(|error| {
        // The daemon's own words would have gone to the full disk.
        let cause = lack_of_space(folder).unwrap_or_else(|| format!("{error:#}"));
        format!(
            "cannot start the personal cluster in {}: {cause}",
            folder.display()
        )
    })
}

fn launch(contact: &Contact) -> anyhow::Result<()> {
    let folder = &contact.state_dir;
    if !folder.exists() {
        create_folder(folder)?;
        mention_earlier_folder(folder);
    }
    slalom_os::visible_gpus::VisibleGpus::save_own(folder)
        .context("cannot note which GPUs are yours")?;
    let log = folder.join(LOG_FILE);
    if fs::metadata(&log).is_ok_and(|log| log.len() > LOG_LIMIT_BYTES) {
        // It fails if another command was quicker.
        let _ = fs::rename(&log, log.with_extension("log.old"));
    }
    let client = Client::new(contact.clone());
    let answers = || client.call_once(calls::ping()).is_ok();
    // If systemd fails to start it, it runs without, or says why it cannot.
    if !Unit::find(folder).is_some_and(|unit| unit.start(answers)) {
        start_until_answered(contact)?;
    }
    let began = Instant::now();
    while !is_up(&client) && began.elapsed() < NODE_WITHIN {
        sleep(POLL_INTERVAL);
    }
    Ok(())
}

fn start_until_answered(contact: &Contact) -> anyhow::Result<()> {
    let folder = &contact.state_dir;
    let client = Client::new(contact.clone());
    let began = Instant::now();
    let mut daemon = spawn_daemon(&own_program()?, folder)?;
    let mut starts = 1;
    while client.call_once(calls::ping()).is_err() {
        if began.elapsed() > START_WITHIN {
            bail!(
                "it did not come up; see {}",
                folder.join(LOG_FILE).display()
            );
        }
        match daemon.try_wait() {
            Ok(None) => {}
            Ok(Some(status)) if status.code().is_some_and(|code| code != 0) => {
                bail!("{}", last_words(folder))
            }
            // It gave way to another daemon.
            _ if has_daemon(folder) && local::connect(contact).is_ok() => {}
            // That one was just exiting, or this one was killed.
            _ if starts < STARTS_LIMIT => {
                daemon = spawn_daemon(&own_program()?, folder)?;
                starts += 1;
            }
            _ => bail!("{}", last_words(folder)),
        }
        sleep(POLL_INTERVAL);
    }
    Ok(())
}

/// Creates the folder and any missing parents, for their owner alone whatever the umask.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    let missing: Vec<&Path> = folder
        .ancestors()
        .take_while(|folder| !folder.exists())
        .collect();
    for folder in missing.into_iter().rev() {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

fn mention_earlier_folder(new: &Path) {
    if let Some(other) = MachineIdentity::of_this_machine().possible_earlier_folder(new) {
        output::hint(format_args!(
            "this is a new personal cluster; if {} holds this machine's queue, from when it had that name, run \
             `slalom stop` and put that folder in place of {}",
            other.display(),
            new.display()
        ));
    }
}

/// The path of this program. After an upgrade, that leads to the new one.
pub fn own_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    let replaced = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
    Ok(replaced.map_or(path.clone(), |path| {
        std::ffi::OsStr::from_bytes(path).into()
    }))
}

/// `slalom WORD FOLDER`, which logs to that folder.
fn background_command(program: &Path, word: &str, folder: &Path) -> io::Result<Command> {
    let log = slalom_os::private_file::append_to(&folder.join(LOG_FILE))?;
    log.set_permissions(Permissions::from_mode(0o600))?;
    let mut command = Command::new(program);
    command
        .arg0("slalom")
        .arg(word)
        .arg(folder)
        .current_dir("/");
    for name in SYSTEMD_VARIABLES {
        command.env_remove(name);
    }
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(log);
    Ok(command)
}

/// Starts a background process for a sandbox, which does inherit from the command that it belongs
/// to.
pub fn spawn(word: &str, folder: &Path) -> io::Result<Child> {
    background_command(&own_program()?, word, folder)?.spawn()
}

/// The daemon serves all later commands, so it keeps as little as it can of the one that happened
/// to start it.
pub fn spawn_daemon(program: &Path, folder: &Path) -> anyhow::Result<Child> {
    let mut command =
        background_command(program, DAEMON_COMMAND, folder).context("cannot open its log")?;
    for name in DROPPED_VARIABLES {
        command.env_remove(name);
    }
    slalom_os::inheritance::reset_on_start(&mut command);
    command
        .spawn()
        .with_context(|| format!("cannot run {}", program.display()))
}

/// Whether every node's agent is connected.
pub fn is_up(client: &Client) -> bool {
    let Ok(cluster) = client.call_once(calls::cluster()) else {
        return false;
    };
    cluster.nodes.iter().all(|node| node.link == Link::Up)
}

/// Why the background process ended: the last line of its log.
pub fn last_words(folder: &Path) -> String {
    let log =
        String::from_utf8_lossy(&fs::read(folder.join(LOG_FILE)).unwrap_or_default()).into_owned();
    log.lines()
        .last()
        .unwrap_or("it ended without a word")
        .trim_start_matches("slalom: fatal: ")
        .to_owned()
}

/// Words for a full disk or a used-up quota, if the folder has either. Only a write shows the
/// second.
pub fn lack_of_space(folder: &Path) -> Option<String> {
    let existing = folder.ancestors().find(|folder| folder.exists())?;
    // A write past the caller's own file size limit would kill it.
    let (size_limit, _) = getrlimit(Resource::RLIMIT_FSIZE).ok()?;
    let bytes = vec![0; PROBE_BYTES.min(size_limit.try_into().unwrap_or(usize::MAX))];
    let written = tempfile::tempfile_in(existing).and_then(|mut probe| probe.write_all(&bytes));
    match written.err()?.kind() {
        io::ErrorKind::StorageFull => Some("its disk is full".to_owned()),
        io::ErrorKind::QuotaExceeded => Some("your quota on its disk is full".to_owned()),
        _ => None,
    }
}
