//! Keeps a state folder to one daemon, also when a cleaner has deleted the lock or the socket.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use slalom_config::{Contact, DAEMON_LOCK_FILE, folder_served_by, has_daemon};
use slalom_os::open_files::open_files_in;
use slalom_os::private_file::append_to;
use slalom_os::processes::Process;
use slalom_protocol::calls;
use slalom_transport::local::PERSONAL_SOCKET;

use crate::Client;

const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// How long a daemon gets to exit after each signal.
const EXIT_WITHIN: Duration = Duration::from_secs(5);
/// How long the lock's holder may take to answer. It is below the time that a command waits for the
/// start.
const ANSWER_WITHIN: Duration = Duration::from_secs(45);
/// A daemon that holds the lock for this long with no socket file has lost it.
const SOCKET_WITHIN: Duration = Duration::from_millis(500);

/// Takes the lock for this daemon. `None` if another serves the folder. One that is starting or
/// exiting is waited for, and one that no command can reach is ended.
pub fn acquire(contact: &Contact) -> anyhow::Result<Option<File>> {
    let folder = &contact.state_dir;
    let path = folder.join(DAEMON_LOCK_FILE);
    let mut lock = append_to(&path).with_context(|| format!("cannot open {}", path.display()))?;
    let began = Instant::now();
    while lock.try_lock().is_err() {
        if Client::new(contact.clone())
            .call_once(calls::ping())
            .is_ok()
        {
            return Ok(None);
        }
        end_daemon_without_socket(folder)?;
        if began.elapsed() > ANSWER_WITHIN {
            bail!(
                "another process holds {} and does not answer",
                path.display()
            );
        }
        sleep(POLL_INTERVAL);
    }
    // It stands for the socket while the store is opened, so that this daemon is not taken for one
    // that lost its own.
    let _ = File::create_new(folder.join(PERSONAL_SOCKET));
    // Any other holder has a lock file that was deleted.
    end_holders(folder)?;
    let _ = lock
        .set_len(0)
        .and_then(|()| lock.write_all(format!("{}\n", Pid::this()).as_bytes()));
    Ok(Some(lock))
}

/// The daemon that last took the lock. It may be gone, and its number another process's.
pub fn last_holder(folder: &Path) -> Option<Pid> {
    let pid = fs::read_to_string(folder.join(DAEMON_LOCK_FILE))
        .ok()?
        .trim()
        .parse()
        .ok()?;
    (pid > 0).then(|| Pid::from_raw(pid))
}

/// The other daemons that hold the folder's lock, or one that has been deleted from it.
pub fn holders(folder: &Path) -> Vec<Pid> {
    let open = open_files_in(folder, |pid| {
        pid != Pid::this() && folder_served_by(pid.as_raw()).is_some()
    });
    let locks = open
        .into_iter()
        .filter(|file| file.path.ends_with(DAEMON_LOCK_FILE) && file.is_locked());
    locks.map(|file| file.holder).collect()
}

/// Ends a daemon whose socket file was deleted, since no command can reach it.
pub fn end_daemon_without_socket(folder: &Path) -> anyhow::Result<()> {
    let has_socket = || folder.join(PERSONAL_SOCKET).exists();
    if has_socket() {
        return Ok(());
    }
    let daemons = holders(folder);
    let began = Instant::now();
    while !daemons.is_empty() && !has_socket() {
        if began.elapsed() > SOCKET_WITHIN {
            return daemons.into_iter().try_for_each(end);
        }
        sleep(POLL_INTERVAL);
    }
    Ok(())
}

/// Returns once the folder's daemon, if it has one, has exited. Running jobs go on.
pub fn end_daemon(contact: &Contact) -> anyhow::Result<()> {
    let folder = &contact.state_dir;
    if end_holders(folder)? > 0 || !has_daemon(folder) {
        return Ok(());
    }
    // The daemon is out of sight, as from inside a container.
    let _ = Client::new(contact.clone()).call_once(calls::shut_down(true));
    if !wait_until(|| !has_daemon(folder)) {
        bail!(
            "another process holds {} and does not answer",
            folder.join(DAEMON_LOCK_FILE).display()
        );
    }
    Ok(())
}

/// Gives how many there were.
fn end_holders(folder: &Path) -> anyhow::Result<usize> {
    let daemons = holders(folder);
    daemons.iter().copied().try_for_each(end)?;
    Ok(daemons.len())
}

/// Ends the daemon and waits for it. All that it has acknowledged is on disk, so even KILL loses
/// nothing.
pub fn end(daemon: Pid) -> anyhow::Result<()> {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let _ = kill(daemon, signal);
        let _ = kill(daemon, Signal::SIGCONT);
        if wait_until(|| Process::read(daemon).is_none_or(|process| process.is_zombie)) {
            return Ok(());
        }
    }
    bail!("its daemon, process {daemon}, does not exit")
}

/// Whether it came about within [`EXIT_WITHIN`].
fn wait_until(is_met: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    while !is_met() {
        if began.elapsed() > EXIT_WITHIN {
            return false;
        }
        sleep(POLL_INTERVAL);
    }
    true
}
