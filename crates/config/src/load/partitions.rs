//! Turns PartitionName lines into partitions, and applies scontrol's changes with the same keys.

use std::collections::HashSet;
use std::sync::Arc;

use slalom_model::{Partition, SyntaxError, hostlist};

use crate::Config;
use crate::keys::PARTITION;
use crate::report::{Findings, Line, Status};

pub(super) fn define_partitions(config: &mut Config, lines: &[Arc<Line>], findings: &mut Findings) {
    let mut defaults = Partition {
        disable_root_jobs: config.disable_root_jobs,
        ..Partition::named("")
    };
    for line in lines {
        let mut partition = defaults.clone();
        PARTITION.apply(&mut partition, [line], findings);
        if partition.name.eq_ignore_ascii_case("DEFAULT") {
            defaults = partition;
            defaults.name.clear();
            continue;
        }
        if partition.name.is_empty() {
            // The name was wrong, which has been reported.
            continue;
        }
        partition.node_sets = config.node_sets_among(&partition.nodes);
        let nodes = findings.ok_or_wrong(line, "Nodes", config.resolve_nodes(&partition.nodes));
        partition.nodes = nodes.unwrap_or_default();
        if partition.default_time > Some(partition.max_time) {
            let note = "it is longer than MaxTime, which is used instead";
            findings.doubtful(line, "DefaultTime", note);
            partition.default_time = None;
        }

        let others = &mut config.partitions;
        if let Some(position) = others.iter().position(|other| other.name == partition.name) {
            let note = "it replaces an earlier partition of this name";
            findings.doubtful(line, "PartitionName", note);
            others.remove(position);
        }
        if partition.is_default
            && let Some(earlier_default) = others.iter_mut().find(|other| other.is_default)
        {
            let note = format!("it takes the place of {}", earlier_default.name);
            findings.doubtful(line, "Default", note);
            earlier_default.is_default = false;
        }
        others.push(partition);
    }
}

impl Config {
    /// Applies one key of `scontrol create` or `scontrol update` to a partition. After an error the
    /// partition is as it was.
    ///
    /// The key of a list may end in `+` or `-`, as in `Nodes+=n3`.
    pub fn change_partition(
        &self,
        partition: &mut Partition,
        key: &str,
        value: &str,
    ) -> Result<(), SyntaxError> {
        let plain_key = key.trim_end_matches(['+', '-']);
        if plain_key == key {
            *partition = self.with_key(partition.clone(), key, value)?;
            return Ok(());
        }

        // Applying the key to a blank partition shows which list it sets, and to which names.
        let blank = Partition::named(&partition.name);
        let mut probe = self.with_key(blank.clone(), plain_key, value)?;
        let names_by_list = changeable_lists(&mut probe).map(std::mem::take);
        probe.node_sets = None;
        let sets_something_else = probe != blank;
        if sets_something_else || names_by_list.iter().all(Vec::is_empty) {
            let typed = format!("{key}={value}");
            return Err(SyntaxError::not(&typed, "a list of names to add or remove"));
        }
        let [changed_nodes, ..] = &names_by_list;
        if !changed_nodes.is_empty() {
            partition.node_sets = None;
        }
        for (list, names) in changeable_lists(partition).into_iter().zip(names_by_list) {
            // Names that are to be added are removed first, so that none is listed twice.
            let to_remove: HashSet<&String> = names.iter().collect();
            list.retain(|name| !to_remove.contains(name));
            if key.ends_with('+') {
                list.extend(names);
            }
        }
        partition
            .nodes
            .sort_by(|left, right| hostlist::natural_order(left, right));
        Ok(())
    }

    /// The partition with one key applied. An unsupported key is an error here, where in slurm.conf
    /// it draws a warning.
    fn with_key(
        &self,
        mut partition: Partition,
        key: &str,
        value: &str,
    ) -> Result<Partition, SyntaxError> {
        let key = PARTITION.find(key)?;
        let mut unsupported = None;
        key.apply(&mut partition, value, &mut |status, subject, note| {
            if status == Status::Unsupported {
                unsupported = Some(format!("{subject} is not supported: {note}"));
            }
        })?;
        if let Some(sentence) = unsupported {
            return Err(SyntaxError::new(sentence));
        }
        if key.name == "Nodes" {
            partition.node_sets = self.node_sets_among(&partition.nodes);
            partition.nodes = self.resolve_nodes(&partition.nodes)?;
        }
        Ok(partition)
    }

    /// See [`Partition::node_sets`].
    fn node_sets_among(&self, names: &[String]) -> Option<String> {
        let mut sets = Vec::new();
        for name in names {
            if name.eq_ignore_ascii_case("ALL") {
                sets.push("ALL");
            } else if self.node_sets.contains_key(name) {
                sets.push(name);
            }
        }
        (!sets.is_empty()).then(|| sets.join(","))
    }
}

/// Checks the value of a partition's key as far as that needs no cluster, so that scontrol can word
/// a mistake as Slurm's does.
pub fn check_partition_value(key: &str, value: &str) -> Result<(), SyntaxError> {
    PARTITION
        .find(key)?
        .apply(&mut Partition::named(""), value, &mut |_, _, _| {})
}

/// The lists that `+=` and `-=` can change.
fn changeable_lists(partition: &mut Partition) -> [&mut Vec<String>; 7] {
    [
        &mut partition.nodes,
        &mut partition.allow_groups,
        &mut partition.allow_accounts,
        &mut partition.deny_accounts,
        &mut partition.allow_qos,
        &mut partition.deny_qos,
        &mut partition.submit_hosts,
    ]
}
