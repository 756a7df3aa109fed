//! `slalom join-file` and `slalom revoke`: letting a host into a cluster, and putting one out.

use std::ffi::OsString;
use std::fs;

use slalom_config::{Contact, Site};
use slalom_wire::{JOIN_FILE, Request};

use crate::failure::Failure;
use crate::options::Table;
use crate::{connect, output};

pub fn join_file_table() -> Table<()> {
    let summary = "Prints the cluster's join file, on the controller's host. Saved as slalom.join beside slurm.conf on\n\
        another host, it is all that slurmd or sackd needs there. Keep it as secret as a munge key.";
    let examples = &["slalom join-file | ssh node1 'umask 077; cat > /etc/slurm/slalom.join'"];
    Table::plain("join-file", summary, examples)
}

pub fn join_file(arguments: Vec<OsString>) -> Result<u8, Failure> {
    join_file_table().parse_without_operands(arguments)?;
    let contact = Contact::read(&Site::find(None)?)?;
    if contact.site.sandbox().is_some() {
        return Err(Failure::error("no other host can join a sandbox"));
    }
    if let Site::Personal(_) = contact.site {
        return Err(Failure::error("a personal cluster has one host").hint("a cluster of several needs a slurm.conf"));
    }
    let path = contact.state_dir.join(JOIN_FILE);
    output::print(fs::read(&path).map_err(|error| {
        Failure::error(format_args!("cannot read {}: {error}", path.display()))
            .hint("run this as root on the controller's host, after slurmctld has started once")
    })?);
    Ok(0)
}

pub fn revoke_table() -> Table<()> {
    let summary = "Cuts off nodes or login hosts at once. Whoever has the join file may then take their names. For a new\n\
        join file, delete slalom.join from StateSaveLocation and restart slurmctld.";
    Table::plain("revoke NAME...", summary, &["slalom revoke node7"])
}

pub fn revoke(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let ((), names) = revoke_table().parse(arguments)?;
    if names.is_empty() {
        return Err(Failure::error("name a node or a login host"));
    }
    let client = connect::client()?;
    for name in names {
        client.call(Request::Revoke(name.to_string_lossy().into_owned()))?;
    }
    Ok(0)
}
