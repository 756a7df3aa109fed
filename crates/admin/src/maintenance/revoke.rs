//! `slalom revoke`: withdraws the certificates of nodes or login hosts.

use std::ffi::OsString;

use slalom_client::connect;
use slalom_console::Failure;
use slalom_options::Table;
use slalom_protocol::calls;

pub fn table() -> Table<()> {
    let summary = "Cuts off nodes or login hosts at once. They can join again with a join file. To \
        replace all\n\
        join files, delete slalom.join from StateSaveLocation and restart slurmctld.";
    Table::plain("revoke NAME...", summary, &["slalom revoke node7"])
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let ((), names) = table().parse(arguments)?;
    if names.is_empty() {
        return Err(Failure::error("name a node or a login host"));
    }
    let client = connect::client()?;
    for name in names {
        client.call(calls::revoke(name.to_string_lossy().into_owned()))?;
    }
    Ok(0)
}
