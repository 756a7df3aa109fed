//! `slalom init`: makes this machine a cluster that all its users share, or a member of another's.

mod first_configuration;
mod program;
mod service;

use std::ffi::OsString;
use std::fs;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::stat::{Mode, umask};
use nix::unistd::geteuid;
use slalom_client::Client;
use slalom_client::connect::MEMBER_FILE;
use slalom_client::systemd::{self, Systemd};
use slalom_config::{COMPANION_FILES, Contact, Site, short_host_name};
use slalom_console::{Failure, output};
use slalom_node::ConfServer;
use slalom_options::{Given, Operands, Table, flag, set, standard, valued};
use slalom_protocol::calls;
use slalom_transport::{JOIN_FILE, LOGIN_PREFIX};

pub use self::service::Daemon;
use super::{doctor, logind};

pub const FOLDER: &str = "/etc/slurm";
pub const FETCHED_CONF: &str = "/run/slurm/conf/slurm.conf";
const START_WITHIN: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(50);
const JOIN_FILE_LIMIT_BYTES: u64 = 16 << 10;

#[derive(Default)]
pub struct Options {
    name: Option<String>,
    address: Option<String>,
    no_cgroups: bool,
    print: bool,
    join: Option<String>,
    is_login: bool,
    force: bool,
}

/// It goes into files as it is.
fn plain(given: &Given, punctuation: &str) -> Result<Option<String>, Failure> {
    let text = given.text();
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || punctuation.contains(letter);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => Ok(Some(text)),
        false => Err(given.invalid(format_args!(
            "it takes letters, digits and any of {punctuation}"
        ))),
    }
}

