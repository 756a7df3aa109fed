//! The words that slurm.conf's lists of options may hold.

use slalom_model::SyntaxError;

use super::monitoring::{is_enabled, threads};
use super::preemption::ALWAYS_SPARED;
use crate::AllocationUnit::{self, Core, Cpu, Node, Socket};
use crate::keys::table::{Key, field, setter, word};
use crate::{Config, Strategy};

type Row = Key<Config>;

const ACTS_ON_EVENTS: &str = "the scheduler acts on each event, with no timed passes to tune";
const SNAPSHOTS: &str = "requests never wait for the scheduler";

pub(super) const COMMUNICATION: &[Row] = &[
    word!("NoCtldInAddrAny", listen_on_own_address = true),
    word!("NoInAddrAny", agent.listens_on_own_address = true),
];

pub(super) const SCHEDULERS: &[Row] = &[
    word!("sched/backfill", policy.strategy = Strategy::Slurm),
    word!("sched/builtin", policy.strategy = Strategy::Fcfs),
];

pub(super) const STRATEGIES: &[Row] = &[
    word!("fcfs", policy.strategy = Strategy::Fcfs),
    word!("easy", policy.strategy = Strategy::Easy),
    word!("slurm", policy.strategy = Strategy::Slurm),
    word!("adaptive", policy.strategy = Strategy::Adaptive),
];

pub(super) const SCHEDULER: &[Row] = &[
    word!("kill_invalid_depend", policy.kill_invalid_dependency = true),
    word!(
        "nohold_on_prolog_fail",
        policy.hooks.requeues_without_hold = true
    ),
    word!("whole_hetjob", policy.whole_heterogeneous_jobs = true),
    field!("bf_max_job_test", policy.planned_jobs),
    field!("max_script_size", policy.max_script_bytes),
    field!("max_switch_wait", policy.max_switch_wait_seconds),
    word!(
        "preempt_youngest_first",
        policy.preemption.youngest_first = true
    ),
    Row::not_needed("preempt_reorder_count", ALWAYS_SPARED),
    Row::not_needed("preempt_strict_order", ALWAYS_SPARED),
    Row::not_needed("batch_sched_delay", ACTS_ON_EVENTS),
    Row::not_needed("bf_continue", ACTS_ON_EVENTS),
    Row::not_needed("bf_interval", ACTS_ON_EVENTS),
    Row::not_needed("bf_max_job_array_resv", ACTS_ON_EVENTS),
    Row::not_needed("bf_max_job_part", ACTS_ON_EVENTS),
    Row::not_needed("bf_max_job_start", ACTS_ON_EVENTS),
    Row::not_needed("bf_max_job_user", ACTS_ON_EVENTS),
    Row::not_needed("bf_max_job_user_part", ACTS_ON_EVENTS),
    Row::not_needed("bf_max_time", ACTS_ON_EVENTS),
    Row::not_needed("bf_resolution", ACTS_ON_EVENTS),
    Row::not_needed("bf_window", ACTS_ON_EVENTS),
    Row::not_needed("bf_yield_interval", SNAPSHOTS),
    Row::not_needed("bf_yield_sleep", SNAPSHOTS),
    Row::not_needed("build_queue_timeout", ACTS_ON_EVENTS),
    Row::not_needed("default_queue_depth", ACTS_ON_EVENTS),
    Row::not_needed("defer", ACTS_ON_EVENTS),
    Row::not_needed("defer_batch", ACTS_ON_EVENTS),
    Row::not_needed("max_rpc_cnt", SNAPSHOTS),
    Row::not_needed("max_sched_time", ACTS_ON_EVENTS),
    Row::not_needed("partition_job_depth", ACTS_ON_EVENTS),
    Row::not_needed("sched_interval", ACTS_ON_EVENTS),
    Row::not_needed("sched_max_job_start", ACTS_ON_EVENTS),
    Row::not_needed("sched_min_interval", ACTS_ON_EVENTS),
];

pub(super) const DEPENDENCY: &[Row] = &[
    word!("kill_invalid_depend", policy.kill_invalid_dependency = true),
    Row::not_needed("disable_remote_singleton", "there are no federations"),
];

pub(super) const AGENT: &[Row] = &[
    word!(
        "config_overrides",
        policy.believe_configured_hardware = true
    ),
    setter!("THREADPOOL", agent.pool.is_enabled, is_enabled),
    setter!("THREADPOOL_PREALLOCATE", agent.pool.preallocate, threads),
    setter!("THREADPOOL_PRESERVE", agent.pool.preserve, threads),
];

