//! From files to a [`Config`]: settings first, then nodes, then everything that names nodes.

pub(crate) mod gres;
pub(crate) mod nodes;
pub(crate) mod partitions;
pub(crate) mod protections;
pub(crate) mod slurmdbd;
pub(crate) mod topology;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::files::lexer;
use crate::files::reader::{NamedFile, Reader, Source};
use crate::keys::value::is_any_of;
use crate::keys::{CGROUP, SLALOM, SLURM, UNREAD_FILES};
use crate::report::{Finding, Findings, Line};
use crate::settings::hooks::SUBMIT_SCRIPT;
use crate::{Config, ConfigError, Contact, Report, Site, Status, Totals, site};

/// What a configuration was made from.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Origin {
    files: Vec<NamedFile>,
    warnings: Vec<String>,
    /// The value that slurm.conf gives each key.
    pub written: BTreeMap<&'static str, String>,
    /// The keys that slalom.conf's AcceptUnsupported names.
    pub accepted: BTreeSet<&'static str>,
}

/// The files that are read from slurm.conf's folder if they are there.
pub const COMPANION_FILES: [&str; 4] = ["gres.conf", "cgroup.conf", "topology.conf", "slalom.conf"];

/// Lines that begin with these describe things, where the others hold settings.
pub(crate) const DESCRIPTIONS: [&str; 6] = [
    "NodeName",
    "NodeSet",
    "DownNodes",
    "PartitionName",
    "PowerAction",
    "FrontendName",
];

/// A configuration being read. It goes on past a wrong line, so that one report can name them all.
struct Loader<'a> {
    config: Config,
    reader: Reader<'a>,
    findings: Findings,
    descriptions: Vec<Arc<Line>>,
}

impl<'a> Loader<'a> {
    /// Reads slurm.conf and what it includes, and applies the settings.
    fn settings(path: &Path, source: Source<'a>) -> Self {
        let mut config = Config::unset(Site::Cluster(path.to_owned()));
        let (mut reader, mut findings) = (Reader::new(source), Findings::default());
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let lines = reader.lines(&name, &mut findings);
        let (descriptions, settings): (Vec<_>, Vec<_>) = lines
            .into_iter()
            .partition(|line| is_any_of(lexer::first_key(&line.text), &DESCRIPTIONS));
        let written = SLURM.apply(&mut config, &settings, &mut findings);
        config
            .policy
            .preemption
            .doubt_idle_words(&settings, &mut findings);
        config.origin.written = written
            .into_iter()
            .map(|(key, value)| (key, value.to_owned()))
            .collect();

        // A key that seems to be missing may be on a line that is wrong.
        if findings.mistakes == 0 {
            for (key, is_missing) in [
                ("ClusterName", config.cluster_name.is_empty()),
                ("SlurmctldHost", config.controllers.is_empty()),
            ] {
                if is_missing {
                    findings.add(
                        &reader.whole_file(&name),
                        Status::Wrong,
                        key,
                        "this key is required",
                    );
                }
            }
        }
        // Every command derives the controller's socket from the state folder, wherever it is run from.
        config.state_dir = folder_of(path).join(&config.state_dir);
        config.agent.spool_dir = folder_of(path).join(&config.agent.spool_dir);
        Self {
            config,
            reader,
            findings,
            descriptions,
        }
    }

    fn everything(path: &Path, source: Source<'a>) -> Self {
        let mut loader = Self::settings(path, source);
        let [gres_lines, cgroup_lines, switch_lines, slalom_lines] =
            COMPANION_FILES.map(|name| loader.companion(name));
        let Self {
            config,
            reader,
            findings,
            descriptions,
        } = &mut loader;
        let [
            node_lines,
            set_lines,
            down_lines,
            partition_lines,
            power_lines,
            front_end_lines,
        ] = DESCRIPTIONS.map(|kind| {
            let is_of_kind =
                |line: &&Arc<Line>| lexer::first_key(&line.text).eq_ignore_ascii_case(kind);
            descriptions
                .iter()
                .filter(is_of_kind)
                .cloned()
                .collect::<Vec<_>>()
        });

        let devices = gres::Devices::read(&gres_lines, findings);
        nodes::define(config, &node_lines, &devices, findings);
        nodes::define_sets(config, &set_lines, findings);
        nodes::take_down(config, &down_lines, findings);
        partitions::define(config, &partition_lines, findings);
        for line in &power_lines {
            findings.add(
                line,
                Status::Unsupported,
                "PowerAction",
                "nodes are not powered down or up",
            );
        }
        for line in &front_end_lines {
            findings.add(
                line,
                Status::Retired,
                "FrontendName",
                "current Slurm has no front-end nodes",
            );
        }

        SLALOM.apply(config, &slalom_lines, findings);
        CGROUP.apply(config, &cgroup_lines, findings);
        config.agent.limits.doubt_idle_keys(&cgroup_lines, findings);
        crate::load::topology::define(config, &switch_lines, findings);
        for (name, instead) in UNREAD_FILES
            .into_iter()
            .filter(|(name, _)| source.has(name))
        {
            findings.add(&reader.whole_file(name), Status::Unsupported, "", instead);
        }
        if source.has(SUBMIT_SCRIPT) && !config.policy.hooks.runs_submit_script {
            findings.add(
                &reader.whole_file(SUBMIT_SCRIPT),
                Status::Doubtful,
                "",
                "it needs JobSubmitPlugins=lua",
            );
        }
        findings.all.sort_by_key(|finding| finding.line.order);
        slurmdbd::add_private_data(config, source, findings);
        protections::check_spank_plugins(config, source, findings);
        protections::apply_acceptance(config, findings);
        loader
    }

