//! `job_resources`: a job's nodes, down to each core.

use std::collections::HashMap;

use serde_json::{Value, json};
use slalom_client::Client;
use slalom_model::{Allocation, Hardware, Job, JobId, NodeShare, Refusal, Shared, Sharing, Step};
use slalom_protocol::calls;

use crate::job::JobView;
use crate::json::{optional, unset};

/// What it takes to list a job's cores, which its record does not hold.
#[derive(Default)]
pub struct Machines {
    pub hardware: HashMap<String, Hardware>,
    /// SelectTypeParameters.
    pub selection: Vec<String>,
}

impl Machines {
    /// Nothing is asked unless one of the jobs has nodes.
    pub fn for_jobs<'a>(
        client: &Client,
        mut jobs: impl Iterator<Item = &'a Job>,
    ) -> Result<Self, Refusal> {
        if jobs.any(|job| job.allocation().is_some()) {
            Self::load(client)
        } else {
            Ok(Self::default())
        }
    }

    /// The cores of a share, in hexadecimal, with the first core as the lowest bit.
    pub fn core_mask(&self, share: &NodeShare) -> String {
        const CORES_PER_DIGIT: u64 = 4;
        let hardware = &self.hardware_under(share);
        let cores = core_count(hardware);
        let mut mask = String::from("0x");
        for position in (0..cores.div_ceil(CORES_PER_DIGIT)).rev() {
            let first = position * CORES_PER_DIGIT;
            let mut digit = 0;
            for core in first..cores.min(first + CORES_PER_DIGIT) {
                digit |= u8::from(holds_core(share, hardware, core)) << (core - first);
            }
            mask.push_str(&format!("{digit:X}"));
        }
        mask
    }

    fn hardware_under(&self, share: &NodeShare) -> Hardware {
        self.hardware.get(&share.node).cloned().unwrap_or_default()
    }

    pub fn load(client: &Client) -> Result<Self, Refusal> {
        let nodes = client.call(calls::cluster())?.nodes;
        let hardware = nodes
            .iter()
            .map(|node| (node.spec.name.clone(), node.spec.hardware.clone()))
            .collect();
        let settings = client.call(calls::settings())?;
        let selection = settings
            .iter()
            .filter(|(key, _)| key == "SelectTypeParameters");
        Ok(Self {
            hardware,
            selection: selection
                .flat_map(|(_, value)| value.split(','))
                .map(String::from)
                .collect(),
        })
    }
}

/// What the running steps of each job hold, on each of its nodes. The batch step holds nothing.
#[derive(Default)]
pub struct StepUse(HashMap<JobId, HashMap<String, Held>>);

#[derive(Clone, Copy, Default)]
struct Held {
    cpus: u32,
    megabytes: u64,
}

impl StepUse {
    pub fn of(steps: &[Shared<Step>]) -> Self {
        let mut all = Self::default();
        for step in steps.iter().filter(|step| step.spec.is_some()) {
            let by_node = all.0.entry(step.key.attempt.job).or_default();
            for part in step.running_parts() {
                let held = by_node.entry(part.share.node.clone()).or_default();
                held.cpus = held.cpus.saturating_add(part.share.cpus.len());
                held.megabytes = held.megabytes.saturating_add(part.share.memory.0);
            }
        }
        all
    }

    /// Steps that overlap count only up to what the job has.
    fn within(&self, job: JobId, share: &NodeShare) -> Held {
        let held = self
            .0
            .get(&job)
            .and_then(|by_node| by_node.get(&share.node));
        let held = held.copied().unwrap_or_default();
        Held {
            cpus: held.cpus.min(share.cpus.len()),
            megabytes: held.megabytes.min(share.memory.0),
        }
    }
}

pub(super) fn describe(
    view: JobView,
    allocation: &Allocation,
    machines: &Machines,
    step_use: &StepUse,
) -> Value {
    let share = |(index, share): (usize, &NodeShare)| {
        let held = step_use.within(view.job.id, share);
        json!({
            "index": index,
            "name": share.node,
            "cpus": {"count": share.cpus.len(), "used": held.cpus},
            "memory": {"used": held.megabytes, "allocated": share.memory.0},
            "sockets": machines.hardware.get(&share.node).map_or(json!([]), |hardware| sockets(share, hardware)),
        })
    };
    json!({
        "select_type": machines.selection,
        "nodes": {
            "count": allocation.nodes.len(),
            "select_type": ["ONE_ROW"],
            "list": allocation.node_list(),
            "whole": view.resources().sharing == Sharing::Exclusive,
            "allocation": allocation.nodes.iter().enumerate().map(share).collect::<Value>(),
        },
        "cpus": allocation.totals().cpus,
        "threads_per_core": optional(view.resources().threads_per_core),
    })
}

/// A job's shares of its nodes, from its start until it begins to end.
pub fn held_shares(job: &Job) -> &[NodeShare] {
    match job.allocation() {
        Some(allocation) if job.outcome().is_none() => &allocation.nodes,
        _ => &[],
    }
}

/// One node of `scontrol show resources`.
pub fn layout(share: &NodeShare, machines: &Machines) -> Value {
    let hardware = machines.hardware_under(share);
    let gres = share.gres.iter().map(|gres| {
        json!({
            "name": gres.name,
            "type": gres.kind.as_deref().unwrap_or_default(),
            "count": gres.count,
            "index": gres.devices.to_string(),
        })
    });
    json!({
        "node": share.node,
        "sockets_per_node": hardware.sockets,
        "cores_per_socket": hardware.cores_per_socket,
        "mem_alloc": share.memory.0,
        "core_bitmap": machines.core_mask(share),
        "channel": unset(),
        "gres": gres.collect::<Value>(),
    })
}

fn core_count(hardware: &Hardware) -> u64 {
    u64::from(hardware.sockets) * u64::from(hardware.cores_per_socket)
}

/// A node may schedule every thread, or only one CPU for each core or socket.
fn holds_core(share: &NodeShare, hardware: &Hardware, core: u64) -> bool {
    let cores = core_count(hardware);
    let cpus = u64::from(hardware.cpus);
    let mut core_cpus = core * cpus / cores..((core + 1) * cpus).div_ceil(cores);
    core_cpus.any(|cpu| u32::try_from(cpu).is_ok_and(|cpu| share.cpus.contains(cpu)))
}

fn sockets(share: &NodeShare, hardware: &Hardware) -> Value {
    let core = |socket: u32, index: u32| {
        let core_in_node =
            u64::from(socket) * u64::from(hardware.cores_per_socket) + u64::from(index);
        let is_held = holds_core(share, hardware, core_in_node);
        json!({"index": index, "status": [if is_held { "ALLOCATED" } else { "UNALLOCATED" }]})
    };
    let cores_of = |socket| {
        (0..hardware.cores_per_socket)
            .map(|index| core(socket, index))
            .collect::<Value>()
    };
    (0..hardware.sockets)
        .map(|socket| json!({"index": socket, "cores": cores_of(socket)}))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_core_is_allocated_when_any_of_its_threads_is() {
        let hardware = Hardware {
            cpus: 4,
            sockets: 1,
            cores_per_socket: 2,
            threads_per_core: 2,
            ..Hardware::default()
        };
        let share = NodeShare {
            cpus: "3".parse().unwrap(),
            ..NodeShare::default()
        };
        let cores = &sockets(&share, &hardware)[0]["cores"];
        assert_eq!(
            [&cores[0]["status"][0], &cores[1]["status"][0]],
            ["UNALLOCATED", "ALLOCATED"]
        );
    }
}
