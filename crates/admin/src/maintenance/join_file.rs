//! `slalom join-file`: prints the secret with which another host gets its certificate.

use std::ffi::OsString;
use std::fs;

use slalom_config::{Contact, Mode, Site};
use slalom_console::{Failure, output};
use slalom_options::Table;
use slalom_transport::{JOIN_FILE, join_file_text_for};

use crate::failures::cannot;

pub fn table() -> Table<()> {
    let summary = "Prints a join file, on the controller's host. Saved as slalom.join beside \
        slurm.conf on another host,\n\
        it is all that slurmd or sackd needs there. Keep it as secret as a munge key.\n\
        Without HOST it admits any compute node. A login host, and a node that is one of \
        AdminHosts, needs\n\
        one for its own short host name, which admits no other host.";
    let examples = &[
        "slalom join-file | ssh node1 'umask 077; cat > /etc/slurm/slalom.join'",
        "slalom join-file login | ssh login slalom init --join head --login",
    ];
    Table::plain("join-file [HOST]", summary, examples)
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let ((), hosts) = table().parse(arguments)?;
    if hosts.len() > 1 {
        return Err(Failure::error(
            "a join file is for one host, or for all compute nodes",
        ));
    }
    let contact = Contact::read(&Site::find(None)?)?;
    match contact.site.mode() {
        Mode::Cluster => {}
        Mode::Sandbox => return Err(Failure::error("no other host can join a sandbox")),
        Mode::Personal => {
            return Err(Failure::error("a personal cluster has one host")
                .hint("a cluster of several needs a slurm.conf"));
        }
    }
    let path = contact.state_dir.join(JOIN_FILE);
    let text = match hosts.first() {
        Some(host) => join_file_text_for(&host.to_string_lossy(), &contact.state_dir),
        None => fs::read_to_string(&path),
    };
    let text = text.map_err(|error| {
        cannot("read", &path, error)
            .hint("run this as root on the controller's host, after slurmctld has started once")
    })?;
    output::print(text);
    Ok(0)
}
