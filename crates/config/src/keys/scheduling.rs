//! The keys of slurm.conf about the queue: its limits, requeueing, and the scheduler's options.

use slalom_model::{SyntaxError, TaskSet};

use super::agent;
use super::preemption::ALWAYS_SPARED;
use super::row::{Key, field, setter, word};
use super::value::{self, Value, number, show_grace_minutes, show_yes_or_no};
use crate::{Config, EnforceLimits, Strategy};

type Row = Key<Config>;

/// Slurm keeps the top bits of a job id for federations.
const MAX_JOB_ID: u32 = 67_108_863;

const ACTS_ON_EVENTS: &str = "the scheduler acts on each event, with no timed passes to tune";
pub(super) const READS_SNAPSHOTS: &str = "requests never wait for the scheduler";

#[rustfmt::skip]
pub(super) const KEYS: &[Row] = &[
    field!("FirstJobId", policy.first_job_id, |text| number(text, 1, MAX_JOB_ID)),
    field!("MaxArraySize", policy.max_array_size, parse_array_size),
    field!("MaxJobCount", policy.max_job_count, |text| number(text, 1, u32::MAX)),
    field!("MaxStepCount", policy.max_step_count, |text| number(text, 1, u32::MAX)),
    field!("MinJobAge", policy.min_job_age_seconds).unit("sec"),
    field!("SlurmdTimeout", policy.node_timeout_seconds).unit("sec"),
    field!("ReturnToService", policy.return_to_service, |text| number(text, 0, 2)),
    field!("JobRequeue", policy.requeue),
    field!("DisableRootJobs", disable_root_jobs).shows(|config| show_yes_or_no(config.disable_root_jobs)),
    field!("AllowSpecResourcesUsage", policy.jobs_may_specialize_cores)
        .shows(|config| show_yes_or_no(config.policy.jobs_may_specialize_cores)),
    field!("RequeueExit", policy.requeue_exit_codes).null_default(),
    field!("RequeueExitHold", policy.requeue_hold_exit_codes).null_default(),
    setter!("OverTimeLimit", policy.over_time_limit, value::grace_minutes)
        .shows(|config| show_grace_minutes(config.policy.over_time_limit)),
    Row::choice("EnforcePartLimits", PARTITION_LIMITS).shows(show_partition_limits),
    Row::choice("SchedulerType", SCHEDULER_TYPES).shows(show_scheduler_type),
    Row::unsupported("SchedulerParameters", "the scheduler has no such option")
        .except(SCHEDULER_PARAMETERS).null_default(),
    Row::unsupported("DependencyParameters", "dependencies have no such option")
        .except(DEPENDENCY_PARAMETERS).null_default(),
    Row::unsupported("SlurmdParameters", "agents have no such option").except(agent::PARAMETERS).null_default(),
];

const PARTITION_LIMITS: &[Row] = &[
    word!("ALL", policy.enforce_partition_limits = EnforceLimits::All),
    word!("ANY", policy.enforce_partition_limits = EnforceLimits::Any),
    word!("YES", policy.enforce_partition_limits = EnforceLimits::Any),
    word!("TRUE", policy.enforce_partition_limits = EnforceLimits::Any),
    word!("1", policy.enforce_partition_limits = EnforceLimits::Any),
    word!("NO", policy.enforce_partition_limits = EnforceLimits::No),
    word!("FALSE", policy.enforce_partition_limits = EnforceLimits::No),
    word!("0", policy.enforce_partition_limits = EnforceLimits::No),
];

const SCHEDULER_TYPES: &[Row] = &[
    word!("sched/backfill", policy.strategy = Strategy::Slurm),
    word!("sched/builtin", policy.strategy = Strategy::Fcfs),
];

#[rustfmt::skip]
const SCHEDULER_PARAMETERS: &[Row] = &[
    word!("kill_invalid_depend", policy.kill_invalid_dependency = true),
    word!("enable_user_top", policy.users_may_top = true),
    word!("nohold_on_prolog_fail", policy.hooks.requeues_without_hold = true),
    word!("disable_job_shrink", policy.jobs_may_shrink = false),
    word!("spec_cores_first", policy.specializes_first_cores = true),
    word!("whole_hetjob", policy.whole_heterogeneous_jobs = true),
    field!("bf_max_job_test", policy.planned_jobs),
    field!("max_script_size", policy.max_script_bytes),
    field!("max_switch_wait", policy.max_switch_wait_seconds),
    word!("preempt_youngest_first", policy.preemption.youngest_first = true),
    Row::not_needed("preempt_reorder_count", ALWAYS_SPARED),
    Row::not_needed("preempt_strict_order", ALWAYS_SPARED),
    Row::not_needed("batch_sched_delay", ACTS_ON_EVENTS),
    Row::not_needed("bf_continue", ACTS_ON_EVENTS),
    Row::not_needed("bf_interval", ACTS_ON_EVENTS),
    Row::not_needed("bf_max_job_array_resv", "the first 20 waiting tasks of an array hold planned starts"),
    Row::not_needed("bf_max_job_part", ACTS_ON_EVENTS),
    Row::not_needed("bf_max_job_start", ACTS_ON_EVENTS),
    Row::not_needed("bf_max_job_user", ACTS_ON_EVENTS),
    Row::not_needed("bf_max_job_user_part", ACTS_ON_EVENTS),
    Row::not_needed("bf_max_time", ACTS_ON_EVENTS),
    Row::not_needed("bf_resolution", ACTS_ON_EVENTS),
    Row::not_needed("bf_window", ACTS_ON_EVENTS),
    Row::not_needed("bf_yield_interval", READS_SNAPSHOTS),
    Row::not_needed("bf_yield_sleep", READS_SNAPSHOTS),
    Row::not_needed("build_queue_timeout", ACTS_ON_EVENTS),
    Row::not_needed("default_queue_depth", ACTS_ON_EVENTS),
    Row::not_needed("defer", ACTS_ON_EVENTS),
    Row::not_needed("defer_batch", ACTS_ON_EVENTS),
    Row::not_needed("max_rpc_cnt", READS_SNAPSHOTS),
    Row::not_needed("max_sched_time", ACTS_ON_EVENTS),
    Row::not_needed("partition_job_depth", ACTS_ON_EVENTS),
    Row::not_needed("sched_interval", ACTS_ON_EVENTS),
    Row::not_needed("sched_max_job_start", ACTS_ON_EVENTS),
    Row::not_needed("sched_min_interval", ACTS_ON_EVENTS),
];

const DEPENDENCY_PARAMETERS: &[Row] = &[
    word!("kill_invalid_depend", policy.kill_invalid_dependency = true),
    Row::not_needed("disable_remote_singleton", "there are no federations"),
];

/// A size beyond what an array can have is lowered, not refused.
fn parse_array_size(text: &str) -> Result<u32, SyntaxError> {
    Ok(u32::parse(text)?.min(TaskSet::MAX_INDEX + 1))
}

fn show_partition_limits(config: &Config) -> Option<String> {
    let word = match config.policy.enforce_partition_limits {
        EnforceLimits::No => "NO",
        EnforceLimits::Any => "ANY",
        EnforceLimits::All => "ALL",
    };
    Some(word.to_owned())
}

fn show_scheduler_type(config: &Config) -> Option<String> {
    let plugin = match config.policy.strategy {
        Strategy::Fcfs => "sched/builtin",
        Strategy::Easy | Strategy::Slurm | Strategy::Adaptive => "sched/backfill",
    };
    Some(plugin.to_owned())
}
