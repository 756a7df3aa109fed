//! `job_resources`: a job's nodes, down to each core.

use std::collections::HashMap;

use serde_json::{Value, json};
use slalom_client::Client;
use slalom_model::{Allocation, Hardware, Job, NodeShare, Refusal, Sharing};
use slalom_protocol::calls;

use crate::job::JobView;
use crate::json::optional;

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

pub(super) fn describe(view: JobView, allocation: &Allocation, machines: &Machines) -> Value {
    let share = |(index, share): (usize, &NodeShare)| {
        json!({
            "index": index,
            "name": share.node,
            "cpus": {"count": share.cpus.len(), "used": 0},
            "memory": {"used": 0, "allocated": share.memory.0},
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

fn sockets(share: &NodeShare, hardware: &Hardware) -> Value {
    let cores = u64::from(hardware.sockets) * u64::from(hardware.cores_per_socket);
    let cpus = u64::from(hardware.cpus);
    let core = |socket: u32, index: u32| {
        // A node may schedule every thread, or only one CPU for each core or socket.
        let core_in_node =
            u64::from(socket) * u64::from(hardware.cores_per_socket) + u64::from(index);
        let mut core_cpus =
            core_in_node * cpus / cores..((core_in_node + 1) * cpus).div_ceil(cores);
        let is_held =
            core_cpus.any(|cpu| u32::try_from(cpu).is_ok_and(|cpu| share.cpus.contains(cpu)));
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
