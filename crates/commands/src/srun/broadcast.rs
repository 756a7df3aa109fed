//! Copies a file to a job's nodes, for sbcast and `--bcast`.
//!
//! The copy is a step that no listing shows. Its task on each node is [`crate::sbcast::receive`],
//! and its input is the file. So it runs as the job's owner, goes no faster than the slowest node
//! can take it, and ends with the job.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use slalom_client::Client;
use slalom_console::{Failure, output};
use slalom_model::{Context, Job, StepKey, StepSpec};
use slalom_options::request::Invocation;
use slalom_protocol::step::CopyDestination;

use super::launch::{JobOrigin, Part, run_step};
use super::options::{MISUSE_STATUS, OnInterrupt, Options};
use super::programs;
use super::routes::Routes;
use super::setup::PartSetup;
use crate::sbcast::{Delivery, LibraryOptions, RECEIVER};

const PERMISSION_BITS: u32 = 0o777;

pub struct Broadcast<'a> {
    pub source: &'a Path,
    pub destination: &'a Path,
    pub libraries: &'a LibraryOptions,
    /// Whether each node appends its own name to the destination.
    pub ends_with_node: bool,
    /// An empty list means all of the job's.
    pub nodes: Vec<String>,
    /// Whether to replace a file that exists.
    pub force: bool,
    /// Whether to keep the file's times.
    pub preserve: bool,
    pub timeout_seconds: Option<u32>,
}

impl Broadcast<'_> {
    /// Copies the file and then any libraries, each in a step of its own.
    pub fn send(self, client: &Client, job: &Job) -> Result<(), Failure> {
        self.send_file(self.source, None, client, job)?;
        let site = &client.contact().launching;
        for library in self.libraries.libraries_of(self.source, site)? {
            self.send_file(&library, library.file_name(), client, job)?;
        }
        Ok(())
    }

    fn send_file(
        &self,
        source: &Path,
        library_name: Option<&OsStr>,
        client: &Client,
        job: &Job,
    ) -> Result<(), Failure> {
        let words = self.receiver_command(source, library_name)?;
        let mut options = Options {
            launch_timeout_seconds: self.timeout_seconds,
            on_interrupt: OnInterrupt::EndStep,
            ..Options::default()
        };
        options.request.directory = Some("/".into());
        options.request.quiet = true;
        let setup = PartSetup {
            options,
            programs: programs::same_for_all(&words),
            words,
            routes: Routes::reading(source),
            context: Context::default(),
            client: client.clone(),
            filters: Default::default(),
        };
        let part = Part { setup: &setup, job };
        let spec = StepSpec::broadcast(self.nodes.clone());
        let exit = run_step(&[part], vec![spec], JobOrigin::Existing)?;
        if !exit.is_success() {
            // The receivers have said why.
            let hint = format!("{} was not copied to every node", source.display());
            return Err(Failure::silent(exit.shell_status()).hint(hint));
        }
        Ok(())
    }

    fn receiver_command(
        &self,
        source: &Path,
        library_name: Option<&OsStr>,
    ) -> Result<Vec<OsString>, Failure> {
        let delivery = self.delivery(source).map_err(|error| {
            Failure::error(format_args!("Can't open `{}`: {error}", source.display()))
                .status(MISUSE_STATUS)
        })?;
        let delivery = delivery.to_argument().map_err(Failure::error)?;
        let destination = std::path::absolute(self.destination).map_err(Failure::error)?;
        let mut words: Vec<OsString> = vec![RECEIVER.into(), delivery.into(), destination.into()];
        words.extend(library_name.map(OsStr::to_owned));
        Ok(words)
    }

    fn delivery(&self, source: &Path) -> io::Result<Delivery> {
        let metadata = source.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // Fail on an unreadable file before a step is made for it.
        File::open(source)?;
        let mut accessed_and_modified = None;
        if self.preserve {
            accessed_and_modified = Some((metadata.accessed()?, metadata.modified()?));
        }
        Ok(Delivery {
            size_bytes: metadata.len(),
            mode: metadata.permissions().mode() & PERMISSION_BITS,
            accessed_and_modified,
            force: self.force,
            ends_with_node: self.ends_with_node,
        })
    }
}

/// What `--bcast` copies, and where to.
pub(super) struct ProgramCopy {
    source: PathBuf,
    pub destination: CopyDestination,
}

/// `None` without `--bcast`.
pub(super) fn program_copy(setup: &PartSetup) -> Result<Option<ProgramCopy>, Failure> {
    let options = &setup.options;
    let Some(typed_path) = &options.broadcast_to else {
        return Ok(None);
    };
    if options.multi_prog {
        return Err(Failure::error("--bcast is not supported with --multi-prog")
            .hint("copy each with sbcast"));
    }
    let source = programs::find_executable(&setup.words[0])?;
    let site = &setup.client.contact().launching;
    let work_dir = options.request.work_dir(&Invocation::ThisProcess)?;
    let base_folder = site.broadcast_folder.as_ref().unwrap_or(&work_dir);
    let destination = CopyDestination {
        path: base_folder.join(typed_path).into(),
        is_folder: typed_path.is_empty() || typed_path.as_encoded_bytes().ends_with(b"/"),
        has_libraries: options.libraries.are_sent(site),
    };
    Ok(Some(ProgramCopy {
        source,
        destination,
    }))
}

/// Carries out `--bcast`, if it was given. Call it when the step has its number and its nodes, and
/// before its supervisors are welcomed, since they then start the copy.
pub(super) fn copy_program(part: &Part, step: StepKey, nodes: Vec<String>) -> Result<(), Failure> {
    let setup = part.setup;
    let Some(copy) = program_copy(setup)? else {
        return Ok(());
    };
    let broadcast = Broadcast {
        source: &copy.source,
        // Each node appends its own name.
        destination: &copy.destination.file(step, ""),
        libraries: &setup.options.libraries,
        ends_with_node: copy.destination.is_folder,
        nodes,
        force: true,
        preserve: true,
        timeout_seconds: setup.options.launch_timeout_seconds,
    };
    // The copy runs a tokio runtime of its own, which this thread cannot: it is already inside one.
    let client = &setup.client;
    let job = part.job;
    let result = std::thread::scope(|scope| scope.spawn(|| broadcast.send(client, job)).join());
    let result = result.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    // The status is not the error's number, as sbcast's is, since it would pass for the tasks'.
    result.map_err(|failure| {
        let command = output::name();
        let source = copy.source.display();
        let line =
            format!("{command}: fatal: Failed to broadcast '{source}'. Step launch aborted.");
        failure.then(line).status(1)
    })
}