#[rustfmt::skip]
pub fn table() -> Table<Options> {
    let mut rows = vec![
        valued("name", "NAME", "the cluster's name, if not this host's",
            |options: &mut Options, given| set(&mut options.name, plain(given, "-_")?)),
        valued("address", "ADDRESS", "where other hosts reach this one, if not at its name",
            |options: &mut Options, given| set(&mut options.address, plain(given, "-_.:")?)),
        flag("no-cgroups", "hold jobs by affinity and by measuring, as in a container",
            |options: &mut Options, _| set(&mut options.no_cgroups, true)),
        flag("print", "show the files, and change nothing", |options: &mut Options, _| set(&mut options.print, true)),
        valued("join", "HOST[:PORT]", "become a node of that controller, given a join file as input",
            |options: &mut Options, given| set(&mut options.join, plain(given, "-_.:,[]")?)),
        flag("login", "with --join, become a login host, which runs no jobs",
            |options: &mut Options, _| set(&mut options.is_login, true)),
        flag("force", "replace a configuration that is there, and keep it as FILE.old1",
            |options: &mut Options, _| set(&mut options.force, true)),
    ];
    rows.extend(standard(true));
    Table {
        usage: "init [OPTIONS]",
        summary: "Makes this machine a cluster of one node that all its users share. It writes /etc/slurm/slurm.conf from\n\
            the hardware, with fair share and with each job held to its own cores, memory and GPUs, and starts the\n\
            daemons. With --join it adds this machine to such a cluster instead. It needs root.",
        examples: &[
            "sudo slalom init",
            "slalom init --print",
            "slalom join-file | ssh node1 slalom init --join head",
            "slalom join-file login | ssh login slalom init --join head --login",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let options = table().parse_without_operands(arguments)?;
    let describes =
        options.name.is_some() || options.address.is_some() || options.no_cgroups || options.print;
    match &options.join {
        Some(_) if describes => Err(Failure::error("--join goes only with --login and --force")
            .hint("a host that joins fetches the configuration from the controller")),
        Some(controller) => join(&options, controller),
        None if options.is_login => Err(Failure::error("--login needs --join")),
        None => found(&options),
    }
}

/// The first machine of a cluster.
fn found(options: &Options) -> Result<u8, Failure> {
    let host = short_host_name();
    let (files, config) =
        first_configuration::first(options, &host, &crate::daemons::slurmd::detect_hardware())?;
    if options.print {
        files.iter().for_each(|(path, text)| {
            output::print(format!("# ==> {} <==\n{text}\n", path.display()))
        });
        return Ok(0);
    }
    let daemons = [Daemon::Controller, Daemon::Agent];
    let installation = Installation::plan(options, &daemons, files)?;
    if let Err(cause) = doctor::find_cgroups(&config.agent.limits) {
        return Err(Failure::error(format_args!("jobs cannot be held to their limits: {cause}")).hint(
            "nothing was changed; with --no-cgroups they are held more loosely, and can open each other's GPUs",
        ));
    }
    installation.set_aside()?;
    installation.write()?;
    if installation.start(&daemons, "", config.site.path(), Some(&host))? {
        let totals = slalom_config::Report::of(config.site.path()).totals;
        output::line(format_args!(
            "Cluster {} is up, for every user of this machine: {totals}",
            config.cluster_name
        ));
    }
    let controller = options.address.as_ref().unwrap_or(&host);
    output::line(format_args!(
        "\nTo add a node, install Slalom on it and run these here:\n  \
         ssh NODE slurmd -C | grep NodeName >> {FOLDER}/slurm.conf\n  \
         scontrol reconfigure\n  \
         slalom join-file | ssh NODE slalom init --join {controller}"
    ));
    Ok(0)
}

/// It joins before it changes anything, so that a refusal is heard here rather than in a daemon's log.
fn join(options: &Options, controller: &str) -> Result<u8, Failure> {
    let host = short_host_name();
    let (daemon, member) = match options.is_login {
        true => (Daemon::Relay, format!("{LOGIN_PREFIX}{host}")),
        false => (Daemon::Agent, host.clone()),
    };
    let arguments = format!(" --conf-server {controller}");
    let mark =
        format!("# This host has joined {controller}, so its users get no personal clusters.\n");
    let files = vec![daemon.defaults(&arguments), (MEMBER_FILE.into(), mark)];
    let installation = Installation::plan(options, &[daemon], files)?;
    let mut secret = Vec::new();
    if !io::stdin().is_terminal() {
        io::stdin()
            .take(JOIN_FILE_LIMIT_BYTES)
            .read_to_end(&mut secret)
            .map_err(Failure::error)?;
    }
    let usage = if options.is_login {
        format!(
            "on the controller's host: slalom join-file {host} | ssh {host} slalom init --join {controller} --login"
        )
    } else {
        format!(
            "on the controller's host: slalom join-file | ssh {host} slalom init --join {controller}"
        )
    };
    if secret.is_empty() {
        return Err(Failure::error("--join reads a join file from standard input").hint(usage));
    }
    enter(controller, &member, &secret).map_err(|error| {
        let listed = "a node must first be in the controller's slurm.conf; after adding it, run `scontrol reconfigure`";
        let failure = Failure::error(format_args!("cannot join {controller}: {error:#}"));
        if error.to_string().contains("has no node") { failure.hint(listed) } else { failure }
    })?;
    installation.set_aside()?;
    installation.write()?;
    let node = Some(host.as_str()).filter(|_| !options.is_login);
    if installation.start(&[daemon], &arguments, Path::new(FETCHED_CONF), node)? {
        output::line(format_args!(
            "{host} has joined as a {}.",
            if options.is_login {
                "login host"
            } else {
                "node"
            }
        ));
    }
    Ok(0)
}

/// Gets this host its certificate and the configuration. The join file does not stay, since the nodes' one admits any node.
fn enter(controller: &str, member: &str, secret: &[u8]) -> anyhow::Result<()> {
    let server = ConfServer::new(controller, None, member)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    // The first place in which the uplink looks.
    let join_file = server.conf_file().with_file_name(JOIN_FILE);
    slalom_transport::write_private(&join_file, secret)?;
    let fetched = match slalom_transport::is_join_file(&join_file) {
        true => runtime.block_on(server.fetch()),
        false => Err(anyhow::anyhow!(
            "the input is not what `slalom join-file` prints"
        )),
    };
    fs::remove_file(join_file)?;
    fetched
}

/// What will be done to this machine, once nothing stands in the way.
struct Installation {
    program: PathBuf,
    has_systemd: bool,
    files: Vec<(PathBuf, String)>,
    /// Those that are there, and would be overwritten or would go on being read.
    old_files: Vec<PathBuf>,
}

impl Installation {
    fn plan(
        options: &Options,
        daemons: &[Daemon],
        mut files: Vec<(PathBuf, String)>,
    ) -> Result<Self, Failure> {
        if !geteuid().is_root() {
            return Err(Failure::error("init needs root")
                .hint("run `sudo slalom init`; `slalom init --print` shows what it would write")
                .hint("for yourself alone nothing has to be set up: just run sbatch"));
        }
        let (program, has_systemd) = (program::shared()?, systemd::is_running());
        // Every user reads what is written here.
        umask(Mode::from_bits_truncate(0o022));
        let read = ["slurm.conf", JOIN_FILE].into_iter().chain(COMPANION_FILES);
        let mut old_files: Vec<PathBuf> = read.map(|name| Path::new(FOLDER).join(name)).collect();
        old_files.extend(
            Daemon::ALL
                .into_iter()
                .filter(|daemon| daemon.fetches())
                .map(Daemon::defaults_file),
        );
        old_files.push(MEMBER_FILE.into());
        let mut claims = vec![PathBuf::from(FETCHED_CONF)];
        for daemon in daemons.iter().filter(|_| has_systemd) {
            claims.extend(
                daemon
                    .packaged_unit()
                    .filter(|unit| !service::is_ours(unit)),
            );
            files.extend(daemon.unit_for(&program).map_err(Failure::error)?);
        }
        if has_systemd && daemons.iter().any(|daemon| matches!(daemon, Daemon::Agent)) {
            files.push((logind::DROP_IN_FILE.into(), logind::DROP_IN.to_owned()));
        }
        let differs = |(path, text): &&(PathBuf, String)| {
            !fs::read_to_string(path).is_ok_and(|old| old == *text)
        };
        old_files.extend(files.iter().filter(differs).map(|(path, _)| path.clone()));
        old_files.retain(|path| path.symlink_metadata().is_ok());
        old_files.sort();
        old_files.dedup();
        if let Some(found) = old_files
            .iter()
            .chain(&claims)
            .find(|path| !options.force && path.symlink_metadata().is_ok())
        {
            return Err(Failure::error(format_args!("this machine is set up already: it has {}", found.display()))
                .hint("nothing was changed; `slalom doctor` checks what is there, and --force replaces it"));
        }
        Ok(Self {
            program,
            has_systemd,
            files,
            old_files,
        })
    }

    fn set_aside(&self) -> Result<(), Failure> {
        for path in &self.old_files {
            let mut names =
                (1_u32..).map(|number| PathBuf::from(format!("{}.old{number}", path.display())));
            let kept = names
                .find(|name| name.symlink_metadata().is_err())
                .unwrap_or_default();
            let moved = fs::rename(path, &kept);
            moved.map_err(|error| {
                Failure::error(format_args!("cannot move {}: {error}", path.display()))
            })?;
            output::line(format_args!(
                "Kept {} as {}",
                path.display(),
                kept.display()
            ));
        }
        Ok(())
    }

    fn write(&self) -> Result<(), Failure> {
        for (path, text) in &self.files {
            let written = path
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(path, text));
            written.map_err(|error| {
                Failure::error(format_args!("cannot write {}: {error}", path.display()))
            })?;
            output::line(format_args!("Wrote {}", path.display()));
        }
        program::advise_on_links(&self.program);
        Ok(())
    }

    /// Gives whether the daemons run. Without systemd it says how to start them, with these `arguments`.
    fn start(
        &self,
        daemons: &[Daemon],
        arguments: &str,
        conf: &Path,
        node: Option<&str>,
    ) -> Result<bool, Failure> {
        let names: Vec<&str> = daemons.iter().map(|daemon| daemon.name()).collect();
        if !self.has_systemd {
            output::line("\nThere is no systemd here, so run this as root, now and at every boot:");
            let program = self.program.display();
            names.iter().for_each(|name| {
                output::line(format_args!(
                    "  {program} {name}{arguments} -L /var/log/{name}.log"
                ))
            });
            return Ok(false);
        }
        let failed = |cause: String| {
            Failure::error(cause).hint(format_args!(
                "`slalom doctor` and `journalctl -u {}` say more",
                names.join(" -u ")
            ))
        };
        if let Err(error) = logind::reload() {
            output::hint(format_args!(
                "{} takes effect only at the next boot: {error:#}",
                logind::DROP_IN_FILE
            ));
        }
        // Those of the part that this host had before --force.
        for name in Daemon::ALL
            .map(Daemon::name)
            .into_iter()
            .filter(|name| !names.contains(name))
        {
            if Systemd::System.is_active(name)
                || Systemd::System.control(&["is-enabled", name]).is_ok()
            {
                for verb in ["stop", "disable"] {
                    Systemd::System
                        .control(&[verb, name])
                        .map_err(|error| failed(format!("{error:#}")))?;
                }
                output::line(format_args!("Stopped and disabled {name}"));
            }
        }
        for verb in [
            vec!["daemon-reload"],
            [&["enable"], &names[..]].concat(),
            [&["restart"], &names[..]].concat(),
        ] {
            Systemd::System
                .control(&verb)
                .map_err(|error| failed(format!("{error:#}")))?;
        }
        let (client, began) = (
            Client::new(Contact::read(&Site::Cluster(conf.to_owned()))?),
            Instant::now(),
        );
        while let Err(cause) = is_serving(&client, node) {
            if let Some(name) = names.iter().find(|name| !Systemd::System.is_active(name)) {
                return Err(failed(format!("{name} has stopped")));
            }
            if began.elapsed() > START_WITHIN {
                return Err(failed(format!("the daemons run, but {cause}")));
            }
            sleep(LOOK_EVERY);
        }
        Ok(true)
    }
}

fn is_serving(client: &Client, node: Option<&str>) -> Result<(), String> {
    let Ok(cluster) = client.call_once(calls::cluster()) else {
        return Err("the controller does not answer".to_owned());
    };
    match cluster
        .nodes
        .iter()
        .find(|own| Some(own.spec.name.as_str()) == node && own.link != slalom_model::Link::Up)
    {
        Some(node) => Err(format!("{} has not connected", node.spec.name)),
        None => Ok(()),
    }
}
