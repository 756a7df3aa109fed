//! `sbcast`: copies a file to a job's nodes.
//!
//! A copy is a job step that no listing shows. Its input is the file, and its task on each node is
//! this same binary, which writes that input to the destination (`receiver.rs`). [`main`] finds the
//! nodes (`targets.rs`) and runs the step with srun's machinery (`crate::srun::broadcast`, which
//! `srun --bcast` uses too). `libraries.rs` finds what `--send-libs` adds.

mod libraries;
mod options;
mod receiver;
mod targets;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use slalom_client::connect;
use slalom_config::LaunchSettings;
use slalom_console::{Failure, output};

pub use self::libraries::LibraryOptions;
pub use self::options::{NO_COMPRESSION, Options, table};
pub use self::receiver::{Delivery, RECEIVER, receive};
use self::targets::Target;
use crate::srun::broadcast::Broadcast;

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    let [source, destination] = &operands[..] else {
        let line = format!("Need two file names, have {} names", operands.len());
        return Err(Failure::bare(line));
    };
    let Some(name) = &options.job else {
        return Err(Failure::error(
            "Need a job id to run this command.  Run from within a Slurm job or use the --jobid \
             option.",
        ));
    };
    let client = connect::client()?;
    let targets = targets::find(&client, name, &options.nodes)?;
    let source = Path::new(source);
    let destination = destination_path(source, destination, &client.contact().launching);

    for Target { job, nodes } in targets {
        if options.verbose {
            output::say(format_args!(
                "copying {} to {} for job {}",
                source.display(),
                destination.display(),
                job.label()
            ));
        }
        let broadcast = Broadcast {
            source,
            destination: &destination,
            libraries: &options.libraries,
            ends_with_node: false,
            nodes,
            force: options.force,
            preserve: options.preserve,
            timeout_seconds: options.timeout_seconds,
        };
        broadcast.send(&client, &job)?;
    }
    Ok(0)
}

/// A relative destination is under the site's `BcastParameters=DestDir`, if it has one. A
/// destination that ends with `/` is a folder, in which the file keeps its name.
fn destination_path(source: &Path, destination: &OsStr, site: &LaunchSettings) -> PathBuf {
    let mut path = site.broadcast_folder.clone().unwrap_or_default();
    path.push(destination);
    if destination.as_encoded_bytes().ends_with(b"/") {
        path.push(source.file_name().unwrap_or_default());
    }
    path
}
