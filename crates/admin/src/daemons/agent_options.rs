//! How slurmd and sackd come by their configuration: from a file, or from the controller.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use slalom_config::{Config, Site};
use slalom_console::{Failure, output};
use slalom_node::ConfServer;
use slalom_options::{Row, daemon, valued};

const FETCH_PAUSE: Duration = Duration::from_millis(500);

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

pub fn rows<T: AsMut<Options> + AsMut<daemon::Options>>() -> Vec<Row<T>> {
    let mut rows = vec![
        valued(
            "conf-server",
            "HOST[:PORT]",
            "fetch the configuration from this controller",
            |options: &mut T, given| {
                AsMut::<Options>::as_mut(options).conf_server = Some(given.text());
                Ok(())
            },
        ),
        valued(
            "conf-dir",
            "FOLDER",
            "keep what is fetched here, not in /run/slurm/conf",
            |options: &mut T, given| {
                AsMut::<Options>::as_mut(options).conf_dir = Some(given.raw().into());
                Ok(())
            },
        ),
    ];
    rows.extend(daemon::rows());
    rows
}

pub fn refuse_operands(operands: &[OsString]) -> Result<(), Failure> {
    operands.first().map_or(Ok(()), |word| {
        Err(Failure::error(format_args!(
            "unexpected argument {}",
            word.display()
        )))
    })
}

impl Options {
    /// `member` is the name to join under, if the configuration has to be fetched. It leaves no thread behind.
    pub fn configuration(&self, member: &str) -> Result<(Config, Option<ConfServer>), Failure> {
        let Some(address) = &self.conf_server else {
            if self.conf_dir.is_some() {
                return Err(Failure::error("--conf-dir needs --conf-server"));
            }
            return match Site::find(self.daemon.conf.as_deref())? {
                Site::Cluster(file) => Ok((Config::load(&file)?, None)),
                Site::Personal(_) => {
                    Err(Failure::fatal("Could not establish a configuration source")
                        .hint("name a slurm.conf with -f, or a controller with --conf-server")
                        .hint("on a single machine no daemon has to be started: just run sbatch"))
                }
            };
        };
        if self.daemon.conf.is_some() {
            return Err(Failure::error(
                "-f and --conf-server are mutually exclusive",
            ));
        }
        let server = ConfServer::new(address, self.conf_dir.as_deref(), member);
        let server = server.map_err(|error| Failure::fatal(format_args!("{error:#}")))?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(Failure::fatal)?;
        let mut said = String::new();
        while let Err(error) = runtime.block_on(server.fetch()) {
            let (text, has_copy) = (
                format!("cannot fetch the configuration: {error:#}"),
                server.conf_file().exists(),
            );
            if text != said {
                output::hint(format_args!(
                    "{text}; {}",
                    if has_copy {
                        "using the last copy"
                    } else {
                        "trying again"
                    }
                ));
            }
            if has_copy {
                break;
            }
            said = text;
            std::thread::sleep(FETCH_PAUSE);
        }
        Ok((Config::load(&server.conf_file())?, Some(server)))
    }
}
