//! Requests that leave a choice: of node counts, licenses, QOS or reservations.

use slalom_model::accounting::{Limit, Setting};
use slalom_model::{Fault, JobAction, JobId, LicenseCount, Partition};

use crate::accounts::{lab, limit};
use crate::bench::*;

fn submit_with_counts(cluster: &mut Bench, options: &str, counts: &str) -> JobId {
    let mut submission = job(options);
    submission.retry_key = cluster.fresh_key();
    submission.request.resources.edit().node_counts = Some(counts.parse().unwrap());
    cluster.send(&ANN, submission).unwrap()
}

fn node_count(cluster: &Bench, job: JobId) -> usize {
    cluster.job(job).allocation().unwrap().nodes.len()
}

#[test]
fn a_job_gets_the_largest_of_its_node_counts_that_is_free() {
    let mut cluster = Bench::new(cluster(6));
    let first = submit_with_counts(&mut cluster, "exclusive nodes=1-9", "1,4,9");
    assert_eq!(node_count(&cluster, first), 4);
    let second = submit_with_counts(&mut cluster, "exclusive nodes=1-9", "1,4,9");
    assert_eq!(node_count(&cluster, second), 1);
}

#[test]
fn a_job_waits_rather_than_take_a_node_count_that_it_did_not_list() {
    let mut cluster = Bench::new(cluster(3));
    let blocker = cluster.submit("exclusive");
    let job = submit_with_counts(&mut cluster, "nodes=1-3 tasks=12", "1,3");
    assert_eq!(cluster.state(job), "Resources");
    cluster.exit(blocker, 0);
    assert_eq!(node_count(&cluster, job), 3);
}

#[test]
fn each_task_takes_the_first_of_its_licenses_that_is_free() {
    let mut setup = cluster(1);
    setup.policy.licenses = LicenseCount::parse_list("old:1,new:1").unwrap();
    let mut cluster = Bench::new(setup);
    let mut submission = job("array=1-4 licenses=new");
    submission.request.resources.edit().license_choices =
        LicenseCount::parse_choices("new|old").ok();
    cluster.send(&ANN, submission).unwrap();
    let held = |cluster: &Bench, task| {
        cluster.job(task).allocation().unwrap().licenses[0]
            .name
            .clone()
    };
    assert_eq!(
        [held(&cluster, "1_1"), held(&cluster, "1_2")],
        ["new", "old"]
    );
    assert_eq!(cluster.state("1_3"), "Licenses");
    cluster.restart();
    cluster.connect_all();
    cluster.exit("1_2", 0);
    assert_eq!(held(&cluster, "1_3"), "old");
    cluster.exit("1_1", 0);
    assert_eq!(held(&cluster, "1_4"), "new");
}

#[test]
fn a_job_gets_the_qos_of_highest_priority_in_its_list() {
    let mut setup = cluster(1);
    setup.policy.enforce.associations = true;
    setup.policy.enforce.qos = true;
    let mut cluster = lab(setup);
    cluster.add_qos("low", [Setting::Priority(Some(1))]);
    cluster.add_qos("high", [Setting::Priority(Some(9))]);
    let job = cluster.submit("qos=low,high");
    assert_eq!(cluster.job(job).admitted.qos.as_deref(), Some("high"));
    let refusal = cluster.try_submit_as(&ANN, "qos=low,typo").unwrap_err();
    assert_eq!(refusal.fault, Fault::INVALID_QOS);
}

#[test]
fn a_waiting_job_moves_on_to_its_next_reservation_when_one_ends() {
    let mut cluster = Bench::new(cluster(2));
    cluster.reserve("early", "nodes=n1 minutes=10").unwrap();
    cluster.reserve("late", "nodes=n2 start=20").unwrap();
    let job = cluster.submit("hold time=5 reservation=early,late");
    cluster.wait_minutes(15);
    cluster.act(&ANN, job, JobAction::Release).unwrap();
    assert_eq!(cluster.state(job), "Reservation");
    cluster.wait_minutes(5);
    assert_eq!(cluster.job(job).allocation().unwrap().node_list(), "n2");
}

