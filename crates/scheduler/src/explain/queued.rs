//! What stands between a queued job and its resources.

use std::collections::BTreeSet;

use slalom_model::{
    GPU, Job, JobId, Megabytes, MemoryRequest, NodeRange, Resources, Shared, gpus_in,
};

use super::{counted, from_now};
use crate::cluster::ClusterView;
use crate::jobs::is_queued;
use crate::placement::{allocate, free_for, largest, switch_wait_ends_at, usable_nodes};
use crate::planning::{Plan, plan_alone};
use crate::preemption::jobs_leaving_for;
use crate::queue::QueueRank;

/// How many jobs a list names.
const LISTED_JOBS_LIMIT: usize = 4;

/// What stands for a job that PrivateData hides.
const HIDDEN_JOB: &str = "another user's job";

/// Clauses, each without a capital or a full stop.
pub(super) fn explain_wait_for_resources(cluster: &ClusterView, job: &Shared<Job>) -> Vec<String> {
    let mut clauses = Vec::new();
    let Ok(partitions) = cluster.open_partitions(job) else {
        return clauses;
    };
    let list_briefly = |ids: &[JobId]| list_jobs(cluster, job, ids, Job::label);
    let list_fully = |ids: &[JobId]| {
        list_jobs(cluster, job, ids, |other| {
            format!(
                "{} ({}, {})",
                other.label(),
                other.request.name,
                other.owner.user
            )
        })
    };

    let leaving = jobs_leaving_for(cluster, job);
    if !leaving.is_empty() {
        let leaving = list_briefly(&leaving);
        return vec![format!(
            "room is being made by preemption; it waits for {leaving} to end"
        )];
    }
    if let Some(until) = switch_wait_ends_at(cluster, job)
        && until > cluster.now
    {
        let until = from_now(cluster, until);
        clauses.push(format!("it holds out for its --switches until {until}"));
    }

    let ahead = jobs_ahead(cluster, job, &partitions);
    if !ahead.is_empty() {
        let counts = ahead.iter().map(|id| cluster.records.jobs[id].count());
        let count = counts.fold(0, u32::saturating_add);
        let verb = if count == 1 { "is" } else { "are" };
        let jobs = counted(count, "job");
        clauses.push(format!("{jobs} {verb} ahead of it: {}", list_fully(&ahead)));
    }

    let plan = plan_alone(cluster, job);
    if let Some(plan) = &plan {
        let holders = jobs_in_the_way(cluster, plan);
        if !holders.is_empty() {
            let nodes = plan.footprint.allocations[0].node_list();
            let holders = list_fully(&holders);
            clauses.push(format!("what it needs on {nodes} is held by {holders}"));
        }
    }

    let is_first = ahead.is_empty();
    clauses.push(explain_start(cluster, job, plan.as_ref(), is_first));
    if is_first && let Some(option) = smaller_request(cluster, job, &partitions) {
        clauses.push(format!("with {option} it would start now"));
    }
    clauses
}

