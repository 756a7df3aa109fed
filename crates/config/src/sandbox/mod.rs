//! The configuration of `slalom sandbox`: made-up nodes, or a copy of a site's without what would reach the site.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use crate::files::lexer::{self, Pair};
use crate::files::reader::{NamedFile, Reader, Source};
use crate::keys::SLURM;
use crate::keys::value::is_any_of;
use crate::load::{DESCRIPTIONS, folder_of};
use crate::report::{Findings, Line};
use crate::{Config, ConfigError, Finding, Report, Status, short_host_name, site};

/// A made-up node's memory, and what a job gets unless it asks, for each CPU.
const MEGABYTES_PER_CPU: (u64, u64) = (4096, 1024);

/// The settings that are taken over; `*` stands for any ending. A key that Slalom learns later is left out until it is
/// named here, so it can never lead to one of the site's hosts, programs or paths.
const KEPT_SETTINGS: &str = "\
    AccountingStorageTRES ClusterName DefCpuPerGPU DefMemPer* DependencyParameters EnforcePartLimits \
    FairShareDampeningFactor FirstJobId GetEnvTimeout GresTypes InactiveLimit JobAcctGatherFrequency JobFileAppend \
    JobRequeue KillOnBadExit KillWait Licenses MaxArraySize MaxBatchRequeue MaxJobCount MaxMemPer* MaxStepCount \
    MaxTasksPerNode MinJobAge MpiDefault OverTimeLimit Preempt* Priority* PrivateData Propagate* RequeueExit* \
    ResvOverRun ReturnToService SchedulerParameters SchedulerType SchedulingPolicy ScronParameters SelectType* \
    SlurmctldParameters TopologyPlugin UnkillableStepTimeout WaitTime";

/// Of the lines about nodes, partitions and devices, all but these are taken over.
const PLACE_KEYS: &[&str] = &[
    "NodeHostname",
    "NodeAddr",
    "BcastAddr",
    "Port",
    "CpuBind",
    "AutoDetect",
];
const ACCESS_KEYS: &[&str] = &[
    "AllowGroups",
    "AllowAccounts",
    "AllowQos",
    "AllocNodes",
    "QOS",
    "DisableRootJobs",
];

const COPIED_FILES: [&str; 3] = ["gres.conf", "topology.conf", "slalom.conf"];
const IGNORED_FILES: [&str; 6] = [
    "cgroup.conf",
    "job_submit.lua",
    "oci.conf",
    "plugstack.conf",
    "resources.yaml",
    "topology.yaml",
];

/// What a sandbox's folder starts with. It names no path outside that folder.
pub struct Blueprint {
    /// slurm.conf first.
    pub files: Vec<NamedFile>,
    pub nodes: usize,
    /// What differs from the site.
    pub hints: Vec<String>,
}

fn own_lines(user: &str) -> Vec<String> {
    let host = short_host_name();
    vec![
        format!("SlurmctldHost={host}(127.0.0.1)"),
        // Slurm's own commands, if they are called by their full path, stop at this before they connect.
        "PluginDir=/slalom-sandbox-is-not-for-slurms-own-commands".to_owned(),
        format!("SlurmUser=\"{user}\""),
        format!("SlurmdUser=\"{user}\""),
        "StateSaveLocation=state".to_owned(),
        "SlurmdSpoolDir=spool/%n".to_owned(),
        "SlurmdParameters=config_overrides".to_owned(),
        "SlurmdTimeout=0".to_owned(),
        "MailProg=/bin/true".to_owned(),
        format!("NodeName=DEFAULT NodeHostname={host} NodeAddr=127.0.0.1"),
    ]
}

fn file(name: &str, lines: &[String]) -> NamedFile {
    (name.to_owned(), (lines.join("\n") + "\n").into_bytes())
}

impl Blueprint {
    /// Nodes `n1`, `n2`, ... that are all alike, in one partition without limits.
    pub fn made_up(user: &str, nodes: u32, cpus: u32, gpus: u32) -> Self {
        let (memory, default_memory) = (u64::from(cpus) * MEGABYTES_PER_CPU.0, MEGABYTES_PER_CPU.1);
        let mut lines = own_lines(user);
        lines.extend([
            "ClusterName=sandbox".to_owned(),
            format!("DefMemPerCPU={default_memory}"),
            format!("MaxTasksPerNode={}", cpus.max(512)),
            format!("NodeName=n[1-{nodes}] Sockets=1 CoresPerSocket={cpus} RealMemory={memory} Gres=gpu:{gpus}"),
            "PartitionName=main Nodes=ALL Default=YES".to_owned(),
        ]);
        lines.extend((gpus > 0).then(|| "AccountingStorageTRES=gres/gpu".to_owned()));
        Self {
            files: vec![file("slurm.conf", &lines)],
            nodes: nodes as usize,
            hints: Vec::new(),
        }
    }

