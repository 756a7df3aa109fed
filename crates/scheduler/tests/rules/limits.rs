//! A partition's limits, and those that keep one request from starving the rest.

use slalom_model::{
    Fault, JobAction, JobChange, Megabytes, MemoryRequest, Partition, PartitionState, Reach,
    Signal, TimeLimit,
};

use crate::bench::*;

/// `main`, and `other` on the same node.
fn with_other(change: fn(&mut Partition)) -> Bench {
    let mut setup = cluster(1);
    setup.partitions.push(Partition {
        nodes: vec!["n1".into()],
        ..Partition::named("other")
    });
    change(&mut setup.partitions[1]);
    Bench::new(setup)
}

#[test]
fn max_cpus_per_node_counts_all_the_partitions_jobs() {
    let mut cluster = with_other(|other| other.max_cpus_per_node = Some(2));
    let jobs = [(); 3].map(|()| cluster.submit("partition=other"));
    let elsewhere = cluster.submit("");
    assert_eq!(
        [cluster.state(jobs[2]), cluster.state(elsewhere)],
        ["Resources", "RUNNING"]
    );
    cluster.exit(jobs[0], 0);
    assert_eq!(cluster.state(jobs[2]), "RUNNING");
}

#[test]
fn jobs_that_wait_for_a_partitions_cap_are_not_planned_on_the_cpus_that_it_spares() {
    let mut cluster = with_other(|other| other.max_cpus_per_node = Some(4));
    let capped = [(); 6].map(|()| cluster.submit("partition=other tasks=2 time=30"));
    let elsewhere = cluster.submit("tasks=4 time=600");
    assert_eq!(cluster.state(elsewhere), "RUNNING");
    cluster.wait_seconds(1);
    let planned = cluster.job(capped[5]).planned_start().unwrap().at;
    assert_eq!(planned, Some(at_minute(60)));
}

#[test]
fn max_cpus_per_socket_leaves_cpus_of_each_socket_to_other_partitions() {
    let mut cluster = with_other(|other| other.max_cpus_per_socket = Some(3));
    let wide = cluster.submit("partition=other tasks=6");
    let more = cluster.submit("partition=other");
    let elsewhere = cluster.submit("tasks=2 time=1");
    assert_eq!(cluster.layout(wide), "n1:0-2,4-6");
    assert_eq!(
        [cluster.state(more), cluster.state(elsewhere)],
        ["Resources", "RUNNING"]
    );
    assert!(
        cluster
            .try_submit_as(&ANN, "partition=other cpus=7")
            .is_err()
    );
}

#[test]
fn max_memory_per_node_holds_however_memory_is_asked_for() {
    let mut cluster =
        with_other(|other| other.max_memory = Some(MemoryRequest::PerNode(Megabytes(1000))));
    for options in ["mem=2G", "cpus=2 mem-per-cpu=600"] {
        let refusal = cluster
            .try_submit_as(&ANN, &format!("partition=other {options}"))
            .unwrap_err();
        assert_eq!(refusal.fault, Fault::MEMORY_UNAVAILABLE);
    }
    let (either, all) = (
        cluster.submit("partition=other,main mem=2G"),
        cluster.submit("partition=other mem=0"),
    );
    assert_eq!(cluster.job(either).partitions(), ["main"]);
    assert_eq!(
        cluster.job(all).allocation().unwrap().totals().memory,
        Megabytes(1000)
    );
}

#[test]
fn a_job_that_is_being_requeued_is_checked_like_a_pending_one() {
    let mut cluster = with_other(|other| other.root_only = true);
    cluster.ends_at_once = false;
    let job = cluster.submit("");
    cluster
        .act(
            &ANN,
            job,
            JobAction::Requeue {
                hold: false,
                special_exit: false,
            },
        )
        .unwrap();
    let moved = JobAction::update([JobChange::Partitions(vec!["other".into()])]);
    assert_eq!(cluster.act(&ANN, job, moved), Err(Fault::ACCESS_DENIED));
}

#[test]
fn a_job_in_a_draining_partition_can_still_be_changed() {
    let mut cluster = with_other(|_| {});
    let job = cluster.submit("partition=other hold");
    let draining = Partition {
        state: PartitionState::Drain,
        ..cluster.setup.partitions[1].clone()
    };
    cluster.scheduler.set_partition(draining).unwrap();
    assert_eq!(
        cluster.act(
            &ANN,
            job,
            JobAction::update([JobChange::TimeLimit(TimeLimit::Minutes(5))])
        ),
        Ok(())
    );
}

#[test]
fn small_requests_for_a_license_do_not_starve_a_large_one() {
    let mut cluster = Bench::new(cluster(1));
    let jobs = ["licenses=solver", "licenses=solver:2", "licenses=solver"]
        .map(|options| cluster.submit(options));
    cluster.exit(jobs[0], 0);
    assert_eq!(
        [cluster.state(jobs[1]), cluster.state(jobs[2])],
        ["RUNNING", "Licenses"]
    );
    assert_eq!(
        cluster
            .try_submit_as(&ANN, "licenses=solver:2,solver")
            .unwrap_err()
            .fault,
        Fault::INVALID_LICENSE
    );
}

#[test]
fn one_users_many_blocked_shapes_keep_nobody_else_waiting() {
    let mut cluster = Bench::new(cluster(2));
    cluster.disconnect("n1");
    (1..=210).for_each(|minutes| _ = cluster.submit(&format!("on=n1 time={minutes}")));
    let other = cluster.try_submit_as(&BOB, "").unwrap();
    assert_eq!(cluster.state(other), "RUNNING");
}

#[test]
fn a_signal_that_cannot_be_delivered_is_refused() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("");
    cluster.disconnect("n1");
    let signal = JobAction::Signal {
        signal: Signal::TERM,
        reach: Reach::BatchShell,
    };
    assert_eq!(cluster.act(&ANN, job, signal), Err(Fault::DISABLED));
}
