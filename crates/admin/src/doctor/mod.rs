//! `slalom doctor`: what is wrong with this host's part in its cluster, and how to mend it.
//!
//! It changes nothing and starts nothing, and it contacts only the hosts that the configuration names.

mod cgroups;
mod daemons;
mod gpus;
mod join_file;
mod logouts;
mod pmix;
mod ports;

use std::cell::OnceCell;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::Path;

use slalom_config::{Config, Site, short_host_name};
use slalom_console::{Failure, output};
use slalom_model::{GpuStatus, Hardware, Link, Node, NodeSpec};
use slalom_options::{Operands, Table, set, standard, valued};
use slalom_transport::JOIN_FILE;

pub use self::cgroups::find as find_cgroups;
use self::daemons::Heard;
use super::init::{Daemon, FOLDER};

#[derive(Default)]
pub struct Options {
    node: Option<String>,
}

pub fn table() -> Table<Options> {
    let help = "the node to check, if not the one on this host";
    let node = valued("nodename", "NODE", help, |options: &mut Options, given| {
        set(&mut options.node, Some(given.text()))
    });
    Table {
        usage: "doctor [-N NODE]",
        summary: "Checks this host's part in its cluster: the daemons, the clock, the join file, ports, cgroups, logind,\n\
            libpmix and GPUs. It says how to mend what is wrong, and changes nothing. It exits with 1 for a fault, but\n\
            not for a warning.",
        examples: &["slalom doctor", "ssh node1 slalom doctor"],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows: [node.short('N')]
            .into_iter()
            .chain(standard(true))
            .collect(),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Grade {
    Well,
    /// It could not be checked, for a reason that another line gives or that root would not have.
    Unknown,
    /// Jobs run, but something that was probably meant does not hold.
    Warning,
    Fault,
}

struct Finding {
    grade: Grade,
    text: String,
    mend: Option<String>,
}

fn well(text: impl Display) -> Finding {
    Finding {
        grade: Grade::Well,
        text: text.to_string(),
        mend: None,
    }
}

fn unknown(text: impl Display) -> Finding {
    Finding {
        grade: Grade::Unknown,
        ..well(text)
    }
}

fn warning(text: impl Display, mend: impl Display) -> Finding {
    Finding {
        grade: Grade::Warning,
        text: text.to_string(),
        mend: Some(mend.to_string()),
    }
}

fn fault(text: impl Display, mend: impl Display) -> Finding {
    Finding {
        grade: Grade::Fault,
        ..warning(text, mend)
    }
}

/// This host, as its configuration and its controller see it.
struct Patient {
    config: Config,
    host: String,
    is_controller: bool,
    /// `None` on a host that runs no jobs.
    node: Option<NodeSpec>,
    /// Or why the controller was not heard.
    heard: Result<Heard, String>,
    found: OnceCell<Hardware>,
}

impl Patient {
    fn find(options: &Options) -> Result<Self, Failure> {
        let host = short_host_name();
        let config = match Site::find(None)? {
            Site::Cluster(file) => Config::load(&file)?,
            Site::Personal(folder) => super::personal::config(&folder, Hardware::default()),
        };
        let node = match &options.node {
            Some(name) => Some(
                config
                    .node(name)
                    .ok_or_else(|| Failure::error(format_args!("there is no node {name}")))?,
            ),
            None => config.node_on_host(&host),
        };
        let own = slalom_controller::own_name(&config);
        let is_controller = config
            .controllers
            .iter()
            .any(|controller| controller.name == own);
        Ok(Self {
            heard: Heard::from(&config),
            found: OnceCell::new(),
            node: node.cloned(),
            is_controller,
            config,
            host,
        })
    }

    fn is_personal(&self) -> bool {
        matches!(self.config.site, Site::Personal(_))
    }

    /// This host's node as the controller knows it, if its agent is connected.
    fn connected_node(&self) -> Option<&Node> {
        let (name, nodes) = (&self.node.as_ref()?.name, &self.heard.as_ref().ok()?.nodes);
        nodes
            .iter()
            .map(|node| &**node)
            .find(|node| node.spec.name == *name && node.link == Link::Up)
    }

    /// What the node's agent would report if it started now.
    fn found(&self) -> &Hardware {
        let inspect = |node| slalom_node::inspect_node(&self.config, node);
        self.found
            .get_or_init(|| self.node.as_ref().map(inspect).unwrap_or_default())
    }

    /// What is wrong with the GPUs now, or else what the agent last found wrong, which is what counts for jobs.
    fn gpus(&self) -> GpuStatus {
        let own = self.found().gpu_status.clone().unwrap_or_default();
        let agents = self
            .connected_node()
            .and_then(Node::gpu_status)
            .cloned()
            .unwrap_or_default();
        GpuStatus {
            fault: own.fault.or(agents.fault),
            unfit: own.unfit.or(agents.unfit),
            ..own
        }
    }

    fn title(&self) -> String {
        let role = match (self.is_controller, &self.node) {
            _ if self.is_personal() => {
                return format!(
                    "{} has no slurm.conf, so you have a personal cluster.",
                    self.host
                );
            }
            (true, Some(node)) => format!("a controller and node {}", node.name),
            (true, None) => "a controller".to_owned(),
            (false, Some(node)) => format!("node {}", node.name),
            (false, None) => "a login host".to_owned(),
        };
        format!(
            "{} is {role} of cluster {}, by {}.",
            self.host,
            self.config.cluster_name,
            self.config.site.path().display()
        )
    }
}

type Check = fn(&Patient) -> Vec<Finding>;

const CHECKS: [(&str, Check); 9] = [
    ("config", configuration),
    ("daemons", daemons::check),
    ("clock", daemons::check_clock),
    ("join file", join_file::check),
    ("ports", ports::check),
    ("cgroups", cgroups::check),
    ("logouts", logouts::check),
    ("libpmix", pmix::check),
    ("GPUs", gpus::check),
];

fn configuration(patient: &Patient) -> Vec<Finding> {
    let has_join_file = Path::new(FOLDER).join(JOIN_FILE).exists();
    let fetcher = Daemon::ALL.into_iter().find(|daemon| daemon.fetches());
    let fetcher = fetcher
        .or(has_join_file.then_some(Daemon::Agent))
        .map(Daemon::name);
    match (
        fetcher.filter(|_| patient.is_personal()),
        patient.config.warnings().len(),
    ) {
        (Some(daemon), _) => vec![fault(
            "this host is set up to join a cluster, but has not fetched its configuration",
            format_args!(
                "`systemctl restart {daemon}`; `journalctl -u {daemon}` says why it cannot fetch"
            ),
        )],
        (None, 0) => Vec::new(),
        (None, count) => {
            vec![warning(
                format_args!("{count} settings are unsupported or doubtful"),
                "see `slalom check --quiet`",
            )]
        }
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let patient = Patient::find(&table().parse_without_operands(arguments)?)?;
    output::line(output::printable(&patient.title()));
    let mut has_fault = false;
    for (subject, check) in CHECKS {
        for Finding { grade, text, mend } in check(&patient) {
            let word = match grade {
                Grade::Well => "ok",
                Grade::Unknown => "unknown",
                Grade::Warning => "warning",
                Grade::Fault => "FAULT",
            };
            output::line(format_args!(
                "{word:9}{subject:11}{}",
                output::printable(&text)
            ));
            mend.iter().for_each(|mend| {
                output::line(format_args!(
                    "{:20}to mend: {}",
                    "",
                    output::printable(mend)
                ))
            });
            has_fault |= grade == Grade::Fault;
        }
    }
    Ok(has_fault.into())
}
