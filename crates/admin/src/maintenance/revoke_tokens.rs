//! `slalom revoke-tokens`: invalidates every token, by replacing the key that signs them.

use std::ffi::OsString;

use slalom_client::connect;
use slalom_console::Failure;
use slalom_options::Table;
use slalom_protocol::calls;

pub fn table() -> Table<()> {
    let summary = "Replaces the key that signs tokens, so that every token from `scontrol token` \
        stops working at once.\n\
        It is for administrators.";
    Table::plain("revoke-tokens", summary, &["slalom revoke-tokens"])
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    table().parse_without_operands(arguments)?;
    connect::client()?.call(calls::replace_token_key())?;
    Ok(0)
}
