//! `slalom sandbox`: a throw-away cluster of made-up nodes, for the life of one command.
//!
//! ```text
//! slalom sandbox ──▶ keeper ──┬─▶ the command
//!                             └─▶ controller and agents ──▶ fork server ──▶ supervisors ──▶ tasks
//! ```
//!
//! Everything descends from the keeper, which is a subreaper outside the caller's process group. So it is still there
//! to clear up after a `kill -9` of this process or of the group, and this process does the same for the keeper.

mod cleanup;
pub mod daemon;
pub mod keeper;
mod signals;

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::prctl::set_child_subreaper;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::kill;
use nix::unistd::Pid;
use slalom_config::{Blueprint, CLUSTER_VARIABLE, SANDBOX_PREFIX, Site};
use slalom_console::{Failure, output};
use slalom_options::{Given, Operands, Table, set, standard, valued};
use slalom_protocol::step::STEP_VARIABLE;
use tempfile::TempDir;

use self::signals::Signals;
use super::personal::own_user;
use crate::catalog;

const NODES_LIMIT: u32 = 4096;
const CPUS_LIMIT: u32 = 1024;
const GPUS_LIMIT: u32 = 64;
/// Both ends of a node's connection, and the way to one step.
const DESCRIPTORS_PER_NODE: u64 = 3;
const OTHER_DESCRIPTORS: u64 = 256;
/// As with `env` and `timeout`, so that it is not taken for the command's own failure.
const OWN_FAILURE: u8 = 125;

#[derive(Default)]
pub struct Options {
    nodes: Option<u32>,
    cpus: Option<u32>,
    gpus: Option<u32>,
    conf: Option<PathBuf>,
}

pub fn table() -> Table<Options> {
    let mut rows = vec![
        valued(
            "nodes",
            "N",
            "how many nodes, called n1, n2, ...; 1 by default",
            |options: &mut Options, given| set(&mut options.nodes, count(given, 1..=NODES_LIMIT)?),
        )
        .short('N'),
        valued(
            "cpus",
            "N",
            "CPUs on each node, with 4 GB for each; 4 by default",
            |options: &mut Options, given| set(&mut options.cpus, count(given, 1..=CPUS_LIMIT)?),
        ),
        valued(
            "gpus",
            "N",
            "GPUs on each node; none by default",
            |options: &mut Options, given| set(&mut options.gpus, count(given, 0..=GPUS_LIMIT)?),
        ),
        valued(
            "conf",
            "FILE",
            "imitate the nodes and partitions of this slurm.conf",
            |options: &mut Options, given| set(&mut options.conf, Some(given.raw().into())),
        ),
    ];
    rows.extend(standard(true));
    Table {
        usage: "sandbox [--nodes N] [--cpus N] [--gpus N] [--conf FILE] -- COMMAND [ARGUMENTS]",
        summary: "Runs COMMAND with a throw-away cluster of made-up nodes on this machine, and exits with its status.",
        examples: &[
            "slalom sandbox --nodes 4 -- srun -N4 hostname",
            "slalom sandbox --gpus 2 -- sbatch --wait train.sh",
            "slalom sandbox --conf site/slurm.conf -- bash",
        ],
        operands: Operands::EndOptions,
        misuse_status: OWN_FAILURE,
        rows,
    }
}

fn count(given: &Given, range: RangeInclusive<u32>) -> Result<Option<u32>, Failure> {
    let number = given
        .text()
        .parse()
        .ok()
        .filter(|number| range.contains(number));
    let advice = || {
        given.invalid(format_args!(
            "a sandbox takes a number from {} to {}",
            range.start(),
            range.end()
        ))
    };
    number.map(Some).ok_or_else(|| advice().status(OWN_FAILURE))
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, command) = table().parse(arguments)?;
    let ran = match command.is_empty() {
        true => Err(Failure::error("sandbox takes a command")
            .hint("for example: slalom sandbox --nodes 4 -- bash")),
        false => {
            design(&options).and_then(|blueprint| run(&blueprint, &command).map_err(cannot_start))
        }
    };
    ran.map_err(|failure| failure.status(OWN_FAILURE))
}

fn cannot_start(cause: anyhow::Error) -> Failure {
    Failure::error(format_args!("cannot start the sandbox: {cause:#}")).status(OWN_FAILURE)
}

