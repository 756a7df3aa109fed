//! `slalom init`: makes this machine a cluster that all its users share, or a member of another
//! machine's cluster.
//!
//! `create` and `join` are those two cases; start reading at either. Each works out which files to
//! write and which daemons to run, and hands that to an `Installation`, which changes nothing until
//! every check has passed. `first_configuration` has the text of a new cluster's slurm.conf,
//! `service` the daemons' systemd units, and `program` the checks on where this binary lies.

mod create;
mod first_configuration;
mod installation;
mod join;
mod program;
mod service;

use std::ffi::OsString;

use slalom_console::Failure;
use slalom_options::{Given, Operands, Table, flag, set, standard, valued};

pub use self::service::Service;

pub const CONFIG_FOLDER: &str = "/etc/slurm";
/// Where a daemon with `--conf-server` keeps the copy that it fetches.
pub const FETCHED_SLURM_CONF: &str = "/run/slurm/conf/slurm.conf";

#[derive(Default)]
pub struct Options {
    name: Option<String>,
    address: Option<String>,
    no_cgroups: bool,
    print: bool,
    /// The controller to join.
    join: Option<String>,
    is_login: bool,
    force: bool,
}

#[rustfmt::skip]
pub fn table() -> Table<Options> {
    let mut rows = vec![
        valued("name", "NAME", "the cluster's name, if not this host's",
            |options: &mut Options, given| set(&mut options.name, Some(word(given, "-_")?))),
        valued("address", "ADDRESS", "where other hosts reach this one, if not at its name",
            |options, given| set(&mut options.address, Some(word(given, "-_.:")?))),
        flag("no-cgroups", "hold jobs by affinity and by measuring, as in a container",
            |options, _| set(&mut options.no_cgroups, true)),
        flag("print", "show the files, and change nothing",
            |options, _| set(&mut options.print, true)),
        valued("join", "HOST[:PORT]",
            "become a node of that controller, given a join file as input",
            |options, given| set(&mut options.join, Some(word(given, "-_.:,[]")?))),
        flag("login", "with --join, become a login host, which runs no jobs",
            |options, _| set(&mut options.is_login, true)),
        flag("force", "replace a configuration that is there, and keep it as FILE.old1",
            |options, _| set(&mut options.force, true)),
    ];
    rows.extend(standard(true));
    Table {
        usage: "init [OPTIONS]",
        summary: "Makes this machine a cluster of one node that all its users share. It writes \
            /etc/slurm/slurm.conf from\n\
            the hardware, with fair share and with each job held to its own cores, memory and \
            GPUs, and starts the\n\
            daemons. With --join it adds this machine to such a cluster instead. It needs root.",
        examples: &[
            "sudo slalom init",
            "slalom init --print",
            "slalom join-file | ssh node1 slalom init --join head",
            "slalom join-file login | ssh login slalom init --join head --login",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

/// The option's value, if it has only letters, digits and that punctuation. It is written into
/// files unquoted.
fn word(given: &Given, punctuation: &str) -> Result<String, Failure> {
    let text = given.text();
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || punctuation.contains(letter);
    if text.is_empty() || !text.chars().all(is_allowed) {
        return Err(given.invalid(format!("it takes letters, digits and any of {punctuation}")));
    }
    Ok(text)
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let options = table().parse_without_operands(arguments)?;
    let describes_new_cluster =
        options.name.is_some() || options.address.is_some() || options.no_cgroups || options.print;
    match &options.join {
        Some(_) if describes_new_cluster => {
            return Err(Failure::error("--join goes only with --login and --force")
                .hint("a host that joins fetches the configuration from the controller"));
        }
        Some(controller) => join::join_cluster(&options, controller)?,
        None if options.is_login => return Err(Failure::error("--login needs --join")),
        None => create::create_cluster(&options)?,
    }
    Ok(0)
}
