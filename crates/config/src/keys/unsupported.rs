//! The keys of slurm.conf that ask for something Slalom does not do. Each default is what is in force instead.
//!
//! A key is `protective` if users would be less safe from each other, or a site's rule would go unchecked, without it.

use super::parameters;
use crate::Config;
use crate::keys::table::Key;
use crate::keys::value::Form::{Number, YesOrNo};

type Row = Key<Config>;

pub(super) const POWER: &str = "nodes are not powered down or up";
pub(super) const TOPOLOGY: &str = "placement follows only the tree of switches in topology.conf";
const RESERVATION_HOOKS: &str = "nothing is run as a reservation begins or ends";
const COMPLETION_LOG: &str = "finished jobs are recorded only in history, for sacct";
const GATHERING: &str = "only CPU time and memory are measured";
const SITE_PLUGINS: &str = "plugins are not loaded; the one hook on submissions is job_submit.lua";
const TAKEOVER: &str =
    "agents and commands find the leader themselves, and no program is run at a takeover";

pub(super) const KEYS: &[Row] = &[
    Row::unsupported(
        "AccountingStorageExternalHost",
        "history stays with the controller",
    )
    .null(),
    Row::unsupported("AcctGatherEnergyType", GATHERING).null(),
    Row::unsupported("AcctGatherFilesystemType", GATHERING).null(),
    Row::unsupported("AcctGatherInterconnectType", GATHERING).null(),
    Row::unsupported("AcctGatherNodeFreq", GATHERING)
        .number("0")
        .unit("sec"),
    Row::unsupported("AcctGatherProfileType", GATHERING).null(),
    Row::unsupported("AllowSpecResourcesUsage", "no cores are set aside")
        .form(YesOrNo)
        .default("no"),
    Row::unsupported("BurstBufferType", "there are no burst buffers").null(),
    Row::unsupported("CliFilterParameters", SITE_PLUGINS).null(),
    Row::protective("CliFilterPlugins", SITE_PLUGINS).null(),
    Row::unsupported("FederationParameters", "there are no federations").null(),
    Row::unsupported("GpuFreqDef", "the clocks of GPUs are left alone").null(),
    Row::unsupported("JobCompHost", COMPLETION_LOG).default("localhost"),
    Row::unsupported("JobCompLoc", COMPLETION_LOG).null(),
    Row::unsupported("JobCompParams", COMPLETION_LOG).null(),
    Row::unsupported("JobCompPass", COMPLETION_LOG),
    Row::unsupported("JobCompPort", COMPLETION_LOG).number("0"),
    Row::unsupported("JobCompType", COMPLETION_LOG).null(),
    Row::unsupported("JobCompUser", COMPLETION_LOG).default("root"),
    Row::protective("JobContainerType", "jobs get no namespaces of their own").null(),
    Row::unsupported("LicenseParameters", "licenses have no such options").null(),
    Row::unsupported("MaxNodeCount", "only the nodes in slurm.conf can join").form(Number),
    Row::unsupported("MCSParameters", "nodes carry no security labels").null(),
    Row::protective("MCSPlugin", "nodes carry no security labels").null(),
    Row::unsupported("MpiParams", "no ports are reserved for MPI programs").null(),
    Row::protective("NamespaceType", "jobs get no namespaces of their own").null(),
    Row::unsupported(
        "NodeFeaturesPlugins",
        "jobs cannot change a node's features",
    )
    .null(),
    // What the file's lines ask for is judged in `protections`.
    Row::unsupported("PlugStackConfig", SITE_PLUGINS).null(),
    Row::unsupported("PriorityParameters", SITE_PLUGINS).null(),
    Row::unsupported("PrioritySiteFactorParameters", SITE_PLUGINS).null(),
    Row::unsupported("PrioritySiteFactorPlugin", SITE_PLUGINS).null(),
    Row::unsupported(
        "ReconfigFlags",
        "reconfiguring takes partitions from the file again",
    )
    .null(),
    Row::unsupported("ResumeFailProgram", POWER).null(),
    Row::unsupported("ResumeProgram", POWER).null(),
    Row::unsupported("ResumeRate", POWER)
        .number("300")
        .unit("nodes/min"),
    Row::unsupported("ResumeTimeout", POWER)
        .number("60")
        .unit("sec"),
    Row::unsupported("ResvEpilog", RESERVATION_HOOKS).null(),
    Row::unsupported("ResvProlog", RESERVATION_HOOKS).null(),
    Row::unsupported("SchedulerTimeSlice", "jobs do not take turns on a CPU")
        .number("30")
        .unit("sec"),
    Row::unsupported("SlurmctldAddr", TAKEOVER).null(),
    Row::unsupported("SlurmctldParameters", "the controller has no such option")
        .except(parameters::CONTROLLER)
        .null(),
    Row::unsupported("SlurmctldPrimaryOffProg", TAKEOVER).null(),
    Row::unsupported("SlurmctldPrimaryOnProg", TAKEOVER).null(),
    Row::unsupported("SuspendExcNodes", POWER).null(),
    Row::unsupported("SuspendExcParts", POWER).null(),
    Row::unsupported("SuspendExcStates", POWER).null(),
    Row::unsupported("SuspendProgram", POWER).null(),
    Row::unsupported("SuspendRate", POWER)
        .number("60")
        .unit("nodes/min"),
    Row::unsupported("SuspendTime", POWER).default("INFINITE"),
    Row::unsupported("SuspendTimeout", POWER)
        .number("30")
        .unit("sec"),
    Row::unsupported("SwitchParameters", "interconnects are not set up for jobs").null(),
    Row::protective("SwitchType", "interconnects are not set up for jobs").null(),
    Row::unsupported("TopologyParam", TOPOLOGY).null(),
    Row::unsupported("TopologyPlugin", TOPOLOGY)
        .except(TOPOLOGIES)
        .shows(|config| {
            Some(
                if config.follows_switches {
                    "topology/tree"
                } else {
                    "topology/flat"
                }
                .to_owned(),
            )
        }),
    Row::unsupported("TrackWCKey", "wckeys are not tracked")
        .form(YesOrNo)
        .default("no"),
    Row::protective("UsePam", "jobs open no PAM session")
        .form(YesOrNo)
        .default("no"),
    Row::unsupported("X11Parameters", "X11 is not forwarded").null(),
];

const TOPOLOGIES: &[Row] = &[
    crate::keys::table::word!("topology/tree", follows_switches = true),
    Row::not_needed("topology/default", "the network is taken to be flat"),
    Row::not_needed("topology/flat", "the network is taken to be flat"),
    Row::not_needed("topology/none", "the network is taken to be flat"),
];
