//! The options that slurmd and sackd share, and how they get their configuration: from a file, or
//! from the controller.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use slalom_config::{Config, DaemonFiles, Site};
use slalom_console::{Failure, output};
use slalom_daemon::startup;
use slalom_node::ConfServer;
use slalom_options::{Row, daemon, set, valued};

use crate::failures::fatal_with_causes;
use crate::runtime;

const FETCH_RETRY_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Options {
    pub daemon: daemon::Options,
    conf_server: Option<String>,
    conf_dir: Option<PathBuf>,
}

impl AsMut<Options> for Options {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl AsMut<daemon::Options> for Options {
    fn as_mut(&mut self) -> &mut daemon::Options {
        &mut self.daemon
    }
}

/// The shared options within a daemon's own.
fn shared(options: &mut impl AsMut<Options>) -> &mut Options {
    options.as_mut()
}

#[rustfmt::skip]
pub fn rows<T: AsMut<Options> + AsMut<daemon::Options>>() -> Vec<Row<T>> {
    let mut rows = vec![
        valued("conf-server", "HOST[:PORT]", "fetch the configuration from this controller",
            |options: &mut T, given| set(&mut shared(options).conf_server, Some(given.text()))),
        valued("conf-dir", "FOLDER", "keep what is fetched here, not in /run/slurm/conf",
            |options: &mut T, given| set(&mut shared(options).conf_dir, Some(given.raw().into()))),
    ];
    rows.extend(daemon::rows());
    rows
}

pub fn refuse_operands(operands: &[OsString]) -> Result<(), Failure> {
    let Some(operand) = operands.first() else {
        return Ok(());
    };
    Err(Failure::error(format!(
        "unexpected argument {}",
        operand.display()
    )))
}

impl Options {
    /// Loads the configuration. With `--conf-server` it is fetched first, joining the cluster as
    /// `member_name` if need be, and that server is returned for later fetches.
    ///
    /// No thread is left running, so the caller can still fork.
    pub fn load_config(&self, member_name: &str) -> Result<(Config, Option<ConfServer>), Failure> {
        let Some(address) = &self.conf_server else {
            return Ok((self.load_local_config()?, None));
        };
        if self.daemon.conf.is_some() {
            return Err(Failure::error(
                "-f and --conf-server are mutually exclusive",
            ));
        }
        let server = ConfServer::new(address, self.conf_dir.as_deref(), member_name)
            .map_err(fatal_with_causes)?;
        fetch_or_keep_last_copy(&server)?;
        Ok((Config::load(&server.conf_file())?, Some(server)))
    }

    fn load_local_config(&self) -> Result<Config, Failure> {
        if self.conf_dir.is_some() {
            return Err(Failure::error("--conf-dir needs --conf-server"));
        }
        let Site::Cluster(slurm_conf) = Site::find(self.daemon.conf.as_deref())? else {
            return Err(Failure::fatal("Could not establish a configuration source")
                .hint("name a slurm.conf with -f, or a controller with --conf-server")
                .hint("on a single machine no daemon has to be started: just run sbatch"));
        };
        Ok(Config::load(&slurm_conf)?)
    }

    /// Starts the log and, unless the options say otherwise, goes into the background.
    pub fn start_daemon(&self, configured_files: &DaemonFiles) -> Result<(), Failure> {
        let files = self.daemon.files(configured_files);
        startup::start(&files, self.daemon.verbosity, self.daemon.foreground)
    }
}

/// Fetches the configuration. If that fails, an earlier copy will do. With none, it keeps trying,
/// and prints the error whenever it changes.
fn fetch_or_keep_last_copy(server: &ConfServer) -> Result<(), Failure> {
    let runtime = runtime::single_threaded().map_err(Failure::fatal)?;
    let mut last_message = String::new();
    while let Err(error) = runtime.block_on(server.fetch()) {
        let message = format!("cannot fetch the configuration: {error:#}");
        let has_copy = server.conf_file().exists();
        if message != last_message {
            let next = if has_copy {
                "using the last copy"
            } else {
                "trying again"
            };
            output::hint(format_args!("{message}; {next}"));
        }
        if has_copy {
            break;
        }
        last_message = message;
        std::thread::sleep(FETCH_RETRY_INTERVAL);
    }
    Ok(())
}