    fn companion(&mut self, name: &str) -> Vec<Arc<Line>> {
        if self.reader.source.has(name) {
            self.reader.lines(name, &mut self.findings)
        } else {
            Vec::new()
        }
    }

    fn error(&self) -> Option<ConfigError> {
        self.mistake()
            .or_else(|| protections::refusal(&self.findings))
    }

    fn mistake(&self) -> Option<ConfigError> {
        self.findings
            .first_wrong()
            .map(|wrong| ConfigError::of(wrong, folder_of(self.config.site.path())))
    }

    /// It has no mistake, though it may ask for a protection that Slalom lacks.
    fn usable(self) -> Result<Self, ConfigError> {
        self.mistake().map_or(Ok(self), Err)
    }

    fn finish(self) -> Result<Config, ConfigError> {
        match self.error() {
            Some(error) => Err(error),
            None => Ok(self.into_config()),
        }
    }

    fn into_config(self) -> Config {
        let Self {
            mut config,
            reader,
            findings,
            ..
        } = self;
        let warnings = findings
            .all
            .iter()
            .filter(|finding| finding.status.is_warning());
        config.origin.warnings = warnings.map(Finding::to_string).collect();
        config.origin.files = reader.files;
        config
    }
}

pub(crate) fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

impl Config {
    /// Reads a slurm.conf, what it includes, and the files beside it. It looks up no host or user names.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let path = site::absolute(path)?;
        Loader::everything(&path, Source::Folder(folder_of(&path))).finish()
    }

    /// Like [`Self::load`], for a tool that runs no job, to which an unsupported protection does not matter.
    pub fn load_for_tool(path: &Path) -> Result<Self, ConfigError> {
        let path = site::absolute(path)?;
        Ok(Loader::everything(&path, Source::Folder(folder_of(&path)))
            .usable()?
            .into_config())
    }

    /// Reads what [`Self::files`] gave, as if it lay in `folder`. Nothing is read from disk.
    pub fn from_files(folder: &Path, files: &[NamedFile]) -> Result<Self, ConfigError> {
        let path: PathBuf = folder.join(files.first().map_or("slurm.conf", |(name, _)| name));
        Loader::everything(&path, Source::Memory(files)).finish()
    }

    /// Every file that was read, slurm.conf first.
    pub fn files(&self) -> Vec<NamedFile> {
        self.origin.files.clone()
    }

    /// A line for each key that is unsupported or doubtful, for a daemon to log as it starts.
    pub fn warnings(&self) -> Vec<String> {
        self.origin.warnings.clone()
    }

    pub fn contact(&self) -> Contact {
        Contact {
            hooks: self.policy.hooks.clone(),
            launching: self.policy.launching.clone(),
            site: self.site.clone(),
            cluster_name: self.cluster_name.clone(),
            controllers: self.controllers.clone(),
            controller_port: self.controller_port,
            state_dir: self.state_dir.clone(),
            daemon_users: match self.site {
                Site::Cluster(_) => vec![self.slurm_user.clone(), self.agent.user.clone()],
                Site::Personal(_) => Vec::new(),
            },
            message_timeout_seconds: self.message_timeout_seconds,
            srun_ports: self.agent.srun_ports,
            mpi_default: self.agent.mpi_default,
        }
    }
}

impl Contact {
    /// Every command calls this, so it leaves nodes, partitions and the other files unread.
    pub fn read(site: &Site) -> Result<Self, ConfigError> {
        Ok(match site {
            Site::Cluster(path) => Loader::settings(path, Source::Folder(folder_of(path)))
                .usable()?
                .config
                .contact(),
            Site::Personal(folder) => {
                Config::personal_settings(folder, &site::short_host_name()).contact()
            }
        })
    }
}

impl Report {
    /// Reads what [`Config::load`] would, and says what became of every line.
    pub fn of(path: &Path) -> Self {
        Self::from(Loader::everything(path, Source::Folder(folder_of(path))))
    }

    pub(crate) fn of_files(files: &[NamedFile]) -> Self {
        Self::from(Loader::everything(
            Path::new("/slurm.conf"),
            Source::Memory(files),
        ))
    }

    fn from(loader: Loader) -> Self {
        Self {
            error: loader.error(),
            totals: Totals::of(&loader.config),
            findings: loader.findings.all,
        }
    }
}
