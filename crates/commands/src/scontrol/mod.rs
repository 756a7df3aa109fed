//! scontrol: one verb from the command line, or many from standard input.

mod assignment;
mod batch_script;
mod daemons;
mod entity;
mod job_keys;
mod jobs;
mod nodes;
mod options;
mod partitions;
mod reservations;
mod show;
mod token;
mod verbs;

use std::ffi::OsString;

use slalom_client::connect;
use slalom_console::Failure;
use slalom_protocol::calls::Call;

pub use assignment::Assignment;
pub use daemons::Standing;
pub use job_keys::change as job_change;
pub use nodes::change as node_change;
pub use options::table;
pub use reservations::{changes as reservation_changes, of_new as new_reservation};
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

/// Sends a request that has no answer but success. A refusal reads `DOING: FAULT`.
fn order(doing: &str, call: Call<()>) -> Result<u8, Failure> {
    match connect::client()?.call(call) {
        Ok(()) => Ok(0),
        Err(refusal) => Err(Failure::refused_bare(doing, &refusal)),
    }
}
