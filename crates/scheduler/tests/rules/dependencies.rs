//! A job with many parents: each parent's end is stored by itself, and decides only what it should.

use slalom_model::{JobAction, JobChange, JobId};

use crate::bench::*;

/// Three running parents, with the ids 1 to 3, and a job with this dependency.
fn with_parents(options: &str) -> (Bench, JobId) {
    let mut cluster = Bench::new(cluster(1));
    for _ in 0..3 {
        cluster.submit("");
    }
    let child = cluster.submit(options);
    (cluster, child)
}

fn restart(cluster: &mut Bench) {
    cluster.restart();
    cluster.connect_all();
}

#[test]
fn a_parents_end_does_not_rewrite_a_job_that_has_others_to_wait_for() {
    let (mut cluster, child) = with_parents("after=afterok:1:2:3");
    let written = cluster.rows_written;
    cluster.exit(2, 0);
    assert_eq!(cluster.rows_written - written, 1);
    assert_eq!(
        cluster.job(child).awaited.to_string(),
        "afterok:1(unfulfilled),afterok:3(unfulfilled)"
    );
    cluster.exit(1, 0);
    assert_eq!(cluster.state(child), "Dependency");
    cluster.exit(3, 0);
    assert_eq!(cluster.state(child), "RUNNING");
    assert!(cluster.conditions.is_empty());
}

#[test]
fn a_met_condition_stays_met_when_its_parent_is_requeued_or_forgotten() {
    let (mut cluster, child) = with_parents("after=afterok:1:2:3");
    cluster.exit(1, 0);
    cluster.exit(2, 0);
    cluster
        .act(
            &ANN,
            1,
            JobAction::Requeue {
                hold: true,
                special_exit: false,
            },
        )
        .unwrap();
    cluster.wait_minutes(60);
    restart(&mut cluster);
    assert_eq!(
        cluster.job(child).awaited.to_string(),
        "afterok:3(unfulfilled)"
    );
    cluster.exit(3, 0);
    assert_eq!(cluster.state(child), "RUNNING");
}

#[test]
fn one_of_several_is_hopeless_only_when_the_last_has_failed() {
    let (mut cluster, child) = with_parents("after=afterok:1?afterok:2?afterok:3");
    cluster.exit(1, 1);
    restart(&mut cluster);
    cluster.exit(3, 1);
    assert_eq!(cluster.state(child), "Dependency");
    cluster.exit(2, 1);
    assert_eq!(cluster.state(child), "DependencyNeverSatisfied");
}

#[test]
fn delays_are_timed_one_by_one_and_through_a_restart() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("begin=5");
    cluster.submit("begin=10");
    let child = cluster.submit("after=after:1+30:2+10");
    cluster.wait_minutes(5);
    cluster.wait_minutes(5);
    restart(&mut cluster);
    assert_eq!(cluster.scheduler.next_wake(), Some(at_minute(20)));
    cluster.wait_minutes(24);
    assert_eq!(
        cluster.job(child).awaited.to_string(),
        "after:1+30(unfulfilled)"
    );
    cluster.wait_minutes(1);
    assert_eq!(cluster.state(child), "RUNNING");
}

#[test]
fn a_task_that_is_split_off_keeps_what_its_array_has_met() {
    let (mut cluster, child) = with_parents("array=1-3 after=afterok:1:2");
    cluster.exit(1, 0);
    cluster.wait_minutes(60);
    let task = format!("{child}_2");
    cluster
        .act(&ANN, &task, JobAction::update([JobChange::Nice(1)]))
        .unwrap();
    cluster.exit(2, 0);
    for task in 1..=3 {
        assert_eq!(cluster.state(format!("{child}_{task}")), "RUNNING");
    }
}

#[test]
fn a_dependency_that_is_given_again_is_judged_afresh() {
    let (mut cluster, child) = with_parents("after=afterok:1:2");
    cluster.exit(1, 0);
    cluster
        .act(
            &ANN,
            1,
            JobAction::Requeue {
                hold: true,
                special_exit: false,
            },
        )
        .unwrap();
    let same = JobChange::Dependency("afterok:1:2".parse().unwrap());
    cluster.act(&ANN, child, JobAction::update([same])).unwrap();
    cluster.exit(2, 0);
    assert_eq!(
        cluster.job(child).awaited.to_string(),
        "afterok:1(unfulfilled)"
    );
}
