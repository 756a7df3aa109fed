//! `scontrol`: shows and changes jobs, nodes, partitions, reservations and the daemons.
//!
//! It runs one verb from the command line, or many from standard input. Start reading at the table
//! in `verbs.rs`, whose rows lead to the other files. `show/` has all that `scontrol show` prints.
//! `update`, `create` and `delete` take `KEY=VALUE` words (`assignment.rs`): `entity.rs` finds the
//! word that names what to change, and each kind of thing has a table of its keys. The REST API
//! changes things through those same tables.

mod assignment;
mod batch_script;
mod config_file;
mod daemons;
mod entity;
mod job_keys;
mod job_update;
mod jobs;
mod local_node;
mod nodes;
mod options;
mod partitions;
mod ping;
mod reboot;
mod reservations;
mod resize_scripts;
mod show;
mod step_update;
mod token;
mod verbs;

use std::ffi::OsString;

use slalom_client::connect;
use slalom_console::Failure;
use slalom_protocol::calls::Call;

pub use assignment::Assignment;
pub use job_keys::change as job_change;
pub use nodes::node_change;
pub use options::table;
pub use partitions::all_settings as partition_settings;
pub use ping::ControllerStatus;
pub use reservations::{new_reservation, reservation_changes};
pub use verbs::VERBS;

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (mut options, operands) = table().parse(arguments)?;
    if let Some(names) = &options.clusters {
        connect::client_for(Some(names))?;
    }
    let words: Vec<_> = operands
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    match words.split_first() {
        Some((verb, rest)) => verbs::run(&mut options, verb, rest),
        None => Ok(slalom_console::prompt::converse(
            verbs::ends_session,
            |verb, rest| verbs::run(&mut options, verb, rest),
        )),
    }
}

/// Makes a call whose only answer is success. A refusal is printed as `DOING: FAULT`.
fn send(doing: &str, call: Call<()>) -> Result<u8, Failure> {
    match connect::client()?.call(call) {
        Ok(()) => Ok(0),
        Err(refusal) => Err(Failure::refused_bare(doing, &refusal)),
    }
}
