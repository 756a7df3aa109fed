//! A daemon's start and end: leaving the terminal, the log, and running until told to stop.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;

use slalom_config::{Config, DaemonFiles};
use slalom_console::{Failure, output};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use crate::service_manager;
use crate::{log_file, pool};

/// Where SIGUSR2 finds the log level: a slurm.conf, and the daemon's key in it.
static LEVEL_SOURCE: OnceLock<(PathBuf, LevelKey)> = OnceLock::new();

type LevelKey = fn(&Config) -> u8;

/// Has SIGUSR2 read the log level from the configuration again.
pub fn follow_log_level(config: &Config, key: LevelKey) {
    LEVEL_SOURCE.get_or_init(|| (config.site.path().to_owned(), key));
}

/// Detaches from the terminal unless told to stay, starts the log, and writes the pid file. Call it
/// before any thread exists, since detaching forks.
pub fn start(files: &DaemonFiles, verbosity: u8, stays_in_foreground: bool) -> Result<(), Failure> {
    if let Some(path) = &files.log_file
        && let Err(error) = log_file::open(path)
    {
        output::hint(format_args!("cannot log to {}: {error}", path.display()));
    }
    if !stays_in_foreground {
        nix::unistd::daemon(true, false)
            .map_err(|error| Failure::fatal(format_args!("cannot detach: {error}")))?;
    }
    let writer = (|| log_file::Writer).and(io::stderr);
    crate::log::start(files.log_level, verbosity);
    // A log that cannot be written, as on a full disk, must not stop the daemon.
    tracing_subscriber::fmt()
        .with_writer(writer)
        .with_max_level(LevelFilter::DEBUG)
        .with_target(false)
        .log_internal_errors(false)
        .finish()
        .with(filter_fn(crate::log::allows))
        .init();
    if let Some(path) = &files.pid_file
        && let Err(error) = fs::write(path, format!("{}\n", std::process::id()))
    {
        tracing::warn!("cannot write {}: {error}", path.display());
    }
    Ok(())
}

/// Reopens the log on SIGHUP and SIGUSR2. Each daemon that has a configuration also reads that
/// again on SIGHUP.
fn handle_log_signals() -> io::Result<()> {
    // Without a log file SIGHUP is left alone, so that it still ends a server whose terminal has
    // closed.
    if log_file::is_configured() {
        let mut hangups = signal(SignalKind::hangup())?;
        tokio::spawn(async move {
            while hangups.recv().await.is_some() {
                log_file::reopen();
            }
        });
    }
    let mut rotations = signal(SignalKind::user_defined2())?;
    tokio::spawn(async move {
        while rotations.recv().await.is_some() {
            match configured_log_level().await {
                Some(level) => crate::log::configure(level),
                None => log_file::reopen(),
            }
        }
    });
    Ok(())
}

async fn configured_log_level() -> Option<u8> {
    let (path, key) = LEVEL_SOURCE.get()?;
    let level = pool::run(move || Config::load_for_tool(path).map(|config| key(&config)))
        .await
        .ok()?;
    level
        .inspect_err(|error| tracing::warn!("the log level stays as it was: {}", error.hint()))
        .ok()
}

/// Runs `work` on this thread until it ends, or until SIGTERM or SIGINT.
pub fn run(work: impl Future<Output = anyhow::Result<()>>) -> Result<u8, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Failure::fatal)?;
    let ended = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        handle_log_signals()?;
        // A daemon opens its sockets before it first waits, some of them in tasks of their own.
        let tell_systemd = async {
            tokio::task::yield_now().await;
            service_manager::say_ready();
            service_manager::ping_watchdog().await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            ended = work => ended,
            ended = tell_systemd => ended,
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
