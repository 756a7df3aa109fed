//! `slalom join-file` and `slalom revoke`: letting a host into a cluster, and putting one out.

use std::ffi::OsString;
use std::fs;

use slalom_client::connect;
use slalom_config::{Contact, Site};
use slalom_console::{Failure, output};
use slalom_options::Table;
use slalom_protocol::calls;
use slalom_transport::{JOIN_FILE, join_file_text_for};

pub fn join_file_table() -> Table<()> {
    let summary = "Prints a join file, on the controller's host. Saved as slalom.join beside slurm.conf on another host,\n\
        it is all that slurmd or sackd needs there. Keep it as secret as a munge key.\n\
        Without HOST it admits any compute node. A login host, and a node that is one of AdminHosts, needs\n\
        one for its own short host name, which admits no other host.";
    let examples = &[
        "slalom join-file | ssh node1 'umask 077; cat > /etc/slurm/slalom.join'",
        "slalom join-file login | ssh login slalom init --join head --login",
    ];
    Table::plain("join-file [HOST]", summary, examples)
}

pub fn join_file(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let ((), hosts) = join_file_table().parse(arguments)?;
    if hosts.len() > 1 {
        return Err(Failure::error(
            "a join file is for one host, or for all compute nodes",
        ));
    }
    let contact = Contact::read(&Site::find(None)?)?;
    if contact.site.sandbox().is_some() {
        return Err(Failure::error("no other host can join a sandbox"));
    }
    if let Site::Personal(_) = contact.site {
        return Err(Failure::error("a personal cluster has one host")
            .hint("a cluster of several needs a slurm.conf"));
    }
    let path = contact.state_dir.join(JOIN_FILE);
    let text = match hosts.first() {
        Some(host) => join_file_text_for(&host.to_string_lossy(), &contact.state_dir),
        None => fs::read_to_string(&path),
    };
    output::print(text.map_err(|error| {
        Failure::error(format_args!("cannot read {}: {error}", path.display()))
            .hint("run this as root on the controller's host, after slurmctld has started once")
    })?);
    Ok(0)
}

pub fn revoke_table() -> Table<()> {
    let summary = "Cuts off nodes or login hosts at once. They can join again with a join file. To replace all\n\
        join files, delete slalom.join from StateSaveLocation and restart slurmctld.";
    Table::plain("revoke NAME...", summary, &["slalom revoke node7"])
}

pub fn revoke(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let ((), names) = revoke_table().parse(arguments)?;
    if names.is_empty() {
        return Err(Failure::error("name a node or a login host"));
    }
    let client = connect::client()?;
    for name in names {
        client.call(calls::revoke(name.to_string_lossy().into_owned()))?;
    }
    Ok(0)
}
