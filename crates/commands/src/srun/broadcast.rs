//! Copies a file to a job's nodes, for sbcast and `--bcast`.
//!
//! The copy is a step that no listing shows, whose task on each node is [`crate::sbcast::receive`] and whose input is
//! the file. So it runs as the job's owner, is held to srun's input window, and ends with the job.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use slalom_client::Client;
use slalom_console::Failure;
use slalom_model::{Context, Job, StepKey, StepSpec};
use slalom_options::request::Invocation;
use slalom_protocol::step::CopyPlace;

use super::options::{OnInterrupt, Options};
use super::routes::Routes;
use super::{Part, Srun, programs, run_step};
use crate::sbcast::{Delivery, LibraryOptions, RECEIVER};

pub struct Broadcast<'a> {
    pub source: &'a Path,
    pub destination: &'a Path,
    pub libraries: &'a LibraryOptions,
    /// Each node adds its own name to the destination.
    pub ends_with_node: bool,
    /// An empty list means all of the job's.
    pub nodes: Vec<String>,
    pub force: bool,
    pub preserve: bool,
    pub timeout_seconds: Option<u32>,
}

impl Broadcast<'_> {
    pub fn send(self, client: &Client, job: &Job) -> Result<(), Failure> {
        self.send_file(self.source, None, client, job)?;
        let libraries = self
            .libraries
            .libraries_of(self.source, &client.contact().launching)?;
        libraries
            .iter()
            .try_for_each(|library| self.send_file(library, library.file_name(), client, job))
    }

    fn send_file(
        &self,
        source: &Path,
        as_library: Option<&OsStr>,
        client: &Client,
        job: &Job,
    ) -> Result<(), Failure> {
        let unreadable =
            |error| Failure::error(format_args!("Can't open `{}`: {error}", source.display()));
        let delivery = self
            .delivery(source)
            .map_err(unreadable)?
            .to_argument()
            .map_err(Failure::error)?;
        let destination = std::path::absolute(self.destination).map_err(Failure::error)?;
        let mut words = vec![
            RECEIVER.into(),
            delivery.into(),
            OsString::from(destination),
        ];
        words.extend(as_library.map(OsStr::to_owned));
        let mut options = Options {
            launch_timeout_seconds: self.timeout_seconds,
            on_interrupt: OnInterrupt::EndStep,
            ..Options::default()
        };
        (options.request.directory, options.request.quiet) = (Some("/".into()), true);
        let spec = StepSpec::broadcast(self.nodes.clone());
        let (programs, routes) = (programs::single(&words), Routes::reading(source));
        let srun = Srun {
            options,
            words,
            programs,
            routes,
            context: Context::default(),
            client: client.clone(),
        };
        match run_step(&[Part { srun: &srun, job }], vec![spec], false)? {
            exit if exit.is_success() => Ok(()),
            _ => Err(Failure::error(format_args!(
                "{} was not copied to every node",
                source.display()
            ))),
        }
    }

    fn delivery(&self, source: &Path) -> io::Result<Delivery> {
        let facts = source.metadata()?;
        if !facts.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        File::open(source)?;
        Ok(Delivery {
            size_bytes: facts.len(),
            mode: facts.permissions().mode() & 0o777,
            accessed_and_modified: if self.preserve {
                Some((facts.accessed()?, facts.modified()?))
            } else {
                None
            },
            force: self.force,
            ends_with_node: self.ends_with_node,
        })
    }
}

impl Srun {
    /// What `--bcast` copies, and where to.
    pub(super) fn program_copy(&self) -> Result<Option<(PathBuf, CopyPlace)>, Failure> {
        let Some(typed) = &self.options.broadcast_to else {
            return Ok(None);
        };
        if self.options.multi_prog {
            return Err(Failure::error("--bcast is not supported with --multi-prog")
                .hint("copy each with sbcast"));
        }
        let (name, search_path) = (
            Path::new(&self.words[0]),
            std::env::var_os("PATH").unwrap_or_default(),
        );
        let is_bare = !self.words[0].as_encoded_bytes().contains(&b'/');
        let on_path = std::env::split_paths(&search_path)
            .filter(|_| is_bare)
            .map(|folder| folder.join(name));
        let source = on_path
            .chain([name.to_owned()])
            .find(|path| path.is_file() && access(path, AccessFlags::X_OK).is_ok());
        let source = source
            .ok_or_else(|| Failure::error(format_args!("Can not execute {}", name.display())))?;
        let is_folder = typed.is_empty() || typed.as_encoded_bytes().ends_with(b"/");
        let (site, work_dir) = (
            &self.client.contact().launching,
            self.options.request.work_dir(&Invocation::ThisProcess)?,
        );
        let path = site
            .broadcast_folder
            .as_ref()
            .unwrap_or(&work_dir)
            .join(typed)
            .into();
        Ok(Some((
            source,
            CopyPlace {
                path,
                is_folder,
                has_libraries: self.options.libraries.are_sent(site),
            },
        )))
    }

    /// The step has its number and its nodes, and its tasks wait for srun's word.
    pub(super) fn copy_program(
        &self,
        job: &Job,
        key: StepKey,
        nodes: Vec<String>,
    ) -> Result<(), Failure> {
        let Some((source, place)) = self.program_copy()? else {
            return Ok(());
        };
        let broadcast = Broadcast {
            source: &source,
            destination: &place.file(key, ""),
            libraries: &self.options.libraries,
            ends_with_node: place.is_folder,
            nodes,
            force: true,
            preserve: true,
            timeout_seconds: self.options.launch_timeout_seconds,
        };
        // It is a session of its own, and this thread is already in one.
        let client = &self.client;
        let sent = std::thread::scope(|scope| scope.spawn(|| broadcast.send(client, job)).join());
        sent.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
