//! Rules about what nodes and licenses have given out.

use slalom_model::{Capacity, GPU, GresShare, IndexSet, Run};

use super::Check;
use crate::cluster::ClusterView;
use crate::nodes::{NodeState, NodeTable};
use crate::placement::capacity::Arithmetic;
use crate::placement::sharing::held_by_more_than;

pub(super) fn check(cluster: &ClusterView) -> Check {
    let mut free_cpus = 0;
    let usage = add_up_usage(cluster)?;
    for node in cluster.nodes.all() {
        let name = &node.node.spec.name;
        ensure!(
            usage[node.node.id] == node.node.used,
            "the usage of {name} is not that of its jobs"
        );
        ensure!(
            is_within_total(cluster, node),
            "{name} has given out more than it has"
        );
        ensure!(
            shares_only_as_allowed(cluster, node),
            "a CPU of {name} runs more jobs than it may"
        );
        free_cpus += u64::from(node.free.cpus.len());
    }
    ensure!(
        free_cpus == cluster.nodes.free_cpus(),
        "the count of free CPUs is wrong"
    );
    for license in &cluster.records.licenses {
        ensure!(
            license.used <= license.total,
            "too many {} licenses are out",
            license.name
        );
    }
    Ok(())
}

/// For each node, what the jobs' records say they hold there. It fails if two hold one device.
fn add_up_usage(cluster: &ClusterView) -> Result<NodeTable<Capacity>, String> {
    let nodes = cluster.nodes;
    let mut usage = nodes.table(|id| nodes.get(id).total.emptied());
    for job in cluster.records.jobs.values().filter(|job| !job.is_ended()) {
        let Some(run) = job.run() else { continue };
        for share in run.held_shares().chain(run.leaving_shares()) {
            let Some(node_id) = cluster.nodes.find(&share.node) else {
                continue;
            };
            let used = &mut usage[node_id];
            let is_taken = |gres: &GresShare| {
                let mut same_name = used.gres.iter().filter(|other| other.name == gres.name);
                same_name.any(|other| !other.devices.intersection(&gres.devices).is_empty())
            };
            ensure!(
                !share.gres.iter().any(is_taken),
                "job {} shares a device of {}",
                job.id,
                share.node
            );
            if run.holds_cpus() {
                used.add(&share.cpus, share.memory, &share.gres);
            } else {
                used.add(&IndexSet::default(), share.memory, &share.gres);
            }
        }
    }
    Ok(usage)
}

fn is_within_total(cluster: &ClusterView, node: &NodeState) -> bool {
    let used = &node.node.used;
    let is_gres_within = |(used, total): (&GresShare, &GresShare)| {
        // A job may hold a GPU that has been lost since.
        let lost = if total.name == GPU {
            used.devices.difference(&total.devices).len()
        } else {
            0
        };
        used.count <= total.count + u64::from(lost)
    };
    used.cpus.difference(&node.total.cpus).is_empty()
        && (!cluster.policy.memory_is_consumable || used.memory <= node.total.memory)
        && used.gres.iter().zip(&node.total.gres).all(is_gres_within)
}

/// Jobs run on the same CPU only in one partition, and only as many as OverSubscribe allowed one of
/// them. Those that were suspended do not count.
fn shares_only_as_allowed(cluster: &ClusterView, node: &NodeState) -> bool {
    let mut active: Vec<(&Run, &IndexSet)> = Vec::new();
    for ((_, id), holding) in &node.jobs {
        if let Some(run) = cluster.records.jobs[id].run()
            && !run.is_displaced()
            && !run.has_lent_cpus
        {
            active.push((run, &holding.share().cpus));
        }
    }
    let shared_cpus = held_by_more_than(1, active.iter().map(|(_, cpus)| *cpus));
    shared_cpus.iter().all(|cpu| {
        let on_cpu = active.iter().filter(|(_, cpus)| cpus.contains(cpu));
        let runs: Vec<&Run> = on_cpu.map(|(run, _)| *run).collect();
        let partition = &runs[0].allocation.partition;
        let may_share = |run: &&Run| run.jobs_per_cpu > 1 && run.allocation.partition == *partition;
        let allows_so_many = |run: &&Run| usize::from(run.jobs_per_cpu) >= runs.len();
        runs.iter().all(may_share) && runs.iter().any(allows_so_many)
    })
}
