//! Reservations that hold GPUs, refill themselves, float, or lend out their nodes.

use slalom_model::{Fault, JobId, Period};

use crate::bench::*;

const FOR_OTHERS: &str = "ReqNodeNotAvail, May be reserved for other job";

/// n1 has no GPUs, and n2 and n3 have four each.
fn with_gpus() -> Bench {
    let mut setup = cluster(3);
    for node in &mut setup.nodes[1..] {
        add_gpus(node, "a100", 4);
    }
    Bench::new(setup)
}

fn gpus_of(cluster: &Bench, job: JobId) -> String {
    cluster.job(job).allocation().unwrap().nodes[0]
        .gpus()
        .to_string()
}

fn period_of(cluster: &Bench, name: &str) -> Period {
    cluster.snapshot.reservation(name).unwrap().period
}

#[test]
fn reserved_gpus_go_to_the_reservations_jobs_and_the_rest_to_others() {
    let mut cluster = with_gpus();
    cluster.reserve("lab", "gres=gpu:2 cores=4").unwrap();
    assert_eq!(cluster.reserved_nodes("lab"), "n2");
    cluster.restart();
    cluster.connect_all();

    let outside = cluster.submit("on=n2 gres=gpu:2");
    let outside_too = cluster.submit("on=n2 gres=gpu:1");
    assert_eq!(gpus_of(&cluster, outside), "2-3");
    assert!(cluster.job(outside_too).is_pending());

    cluster
        .act(&ANN, outside_too, slalom_model::JobAction::Cancel)
        .unwrap();
    cluster.exit(outside, 0);
    let inside = cluster.submit("reservation=lab gres=gpu:2");
    let inside_too = cluster.submit("reservation=lab gres=gpu:1");
    assert_eq!(gpus_of(&cluster, inside), "0-1");
    assert!(cluster.job(inside_too).is_pending());
}

#[test]
fn a_reservation_takes_only_gpus_that_no_job_and_no_other_reservation_has() {
    let mut cluster = with_gpus();
    let job = cluster.submit("on=n2 gres=gpu:3");
    cluster
        .reserve("first", "gres-each=gpu:2 count=1 cores=1")
        .unwrap();
    assert_eq!(cluster.reserved_nodes("first"), "n3");
    assert_eq!(
        cluster.reserve("second", "gres=gpu:4 cores=2"),
        Err(Fault::NODES_BUSY)
    );
    cluster.reserve("second", "gres=gpu:3 cores=2").unwrap();
    assert_eq!(cluster.reserved_nodes("second"), "n[2-3]");
    assert_eq!(
        cluster.reserve("third", "gres=fpga:1"),
        Err(Fault::INVALID_TRES)
    );

    // A change of its length leaves it the same GPU, though lower ones have come free.
    cluster.exit(job, 0);
    cluster.change("second", "minutes=90").unwrap();
    let inside = cluster.submit("reservation=second on=n2 gres=gpu:1");
    assert_eq!(gpus_of(&cluster, inside), "3");
}

#[test]
fn replace_keeps_idle_nodes_ready_for_as_long_as_there_are_any() {
    let mut cluster = Bench::new(cluster(3));
    cluster.reserve("spare", "count=1 REPLACE").unwrap();
    let jobs = [(); 4].map(|()| cluster.submit("reservation=spare exclusive time=10"));
    cluster.wait_seconds(1);
    let states = jobs.map(|job| cluster.state(job));
    assert_eq!(states, ["RUNNING", "RUNNING", "RUNNING", "Resources"]);
    assert_eq!(cluster.reserved_nodes("spare"), "n3");

    cluster.exit(jobs[0], 0);
    assert_eq!(cluster.layout(jobs[3]), "n1:0-7");
}

