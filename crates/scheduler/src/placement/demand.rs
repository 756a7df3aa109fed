//! Reduces a request's many options to numbers of nodes, tasks and GPUs, for one partition.

use std::collections::{BTreeMap, BTreeSet};

use slalom_config::Policy;
use slalom_model::{
    ConstraintAlternative, Distribution, GPU, GresRequest, HostList, Megabytes, MemoryRequest,
    NodeId, NodeRange, Partition, Resources, Totals, gpus_in,
};

use super::capacity::{including, scaled};
use crate::cluster::ClusterView;
use crate::nodes::{Inventory, NodeSet, NodeState};

/// What a job needs in one partition.
pub(crate) struct Demand<'a> {
    pub(super) resources: &'a Resources,
    pub(super) policy: &'a Policy,
    pub(super) partition: &'a Partition,
    pub(super) partition_index: usize,
    /// The offers are of CPUs that are free now, so full nodes need not be asked.
    pub(super) only_nodes_with_free_cpu: bool,
    pub(super) min_nodes: u32,
    pub(super) max_nodes: u32,
    /// How many nodes to take, if that many are to be had.
    pub(super) wanted_nodes: u32,
    /// Without a total, each node runs `tasks_per_node`; with one, at most that many.
    pub(super) tasks: Option<u32>,
    tasks_per_node: Option<u32>,
    /// What is counted for the whole job, and so must be divided among its nodes.
    pub(super) gres_per_job: Vec<GresRequest>,
    /// With what the node's sockets need.
    pub(super) gres_per_node: Vec<GresRequest>,
    /// The nodes that the job must have.
    pub(super) required: NodeSet,
    /// The only nodes that it may have.
    pool: Option<NodeSet>,
    excluded: NodeSet,
    /// With the arbitrary distribution, how often `--nodelist` names each node.
    named_tasks: BTreeMap<NodeId, u32>,
}

