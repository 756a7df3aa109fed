//! The keys of a PartitionName line. `scontrol create` and `scontrol update` use them too.

use slalom_model::MemoryRequest::{PerCpu, PerNode};
use slalom_model::{Oversubscribe, Partition, PartitionState, PreemptMode, SyntaxError, hostlist};

use super::binding::parse_bind_unit;
use super::preemption::NO_TIME_SLICING;
use super::row::{Key, field, setter, word};
use super::table::Table;
use super::unsupported::{POWER, TOPOLOGY};
use super::value::{self, Form, Value, set_memory};

type Row = Key<Partition>;

/// For OverSubscribe=YES or FORCE without a number.
const DEFAULT_JOBS_PER_CPU: u16 = 4;

pub(crate) const PARTITION: Table<Partition> = Table {
    location: "a PartitionName line",
    has_default_lines: true,
    sections: &[KEYS],
};

#[rustfmt::skip]
const KEYS: &[Row] = &[
    setter!("PartitionName", name, parse_name),
    field!("Nodes", nodes, hostlist::expand),
    field!("Default", is_default),
    Row::choice("State", STATES),
    field!("Hidden", hidden),
    field!("MaxTime", max_time),
    field!("DefaultTime", default_time, |text| unless_none(text, str::parse)),
    field!("OverTimeLimit", over_time_limit, |text| unless_none(text, value::grace_minutes)),
    field!("MinNodes", min_nodes),
    field!("MaxNodes", max_nodes, parse_limit),
    field!("MaxCPUsPerNode", max_cpus_per_node, parse_limit),
    field!("MaxCPUsPerSocket", max_cpus_per_socket, parse_limit),
    Row::honoured("DefMemPerCPU", |partition, text| set_memory(&mut partition.default_memory, PerCpu, text)),
    Row::honoured("DefMemPerNode", |partition, text| set_memory(&mut partition.default_memory, PerNode, text)),
    Row::honoured("MaxMemPerCPU", |partition, text| set_memory(&mut partition.max_memory, PerCpu, text)),
    Row::honoured("MaxMemPerNode", |partition, text| set_memory(&mut partition.max_memory, PerNode, text)),
    field!("DefCpuPerGPU", default_cpus_per_gpu, value::optional_count),
    field!("DefMemPerGPU", default_memory_per_gpu, value::optional_size),
    Row::honoured("Priority", set_tier_and_factor),
    field!("PriorityTier", priority_tier),
    field!("PriorityJobFactor", priority_job_factor),
    Row::choice("Shared", OVERSUBSCRIBE),
    Row::choice("OverSubscribe", OVERSUBSCRIBE),
    field!("ExclusiveUser", exclusive_user),
    Row::choice("Exclusive", EXCLUSIVE),
    field!("LLN", least_loaded),
    field!("RootOnly", root_only),
    field!("DisableRootJobs", disable_root_jobs),
    field!("AllowGroups", allow_groups, |text| unless_all(text, Value::parse)),
    field!("AllowAccounts", allow_accounts, |text| unless_all(text, Value::parse)),
    field!("DenyAccounts", deny_accounts),
    field!("AllowQos", allow_qos, |text| unless_all(text, Value::parse)),
    field!("DenyQos", deny_qos),
    field!("AllocNodes", submit_hosts, |text| unless_all(text, hostlist::expand)),
    field!("Alternate", alternate, |text| unless_none(text, String::parse)),
    field!("QOS", qos, |text| unless_none(text, |name| Ok(name.to_lowercase()))),
    field!("GraceTime", grace_seconds),
    setter!("CpuBind", cpu_bind, parse_bind_unit),
    Row::unsupported("ExclusiveTopo", TOPOLOGY).form(Form::YesOrNo),
    Row::unsupported("PowerDownOnIdle", POWER).form(Form::YesOrNo),
    Row::choice("PreemptMode", PREEMPT_MODES),
    field!("ReqResv", needs_reservation),
    Row::unsupported("ResumeTimeout", POWER).form(Form::Number),
    Row::unsupported("SelectTypeParameters", "the cluster's own SelectTypeParameters hold"),
    Row::unsupported("SuspendTime", POWER).default("INFINITE"),
    Row::unsupported("SuspendTimeout", POWER).form(Form::Number),
    Row::unsupported("Topology", TOPOLOGY),
    setter!("TRESBillingWeights", billing_weights, str::parse),
];

