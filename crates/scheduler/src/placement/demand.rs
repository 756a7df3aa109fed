//! A request with its many spellings boiled down: how many nodes, tasks and GPUs, in one partition.

use std::collections::BTreeSet;

use slalom_config::Policy;
use slalom_model::{
    Distribution, GPU, GresRequest, IndexSet, Megabytes, MemoryRequest, Partition, Resources,
    Totals, gpus_in,
};

use crate::Scheduler;
use crate::nodes::NodeState;
use crate::placement::capacity::{including, scaled};

pub(crate) struct Demand<'a> {
    pub resources: &'a Resources,
    pub policy: &'a Policy,
    pub partition: &'a Partition,
    pub partition_index: usize,
    /// The offers are of CPUs that are free now, so full nodes need not be asked.
    pub only_vacant: bool,
    pub min_nodes: u32,
    pub max_nodes: u32,
    /// How many to take if that many are to be had.
    pub wanted_nodes: u32,
    /// Without a total, each node runs `tasks_per_node`; with one, at most that many.
    pub tasks: Option<u32>,
    tasks_per_node: Option<u32>,
    pub gres_per_job: Vec<GresRequest>,
    /// With what its sockets need.
    pub gres_per_node: Vec<GresRequest>,
    pub required: IndexSet,
    /// `--nodelist` with more names than `--nodes` is a list to choose from.
    pool: Option<IndexSet>,
    excluded: IndexSet,
}

