//! `part_list`: the partitions that the user may use, by name.

use std::rc::Rc;

use mlua::{Lua, MetaMethod, Table, UserData, UserDataMethods};
use slalom_model::{MemoryRequest, Oversubscribe, Partition, PartitionState, Shared, hostlist};

use crate::constants::{INFINITE, SHARED_FORCE};
use crate::fields::{memory_per_cpu, memory_per_node, sum_of_bits};
use crate::interpreter::unknown_field;
use crate::value::FieldValue::{self, Integer};
use crate::{CallContext, Cluster};

type Reader = fn(&Partition, &dyn Cluster) -> FieldValue;

#[rustfmt::skip]
const FIELDS: &[(&str, Reader)] = &[
    ("name", |partition, _| FieldValue::from_text(&partition.name)),
    ("nodes", |partition, _| FieldValue::from_text(hostlist::fold(&partition.nodes))),
    ("total_nodes", |partition, _| Integer(partition.nodes.len() as i64)),
    ("total_cpus", |partition, cluster| Integer(cluster.total_cpus(partition).cast_signed())),
    ("state_up", |partition, _| state_code(partition.state)),
    ("flags", |partition, _| flags(partition)),
    ("flag_default", |partition, _| Integer(partition.is_default.into())),
    ("max_time", |partition, _| FieldValue::from_time_limit(Some(partition.max_time))),
    ("default_time", |partition, _| FieldValue::from_time_limit(partition.default_time)),
    ("min_nodes", |partition, _| Integer(partition.min_nodes.into())),
    ("min_nodes_orig", |partition, _| Integer(partition.min_nodes.into())),
    ("max_nodes", |partition, _| FieldValue::from_count(partition.max_nodes, INFINITE)),
    ("max_nodes_orig", |partition, _| FieldValue::from_count(partition.max_nodes, INFINITE)),
    ("max_cpus_per_node", |partition, _| FieldValue::from_count(partition.max_cpus_per_node, INFINITE)),
    ("max_cpus_per_socket", |partition, _| FieldValue::from_count(partition.max_cpus_per_socket, INFINITE)),
    ("def_mem_per_cpu", |partition, _| memory_per_cpu(partition.default_memory)),
    ("def_mem_per_node", |partition, _| memory_per_node_or_zero(partition.default_memory)),
    ("max_mem_per_cpu", |partition, _| memory_per_cpu(partition.max_memory)),
    ("max_mem_per_node", |partition, _| memory_per_node_or_zero(partition.max_memory)),
    ("max_share", |partition, _| sharing_code(partition.oversubscribe)),
    ("max_oversubscribe", |partition, _| sharing_code(partition.oversubscribe)),
    ("priority", |partition, _| Integer(partition.priority_tier.into())),
    ("priority_tier", |partition, _| Integer(partition.priority_tier.into())),
    ("priority_job_factor", |partition, _| Integer(partition.priority_job_factor.into())),
    ("billing_weights_str", |partition, _| FieldValue::from_text(&partition.billing_weights)),
    ("allow_accounts", |partition, _| FieldValue::from_list(&partition.allow_accounts)),
    ("allow_groups", |partition, _| FieldValue::from_list(&partition.allow_groups)),
    ("allow_qos", |partition, _| FieldValue::from_list(&partition.allow_qos)),
    ("allow_alloc_nodes", |partition, _| FieldValue::from_list(&partition.submit_hosts)),
    ("deny_accounts", |partition, _| FieldValue::from_list(&partition.deny_accounts)),
    ("deny_qos", |partition, _| FieldValue::from_list(&partition.deny_qos)),
    ("alternate", |partition, _| FieldValue::from_optional_text(partition.alternate.as_ref())),
    ("qos", |partition, _| FieldValue::from_optional_text(partition.qos.as_ref())),
];

pub(crate) fn has_field(name: &str) -> bool {
    FIELDS.iter().any(|(known, _)| *known == name)
}

pub(crate) fn part_list(lua: &Lua, context: &Rc<CallContext>) -> mlua::Result<Table> {
    let list = lua.create_table()?;
    for partition in context.cluster.partitions() {
        if may_use(partition, context) {
            let record = PartRec {
                partition: partition.clone(),
                context: context.clone(),
            };
            list.set(partition.name.as_str(), record)?;
        }
    }
    Ok(list)
}

fn may_use(partition: &Partition, context: &CallContext) -> bool {
    let allowed_groups = &partition.allow_groups;
    let is_in_allowed_group = allowed_groups.is_empty()
        || allowed_groups
            .iter()
            .any(|group| context.groups.contains(group));
    context.caller_is_admin || (is_in_allowed_group && !partition.root_only)
}

struct PartRec {
    partition: Shared<Partition>,
    context: Rc<CallContext>,
}

impl UserData for PartRec {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |lua, this, name: String| {
            Ok(match FIELDS.iter().find(|(known, _)| *known == name) {
                Some((_, read)) => read(&this.partition, &*this.context.cluster),
                None => unknown_field(lua, "part_list", &name),
            })
        });
    }
}

fn state_code(state: PartitionState) -> FieldValue {
    match state {
        PartitionState::Inactive => Integer(0),
        PartitionState::Down => Integer(1),
        PartitionState::Drain => Integer(2),
        PartitionState::Up => Integer(3),
    }
}

fn flags(partition: &Partition) -> FieldValue {
    Integer(sum_of_bits([
        (partition.is_default, 1),
        (partition.hidden, 1 << 1),
        (partition.disable_root_jobs, 1 << 2),
        (partition.root_only, 1 << 3),
        (partition.needs_reservation, 1 << 4),
        (partition.least_loaded, 1 << 5),
        (partition.exclusive_user, 1 << 6),
    ]))
}

/// How many jobs may share a CPU.
fn sharing_code(oversubscribe: Oversubscribe) -> FieldValue {
    match oversubscribe {
        Oversubscribe::Exclusive => Integer(0),
        Oversubscribe::No => Integer(1),
        Oversubscribe::Yes(jobs) => Integer(jobs.into()),
        Oversubscribe::Force(jobs) => Integer(SHARED_FORCE + i64::from(jobs)),
    }
}

/// It is nil only if the partition counts that memory by the CPU.
fn memory_per_node_or_zero(memory: Option<MemoryRequest>) -> FieldValue {
    match memory {
        None => Integer(0),
        memory => memory_per_node(memory),
    }
}
