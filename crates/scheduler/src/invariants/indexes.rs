//! Every index and cache must be what building it afresh from the records would give.

use std::collections::BTreeSet;

use slalom_model::{JobId, NodeId, Run};

use super::Check;
use crate::Scheduler;
use crate::cluster::ClusterView;
use crate::jobs::is_queued;
use crate::nodes::NodeState;
use crate::pass::request_key;
use crate::placement::{Applicant, Feasibility};
use crate::queue::{Line, Queue, QueueRank, Shape, ready_components};
use crate::snapshot::license_count;
use crate::timers::Timer;

pub(super) fn check(scheduler: &Scheduler) -> Check {
    let cluster = scheduler.cluster();
    let records = cluster.records;
    records.with_cluster(cluster.now, |rebuilt| compare_views(&cluster, rebuilt))?;
    check_queue(&cluster, &scheduler.index.queue)?;
    check_licenses(&cluster)?;
    check_job_indexes(scheduler)?;
    ensure!(
        records
            .accounting
            .indexes_match(records.jobs.values(), &records.partitions),
        "what accounts and QOS hold is not what their jobs do"
    );
    Ok(())
}

fn compare_views(kept: &ClusterView, rebuilt: &ClusterView) -> Check {
    ensure!(
        kept.nodes.ids().eq(rebuilt.nodes.ids()),
        "the snapshot has other nodes"
    );
    for (node, fresh) in kept.nodes.all().zip(rebuilt.nodes.all()) {
        ensure!(
            have_same_jobs(node, fresh),
            "the index of {} is stale",
            node.node.spec.name
        );
    }
    ensure!(
        kept.nodes.releases().eq(rebuilt.nodes.releases()),
        "the times at which CPUs come free are stale"
    );
    ensure!(
        kept.nodes.has_private_jobs() == rebuilt.nodes.has_private_jobs(),
        "the count of jobs that keep other users out is stale"
    );
    let all = NodeId(0)..NodeId(u32::MAX);
    ensure!(
        kept.nodes
            .with_free_cpu(all.clone())
            .eq(rebuilt.nodes.with_free_cpu(all)),
        "the list of nodes with free CPUs is stale"
    );
    ensure!(
        kept.partition_nodes == rebuilt.partition_nodes,
        "the partitions' nodes are stale"
    );
    ensure!(
        kept.switches == rebuilt.switches,
        "the tree of switches is stale"
    );
    ensure!(
        kept.calendar.agrees_with(rebuilt.calendar),
        "the calendar is stale"
    );
    Ok(())
}

fn have_same_jobs(one: &NodeState, other: &NodeState) -> bool {
    let cpus_by_partition = |node: &NodeState| {
        let mut held = node.cpus_by_partition.clone();
        held.retain(|_, cpus| !cpus.is_empty());
        held
    };
    one.total == other.total
        && one.free == other.free
        && one.jobs == other.jobs
        && one.private_jobs == other.private_jobs
        && cpus_by_partition(one) == cpus_by_partition(other)
}

fn check_queue(cluster: &ClusterView, queue: &Queue) -> Check {
    let mut fresh = Queue::default();
    for job in cluster.records.jobs.values().filter(|job| is_queued(job)) {
        fresh.insert(cluster.policy, Shape::of(job), job);
    }
    ensure!(
        (queue.line_count(), queue.record_count()) == (fresh.line_count(), fresh.record_count()),
        "the queue has the wrong number of lines or jobs"
    );
    for ((shape, line), (fresh_shape, fresh_line)) in queue.lines().zip(fresh.lines()) {
        let has_same_records = line.jobs().count() == fresh_line.jobs().count()
            && (line.jobs().zip(fresh_line.jobs())).all(|(job, record)| job.is(record));
        let first = fresh_line.first().id;
        ensure!(
            shape == fresh_shape && has_same_records,
            "the line of job {first} is stale"
        );
        check_what_line_remembers(cluster, line)?;
    }
    for shape in cluster.records.blocked.keys() {
        ensure!(
            queue.line(*shape).is_some(),
            "a line that is gone still has a reason to wait"
        );
    }
    Ok(())
}

fn check_what_line_remembers(cluster: &ClusterView, line: &Line) -> Check {
    let job = line.first();
    let id = job.id;
    ensure!(
        line.rank(cluster) == QueueRank::of(cluster, job),
        "the rank of job {id} is stale"
    );
    let Some(feasibility) = line.feasibility(cluster) else {
        return Ok(());
    };
    let (Ok(jobs), Ok(partitions)) = (ready_components(cluster, job), cluster.open_partitions(job))
    else {
        return Err(format!(
            "job {id} is not ready, but is remembered as feasible"
        ));
    };
    let applicant = Applicant::new(&jobs, &feasibility.allowed_partitions);
    let fresh = Feasibility::new(cluster, applicant, &partitions);
    ensure!(
        feasibility.agrees_with(&fresh),
        "the feasibility of job {id} is stale"
    );
    ensure!(
        line.request_key(cluster)
            .is_none_or(|key| Some(key) == request_key(cluster, applicant, &fresh)),
        "the request key of job {id} is stale"
    );
    Ok(())
}

fn check_licenses(cluster: &ClusterView) -> Check {
    for license in &cluster.records.licenses {
        let live = cluster.records.jobs.values().filter(|job| !job.is_ended());
        let held: u64 = live
            .filter_map(|job| job.allocation())
            .map(|allocation| license_count(&allocation.licenses, &license.name))
            .sum();
        ensure!(
            held == license.used.into(),
            "the count of {} licenses is stale",
            license.name
        );
    }
    Ok(())
}

fn check_job_indexes(scheduler: &Scheduler) -> Check {
    let index = &scheduler.index;
    let jobs = scheduler.records.jobs.values();
    let live: Vec<_> = jobs.filter(|job| !job.is_ended()).collect();
    ensure!(
        live.len() == scheduler.records.live_records as usize,
        "the count of live records is stale"
    );
    let displaced = live
        .iter()
        .filter(|job| job.run().is_some_and(Run::is_displaced));
    let displaced: BTreeSet<JobId> = displaced.map(|job| job.id).collect();
    ensure!(
        displaced == index.displaced,
        "the list of suspended victims is stale"
    );
    for job in scheduler.records.jobs.values() {
        // A timer that is due may have fired, and found that the job's node must be heard from
        // first.
        if let Some(at) = scheduler.wake_time(job)
            && at > scheduler.now
        {
            let has_timer = index.timers.contains(&(at, Timer::Job(job.id)));
            ensure!(has_timer, "job {} has lost its timer", job.id);
        }
    }
    Ok(())
}