fn narrow(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

impl Scheduler {
    pub(crate) fn demand<'a>(
        &'a self,
        resources: &'a Resources,
        partition_index: usize,
    ) -> Demand<'a> {
        let partition = &*self.view.partitions[partition_index];
        let (mut tasks, mut tasks_per_node) = (resources.tasks, resources.tasks_per_node);
        let mut gres_per_job = resources.gres_per_job.clone();
        let for_sockets = scaled(
            &resources.gres_per_socket,
            resources.sockets_per_node.unwrap_or(1),
        );
        let gres_per_node =
            including(resources.gres_per_node.clone(), for_sockets.clone()).unwrap_or(for_sockets);
        if resources.distribution == Some(Distribution::Arbitrary)
            && !resources.required_nodes.is_empty()
        {
            tasks = Some(resources.required_nodes.len() as u32);
        }
        if let Some(per_gpu) = resources.tasks_per_gpu.map(|count| u64::from(count.max(1))) {
            match (gpus_in(&gres_per_job), gpus_in(&gres_per_node), tasks) {
                (0, 0, Some(tasks)) => gres_per_job.push(GresRequest::new(
                    GPU,
                    None,
                    u64::from(tasks).div_ceil(per_gpu),
                )),
                (0, 0, None) => {}
                (0, per_node, _) => tasks_per_node = Some(narrow(per_node.saturating_mul(per_gpu))),
                (gpus, ..) => tasks = tasks.or(Some(narrow(gpus.saturating_mul(per_gpu)))),
            }
        }
        // A total of GPUs with a number for each task fixes the tasks, and is then met by them.
        if let Some(implied) = gpus_in(&gres_per_job).checked_div(gpus_in(&resources.gres_per_task))
        {
            tasks = tasks.or(Some(narrow(implied)).filter(|tasks| *tasks > 0));
            gres_per_job.retain(|gres| gres.name != GPU);
        }
        // So does the number on a node.
        if let Some(implied @ 1..) =
            gpus_in(&gres_per_node).checked_div(gpus_in(&resources.gres_per_task))
        {
            tasks_per_node = tasks_per_node.or(Some(narrow(implied)));
        }
        let mut nodes = resources.nodes.map(|range| (range.min, range.max));
        if let Some(implied) = gpus_in(&gres_per_job).checked_div(gpus_in(&gres_per_node)) {
            nodes = nodes.or(Some((narrow(implied), narrow(implied))).filter(|_| implied > 0));
            gres_per_job.retain(|gres| gres.name != GPU);
        }
        gres_per_job.retain(|gres| gres.count > 0);
        let (required, pool) =
            self.required_and_pool(&resources.required_nodes, nodes.map(|(_, max)| max));
        let plans = resources
            .constraint
            .iter()
            .flat_map(|constraint| constraint.plans());
        let counted = plans
            .map(|plan| {
                plan.counts
                    .iter()
                    .fold(0_u32, |sum, (_, count)| sum.saturating_add(*count))
            })
            .min();
        let for_tasks = tasks
            .zip(tasks_per_node)
            .map_or(1, |(tasks, each)| tasks.div_ceil(each.max(1)));
        let can_grow = tasks.is_some() || !gres_per_job.is_empty();
        let (min_nodes, max_nodes) = match nodes {
            Some((min, max)) => (min.max(required.len()).max(1), max),
            None => {
                let min = required
                    .len()
                    .max(for_tasks)
                    .max(counted.unwrap_or(1))
                    .max(1);
                (min, if can_grow { u32::MAX } else { min })
            }
        };
        // Every node runs a task, and has some of each resource that is counted for the whole job.
        let min_nodes = min_nodes.min(tasks.unwrap_or(u32::MAX).max(required.len()).max(1));
        let tasks = tasks.map(|tasks| tasks.max(min_nodes));
        let (fewest, most) = partition.node_range(resources);
        let limits = gres_per_job
            .iter()
            .map(|gres| narrow(gres.count))
            .chain(tasks)
            .chain([most]);
        let max_nodes = limits.fold(max_nodes, u32::min);
        let as_many_as_possible = resources.spread || (nodes.is_some() && !resources.fewest_nodes);
        let min_nodes = min_nodes.max(fewest.min(max_nodes));
        Demand {
            resources,
            policy: &self.policy,
            partition,
            partition_index,
            only_vacant: false,
            min_nodes,
            max_nodes,
            wanted_nodes: if as_many_as_possible {
                max_nodes.max(min_nodes)
            } else {
                min_nodes
            },
            tasks,
            tasks_per_node,
            gres_per_job,
            gres_per_node,
            required,
            pool,
            excluded: self.inventory.find_all(&resources.excluded_nodes),
        }
    }

    /// What `--nodelist` means for a job of at most so many nodes: those that it must have, and those to choose from.
    fn required_and_pool(
        &self,
        names: &[String],
        most: Option<u32>,
    ) -> (IndexSet, Option<IndexSet>) {
        let existing = self.inventory.find_all(names);
        // A node may have been removed from the configuration since the job was accepted.
        let removed = BTreeSet::from_iter(
            names
                .iter()
                .filter(|name| self.inventory.find(name).is_none()),
        );
        if most.is_some_and(|most| existing.len() + removed.len() as u32 > most) {
            (IndexSet::default(), Some(existing))
        } else if removed.is_empty() {
            (existing, None)
        } else {
            // No other node can stand in for it, so there is nothing to choose from.
            (existing, Some(IndexSet::default()))
        }
    }
}