/// The first few of those jobs, as far as the owner of `job` may see them.
fn list_jobs(
    cluster: &ClusterView,
    job: &Job,
    ids: &[JobId],
    describe: impl Fn(&Job) -> String,
) -> String {
    let mut shown = Vec::new();
    for id in ids.iter().take(LISTED_JOBS_LIMIT) {
        let other = &cluster.records.jobs[id];
        if cluster.policy.private.jobs && other.owner.uid != job.owner.uid {
            shown.push(HIDDEN_JOB.to_owned());
        } else {
            shown.push(describe(other));
        }
    }
    match ids.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The queued jobs that rank above this one and could use any of the same nodes, in order.
fn jobs_ahead(cluster: &ClusterView, job: &Job, partitions: &[usize]) -> Vec<JobId> {
    let rank = QueueRank::of(cluster, job);
    let nodes = usable_nodes(cluster, job, partitions);
    let mut ahead = Vec::new();
    for other in cluster
        .records
        .jobs
        .values()
        .filter(|other| is_queued(other))
    {
        let other_rank = QueueRank::of(cluster, other);
        if other_rank < rank
            && let Ok(partitions) = cluster.open_partitions(other)
            && !usable_nodes(cluster, other, &partitions)
                .intersection(&nodes)
                .is_empty()
        {
            ahead.push(other_rank);
        }
    }
    ahead.sort_unstable();
    ahead.into_iter().map(QueueRank::job).collect()
}

/// The running jobs on the plan's nodes that end before it starts, the soonest first.
fn jobs_in_the_way(cluster: &ClusterView, plan: &Plan) -> Vec<JobId> {
    let by_end: BTreeSet<_> = plan
        .footprint
        .node_ids()
        .flat_map(|index| cluster.nodes.get(index).jobs.keys())
        .filter(|(ends_at, _)| *ends_at <= plan.window.from)
        .collect();
    by_end.into_iter().map(|(_, id)| *id).collect()
}

/// The first in line goes by its plan alone, which is fresh. The others go by the last forecast.
fn explain_start(cluster: &ClusterView, job: &Job, alone: Option<&Plan>, is_first: bool) -> String {
    let start = match (alone, job.planned_start()) {
        (Some(plan), _) if is_first => plan.start(),
        (_, Some(forecast)) => forecast.at,
        (_, None) => return "it is too far back in the queue to have a planned start".to_owned(),
    };
    match start.map(|at| from_now(cluster, at)) {
        Some(when) if is_first => format!("it should start {when} at the latest"),
        Some(when) => format!("by the time limits of those before it, it starts {when}"),
        None => {
            "there is no telling when it will start, because a job in the way has no time limit"
                .to_owned()
        }
    }
}

/// An option whose value could be lowered.
struct Reducible {
    /// What comes before the value, and after it.
    prefix: &'static str,
    unit: &'static str,
    /// 0 if the job does not give the option.
    asked: fn(&Resources) -> u64,
    set: fn(&mut Resources, u64),
}

/// In the order that they are suggested.
const REDUCIBLE_OPTIONS: [Reducible; 6] = [
    Reducible {
        prefix: "--nodes=",
        unit: "",
        asked: |resources| resources.nodes.map_or(0, |range| range.min.into()),
        set: |resources, count| {
            resources.nodes = Some(NodeRange {
                min: count as u32,
                max: count as u32,
            });
        },
    },
    Reducible {
        prefix: "--ntasks=",
        unit: "",
        asked: |resources| resources.tasks.unwrap_or(0).into(),
        set: |resources, count| resources.tasks = Some(count as u32),
    },
    Reducible {
        prefix: "--cpus-per-task=",
        unit: "",
        asked: |resources| resources.cpus_per_task.unwrap_or(0).into(),
        set: |resources, count| resources.cpus_per_task = Some(count as u32),
    },
    Reducible {
        prefix: "--mem=",
        unit: "M",
        asked: |resources| match resources.memory {
            Some(MemoryRequest::PerNode(size)) => size.0,
            _ => 0,
        },
        set: |resources, size| resources.memory = Some(MemoryRequest::PerNode(Megabytes(size))),
    },
    Reducible {
        prefix: "--gpus=",
        unit: "",
        asked: |resources| gpus_in(&resources.gres_per_job),
        set: set_gpus,
    },
    Reducible {
        prefix: "--gres=gpu:",
        unit: "",
        asked: |resources| gpus_in(&resources.gres_per_node),
        set: set_gpus,
    },
];

fn set_gpus(resources: &mut Resources, count: u64) {
    let requests = resources
        .gres_per_node
        .iter_mut()
        .chain(&mut resources.gres_per_job);
    for gres in requests.filter(|gres| gres.name == GPU) {
        gres.count = count;
    }
}

/// The least change to one option with which the job fits in what is free.
fn smaller_request(cluster: &ClusterView, job: &Job, partitions: &[usize]) -> Option<String> {
    let free = free_for(cluster, job);
    for option in REDUCIBLE_OPTIONS {
        let fits_with = |value| {
            let mut smaller = job.clone();
            (option.set)(smaller.admitted.edit().resources.edit(), value);
            allocate(cluster, &smaller, partitions, &free).is_some()
        };
        let asked = (option.asked)(&job.admitted.resources);
        if asked > 1 && fits_with(1) {
            let value = largest(1, asked - 1, fits_with);
            return Some(format!("{}{value}{}", option.prefix, option.unit));
        }
    }
    None
}
