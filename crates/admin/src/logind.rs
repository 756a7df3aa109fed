//! systemd-logind's RemoveIPC, which deletes a user's shared memory and semaphores when their last
//! session ends.
//!
//! A job is not a session. So a logout also deletes those of the user's running jobs, which breaks
//! PyTorch's data loaders, for one. On a shared machine `slalom init` turns RemoveIPC off. For a
//! single user lingering is enough, since logind then never considers that user logged out.

use nix::unistd::geteuid;
use slalom_client::systemd::{self, Systemd};

pub const DROP_IN_FILE: &str = "/etc/systemd/logind.conf.d/slalom.conf";
pub const DROP_IN_TEXT: &str = "\
# Written by `slalom init`. Otherwise a logout deletes the shared memory of that user's running jobs.
[Login]
RemoveIPC=no
";

/// The running logind's RemoveIPC setting. `None` if there is no logind to ask.
pub fn removes_ipc() -> Option<bool> {
    if !systemd::is_running() {
        return None;
    }
    // Given no user, `show-user` shows logind's own properties.
    let arguments = ["show-user", "--property=RemoveIPC", "--value"];
    let answer = systemd::run("loginctl", &arguments).ok()?;
    match answer.as_str() {
        "yes" => Some(true),
        "no" => Some(false),
        _ => None,
    }
}

/// Whether lingering is on for the calling user.
pub fn is_lingering() -> bool {
    let uid = geteuid().to_string();
    let arguments = ["show-user", "--property=Linger", "--value", &uid];
    systemd::run("loginctl", &arguments).is_ok_and(|answer| answer == "yes")
}

/// Turns lingering on for the calling user.
pub fn enable_lingering() -> anyhow::Result<()> {
    systemd::run("loginctl", &["enable-linger", &geteuid().to_string()])?;
    Ok(())
}

/// Has logind read its configuration again, if it is running.
///
/// This sends SIGHUP, because older versions have no `systemctl reload`, and a restart can end
/// graphical sessions.
pub fn reload() -> anyhow::Result<()> {
    if !Systemd::System.is_active("systemd-logind") {
        return Ok(());
    }
    Systemd::System.control(&["kill", "--signal=HUP", "systemd-logind"])
}