#[test]
fn a_job_that_waits_in_one_reservation_starts_when_another_of_its_own_begins() {
    let mut cluster = Bench::new(cluster(2));
    cluster.reserve("full", "nodes=n1").unwrap();
    cluster.reserve("late", "nodes=n2 start=5").unwrap();
    cluster.submit("exclusive time=50 reservation=full");
    let job = cluster.submit("time=5 reservation=full,late");
    assert!(cluster.job(job).is_pending());
    cluster.wait_minutes(5);
    assert_eq!(
        cluster.job(job).admitted.reservation.as_deref(),
        Some("late")
    );
    assert_eq!(cluster.state(job), "RUNNING");
}

#[test]
fn a_job_must_be_allowed_in_each_of_its_reservations() {
    let mut cluster = Bench::new(cluster(2));
    cluster.reserve("anns", "nodes=n1").unwrap();
    cluster.reserve("bobs", "nodes=n2 users=user2").unwrap();
    let refusal = cluster
        .try_submit_as(&ANN, "reservation=anns,bobs")
        .unwrap_err();
    assert_eq!(refusal.fault, Fault::RESERVATION_DENIED);
}

#[test]
fn a_job_takes_another_license_if_a_limit_stops_its_first() {
    let mut setup = cluster(1);
    setup.policy.licenses = LicenseCount::parse_list("old:5,new:5").unwrap();
    setup.policy.enforce.associations = true;
    setup.policy.enforce.limits = true;
    let mut cluster = lab(setup);
    cluster.add_qos("few", [limit(Limit::GrpTres, "license/new=1")]);
    let mut submission = job("array=1-2 licenses=new qos=few");
    submission.request.resources.edit().license_choices =
        LicenseCount::parse_choices("new|old").ok();
    cluster.send(&ANN, submission).unwrap();
    let held = |task| {
        cluster.job(task).allocation().unwrap().licenses[0]
            .name
            .clone()
    };
    assert_eq!([held("1_1"), held("1_2")], ["new", "old"]);
}

#[test]
fn a_job_joins_the_reservation_that_has_its_licenses() {
    let mut cluster = Bench::new(cluster(2));
    cluster.reserve("east", "nodes=n1").unwrap();
    cluster
        .reserve("west", "nodes=n2 licenses=solver:2")
        .unwrap();
    let job = cluster.submit("time=5 licenses=solver reservation=east,west");
    assert_eq!(cluster.layout(job), "n2:0");
}

#[test]
fn a_job_is_in_the_partitions_of_all_its_reservations() {
    let mut setup = cluster(2);
    for (name, node) in [("one", "n1"), ("two", "n2")] {
        setup.partitions.push(Partition {
            nodes: vec![node.to_owned()],
            ..Partition::named(name)
        });
    }
    let mut cluster = Bench::new(setup);
    cluster.reserve("east", "nodes=n1 partition=one").unwrap();
    cluster.reserve("west", "nodes=n2 partition=two").unwrap();
    cluster.submit("exclusive time=50 reservation=east");
    let job = cluster.submit("time=5 reservation=east,west");
    assert_eq!(cluster.layout(job), "n2:0");
}

#[test]
fn a_job_that_may_outlast_one_reservation_still_waits_for_its_other() {
    let mut cluster = Bench::new(cluster(2));
    cluster
        .reserve("early", "nodes=n1 minutes=10 NO_HOLD_JOBS_AFTER_END")
        .unwrap();
    cluster.reserve("late", "nodes=n2 start=20").unwrap();
    let job = cluster.submit("hold time=5 reservation=early,late");
    cluster.wait_minutes(15);
    cluster.act(&ANN, job, JobAction::Release).unwrap();
    assert_eq!(cluster.state(job), "Reservation");
}