const STATES: &[Row] = &[
    word!("UP", state = PartitionState::Up),
    word!("DOWN", state = PartitionState::Down),
    word!("DRAIN", state = PartitionState::Drain),
    word!("INACTIVE", state = PartitionState::Inactive),
];

#[rustfmt::skip]
const OVERSUBSCRIBE: &[Row] = &[
    word!("NO", oversubscribe = Oversubscribe::No),
    word!("EXCLUSIVE", oversubscribe = Oversubscribe::Exclusive),
    setter!("YES", oversubscribe, |text| jobs_per_cpu(text).map(Oversubscribe::Yes)),
    setter!("FORCE", oversubscribe, |text| jobs_per_cpu(text).map(Oversubscribe::Force)),
];

const EXCLUSIVE: &[Row] = &[
    Row::honoured("NO", |partition, _| share_nodes(partition, false)),
    Row::honoured("NONE", |partition, _| share_nodes(partition, false)),
    word!("NODE", oversubscribe = Oversubscribe::Exclusive),
    Row::honoured("USER", |partition, _| share_nodes(partition, true)),
    Row::unsupported("TOPO", TOPOLOGY),
];

#[rustfmt::skip]
const PREEMPT_MODES: &[Row] = &[
    word!("OFF", preempt_mode = Some(PreemptMode::Off)),
    word!("CLUSTER", preempt_mode = None),
    word!("CANCEL", preempt_mode = Some(PreemptMode::Cancel)),
    word!("REQUEUE", preempt_mode = Some(PreemptMode::Requeue)),
    word!("SUSPEND", preempt_mode = Some(PreemptMode::Suspend)),
    word!("ON", preempt_mode = Some(PreemptMode::Suspend)),
    Row::unsupported("GANG", NO_TIME_SLICING),
    Row::unsupported("PRIORITY", "a job's own priority gives it no right to preempt"),
    Row::retired("CHECKPOINT"),
];

/// The modes of `Exclusive` rule each other out, so these two undo `NODE`.
fn share_nodes(partition: &mut Partition, only_within_user: bool) -> Result<(), SyntaxError> {
    partition.exclusive_user = only_within_user;
    if partition.oversubscribe == Oversubscribe::Exclusive {
        partition.oversubscribe = Oversubscribe::No;
    }
    Ok(())
}

fn parse_name(text: &str) -> Result<String, SyntaxError> {
    if text.is_empty() || text.contains(',') || text.contains(char::is_whitespace) {
        return Err(SyntaxError::not(text, "a name: one word, without commas"));
    }
    Ok(text.to_owned())
}

/// `Priority` is the old key for both.
fn set_tier_and_factor(partition: &mut Partition, text: &str) -> Result<(), SyntaxError> {
    let priority = u16::parse(text)?;
    partition.priority_tier = priority;
    partition.priority_job_factor = priority;
    Ok(())
}

fn jobs_per_cpu(text: &str) -> Result<u16, SyntaxError> {
    if text.is_empty() {
        return Ok(DEFAULT_JOBS_PER_CPU);
    }
    value::number(text, 1, u16::MAX)
}

/// A number, or `None` for UNLIMITED.
fn parse_limit(text: &str) -> Result<Option<u32>, SyntaxError> {
    match u32::parse(text)? {
        u32::MAX => Ok(None),
        limit => Ok(Some(limit)),
    }
}

/// Parses the text, unless it is empty or `NONE`.
fn unless_none<T>(
    text: &str,
    parse: fn(&str) -> Result<T, SyntaxError>,
) -> Result<Option<T>, SyntaxError> {
    if value::is_any_of(text, &["", "NONE"]) {
        return Ok(None);
    }
    parse(text).map(Some)
}

/// Parses a list of those who are allowed. `ALL` is kept as the empty list.
fn unless_all(
    text: &str,
    parse: fn(&str) -> Result<Vec<String>, SyntaxError>,
) -> Result<Vec<String>, SyntaxError> {
    if text.eq_ignore_ascii_case("ALL") {
        return Ok(Vec::new());
    }
    parse(text)
}
