//! `slalom enable`: has the user's systemd run their personal cluster.

use std::ffi::OsString;

use slalom_client::personal::unit::Unit;
use slalom_client::personal::{LOG_FILE, launch, lock, stopped};
use slalom_client::systemd;
use slalom_config::Site;
use slalom_console::{Failure, output};
use slalom_options::Table;

use super::{client_if_personal, user_name};
use crate::failures::{cannot, error_with_causes};
use crate::logind;

pub fn table() -> Table<()> {
    let summary = "Keeps your personal cluster running when you log out, and starts it when the \
        machine boots, so that\n\
        waiting jobs and scrontab need no command from you. It sets up a systemd user unit, and \
        turns on\n\
        lingering for you. Running jobs go on.";
    Table::plain("enable", summary, &["slalom enable"])
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    table().parse_without_operands(arguments)?;
    let client = client_if_personal(&Site::find(None)?)?;
    let program = std::env::current_exe().map_err(Failure::error)?;
    let contact = client.contact();
    let folder = &contact.state_dir;
    if !systemd::is_running() {
        return Err(Failure::error("systemd is not running on this machine")
            .hint("without it, a personal cluster outlasts your logout anyway")
            .hint(format_args!(
                "to start it at boot, add this with `crontab -e`: @reboot {program:?} sinfo"
            )));
    }

    let unit_text = Unit::text(folder, &program).map_err(error_with_causes)?;
    ensure_lingering()?;
    launch::create_folder(folder).map_err(|error| cannot("create", folder, error))?;
    let unit = Unit::install(folder, &unit_text).map_err(|error| {
        error_with_causes(error).hint(
            "it needs your own systemd, which `systemctl --user status` shows; log in afresh if it \
             has none",
        )
    })?;

    // Replaces the present daemon by one that systemd starts.
    stopped::resume(contact).map_err(error_with_causes)?;
    lock::end_daemon(contact).map_err(error_with_causes)?;
    launch::start(contact).map_err(Failure::error)?;

    let name = &unit.name;
    if !unit.is_active() {
        let log = folder.join(LOG_FILE);
        let text = format!("systemd did not start {name}, so the cluster runs without it");
        let hint = format!("see `systemctl --user status {name}` and {}", log.display());
        return Err(Failure::error(text).hint(hint));
    }
    output::line(format_args!(
        "Your personal cluster now runs as {name}, also after logout and reboot."
    ));
    Ok(0)
}

/// This is the first change to be made, because without lingering systemd would end the unit and
/// all its jobs at logout. It also keeps logind's RemoveIPC from deleting their shared memory.
fn ensure_lingering() -> Result<(), Failure> {
    if logind::is_lingering() {
        return Ok(());
    }
    logind::enable_lingering().map_err(|error| {
        let user = user_name();
        error_with_causes(error).hint(format_args!(
            "nothing was changed; run `sudo loginctl enable-linger {user}`, and try again"
        ))
    })
}