fn saturating_u32(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

/// The counts that a request gives, with those that its GPU options imply.
struct Counts {
    nodes: Option<NodeRange>,
    tasks: Option<u32>,
    tasks_per_node: Option<u32>,
    gres_per_job: Vec<GresRequest>,
    gres_per_node: Vec<GresRequest>,
}

impl Counts {
    fn of(resources: &Resources) -> Self {
        let sockets = resources.sockets_per_node.unwrap_or(1);
        let for_sockets = scaled(&resources.gres_per_socket, sockets);
        let mut counts = Self {
            nodes: resources.nodes,
            tasks: resources.tasks,
            tasks_per_node: resources.tasks_per_node,
            gres_per_job: resources.gres_per_job.clone(),
            gres_per_node: including(resources.gres_per_node.clone(), for_sockets.clone())
                .unwrap_or(for_sockets),
        };
        if resources.takes_one_plain_node() && resources.exceeds_tasks_per_node() {
            counts.tasks_per_node = None;
        }
        let is_arbitrary = resources.distribution == Some(Distribution::Arbitrary);
        if is_arbitrary && !resources.required_nodes.is_empty() {
            counts.tasks = Some(resources.required_nodes.len() as u32);
        }
        if let Some(tasks_per_gpu) = resources.tasks_per_gpu {
            counts.apply_tasks_per_gpu(tasks_per_gpu.max(1).into());
        }
        counts.apply_gpus_per_task(gpus_in(&resources.gres_per_task));
        counts.apply_gpus_per_node();
        counts.gres_per_job.retain(|gres| gres.count > 0);
        counts
    }

    /// `--ntasks-per-gpu` gives the tasks from the GPUs, or else the GPUs from the tasks. With
    /// neither, each node has one GPU.
    fn apply_tasks_per_gpu(&mut self, tasks_per_gpu: u64) {
        let tasks_for = |gpus: u64| saturating_u32(gpus.saturating_mul(tasks_per_gpu));
        let total_gpus = gpus_in(&self.gres_per_job);
        let gpus_per_node = gpus_in(&self.gres_per_node);
        if total_gpus > 0 {
            self.tasks.get_or_insert(tasks_for(total_gpus));
        } else if gpus_per_node > 0 {
            self.tasks_per_node = Some(tasks_for(gpus_per_node));
        } else if let Some(tasks) = self.tasks {
            let gpus = u64::from(tasks).div_ceil(tasks_per_gpu);
            self.gres_per_job.push(GresRequest::new(GPU, None, gpus));
        } else {
            self.tasks_per_node = Some(tasks_for(1));
            self.gres_per_node.push(GresRequest::new(GPU, None, 1));
        }
    }

    /// With a number of GPUs for each task, the GPUs of the job or of a node fix its tasks. The
    /// job's total is then met by giving each task its own.
    fn apply_gpus_per_task(&mut self, gpus_per_task: u64) {
        if gpus_per_task == 0 {
            return;
        }
        let tasks = gpus_in(&self.gres_per_job) / gpus_per_task;
        if tasks > 0 {
            self.tasks.get_or_insert(saturating_u32(tasks));
        }
        self.gres_per_job.retain(|gres| gres.name != GPU);
        let tasks_per_node = gpus_in(&self.gres_per_node) / gpus_per_task;
        if tasks_per_node > 0 {
            self.tasks_per_node
                .get_or_insert(saturating_u32(tasks_per_node));
        }
    }

    /// With a number of GPUs for each node, the job's total fixes the nodes, and is met by them.
    fn apply_gpus_per_node(&mut self) {
        let gpus_per_node = gpus_in(&self.gres_per_node);
        if gpus_per_node == 0 {
            return;
        }
        let nodes = saturating_u32(gpus_in(&self.gres_per_job) / gpus_per_node);
        let is_allowed = |range: NodeRange| (range.min..=range.max).contains(&nodes);
        if nodes > 0 && self.nodes.is_none_or(is_allowed) {
            self.nodes = Some(NodeRange {
                min: nodes,
                max: nodes,
            });
        }
        self.gres_per_job.retain(|gres| gres.name != GPU);
    }

    /// The fewest and the most nodes, going by the request alone. It names `named_nodes` of them.
    fn node_range(&self, resources: &Resources, named_nodes: u32) -> (u32, u32) {
        let least = named_nodes.max(1);
        if let Some(range) = self.nodes {
            return (range.min.max(least), range.max);
        }
        let for_tasks = match (self.tasks, self.tasks_per_node) {
            (Some(tasks), Some(each)) => tasks.div_ceil(each.max(1)),
            _ => 1,
        };
        let min = least.max(for_tasks).max(nodes_for_features(resources));
        let tasks_may_spread =
            self.tasks.is_some() && (resources.tasks_per_node.is_none() || resources.spread);
        let can_grow = tasks_may_spread || !self.gres_per_job.is_empty();
        (min, if can_grow { u32::MAX } else { min })
    }
}

/// The fewest nodes that counted features, such as `[fast*2&big*1]`, ask for.
fn nodes_for_features(resources: &Resources) -> u32 {
    let Some(constraint) = &resources.constraint else {
        return 1;
    };
    let nodes_in = |plan: &ConstraintAlternative| {
        let counts = plan.counts.iter().map(|(_, count)| *count);
        counts.fold(0, u32::saturating_add)
    };
    constraint
        .alternatives()
        .iter()
        .map(nodes_in)
        .min()
        .unwrap_or(1)
}

fn named_tasks(nodes: &Inventory, resources: &Resources) -> BTreeMap<NodeId, u32> {
    let mut tasks = BTreeMap::new();
    if resources.distribution == Some(Distribution::Arbitrary) {
        for name in resources.required_nodes.iter() {
            if let Some(id) = nodes.find(&name) {
                *tasks.entry(id).or_default() += 1;
            }
        }
    }
    tasks
}

/// What `--nodelist` means: the nodes that the job must have, and the only ones that it may have.
fn required_and_pool(
    nodes: &Inventory,
    names: &HostList,
    min_nodes: Option<u32>,
) -> (NodeSet, Option<NodeSet>) {
    let existing = nodes.find_all(names.iter());
    // A node may have been removed from the configuration since the job was accepted.
    let removed = BTreeSet::from_iter(names.iter().filter(|name| nodes.find(name).is_none()));
    if min_nodes.is_some_and(|min| existing.len() + removed.len() as u32 > min) {
        // More names than the fewest nodes make a list to choose from.
        (NodeSet::default(), Some(existing))
    } else if removed.is_empty() {
        (existing, None)
    } else {
        // No other node can stand in for a removed one, so there is nothing to choose from.
        (existing, Some(NodeSet::default()))
    }
}

impl<'a> Demand<'a> {
    pub fn new(
        cluster: &ClusterView<'a>,
        resources: &'a Resources,
        partition_index: usize,
    ) -> Self {
        let partition = &*cluster.records.partitions[partition_index];
        let counts = Counts::of(resources);
        let (required, pool) = required_and_pool(
            cluster.nodes,
            &resources.required_nodes,
            counts.nodes.map(|range| range.min),
        );
        let (mut min_nodes, mut max_nodes) = counts.node_range(resources, required.len());

        // Every node runs a task, and has some of each GRES that is counted for the whole job.
        let mut tasks = counts.tasks;
        if let Some(tasks) = &mut tasks {
            min_nodes = min_nodes.min((*tasks).max(required.len()).max(1));
            *tasks = min_nodes.max(*tasks);
            max_nodes = max_nodes.min(*tasks);
        }
        for gres in &counts.gres_per_job {
            max_nodes = max_nodes.min(saturating_u32(gres.count));
        }

        let (partition_min, partition_max) = partition.node_range(resources);
        max_nodes = max_nodes.min(partition_max);
        min_nodes = min_nodes.max(partition_min.min(max_nodes));

        // A job whose GPUs have a fixed total takes no more nodes than it needs for them.
        let has_total_for_tasks = tasks.is_some() && !resources.gres_per_task.is_empty();
        let wants_few =
            resources.fewest_nodes || has_total_for_tasks || !counts.gres_per_job.is_empty();
        let spreads = resources.spread && !resources.fewest_nodes;
        let wants_many = spreads || (counts.nodes.is_some() && !wants_few);
        let wanted_nodes = if wants_many {
            max_nodes.max(min_nodes)
        } else {
            min_nodes
        };
        Self {
            resources,
            policy: cluster.policy,
            partition,
            partition_index,
            only_nodes_with_free_cpu: false,
            min_nodes,
            max_nodes,
            wanted_nodes,
            tasks,
            tasks_per_node: counts.tasks_per_node,
            gres_per_job: counts.gres_per_job,
            gres_per_node: counts.gres_per_node,
            required,
            pool,
            named_tasks: named_tasks(cluster.nodes, resources),
            excluded: cluster.nodes.find_all(resources.excluded_nodes.iter()),
        }
    }

    pub fn min_nodes(&self) -> u32 {
        self.min_nodes
    }

    /// `CR_LLN`, or the partition's `LLN`.
    pub(super) fn prefers_least_loaded(&self) -> bool {
        self.policy.least_loaded || self.partition.least_loaded
    }

    /// Whether `--nodelist` names a node for each task.
    pub(super) fn is_arbitrary(&self) -> bool {
        self.resources.distribution == Some(Distribution::Arbitrary) && !self.required.is_empty()
    }

    /// Whether the node is of the right kind, however busy it is.
    pub fn suits(&self, node_id: NodeId, node: &NodeState) -> bool {
        let hardware = &node.node.spec.hardware;
        let wanted = self.resources;
        let has_disk = wanted.tmp_disk.is_none_or(|size| hardware.tmp_disk >= size);
        !self.excluded.contains(node_id)
            && self.pool.as_ref().is_none_or(|pool| pool.contains(node_id))
            && (!self.is_arbitrary() || self.required.contains(node_id))
            && wanted.suits_shape(hardware)
            && (has_disk || self.policy.mode.ignores_tmp_disk)
    }

    /// The fewest and the most tasks that the node may run, if it is chosen.
    pub(super) fn tasks_on(&self, node: &NodeState) -> (u32, u32) {
        let spec = &node.node.spec;
        let wanted = self.resources;
        if self.is_arbitrary() {
            let count = self.named_tasks.get(&node.node.id).copied().unwrap_or(0);
            return (count, count);
        }
        let by_sockets = wanted
            .tasks_per_socket
            .map_or(u32::MAX, |each| each.saturating_mul(spec.hardware.sockets));
        match (self.tasks, self.tasks_per_node) {
            (Some(tasks), each) => (1, tasks.min(each.unwrap_or(u32::MAX)).min(by_sockets)),
            (None, Some(each)) => (each, each.min(by_sockets)),
            (None, None) => (1, 1),
        }
    }

    /// The CPUs that each GPU brings with it, or 0. `--cpus-per-task` turns the defaults off.
    pub(super) fn cpus_per_gpu(&self) -> u32 {
        if let Some(cpus) = self.resources.cpus_per_gpu {
            return cpus;
        }
        if self.resources.cpus_per_task.is_some() {
            return 0;
        }
        let default = self.partition.default_cpus_per_gpu;
        default.or(self.policy.default_cpus_per_gpu).unwrap_or(0)
    }

    /// The least that would do for the whole job, on nodes like the partition's largest.
    pub fn totals(&self, largest_node: Option<&NodeState>) -> Totals {
        let wanted = self.resources;
        let cpus_per_task = wanted.cpus_per_task.unwrap_or(1);
        let mut nodes = self.min_nodes;
        if let (None, Some(node), Some(tasks)) = (wanted.nodes, largest_node, self.tasks)
            && !wanted.overcommit
        {
            let task_cpus = self.task_cpus(&node.node.spec.hardware);
            let cpus = task_cpus.as_ref().unwrap_or(&node.total.cpus).len();
            let tasks_per_node = (cpus / cpus_per_task.max(1)).max(1);
            nodes = nodes.max(tasks.div_ceil(tasks_per_node));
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
        for gres in on_nodes.iter().chain(&self.gres_per_job) {
            totals.add_gres(&gres.name, &gres.kind, gres.count);
        }
        let gpus = gpus_in(&totals.gres);

        let tasks_with_cpus = if wanted.overcommit { nodes } else { tasks };
        totals.cpus = tasks_with_cpus
            .saturating_mul(cpus_per_task)
            .max(saturating_u32(gpus).saturating_mul(self.cpus_per_gpu()))
            .max(nodes.saturating_mul(wanted.min_cpus_per_node.unwrap_or(0)));

        let whole_node = largest_node.map_or(Megabytes(0), |node| node.node.spec.hardware.memory);
        let (each, times) = match wanted.memory {
            None | Some(MemoryRequest::PerNode(Megabytes(0))) => (whole_node, nodes.into()),
            Some(MemoryRequest::PerNode(size)) => (size, nodes.into()),
            Some(MemoryRequest::PerCpu(size)) => (size, totals.cpus.into()),
            Some(MemoryRequest::PerGpu(size)) => (size, gpus),
        };
        totals.memory = Megabytes(each.0.saturating_mul(times));
        totals
    }
}