impl Demand<'_> {
    pub fn is_arbitrary(&self) -> bool {
        self.resources.distribution == Some(Distribution::Arbitrary) && !self.required.is_empty()
    }

    /// Whether the node is of the right kind, however busy it is.
    pub fn suits(&self, index: usize, slot: &NodeState) -> bool {
        let (hardware, wanted, index) = (&slot.node.spec.hardware, self.resources, index as u32);
        !self.excluded.contains(index)
            && self.pool.as_ref().is_none_or(|pool| pool.contains(index))
            && (!self.is_arbitrary() || self.required.contains(index))
            && wanted
                .sockets_per_node
                .is_none_or(|least| hardware.sockets >= least)
            && wanted
                .cores_per_socket
                .is_none_or(|least| hardware.cores_per_socket >= least)
            && wanted
                .threads_per_core
                .is_none_or(|least| hardware.threads_per_core >= least)
            && wanted
                .tmp_disk
                .is_none_or(|least| self.policy.lenient || hardware.tmp_disk >= least)
    }

    /// The fewest and the most tasks that the node may run, if it is chosen.
    pub fn tasks_on(&self, slot: &NodeState) -> (u32, u32) {
        let (spec, wanted) = (&slot.node.spec, self.resources);
        if self.is_arbitrary() {
            let count = wanted
                .required_nodes
                .iter()
                .filter(|name| **name == spec.name)
                .count() as u32;
            return (count, count);
        }
        let sockets = wanted.sockets_per_node.unwrap_or(spec.hardware.sockets);
        let by_sockets = wanted
            .tasks_per_socket
            .map_or(u32::MAX, |each| each.saturating_mul(sockets));
        match (self.tasks, self.tasks_per_node) {
            (Some(tasks), each) => (1, tasks.min(each.unwrap_or(u32::MAX)).min(by_sockets)),
            (None, Some(each)) => (each, each.min(by_sockets)),
            (None, None)
                if wanted
                    .sockets_per_node
                    .and(wanted.tasks_per_socket)
                    .is_some() =>
            {
                (by_sockets, by_sockets)
            }
            (None, None) => (1, 1),
        }
    }

    pub fn cpus_per_gpu(&self) -> Option<u32> {
        let default = self
            .partition
            .default_cpus_per_gpu
            .or(self.policy.default_cpus_per_gpu);
        self.resources
            .cpus_per_gpu
            .or(default.filter(|_| self.resources.cpus_per_task.is_none()))
    }

    /// The least that would do, on nodes like `largest`.
    pub fn totals(&self, largest: Option<&NodeState>) -> Totals {
        let wanted = self.resources;
        let cpus_per_task = wanted.cpus_per_task.unwrap_or(1);
        let mut nodes = self.min_nodes;
        if let (None, Some(slot)) = (wanted.nodes, largest) {
            let each = (slot.total.cpus.len() / cpus_per_task.max(1)).max(1);
            nodes = nodes.max(
                self.tasks
                    .filter(|_| !wanted.overcommit)
                    .map_or(1, |tasks| tasks.div_ceil(each)),
            );
        }
        let tasks = self
            .tasks
            .unwrap_or(nodes.saturating_mul(self.tasks_per_node.unwrap_or(1)));
        let mut totals = Totals {
            nodes,
            tasks,
            ..Totals::default()
        };
        let for_tasks = scaled(&wanted.gres_per_task, tasks);
        let on_nodes =
            including(scaled(&self.gres_per_node, nodes), for_tasks.clone()).unwrap_or(for_tasks);
        on_nodes
            .iter()
            .chain(&self.gres_per_job)
            .for_each(|gres| totals.add_gres(&gres.name, &gres.kind, gres.count));
        let gpus = gpus_in(&totals.gres);
        totals.cpus = (if wanted.overcommit { nodes } else { tasks })
            .saturating_mul(cpus_per_task)
            .max(narrow(gpus).saturating_mul(self.cpus_per_gpu().unwrap_or(0)))
            .max(nodes.saturating_mul(wanted.min_cpus_per_node.unwrap_or(0)));
        let whole = largest.map_or(Megabytes(0), |slot| slot.node.spec.hardware.memory);
        let (each, times) = match wanted.memory {
            None | Some(MemoryRequest::PerNode(Megabytes(0))) => (whole, nodes.into()),
            Some(MemoryRequest::PerNode(size)) => (size, nodes.into()),
            Some(MemoryRequest::PerCpu(size)) => (size, totals.cpus.into()),
            Some(MemoryRequest::PerGpu(size)) => (size, gpus),
        };
        totals.memory = Megabytes(each.0.saturating_mul(times));
        totals
    }
}