#[test]
fn a_floating_reservation_always_keeps_long_jobs_out_and_never_begins() {
    let mut cluster = Bench::new(cluster(1));
    cluster
        .reserve("soon", "start=30 nodes=n1 TIME_FLOAT")
        .unwrap();
    let long = cluster.submit("time=31");
    cluster.wait_minutes(500);
    cluster.restart();
    cluster.connect_all();

    let short = cluster.submit("time=29");
    assert_eq!(
        [cluster.state(long), cluster.state(short)],
        [FOR_OTHERS, "RUNNING"]
    );
    assert_eq!(period_of(&cluster, "soon").start, at_minute(530));
    assert!(cluster.node("n1").reservation.is_none());
    let refusal = cluster.try_submit_as(&ANN, "reservation=soon").unwrap_err();
    assert_eq!(refusal.fault, Fault::RESERVATION_DENIED);
}

#[test]
fn a_floating_reservation_with_an_end_shrinks_to_nothing() {
    let mut cluster = Bench::new(cluster(1));
    cluster
        .reserve("soon", "start=30 end=50 nodes=n1 TIME_FLOAT")
        .unwrap();
    let long = cluster.submit("time=100");
    cluster.wait_minutes(19);
    assert_eq!(cluster.state(long), FOR_OTHERS);
    cluster.wait_minutes(1);
    assert_eq!(cluster.state(long), "RUNNING");
    cluster.wait_minutes(30);
    assert!(cluster.snapshot.reservation("soon").is_none());
}

#[test]
fn force_start_lets_a_recurring_reservation_have_begun_long_ago() {
    let mut cluster = Bench::new(cluster(1));
    cluster.wait_minutes(200);
    let words = "start=0 minutes=30 nodes=n1 HOURLY";
    assert_eq!(cluster.reserve("rounds", words), Err(Fault::INVALID_TIME));
    cluster
        .reserve("rounds", &format!("{words} FORCE_START"))
        .unwrap();
    assert_eq!(period_of(&cluster, "rounds").start, at_minute(180));
}

#[test]
fn a_job_that_will_leave_within_max_start_delay_borrows_reserved_nodes() {
    let mut cluster = Bench::new(cluster(1));
    cluster.reserve("urgent", "nodes=n1 delay=120").unwrap();
    let plain = cluster.submit("signal=USR1@60");
    let slow = cluster.submit("signal=R:USR1@121");
    let borrower = cluster.submit("exclusive time=30 signal=R:USR1@60");
    assert_eq!(
        [plain, slow, borrower].map(|job| cluster.state(job)),
        [FOR_OTHERS, FOR_OTHERS, "RUNNING"]
    );

    let inside = cluster.submit("reservation=urgent");
    assert!(cluster.job(borrower).run().unwrap().warned);
    cluster.wait_seconds(59);
    assert!(cluster.job(inside).is_pending());
    cluster.wait_seconds(1);
    assert_eq!(cluster.state(inside), "RUNNING");
    assert!(cluster.job(borrower).is_pending());
}

#[test]
fn a_job_of_a_denied_qos_is_neither_let_in_nor_drawn_in() {
    let mut cluster = Bench::new(cluster(1));
    cluster
        .reserve("other", "nodes=n1 qos-=normal MAGNETIC")
        .unwrap();
    assert!(cluster.try_submit_as(&ANN, "reservation=other").is_err());
    let job = cluster.submit("time=5");
    assert_eq!(cluster.state(job), FOR_OTHERS);
}

#[test]
fn reserved_licenses_are_not_lent() {
    let mut cluster = Bench::new(cluster(2));
    cluster
        .reserve("urgent", "nodes=n1 licenses=solver:2 delay=120")
        .unwrap();
    let borrower = cluster.submit("licenses=solver:2 time=30 signal=R:USR1@60");
    let inside = cluster.submit("licenses=solver:2 time=30 reservation=urgent");
    assert!(cluster.job(borrower).is_pending());
    assert_eq!(cluster.state(inside), "RUNNING");
}

#[test]
fn a_flexible_reservation_takes_nothing_back_before_it_begins() {
    let mut cluster = Bench::new(cluster(1));
    cluster
        .reserve("later", "nodes=n1 start=50 delay=120 FLEX")
        .unwrap();
    let other = cluster.submit("exclusive time=10 signal=R:USR1@60");
    cluster.submit("time=5 reservation=later");
    cluster.wait_minutes(3);
    assert_eq!(cluster.state(other), "RUNNING");
}
