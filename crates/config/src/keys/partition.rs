//! The keys of a PartitionName line, which `scontrol create` and `scontrol update` share.

use slalom_model::MemoryRequest::{PerCpu, PerNode};
use slalom_model::{Oversubscribe, Partition, PartitionState, SyntaxError, hostlist};

use super::unsupported::{POWER, TOPOLOGY};
use crate::keys::table::{Key, Table, field, setter, word};
use crate::keys::value::{self, Form, Value, set_memory};

type Row = Key<Partition>;

pub(crate) const PARTITION: Table<Partition> = Table {
    place: "a PartitionName line",
    has_defaults: true,
    sections: &[KEYS],
};

/// For OverSubscribe=YES or FORCE without a number.
const JOBS_PER_CPU: u16 = 4;

const KEYS: &[Row] = &[
    setter!("PartitionName", name, name),
    field!("Nodes", nodes, hostlist::expand),
    field!("Default", is_default),
    Row::choice("State", STATES),
    field!("Hidden", hidden),
    field!("MaxTime", max_time),
    field!("DefaultTime", default_time, |text| unless_none(
        text,
        str::parse
    )),
    field!("OverTimeLimit", over_time_limit, |text| unless_none(
        text,
        value::grace_minutes
    )),
    field!("MinNodes", min_nodes),
    field!("MaxNodes", max_nodes, limit),
    field!("MaxCPUsPerNode", max_cpus_per_node, limit),
    Row::honoured("DefMemPerCPU", |partition, text| {
        set_memory(&mut partition.default_memory, PerCpu, text)
    }),
    Row::honoured("DefMemPerNode", |partition, text| {
        set_memory(&mut partition.default_memory, PerNode, text)
    }),
    Row::honoured("MaxMemPerCPU", |partition, text| {
        set_memory(&mut partition.max_memory, PerCpu, text)
    }),
    Row::honoured("MaxMemPerNode", |partition, text| {
        set_memory(&mut partition.max_memory, PerNode, text)
    }),
    field!("DefCpuPerGPU", default_cpus_per_gpu, value::optional_count),
    field!("DefMemPerGPU", default_memory_per_gpu, value::optional_size),
    Row::honoured("Priority", |partition, text| {
        partition.priority_tier = u16::read(text)?;
        partition.priority_job_factor = partition.priority_tier;
        Ok(())
    }),
    field!("PriorityTier", priority_tier),
    field!("PriorityJobFactor", priority_job_factor),
    Row::choice("Shared", SHARING),
    Row::choice("OverSubscribe", SHARING),
    field!("ExclusiveUser", exclusive_user),
    Row::choice("Exclusive", EXCLUSIVITY),
    field!("LLN", least_loaded),
    field!("RootOnly", root_only),
    field!("DisableRootJobs", disable_root_jobs),
    field!("AllowGroups", allow_groups, allowed),
    field!("AllowAccounts", allow_accounts, allowed),
    field!("DenyAccounts", deny_accounts),
    field!("AllowQos", allow_qos, allowed),
    field!("DenyQos", deny_qos),
    field!("AllocNodes", submit_hosts, |text| if is_all(text) {
        Ok(Vec::new())
    } else {
        hostlist::expand(text)
    }),
    field!("Alternate", alternate, |text| unless_none(
        text,
        String::read
    )),
    field!("QOS", qos, |text| unless_none(text, |name| Ok(
        name.to_lowercase()
    ))),
    field!("GraceTime", grace_seconds),
    setter!("CpuBind", cpu_bind, super::binding::unit),
    Row::unsupported("ExclusiveTopo", TOPOLOGY).form(Form::YesOrNo),
    Row::unsupported("MaxCPUsPerSocket", "only MaxCPUsPerNode limits CPUs").number("UNLIMITED"),
    Row::unsupported("PowerDownOnIdle", POWER).form(Form::YesOrNo),
    Row::choice("PreemptMode", super::preemption::PARTITION_MODES),
    field!("ReqResv", needs_reservation),
    Row::unsupported("ResumeTimeout", POWER).form(Form::Number),
    Row::unsupported(
        "SelectTypeParameters",
        "the cluster's own SelectTypeParameters hold",
    ),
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

const SHARING: &[Row] = &[
    word!("NO", oversubscribe = Oversubscribe::No),
    word!("EXCLUSIVE", oversubscribe = Oversubscribe::Exclusive),
    setter!("YES", oversubscribe, |text| jobs_per_cpu(text)
        .map(Oversubscribe::Yes)),
    setter!("FORCE", oversubscribe, |text| jobs_per_cpu(text)
        .map(Oversubscribe::Force)),
];

const EXCLUSIVITY: &[Row] = &[
    word!("NO", exclusive_user = false),
    word!("NODE", oversubscribe = Oversubscribe::Exclusive),
    word!("USER", exclusive_user = true),
    Row::unsupported("TOPO", TOPOLOGY),
];

fn name(text: &str) -> Result<String, SyntaxError> {
    let is_usable = !text.is_empty()
        && !text.contains(|character: char| character == ',' || character.is_whitespace());
    is_usable
        .then(|| text.to_owned())
        .ok_or_else(|| SyntaxError::not(text, "a name: one word, without commas"))
}

fn jobs_per_cpu(text: &str) -> Result<u16, SyntaxError> {
    if text.is_empty() {
        Ok(JOBS_PER_CPU)
    } else {
        value::number(text, 1, u16::MAX)
    }
}

fn limit(text: &str) -> Result<Option<u32>, SyntaxError> {
    Ok(Some(u32::read(text)?).filter(|count| *count != u32::MAX))
}

fn unless_none<T>(
    text: &str,
    read: fn(&str) -> Result<T, SyntaxError>,
) -> Result<Option<T>, SyntaxError> {
    (!value::is_any_of(text, &["", "NONE"]))
        .then(|| read(text))
        .transpose()
}

fn is_all(text: &str) -> bool {
    text.eq_ignore_ascii_case("ALL")
}

fn allowed(text: &str) -> Result<Vec<String>, SyntaxError> {
    if is_all(text) {
        Ok(Vec::new())
    } else {
        Value::read(text)
    }
}
