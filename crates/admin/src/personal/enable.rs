//! `slalom enable` and `slalom disable`: handing a personal cluster to the user's systemd, and taking it back.

use std::ffi::OsString;

use nix::unistd::geteuid;
use slalom_client::Client;
use slalom_client::personal::launch;
use slalom_client::personal::unit::Unit;
use slalom_client::personal::{LOG_FILE, lock, stopped};
use slalom_client::systemd;
use slalom_config::{Contact, Site};
use slalom_console::{Failure, output};
use slalom_options::Table;
use slalom_protocol::calls;

use crate::logind;
use crate::personal::{self, stop};

pub fn enable_table() -> Table<()> {
    let summary = "Keeps your personal cluster running when you log out, and starts it when the machine boots, so that\n\
        waiting jobs and scrontab need no command from you. It sets up a systemd user unit, and turns on\n\
        lingering for you. Running jobs go on.";
    Table::plain("enable", summary, &["slalom enable"])
}

pub fn disable_table() -> Table<()> {
    let summary = "Undoes `slalom enable`: your personal cluster is again started only by your commands. Running jobs go\n\
        on, and lingering stays as it is.";
    Table::plain("disable", summary, &["slalom disable"])
}

fn failed(error: anyhow::Error) -> Failure {
    Failure::error(format_args!("{error:#}"))
}

fn personal_cluster(site: &Site) -> Result<Client, Failure> {
    match site {
        Site::Cluster(file) => Err(Failure::error("this is not a personal cluster").hint(
            format_args!(
                "{} describes a cluster whose daemons its administrator starts",
                file.display()
            ),
        )),
        Site::Personal(_) => Ok(Client::new(Contact::read(site)?)),
    }
}

pub fn enable(arguments: Vec<OsString>) -> Result<u8, Failure> {
    enable_table().parse_without_operands(arguments)?;
    let (client, program) = (
        personal_cluster(&Site::find(None)?)?,
        std::env::current_exe().map_err(Failure::error)?,
    );
    let (contact, folder) = (client.contact(), &client.contact().state_dir);
    if !systemd::is_running() {
        return Err(Failure::error("systemd is not running on this machine")
            .hint("without it, a personal cluster outlasts your logout anyway")
            .hint(format_args!(
                "to start it at boot, add this with `crontab -e`: @reboot {program:?} sinfo"
            )));
    }
    let text = Unit::text(folder, &program).map_err(failed)?;
    linger()?;
    let made = launch::create_folder(folder);
    made.map_err(|error| {
        Failure::error(format_args!("cannot create {}: {error}", folder.display()))
    })?;
    let unit = Unit::install(folder, &text).map_err(|error| {
        failed(error)
            .hint("it needs your own systemd, which `systemctl --user status` shows; log in afresh if it has none")
    })?;
    stopped::resume(contact)
        .and_then(|()| lock::end_daemon(contact))
        .map_err(failed)?;
    launch::start(contact).map_err(Failure::error)?;
    if !unit.is_active() {
        let (name, log) = (&unit.name, folder.join(LOG_FILE));
        return Err(Failure::error(format_args!(
            "systemd did not start {name}, so the cluster runs without it"
        ))
        .hint(format_args!(
            "see `systemctl --user status {name}` and {}",
            log.display()
        )));
    }
    output::line(format_args!(
        "Your personal cluster now runs as {}, also after logout and reboot.",
        unit.name
    ));
    Ok(0)
}

/// It comes first, because without it systemd would end the unit and all its jobs at logout. It also keeps
/// logind's RemoveIPC from deleting their shared memory.
fn linger() -> Result<(), Failure> {
    if logind::is_lingering() {
        return Ok(());
    }
    let uid = geteuid().to_string();
    systemd::run("loginctl", &["enable-linger", &uid])
        .map(drop)
        .map_err(|error| {
            let user = personal::own_user();
            failed(error).hint(format_args!(
                "nothing was changed; run `sudo loginctl enable-linger {user}`, and try again"
            ))
        })
}

pub fn disable(arguments: Vec<OsString>) -> Result<u8, Failure> {
    disable_table().parse_without_operands(arguments)?;
    let site = Site::find(None)?;
    let hidden = site.hidden_personal();
    let client = personal_cluster(hidden.as_ref().unwrap_or(&site))?;
    let Some(unit) = Unit::find(&client.contact().state_dir) else {
        output::line("Your personal cluster is not enabled.");
        return Ok(0);
    };
    let was_running = client.call_once(calls::ping()).is_ok();
    unit.remove().map_err(failed)?;
    if hidden.is_some() {
        stop::stop(client.contact())?;
    } else if was_running {
        launch::start(client.contact()).map_err(Failure::error)?;
    }
    output::line("Your personal cluster no longer starts at boot.");
    output::hint(
        "lingering is still on; once the present jobs have ended, `loginctl disable-linger` turns it off",
    );
    Ok(0)
}
