//! `slalom purge-environments`: has the controller drop the stored environments of ended jobs.

use std::ffi::OsString;
use std::ops::ControlFlow;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_options::Table;
use slalom_protocol::calls;

pub fn table() -> Table<()> {
    let summary = "Drops the stored environment of every job that has ended, whatever its age and \
        whichever release stored\n\
        it. Their scripts and history stay, but they can no longer be requeued. A SQLite store is \
        then written\n\
        anew, which needs room for a copy and pauses the scheduler. It is for administrators.";
    let examples = &["slalom purge-environments"];
    Table::plain("purge-environments", summary, examples)
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    table().parse_without_operands(arguments)?;
    // `follow` rather than `call`, since a long history takes longer than MessageTimeout.
    connect::client()?.follow(calls::purge_environments(), ControlFlow::Break)?;
    output::line("Dropped the environments of all ended jobs. Backups still hold them.");
    Ok(0)
}
