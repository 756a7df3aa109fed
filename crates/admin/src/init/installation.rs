//! The changes that `slalom init` makes to this machine: writing files, and starting services.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::stat::{Mode, umask};
use nix::unistd::geteuid;
use slalom_client::Client;
use slalom_client::connect::MEMBER_FILE;
use slalom_client::systemd::{self, Systemd};
use slalom_config::{COMPANION_FILES, Contact, Site};
use slalom_console::{Failure, output};
use slalom_model::Link;
use slalom_protocol::calls;
use slalom_transport::JOIN_FILE;

use super::{CONFIG_FOLDER, FETCHED_SLURM_CONF, Service, program};
use crate::failures::cannot;
use crate::logind;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A file to write: its path and its text.
pub type NewFile = (PathBuf, String);

/// What will be done to this machine, which has been found ready for it.
pub struct Installation {
    pub has_systemd: bool,
    /// This binary.
    program: PathBuf,
    services: Vec<Service>,
    new_files: Vec<NewFile>,
    /// Files of an earlier set-up, which would be overwritten or would go on being read.
    old_files: Vec<PathBuf>,
}

impl Installation {
    /// Adds the services' units to `new_files`, and changes nothing. Unless `force` is set, it
    /// fails on a machine that is set up already.
    pub fn plan(
        services: Vec<Service>,
        mut new_files: Vec<NewFile>,
        force: bool,
    ) -> Result<Self, Failure> {
        if !geteuid().is_root() {
            return Err(Failure::error("init needs root")
                .hint("run `sudo slalom init`; `slalom init --print` shows what it would write")
                .hint("for yourself alone nothing has to be set up: just run sbatch"));
        }
        let program = program::trusted_path()?;
        let has_systemd = systemd::is_running();
        // Every user reads the files that are written here.
        umask(Mode::from_bits_truncate(0o022));

        // These show an earlier set-up too, but are left where they are.
        let mut other_traces = vec![PathBuf::from(FETCHED_SLURM_CONF)];
        if has_systemd {
            for service in &services {
                other_traces.extend(service.unit_of_another_package());
                new_files.extend(service.unit_to_write(&program).map_err(Failure::error)?);
            }
            if services.contains(&Service::Slurmd) {
                new_files.push((logind::DROP_IN_FILE.into(), logind::DROP_IN_TEXT.to_owned()));
            }
        }

        let old_files = find_old_files(&new_files);
        let mut traces = old_files.iter().chain(&other_traces);
        if !force && let Some(trace) = traces.find(|path| exists(path)) {
            let text = format!("this machine is set up already: it has {}", trace.display());
            let hint = "nothing was changed; `slalom doctor` checks what is there, and --force \
                replaces it";
            return Err(Failure::error(text).hint(hint));
        }
        Ok(Self {
            has_systemd,
            program,
            services,
            new_files,
            old_files,
        })
    }

    /// Renames the old files, and writes the new ones.
    pub fn write_files(&self) -> Result<(), Failure> {
        for path in &self.old_files {
            let new_path = unused_backup_path(path);
            fs::rename(path, &new_path).map_err(|error| cannot("move", path, error))?;
            output::line(format!("Kept {} as {}", path.display(), new_path.display()));
        }
        for (path, text) in &self.new_files {
            write_with_folders(path, text).map_err(|error| cannot("write", path, error))?;
            output::line(format_args!("Wrote {}", path.display()));
        }
        program::hint_if_not_linked(&self.program);
        Ok(())
    }

    /// For a machine without systemd: says how to start the daemons, with these arguments.
    pub fn print_start_commands(&self, arguments: &str) {
        output::line("\nThere is no systemd here, so run this as root, now and at every boot:");
        let program = self.program.display();
        let space = if arguments.is_empty() { "" } else { " " };
        for name in self.service_names() {
            output::line(format_args!(
                "  {program} {name}{space}{arguments} -L /var/log/{name}.log"
            ));
        }
    }