    /// Reads a site's slurm.conf, what it includes and the files beside it, and nothing else.
    pub fn imitating(path: &Path, user: &str) -> Result<Self, ConfigError> {
        let path = site::absolute(path)?;
        let (folder, name) = (
            folder_of(&path),
            path.file_name().unwrap_or_default().to_string_lossy(),
        );
        let mut copier = Copier::new(Reader::of_copy(Source::Folder(folder)));
        copier.copy(&name, "slurm.conf", own_lines(user));
        for name in COPIED_FILES
            .into_iter()
            .filter(|name| Source::Folder(folder).has(name))
        {
            copier.copy(name, name, Vec::new());
        }
        if let Some(wrong) = copier.findings.first_wrong() {
            return Err(ConfigError::of(wrong, folder));
        }
        let report = Report::of_files(&copier.files);
        let mut findings = report
            .findings
            .into_iter()
            .map(|finding| copier.at_origin(finding));
        if let Some(wrong) = findings
            .clone()
            .find(|finding| finding.status == Status::Wrong)
        {
            return Err(ConfigError::of(&wrong, folder));
        }
        if report.totals.nodes == 0 {
            return Err(ConfigError::unusable(format!(
                "{}: it has no NodeName line",
                path.display()
            )));
        }
        let ignored = IGNORED_FILES
            .into_iter()
            .filter(|name| folder.join(name).exists())
            .map(str::to_owned)
            .collect();
        let groups = [
            (
                "the sandbox uses none of the site's hosts, paths, programs or plugins",
                &copier.local,
            ),
            (
                "the site's accounts and groups are not here, so anybody may run jobs",
                &copier.access,
            ),
            ("Slalom does not know them", &copier.unknown),
            ("the sandbox does not read these files", &ignored),
        ];
        let mut hints: Vec<String> = (groups.into_iter().filter(|(_, keys)| !keys.is_empty()))
            .map(|(why, keys)| {
                format!(
                    "left out {}: {why}",
                    Vec::from_iter(keys.iter().cloned()).join(", ")
                )
            })
            .collect();
        let mut seen = BTreeSet::new();
        let warnings = findings
            .by_ref()
            .filter(|own| own.status.is_warning() && seen.insert(own.subject.clone()));
        hints.extend(warnings.map(|finding| finding.to_string()));
        Ok(Self {
            nodes: report.totals.nodes,
            hints,
            files: copier.files,
        })
    }
}

struct Copier<'a> {
    reader: Reader<'a>,
    findings: Findings,
    files: Vec<NamedFile>,
    /// For each line of each file, where it came from.
    origins: Vec<Vec<Arc<Line>>>,
    /// The keys that were left out, by the reason.
    local: BTreeSet<String>,
    access: BTreeSet<String>,
    unknown: BTreeSet<String>,
}

impl<'a> Copier<'a> {
    fn new(reader: Reader<'a>) -> Self {
        let (findings, files, origins, local, access, unknown) = Default::default();
        Self {
            reader,
            findings,
            files,
            origins,
            local,
            access,
            unknown,
        }
    }

    /// Adds what is kept of the file, and of all that it includes, to `lines`.
    fn copy(&mut self, name: &str, new_name: &str, mut lines: Vec<String>) {
        let mut origins = vec![self.reader.whole_file(name); lines.len()];
        for line in self.reader.lines(name, &mut self.findings) {
            let pairs = self
                .findings
                .accept(&line, "", lexer::pairs(&line.text))
                .unwrap_or_default();
            let kind = lexer::first_key(&line.text);
            let describes = match new_name {
                "slurm.conf" => is_any_of(kind, &DESCRIPTIONS),
                other => other != "slalom.conf",
            };
            if is_any_of(kind, &["PowerAction", "FrontendName"]) {
                self.local.insert(kind.to_owned());
                continue;
            }
            let kept: Vec<String> = pairs
                .iter()
                .filter(|pair| self.keeps(pair.key, describes))
                .map(spell)
                .collect();
            if !kept.is_empty() {
                lines.push(kept.join(" "));
                origins.push(line.clone());
            }
        }
        self.files.push(file(new_name, &lines));
        self.origins.push(origins);
    }

    fn keeps(&mut self, key: &str, describes: bool) -> bool {
        let names = |kept: &str| match kept.strip_suffix('*') {
            Some(start) => key
                .get(..start.len())
                .is_some_and(|own| own.eq_ignore_ascii_case(start)),
            None => key.eq_ignore_ascii_case(kept),
        };
        let is_known = || {
            SLURM
                .keys()
                .chain(crate::keys::SLALOM.keys())
                .any(|own| own.name.eq_ignore_ascii_case(key))
        };
        let group = if is_any_of(key, ACCESS_KEYS) || is_any_of(key, &["AccountingStorageEnforce"])
        {
            &mut self.access
        } else if describes && !is_any_of(key, PLACE_KEYS) {
            return true;
        } else if !describes && !is_known() {
            &mut self.unknown
        } else if !describes && KEPT_SETTINGS.split(' ').any(names) {
            return true;
        } else {
            &mut self.local
        };
        group.insert(key.to_owned());
        false
    }

    fn at_origin(&self, finding: Finding) -> Finding {
        let origins = &self.origins[self
            .files
            .iter()
            .position(|(name, _)| **name == *finding.line.file)
            .unwrap_or(0)];
        let origin = origins.get(finding.line.number.saturating_sub(1));
        Finding {
            line: origin.cloned().unwrap_or(finding.line),
            ..finding
        }
    }
}

/// Text that is read as the same pair, and as nothing more.
fn spell(Pair { key, value, .. }: &Pair) -> String {
    let needs_quotes =
        value.is_empty() || value.contains(char::is_whitespace) || value.ends_with('\\');
    let value = value.replace('#', "\\#");
    if needs_quotes {
        format!("{key}=\"{value}\"")
    } else {
        format!("{key}={value}")
    }
}

impl Config {
    /// One for each node, without the other nodes, so that thousands of agents fit in one process.
    pub fn for_each_node(mut self) -> impl Iterator<Item = Self> {
        let nodes = std::mem::take(&mut self.nodes);
        (self.node_sets, self.policy.switches, self.origin) = Default::default();
        self.partitions.clear();
        nodes.into_iter().map(move |node| Self {
            nodes: vec![node],
            ..self.clone()
        })
    }
}
