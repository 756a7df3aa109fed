//! What sbatch, srun and salloc have in common: their shared options, and the way from those to a job.
//!
//! A command's options type holds a [`Request`] and implements `AsMut<Request>`, and its table starts from [`rows`].
//! Once the options are applied it calls [`Request::settle`] and [`Request::warn`]. After that the public fields are
//! final, and [`Request::submission`] and [`Request::context`] give what the controller needs. Those calls
//! take an [`Invocation`], which is their only way to variables, folders and files.

pub mod components;
mod context;
mod gpu_counts;
mod host_file;
mod invocation;
mod rows;
mod settle;
mod variables;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use slalom_client::Client;
use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{
    ArraySpec, Bytes, Dependency, Fault, GresRequest, JobKind, JobOptions, JobSpec, Refusal,
    Resources, Submission,
};

use crate::{Given, Origin};
pub use invocation::Invocation;
pub use rows::rows;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Sbatch,
    Salloc,
    Srun,
}

#[derive(Default)]
pub struct Request {
    /// Without its resources, its kind, and where it was submitted from. An empty name means that none was given.
    pub spec: JobSpec,
    pub resources: Resources,
    pub array: Option<ArraySpec>,
    pub dependency: Dependency,
    pub hold: bool,
    /// `--gres=none`.
    pub without_gres: bool,
    /// `--chdir`, as typed.
    pub directory: Option<PathBuf>,
    /// `--input`, `--output` and `--error`, as typed.
    pub stdin: Option<Bytes>,
    pub stdout: Option<Bytes>,
    pub stderr: Option<Bytes>,
    /// `--open-mode`.
    pub append: Option<bool>,
    /// `--immediate`: how long to wait for resources.
    pub patience_seconds: Option<u32>,
    pub test_only: bool,
    pub quiet: bool,
    pub verbosity: u8,
    /// What Slalom warns of, for hint lines.
    pub hints: Vec<String>,
    /// What Slurm warns of, in its words.
    pub warnings: Vec<String>,
    gpus_per_node: Vec<GresRequest>,
    /// `--distribution=plane` without a size, which SLURM_DIST_PLANESIZE must then give.
    lacks_plane_size: bool,
    /// The last use of each option, in the order of those uses.
    given: Vec<Given>,
    /// Values that Slurm leaves to its controller, so that a later use of the option makes up for a wrong one.
    rejections: BTreeMap<&'static str, Refusal>,
}

impl Request {
    /// The use of a shared option that counts, by its long name. Its origin tells what was typed from what was inherited.
    pub fn given(&self, long: &str) -> Option<&Given> {
        self.given.iter().find(|given| given.long == long)
    }

    /// Whether the option came from the command line or a directive, rather than from a variable.
    pub fn was_typed(&self, long: &str) -> bool {
        self.given(long)
            .is_some_and(|given| !matches!(given.origin, Origin::Variable(_)))
    }

    /// Prints the warnings so far, unless `--quiet`, and, with `--verbose`, the options in force.
    pub fn warn(&mut self) {
        if self.quiet {
            self.hints.clear();
            self.warnings.clear();
        }
        if self.verbosity > 0 {
            output::say("defined options");
            self.given.iter().for_each(|given| match &given.value {
                Some(_) => output::say(format_args!("{:20}: {}", given.long, given.text())),
                None if given.long == "verbose" => {
                    output::say(format_args!("{:20}: {}", given.long, self.verbosity))
                }
                None => output::say(format_args!("{:20}: set", given.long)),
            });
            output::say("end of defined options");
        }
        self.hints.drain(..).for_each(output::hint);
        self.warnings
            .drain(..)
            .for_each(|text| output::say(format_args!("warning: {text}")));
    }

    /// The cluster to ask, which `--clusters` must name if it is given.
    pub fn client(&self) -> Result<Client, Failure> {
        connect::client_for(self.given("clusters").map(Given::text).as_deref())
    }

    /// Where the job's processes start: `--chdir`, or else here.
    pub fn work_dir(&self, invocation: &Invocation) -> Result<PathBuf, Failure> {
        match &self.directory {
            Some(directory) => invocation.absolute(directory).map_err(no_current_folder),
            None => invocation.folder().map_err(no_current_folder),
        }
    }

    /// `program` is the script's path or srun's program, for display.
    pub fn submission(
        &self,
        invocation: &Invocation,
        kind: JobKind,
        default_name: &str,
        program: Option<Bytes>,
    ) -> Result<Submission, Failure> {
        let options = JobOptions {
            resources: self.resources.clone().into(),
            submit_host: nix::unistd::gethostname()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            ..JobOptions::clone(&self.spec)
        };
        let spec = JobSpec {
            name: if self.spec.name.is_empty() {
                default_name.to_owned()
            } else {
                self.spec.name.clone()
            },
            kind,
            options: options.into(),
            work_dir: self.work_dir(invocation)?.into(),
            submit_dir: invocation.folder().map_err(no_current_folder)?.into(),
            submit_session: invocation.session_id(),
            submit_line: invocation.command_line(),
            command: program.map(Into::into),
            comment: self.spec.comment.clone(),
        };
        Ok(Submission {
            retry_key: slalom_protocol::new_retry_key(),
            spec,
            array: self.array.clone(),
            dependency: self.dependency.clone(),
            hold: self.hold,
        })
    }

    /// A refusal of the job, in the words that Slurm has for it in this command.
    pub fn refused(&self, command: Command, refusal: &Refusal) -> Failure {
        match command {
            // Slurm's commands find this fault themselves.
            _ if refusal.fault == Fault::INVALID_GRES => refusal.clone().into(),
            _ if self.test_only => {
                let preface = refusal
                    .preface
                    .clone()
                    .filter(|_| refusal.fault == Fault::INVALID_PARTITION);
                Failure::prefacing(&Refusal {
                    preface,
                    ..refusal.clone()
                })
                .then(format_args!("allocation failure: {refusal}"))
            }
            Command::Sbatch => Failure::refused("Batch job submission failed", refusal),
            Command::Salloc => Failure::refused("Job submit/allocate failed", refusal),
            Command::Srun => Failure::refused("Unable to allocate resources", refusal),
        }
    }
}

fn no_current_folder(error: io::Error) -> Failure {
    Failure::error(format_args!("getcwd failed: {error}"))
        .hint("the current folder is gone; change to another")
}
