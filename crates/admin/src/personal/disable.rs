//! `slalom disable`: takes a personal cluster back from the user's systemd.

use std::ffi::OsString;

use slalom_client::personal::launch;
use slalom_client::personal::unit::Unit;
use slalom_config::Site;
use slalom_console::{Failure, output};
use slalom_options::Table;
use slalom_protocol::calls;

use super::{client_if_personal, stop};
use crate::failures::error_with_causes;

pub fn table() -> Table<()> {
    let summary = "Undoes `slalom enable`: your personal cluster is again started only by your \
        commands. Running jobs go\n\
        on, and lingering stays as it is.";
    Table::plain("disable", summary, &["slalom disable"])
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    table().parse_without_operands(arguments)?;
    let site = Site::find(None)?;
    // A personal cluster that no command reaches, because a slurm.conf has appeared since.
    let hidden_site = site.hidden_personal();
    let client = client_if_personal(hidden_site.as_ref().unwrap_or(&site))?;
    let contact = client.contact();
    let Some(unit) = Unit::find(&contact.state_dir) else {
        output::line("Your personal cluster is not enabled.");
        return Ok(0);
    };
    let was_running = client.call_once(calls::ping()).is_ok();
    unit.remove().map_err(error_with_causes)?;
    if hidden_site.is_some() {
        stop::stop_cluster(contact)?;
    } else if was_running {
        launch::start(contact).map_err(Failure::error)?;
    }
    output::line("Your personal cluster no longer starts at boot.");
    output::hint(
        "lingering is still on; once the present jobs have ended, `loginctl disable-linger` turns \
         it off",
    );
    Ok(0)
}