    /// Enables and restarts the services through systemd. Then it waits until the controller that
    /// `slurm_conf` names answers, and until `node` has connected to it.
    pub fn start_services(&self, slurm_conf: &Path, node: Option<&str>) -> Result<(), Failure> {
        if let Err(error) = logind::reload() {
            let file = logind::DROP_IN_FILE;
            output::hint(format_args!(
                "{file} takes effect only at the next boot: {error:#}"
            ));
        }
        self.disable_other_services()?;
        let names = self.service_names();
        self.systemctl("daemon-reload", &[])?;
        self.systemctl("enable", &names)?;
        self.systemctl("restart", &names)?;

        let client = Client::new(Contact::read(&Site::Cluster(slurm_conf.to_owned()))?);
        let began = Instant::now();
        while let Err(cause) = check_is_serving(&client, node) {
            if let Some(name) = names.iter().find(|name| !Systemd::System.is_active(name)) {
                return Err(self.start_failure(format!("{name} has stopped")));
            }
            if began.elapsed() > START_TIMEOUT {
                return Err(self.start_failure(format!("the daemons run, but {cause}")));
            }
            sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// Stops the services of the role that this host had before `--force`.
    fn disable_other_services(&self) -> Result<(), Failure> {
        for service in Service::ALL {
            if self.services.contains(&service) {
                continue;
            }
            let name = service.name();
            let is_enabled = || Systemd::System.control(&["is-enabled", name]).is_ok();
            if Systemd::System.is_active(name) || is_enabled() {
                self.systemctl("stop", &[name])?;
                self.systemctl("disable", &[name])?;
                output::line(format_args!("Stopped and disabled {name}"));
            }
        }
        Ok(())
    }

    fn systemctl(&self, verb: &str, units: &[&str]) -> Result<(), Failure> {
        Systemd::System
            .control(&[&[verb], units].concat())
            .map_err(|error| self.start_failure(format!("{error:#}")))
    }

    fn start_failure(&self, cause: String) -> Failure {
        let units = self.service_names().join(" -u ");
        let hint = format!("`slalom doctor` and `journalctl -u {units}` say more");
        Failure::error(cause).hint(hint)
    }

    fn service_names(&self) -> Vec<&'static str> {
        self.services.iter().map(|service| service.name()).collect()
    }
}

/// A symbolic link that leads nowhere counts too.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// The existing files that configure a daemon, or that `new_files` would change.
fn find_old_files(new_files: &[NewFile]) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::from(MEMBER_FILE)];
    for name in ["slurm.conf", JOIN_FILE].into_iter().chain(COMPANION_FILES) {
        paths.push(Path::new(CONFIG_FOLDER).join(name));
    }
    for service in Service::ALL {
        if service.fetches_configuration() {
            paths.push(service.defaults_file());
        }
    }
    for (path, new_text) in new_files {
        let is_unchanged = fs::read_to_string(path).is_ok_and(|old_text| old_text == *new_text);
        if !is_unchanged {
            paths.push(path.clone());
        }
    }
    paths.retain(|path| exists(path));
    paths.sort();
    paths.dedup();
    paths
}

/// The first of `PATH.old1`, `PATH.old2`, ... that does not exist.
fn unused_backup_path(path: &Path) -> PathBuf {
    (1_u32..)
        .map(|number| PathBuf::from(format!("{}.old{number}", path.display())))
        .find(|candidate| !exists(candidate))
        .unwrap_or_default()
}

fn write_with_folders(path: &Path, text: &str) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    fs::write(path, text)
}

/// Fails with what is still missing: the controller's answer, or the node's connection.
fn check_is_serving(client: &Client, node_name: Option<&str>) -> Result<(), String> {
    let Ok(cluster) = client.call_once(calls::cluster()) else {
        return Err("the controller does not answer".to_owned());
    };
    for node in &cluster.nodes {
        if Some(node.spec.name.as_str()) == node_name && node.link != Link::Up {
            return Err(format!("{} has not connected", node.spec.name));
        }
    }
    Ok(())
}
