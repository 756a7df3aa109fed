//! The marks that `slalom stop` leaves in a personal cluster's state folder.
//!
//! While jobs run, the cluster is only *stopping*: a daemon serves them, starts no other job, and
//! exits after the last. An empty file says whether it is stopping or stopped, so that this
//! outlasts a daemon that is killed, and a waiting command does not undo it.

use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use slalom_config::Contact;

use super::lock;

pub const STOPPING_FILE: &str = "stopping";
const STOPPED_FILE: &str = "stopped";

/// A reboot ends a stop, so that systemd then starts the queue.
pub fn is_stopping(folder: &Path) -> bool {
    let Ok(written_at) = fs::metadata(folder.join(STOPPING_FILE)).and_then(|file| file.modified())
    else {
        return false;
    };
    written_at
        >= UNIX_EPOCH + Duration::from_secs(slalom_os::clock::booted_at().seconds().unsigned_abs())
}

pub fn is_stopped(folder: &Path) -> bool {
    folder.join(STOPPED_FILE).exists()
}

/// Removes the mark. A daemon calls it as it starts.
pub fn forget_stopped(folder: &Path) {
    let _ = fs::remove_file(folder.join(STOPPED_FILE));
}

/// Lets the queue go on. A stopping daemon is ended, so that the next is a usual one, and of the
/// newest program.
pub fn resume(contact: &Contact) -> anyhow::Result<()> {
    match fs::remove_file(contact.state_dir.join(STOPPING_FILE)) {
        Ok(()) => lock::end_daemon(contact),
        // Another command was quicker.
        Err(_) => Ok(()),
    }
}

/// Turns a stopping cluster into a stopped one.
pub fn note_stopped(folder: &Path) {
    let _ = fs::rename(folder.join(STOPPING_FILE), folder.join(STOPPED_FILE));
}
