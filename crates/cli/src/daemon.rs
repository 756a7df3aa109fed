//! What the daemons share: their common options, leaving the terminal, the log, and running until told to stop.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use slalom_config::DaemonFiles;
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use crate::failure::Failure;
use crate::options::{Row, Takes, advisory, flag, standard, valued};
use crate::output;

#[derive(Default)]
pub struct Options {
    pub foreground: bool,
    pub conf: Option<PathBuf>,
    pub log_file: Option<PathBuf>,
    pub verbosity: u8,
}

impl AsMut<Options> for Options {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

pub fn rows<T: AsMut<Options>>() -> Vec<Row<T>> {
    let stay = |options: &mut T, _: &_| {
        options.as_mut().foreground = true;
        Ok(())
    };
    let mut rows = vec![
        flag("foreground", "stay in the foreground, and log to standard error too", stay).short('D'),
        flag("systemd", "stay in the foreground, for a service manager", stay),
        valued("conf-file", "FILE", "the slurm.conf to read", |options: &mut T, given| {
            options.as_mut().conf = Some(given.raw().into());
            Ok(())
        })
        .short('f'),
        valued("log-file", "FILE", "where to log", |options: &mut T, given| {
            options.as_mut().log_file = Some(given.raw().into());
            Ok(())
        })
        .short('L'),
        flag("verbose", "log more; may be repeated", |options: &mut T, _| {
            options.as_mut().verbosity = options.as_mut().verbosity.saturating_add(1);
            Ok(())
        })
        .short('v'),
        advisory("chdir", Takes::Nothing, "the daemons keep no files in their working directory").short('s'),
    ];
    rows.extend(standard(true));
    rows
}

/// The log file and its path, so that it can be opened anew once it has been rotated.
static LOG: Mutex<Option<(PathBuf, File)>> = Mutex::new(None);

struct LogFile;

fn log_file() -> MutexGuard<'static, Option<(PathBuf, File)>> {
    LOG.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

impl io::Write for LogFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        log_file().as_mut().map_or(Ok(bytes.len()), |(_, file)| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn open_log(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    *log_file() = Some((path.to_owned(), append_to(path)?));
    Ok(())
}

/// Call it before any thread exists: without `-D` it forks.
pub fn start(options: &Options, files: &DaemonFiles) -> Result<(), Failure> {
    if let Some(path) = options.log_file.as_ref().or(files.log_file.as_ref())
        && let Err(error) = open_log(path)
    {
        output::hint(format_args!("cannot log to {}: {error}", path.display()));
    }
    if !options.foreground {
        nix::unistd::daemon(true, false).map_err(|error| Failure::fatal(format_args!("cannot detach: {error}")))?;
    }
    let writer = (|| LogFile).and(io::stderr);
    slalom_monitor::log::start(files.log_level, options.verbosity);
    // A log that cannot be written, as on a full disk, must not stop the daemon.
    tracing_subscriber::fmt()
        .with_writer(writer)
        .with_max_level(LevelFilter::DEBUG)
        .with_target(false)
        .log_internal_errors(false)
        .finish()
        .with(filter_fn(slalom_monitor::log::allows))
        .init();
    if let Some(path) = &files.pid_file
        && let Err(error) = fs::write(path, format!("{}\n", std::process::id()))
    {
        tracing::warn!("cannot write {}: {error}", path.display());
    }
    Ok(())
}

pub fn append_to(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).open(path)
}

/// Runs `work` on this thread until it ends, or until SIGTERM or SIGINT. SIGUSR2 opens the log anew.
pub fn run(work: impl Future<Output = anyhow::Result<()>>) -> Result<u8, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::fatal)?;
    let ended = runtime.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut rotated = signal(SignalKind::user_defined2())?;
        tokio::spawn(async move {
            while rotated.recv().await.is_some() {
                let path = log_file().as_ref().map(|(path, _)| path.clone());
                if let Some(Err(error)) = path.as_deref().map(open_log) {
                    tracing::warn!("cannot open the log anew: {error}");
                }
            }
        });
        tokio::select! {
            ended = work => ended,
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    });
    // Whatever matters is already on disk, so a stuck look-up is not waited for.
    runtime.shutdown_background();
    ended.map(|()| 0).map_err(|error| {
        tracing::error!("{error:#}");
        Failure::fatal(format_args!("{error:#}"))
    })
}