fn design(options: &Options) -> Result<Blueprint, Failure> {
    let blueprint = match options {
        Options {
            conf: None,
            nodes,
            cpus,
            gpus,
        } => Blueprint::made_up(
            &own_user(),
            nodes.unwrap_or(1),
            cpus.unwrap_or(4),
            gpus.unwrap_or(0),
        ),
        Options {
            conf: Some(file),
            nodes: None,
            cpus: None,
            gpus: None,
        } => Blueprint::imitating(file, &own_user())?,
        _ => {
            return Err(
                Failure::error("--conf cannot be used with --nodes, --cpus or --gpus")
                    .hint("the file says what the nodes have"),
            );
        }
    };
    let nodes = blueprint.nodes as u64;
    if nodes > NODES_LIMIT.into() {
        return Err(Failure::error(format_args!(
            "the site has {nodes} nodes, and a sandbox at most {NODES_LIMIT}"
        ))
        .hint("shorten the lists of nodes in a copy of the file"));
    }
    let (_, allowed) = getrlimit(Resource::RLIMIT_NOFILE).map_err(Failure::error)?;
    let needed = nodes * DESCRIPTORS_PER_NODE + OTHER_DESCRIPTORS;
    if needed > allowed {
        return Err(Failure::error(format_args!(
            "{nodes} nodes need {needed} open files, and the limit is {allowed}"
        ))
        .hint("take fewer nodes, or have `ulimit -Hn` raised"));
    }
    blueprint.hints.iter().for_each(output::hint);
    Ok(blueprint)
}

fn run(blueprint: &Blueprint, command: &[OsString]) -> anyhow::Result<u8> {
    let (signals, program) = (Signals::catch()?, std::env::current_exe()?);
    let folder = make_folder()?;
    furnish(folder.path(), blueprint, &program)?;
    // A shell may have left children to this process, as for `> >(tee log)`.
    let others = cleanup::living();
    set_child_subreaper(true)?;
    let mut keeper = Command::new(program);
    keeper
        .arg0("slalom")
        .arg(keeper::COMMAND)
        .arg(Pid::this().to_string())
        .arg(folder.path())
        .args(command);
    lead_to(folder.path(), &mut keeper)?;
    let mut keeper = keeper.spawn()?;
    loop {
        match keeper
            .try_wait()?
            .map(|status| status.code().ok_or(status.signal()))
        {
            Some(Ok(code)) => return Ok(code as u8),
            Some(Err(signal)) => {
                cleanup::end_all(&others);
                return Ok(signals::status_after(signal.unwrap_or(0)));
            }
            None => {
                _ = kill(
                    Pid::from_raw(keeper.id().cast_signed()),
                    signals.next_for_keeper()?,
                )
            }
        }
    }
}

/// A sandbox in a sandbox has its folder in the other's, which may have to kill it.
fn make_folder() -> anyhow::Result<TempDir> {
    let outer = Site::of_surrounding_sandbox().and_then(|site| site.sandbox().map(Path::to_owned));
    let parent = std::path::absolute(
        outer
            .filter(|outer| outer.exists())
            .unwrap_or_else(temporary_folder),
    )?;
    let made = tempfile::Builder::new()
        .prefix(SANDBOX_PREFIX)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(&parent);
    made.map_err(|error| {
        anyhow::anyhow!(
            "no folder can be made in {} (TMPDIR): {}",
            parent.display(),
            error.kind()
        )
    })
}

/// PATH cannot hold a colon, and `%n` in a spool's path stands for the node.
fn temporary_folder() -> PathBuf {
    let is_usable =
        |path: &[u8]| !path.is_empty() && !path.contains(&b':') && !path.contains(&b'%');
    Some(std::env::temp_dir())
        .filter(|path| is_usable(path.as_os_str().as_bytes()))
        .unwrap_or("/tmp".into())
}

fn furnish(folder: &Path, blueprint: &Blueprint, program: &Path) -> io::Result<()> {
    blueprint
        .files
        .iter()
        .try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
    ["bin", "state"]
        .iter()
        .try_for_each(|name| fs::create_dir(folder.join(name)))?;
    catalog::names().try_for_each(|name| symlink(program, folder.join("bin").join(name)))
}

/// Gives the process an environment in which Slurm's commands are the sandbox's, and no job surrounds them.
fn lead_to(folder: &Path, process: &mut Command) -> anyhow::Result<()> {
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| is_of_another_cluster(&name.to_string_lossy()))
    {
        process.env_remove(name);
    }
    let path = std::env::var_os("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".into());
    process.env(
        "PATH",
        std::env::join_paths(
            [folder.join("bin")]
                .into_iter()
                .chain(std::env::split_paths(&path)),
        )?,
    );
    process.envs(["SLURM_CONF", CLUSTER_VARIABLE].map(|name| (name, folder.join("slurm.conf"))));
    // Open MPI would not use loopback between nodes, and a laptop may have nothing else.
    let [include, exclude] = ["OMPI_MCA_btl_tcp_if_include", "OMPI_MCA_btl_tcp_if_exclude"];
    if std::env::var_os(include)
        .or(std::env::var_os(exclude))
        .is_none()
    {
        process.env(include, "lo");
    }
    Ok(())
}

fn is_of_another_cluster(variable: &str) -> bool {
    let is_a_taste = ["SLURM_TIME_FORMAT", "SLURM_BITSTR_LEN"].contains(&variable)
        || variable.starts_with("PMIX_MCA_");
    let is_slurms = ["SLURM_", "SLURMD_", "PMI_", "PMIX_"]
        .iter()
        .any(|start| variable.starts_with(start));
    (is_slurms && !is_a_taste) || [STEP_VARIABLE, "SRUN_DEBUG"].contains(&variable)
}
