//! `part_list`: the partitions that the user may use, by name.

use mlua::{Lua, MetaMethod, Table, UserData, UserDataMethods};
use slalom_model::{Oversubscribe, Partition, PartitionState, Shared, hostlist};

use crate::CallContext;
use crate::constants::INFINITE;
use crate::fields::{memory_per_cpu, memory_per_node};
use crate::interpreter::unknown_field;
use crate::value::FieldValue::{self, Integer};

pub(crate) fn part_list(lua: &Lua, context: &CallContext) -> mlua::Result<Table> {
    let list = lua.create_table()?;
    for partition in context.cluster.partitions() {
        if may_use(partition, context) {
            list.set(partition.name.as_str(), PartRec(partition.clone()))?;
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

struct PartRec(Shared<Partition>);

impl PartRec {
    fn read(&self, lua: &Lua, name: &str) -> FieldValue {
        let partition = &self.0;
        match name {
            "name" => FieldValue::from_text(&partition.name),
            "nodes" => FieldValue::from_text(hostlist::fold(&partition.nodes)),
            "total_nodes" => Integer(partition.nodes.len() as i64),
            "flag_default" => Integer(partition.is_default.into()),
            "max_time" => FieldValue::from_time_limit(Some(partition.max_time)),
            "default_time" => FieldValue::from_time_limit(partition.default_time),
            "min_nodes" | "min_nodes_orig" => Integer(partition.min_nodes.into()),
            "max_nodes" | "max_nodes_orig" => FieldValue::from_count(partition.max_nodes, INFINITE),
            "max_cpus_per_node" => FieldValue::from_count(partition.max_cpus_per_node, INFINITE),
            "def_mem_per_cpu" => memory_per_cpu(partition.default_memory),
            "def_mem_per_node" => memory_per_node(partition.default_memory),
            "max_mem_per_cpu" => memory_per_cpu(partition.max_memory),
            "max_mem_per_node" => memory_per_node(partition.max_memory),
            "max_share" | "max_oversubscribe" => match partition.oversubscribe {
                Oversubscribe::Exclusive => Integer(0),
                _ => Integer(1),
            },
            "priority_tier" | "priority" => Integer(partition.priority_tier.into()),
            "priority_job_factor" => Integer(partition.priority_job_factor.into()),
            "allow_accounts" => FieldValue::from_list(&partition.allow_accounts),
            "allow_groups" => FieldValue::from_list(&partition.allow_groups),
            "allow_qos" => FieldValue::from_list(&partition.allow_qos),
            "allow_alloc_nodes" => FieldValue::from_list(&partition.submit_hosts),
            "deny_accounts" => FieldValue::from_list(&partition.deny_accounts),
            "deny_qos" => FieldValue::from_list(&partition.deny_qos),
            "alternate" => FieldValue::from_optional_text(partition.alternate.as_ref()),
            "qos" => FieldValue::from_optional_text(partition.qos.as_ref()),
            "state_up" => match partition.state {
                PartitionState::Inactive => Integer(0),
                PartitionState::Down => Integer(1),
                PartitionState::Drain => Integer(2),
                PartitionState::Up => Integer(3),
            },
            _ => unknown_field(lua, "part_list", name),
        }
    }
}

impl UserData for PartRec {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |lua, this, name: String| {
            Ok(this.read(lua, &name))
        });
    }
}
