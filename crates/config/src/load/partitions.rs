//! PartitionName lines to partitions, and the changes that scontrol makes to one.

use std::collections::HashSet;
use std::sync::Arc;

use slalom_model::{Partition, SyntaxError};

use crate::Config;
use crate::keys::PARTITION;
use crate::report::{Findings, Line, Status};

pub(crate) fn define(config: &mut Config, lines: &[Arc<Line>], findings: &mut Findings) {
    let mut defaults = Partition {
        disable_root_jobs: config.disable_root_jobs,
        ..Partition::named("")
    };
    for line in lines {
        let mut partition = defaults.clone();
        PARTITION.apply(&mut partition, [line], findings);
        if partition.name.eq_ignore_ascii_case("DEFAULT") {
            defaults = Partition {
                name: String::new(),
                ..partition
            };
            continue;
        }
        if partition.name.is_empty() {
            continue;
        }
        partition.nodes = findings
            .accept(line, "Nodes", config.resolve_nodes(&partition.nodes))
            .unwrap_or_default();
        if partition
            .default_time
            .is_some_and(|time| time > partition.max_time)
        {
            findings.add(
                line,
                Status::Doubtful,
                "DefaultTime",
                "it is longer than MaxTime, which is used instead",
            );
            partition.default_time = None;
        }
        if let Some(earlier) = config
            .partitions
            .iter()
            .position(|earlier| earlier.name == partition.name)
        {
            findings.add(
                line,
                Status::Doubtful,
                "PartitionName",
                "it replaces an earlier partition of this name",
            );
            config.partitions.remove(earlier);
        }
        if let Some(earlier) = config
            .partitions
            .iter_mut()
            .find(|earlier| earlier.is_default && partition.is_default)
        {
            findings.add(
                line,
                Status::Doubtful,
                "Default",
                format_args!("it takes the place of {}", earlier.name),
            );
            earlier.is_default = false;
        }
        config.partitions.push(partition);
    }
}

/// The values that `+=` and `-=` can change.
fn lists(partition: &mut Partition) -> [&mut Vec<String>; 7] {
    let Partition {
        nodes,
        allow_groups,
        allow_accounts,
        deny_accounts,
        allow_qos,
        deny_qos,
        submit_hosts,
        ..
    } = partition;
    [
        nodes,
        allow_groups,
        allow_accounts,
        deny_accounts,
        allow_qos,
        deny_qos,
        submit_hosts,
    ]
}

impl Config {
    /// One key of `scontrol create|update PartitionName=`. A list's key may end in `+` or `-`, as in `Nodes+=n3`.
    /// After an error the partition is as it was.
    pub fn change_partition(
        &self,
        partition: &mut Partition,
        key: &str,
        value: &str,
    ) -> Result<(), SyntaxError> {
        let name = key.trim_end_matches(['+', '-']);
        if name == key {
            *partition = self.with_key(partition.clone(), name, value)?;
            return Ok(());
        }
        let mut named = self.with_key(Partition::named(&partition.name), name, value)?;
        let changes = lists(&mut named).map(std::mem::take);
        if named != Partition::named(&partition.name) || changes.iter().all(Vec::is_empty) {
            return Err(SyntaxError::not(
                &format!("{key}={value}"),
                "a list of names to add or remove",
            ));
        }
        for (list, change) in lists(partition).into_iter().zip(changes) {
            let named: HashSet<&String> = change.iter().collect();
            list.retain(|name| !named.contains(name));
            if key.ends_with('+') {
                list.extend(change);
            }
        }
        partition
            .nodes
            .sort_by(|left, right| slalom_model::hostlist::natural_order(left, right));
        Ok(())
    }

    fn with_key(
        &self,
        mut partition: Partition,
        name: &str,
        value: &str,
    ) -> Result<Partition, SyntaxError> {
        let (_, key) = PARTITION.find(name)?;
        let mut refusal = None;
        key.apply(&mut partition, value, &mut |status, subject, note| {
            if status == Status::Unsupported {
                refusal = Some(SyntaxError::new(format!(
                    "{subject} is not supported: {note}"
                )));
            }
        })?;
        if key.name == "Nodes" {
            partition.nodes = self.resolve_nodes(&partition.nodes)?;
        }
        refusal.map_or(Ok(partition), Err)
    }
}
