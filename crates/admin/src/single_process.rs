//! The start-up of a process that holds both the controller and the agents: a personal cluster's
//! daemon, or a sandbox's.

use std::fs;
use std::os::fd::RawFd;

use slalom_config::{Config, DaemonFiles};
use slalom_console::Failure;
use slalom_controller::Listening;
use slalom_daemon::startup;
use slalom_node::ForkServer;

use crate::failures::fatal_with_causes;

/// Detaches from the command that started this process, and starts the fork server. That calls
/// `after_exit` once this process has exited.
pub fn detach_and_start_fork_server(after_exit: impl FnOnce()) -> Result<ForkServer, Failure> {
    // Leaves the command's terminal.
    let _ = nix::unistd::setsid();
    close_inherited_descriptors();
    ForkServer::start_then(after_exit)
        .map_err(|error| Failure::fatal(format_args!("cannot start the fork server: {error}")))
}

/// Closes all but standard input, output and error. The reader of an inherited pipe would
/// otherwise wait for this process to end.
fn close_inherited_descriptors() {
    let Ok(entries) = fs::read_dir("/proc/self/fd") else {
        return;
    };
    // They are listed first, since one of them belongs to the listing.
    let descriptors: Vec<RawFd> = entries
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    for descriptor in descriptors {
        if descriptor > libc::STDERR_FILENO {
            let _ = nix::unistd::close(descriptor);
        }
    }
}

/// Starts the log on standard error, and opens the controller's store and socket.
pub fn start_log_and_controller(config: &Config) -> Result<Listening, Failure> {
    let files = DaemonFiles {
        log_level: config.controller_files.log_level,
        ..DaemonFiles::default()
    };
    let extra_verbosity = 0;
    let stays_in_foreground = true;
    startup::start(&files, extra_verbosity, stays_in_foreground)?;
    Listening::open(config.clone()).map_err(fatal_with_causes)
}