pub(super) const CONTROLLER: &[Row] = &[
    word!(
        "allow_user_triggers",
        policy.hooks.allows_user_triggers = true
    ),
    word!(
        "preempt_send_user_signal",
        policy.preemption.sends_user_signal = true
    ),
    setter!("THREADPOOL", pool.is_enabled, is_enabled),
    setter!("THREADPOOL_PREALLOCATE", pool.preallocate, threads),
    setter!("THREADPOOL_PRESERVE", pool.preserve, threads),
    Row::not_needed(
        "enable_configless",
        "the controller always serves its configuration",
    ),
    Row::not_needed("enable_rpc_queue", SNAPSHOTS),
    Row::not_needed("rl_enable", SNAPSHOTS),
];

pub(super) const SELECTORS: &[Row] = &[
    word!("select/cons_tres", policy.allocation_unit = Core),
    word!("select/cons_res", policy.allocation_unit = Core),
    word!(
        "select/linear",
        policy.allocation_unit = Node,
        policy.memory_is_consumable = false
    ),
    Row::unsupported(
        "select/cray_aries",
        "nodes are shared as under select/cons_tres",
    ),
    Row::unsupported(
        "select/serial",
        "nodes are shared as under select/cons_tres",
    ),
];

pub(super) const SELECTION: &[Row] = &[
    Row::honoured("CR_CPU", |config, _| consume(config, Cpu, false)),
    Row::honoured("CR_CPU_Memory", |config, _| consume(config, Cpu, true)),
    Row::honoured("CR_Core", |config, _| consume(config, Core, false)),
    Row::honoured("CR_Core_Memory", |config, _| consume(config, Core, true)),
    Row::honoured("CR_Socket", |config, _| consume(config, Socket, false)),
    Row::honoured("CR_Socket_Memory", |config, _| {
        consume(config, Socket, true)
    }),
    Row::honoured("CR_Memory", |config, _| consume(config, Cpu, true)),
    word!("CR_LLN", policy.least_loaded = true),
    word!("CR_ONE_TASK_PER_CORE", policy.one_task_per_core = true),
    word!("CR_CORE_DEFAULT_DIST_BLOCK", policy.fills_sockets = true),
    word!("CR_Pack_Nodes", policy.packs_nodes = true),
    Row::unsupported(
        "CR_NO_DIST_TOPO_BLOCK",
        "placement does not follow the network",
    ),
    word!("ENFORCE_BINDING_GRES", policy.cpus_near_gpus = true),
    word!("LL_SHARED_GRES", policy.shares_least_loaded_gpu = true),
    word!("MULTIPLE_SHARING_GRES_PJ", policy.shards_span_gpus = true),
    word!("ONE_TASK_PER_SHARING_GRES", policy.one_task_per_gpu = true),
    Row::retired("CR_ALLOCATE_FULL_SOCKET"),
    Row::retired("NHC_No"),
    Row::retired("NHC_No_Steps"),
    Row::retired("other_cons_res"),
    Row::retired("other_cons_tres"),
];

/// select/linear gives whole nodes whatever else is said.
fn consume(config: &mut Config, unit: AllocationUnit, memory: bool) -> Result<(), SyntaxError> {
    if config.policy.allocation_unit != Node {
        config.policy.allocation_unit = unit;
    }
    config.policy.memory_is_consumable = memory;
    Ok(())
}

pub(super) fn show_selector(config: &Config) -> Option<String> {
    Some(
        if config.policy.allocation_unit == Node {
            "select/linear"
        } else {
            "select/cons_tres"
        }
        .to_owned(),
    )
}

pub(super) fn show_selection(config: &Config) -> Option<String> {
    let policy = &config.policy;
    let unit = match policy.allocation_unit {
        Cpu => "CR_CPU",
        Core => "CR_CORE",
        Socket => "CR_SOCKET",
        Node if policy.memory_is_consumable => "CR",
        Node => "NONE",
    };
    let suffixes = [
        (policy.memory_is_consumable, "_MEMORY"),
        (policy.one_task_per_core, ",CR_ONE_TASK_PER_CORE"),
        (policy.fills_sockets, ",CR_CORE_DEFAULT_DIST_BLOCK"),
        (policy.least_loaded, ",CR_LLN"),
        (policy.packs_nodes, ",CR_PACK_NODES"),
        (policy.shares_least_loaded_gpu, ",LL_SHARED_GRES"),
        (policy.shards_span_gpus, ",MULTIPLE_SHARING_GRES_PJ"),
        (policy.cpus_near_gpus, ",ENFORCE_BINDING_GRES"),
        (policy.one_task_per_gpu, ",ONE_TASK_PER_SHARING_GRES"),
    ];
    Some(
        suffixes
            .iter()
            .filter(|(is_on, _)| *is_on)
            .fold(unit.to_owned(), |text, (_, suffix)| text + suffix),
    )
}
