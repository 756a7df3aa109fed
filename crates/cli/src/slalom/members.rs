//! `slalom join-file` and `slalom revoke`: letting a host into a cluster, and putting one out.

use std::ffi::OsString;
use std::fs;

use slalom_config::{Contact, Site};
use slalom_wire::{JOIN_FILE, Request};

use crate::failure::Failure;
use crate::options::{Operands, Table, standard};
use crate::{connect, output};

fn table(usage: &'static str, summary: &'static str, examples: &'static [&'static str]) -> Table<()> {
    Table { usage, summary, examples, operands: Operands::Mixed, misuse_status: 1, rows: standard(true).into() }
}

pub fn join_file(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let summary = "Prints the cluster's join file, on the controller's host. Saved as slalom.join beside slurm.conf on\n\
        another host, it is all that slurmd or sackd needs there. Keep it as secret as a munge key.";
    let examples = &["slalom join-file | ssh node1 'umask 077; cat > /etc/slurm/slalom.join'"];
    table("join-file", summary, examples).parse_without_operands(arguments)?;
    let contact = Contact::read(&Site::find(None)?)?;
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

pub fn revoke(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let summary = "Cuts off nodes or login hosts at once. Whoever has the join file may then take their names. For a new\n\
        join file, delete slalom.join from StateSaveLocation and restart slurmctld.";
    let ((), names) = table("revoke NAME...", summary, &["slalom revoke node7"]).parse(arguments)?;
    if names.is_empty() {
        return Err(Failure::error("name a node or a login host"));
    }
    let client = connect::client()?;
    for name in names {
        client.call(Request::Revoke(name.to_string_lossy().into_owned()))?;
    }
    Ok(0)
}
