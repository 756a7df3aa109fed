//! systemd-logind's RemoveIPC, which deletes a user's shared memory and semaphores when their last session ends.
//!
//! A job is no session. So a logout takes those of running jobs away too, and PyTorch's data loaders, for one, then fail.
//! A shared machine turns it off. For one user lingering is enough, since logind then never takes them to have left.

use nix::unistd::geteuid;
use slalom_client::systemd::{self, Systemd};

pub const DROP_IN_FILE: &str = "/etc/systemd/logind.conf.d/slalom.conf";
pub const DROP_IN: &str = "\
# Written by `slalom init`. Otherwise a logout deletes the shared memory of that user's running jobs.
[Login]
RemoveIPC=no
";

/// As the running logind has it. `None` if there is none to ask.
pub fn removes_ipc() -> Option<bool> {
    if !systemd::is_running() {
        return None;
    }
    // With no user it shows logind's own properties.
    match systemd::run(
        "loginctl",
        &["show-user", "--property=RemoveIPC", "--value"],
    )
    .ok()?
    .as_str()
    {
        "yes" => Some(true),
        "no" => Some(false),
        _ => None,
    }
}

pub fn is_lingering() -> bool {
    let answer = systemd::run(
        "loginctl",
        &[
            "show-user",
            "--property=Linger",
            "--value",
            &geteuid().to_string(),
        ],
    );
    answer.is_ok_and(|answer| answer == "yes")
}

/// Has logind read its configuration again, if it is running. Older ones have no `systemctl reload`, and a restart can
/// end graphical sessions.
pub fn reload() -> anyhow::Result<()> {
    if !Systemd::System.is_active("systemd-logind") {
        return Ok(());
    }
    Systemd::System.control(&["kill", "--signal=HUP", "systemd-logind"])
}
