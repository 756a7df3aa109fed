//! `srun --no-allocate`: a job that holds nothing. It is never queued, and starts on the nodes that
//! it names.

use slalom_model::{Admitted, Allocation, Fault, Job, NodeShare, Refusal, Shared, TimeLimit};

use crate::Scheduler;
use crate::cluster::ClusterView;

/// In place of admission: no partition's rule applies.
pub(super) fn admit_unallocated(cluster: &ClusterView, job: &Job) -> Result<Admitted, Refusal> {
    let request = &job.request;
    let mut resources = request.resources.clone();
    if resources.required_nodes.is_empty() || request.batch().is_some() {
        return Err(Fault::NODE_CONFIGURATION.because("--no-allocate is for srun, with --nodelist"));
    }
    if resources.tasks == Some(0) || resources.tasks_per_node == Some(0) {
        return Err(Fault::BAD_TASK_COUNT.into());
    }
    if job.hold.is_some() || request.begin.is_some() || !job.awaited.is_met() {
        let cause = "--no-allocate starts at once, and cannot be made to wait";
        return Err(Fault::INVALID_VALUE.because(cause));
    }
    for name in resources.required_nodes.iter() {
        if cluster.nodes.find(&name).is_none() {
            return Err(Fault::INVALID_NODE.because(format!("there is no node {name}")));
        }
        if !cluster.nodes.is_up(&name) {
            let cause = format!("the slurmd of {name} is not connected");
            return Err(Fault::NODE_CONFIGURATION.because(cause));
        }
    }
    // Every job is shown in some partition.
    let Some(partition) = cluster.records.partitions.first() else {
        return Err(Fault::NO_DEFAULT_PARTITION.into());
    };
    resources.edit().overcommit = true;
    Ok(Admitted {
        partitions: vec![partition.name.clone()],
        account: request.account.clone(),
        qos: request.qos.clone(),
        reservation: request.reservation.clone(),
        resources,
        totals: Default::default(),
        requeue: request.requeue == Some(true),
    })
}

impl Scheduler {
    /// Spreads the job's tasks evenly over its nodes, and starts it.
    pub(super) fn start_unallocated(&mut self, job: &Shared<Job>) {
        let resources = &job.admitted.resources;
        let mut names: Vec<String> = resources.required_nodes.iter().collect();
        names.sort_by_key(|name| {
            let node = self.nodes.find(name);
            node.map(|node| self.nodes.position(node))
        });
        names.dedup();
        let node_count = names.len() as u32;
        let by_node = node_count.saturating_mul(resources.tasks_per_node.unwrap_or(1));
        let tasks = resources.tasks.unwrap_or(by_node);
        let mut nodes = Vec::new();
        // With fewer tasks than nodes, the last nodes are left out.
        for (position, node) in (0..tasks).zip(names) {
            nodes.push(NodeShare {
                node,
                tasks: tasks / node_count + u32::from(position < tasks % node_count),
                ..NodeShare::default()
            });
        }
        let allocation = Allocation {
            partition: job.admitted.partitions[0].clone(),
            nodes,
            licenses: Vec::new(),
        };
        let limit = job.request.time_limit.unwrap_or(TimeLimit::Unlimited);
        self.start(job, allocation, limit, false);
    }
}
