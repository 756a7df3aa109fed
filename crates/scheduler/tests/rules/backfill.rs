use slalom_model::TimeLimit;

use crate::bench::*;

#[test]
fn backfill_never_delays_the_first_job_in_line() {
    let mut cluster = Bench::new(cluster(2));
    let running = cluster.submit("exclusive time=10");
    let wide = cluster.submit("nodes=2 exclusive");
    let (long, short) = (cluster.submit("time=11"), cluster.submit("time=10"));
    assert_eq!([wide, long, short].map(|job| cluster.state(job)), ["Resources", "Priority", "RUNNING"]);
    cluster.wait_minutes(10);
    assert_eq!([running, wide, long].map(|job| cluster.state(job)), ["TIMEOUT", "RUNNING", "Resources"]);
}

#[test]
fn jobs_without_limits_use_only_what_the_first_in_line_will_leave() {
    let mut setup = cluster(1);
    add_gpus(&mut setup.nodes[0], "rtx", 1);
    let mut cluster = Bench::new(setup);
    let (training, next) = (cluster.submit("gpus=1"), cluster.submit("gpus=1 cpus=4"));
    let small = [(); 5].map(|()| cluster.submit(""));
    assert_eq!(small.map(|job| cluster.state(job)), ["RUNNING", "RUNNING", "RUNNING", "RUNNING", "Priority"]);
    cluster.exit(training, 0);
    assert_eq!(cluster.state(next), "RUNNING");
}

#[test]
fn a_minimum_time_lets_a_job_take_the_gap() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("time=30");
    cluster.submit("exclusive");
    let flexible = cluster.submit("time=120 time-min=10");
    assert_eq!(
        (cluster.state(flexible).as_str(), cluster.job(flexible).time_limit),
        ("RUNNING", TimeLimit::Minutes(30))
    );
}

#[test]
fn without_backfill_nothing_overtakes() {
    let mut setup = cluster(1);
    setup.policy.backfill = false;
    let mut cluster = Bench::new(setup);
    cluster.submit("time=30");
    cluster.submit("exclusive");
    let short = cluster.submit("time=1");
    assert_eq!(cluster.state(short), "Priority");
}

#[test]
fn a_nice_job_lets_later_ones_go_first() {
    let mut cluster = Bench::new(cluster(1));
    let [first, nice, plain] = ["exclusive", "exclusive nice=5", "exclusive"].map(|options| cluster.submit(options));
    cluster.exit(first, 0);
    assert_eq!([cluster.state(nice), cluster.state(plain)], ["Resources", "RUNNING"]);
}

#[test]
fn a_waiting_job_is_told_what_is_in_its_way_and_what_would_fit() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("name=big cpus=5 time=90");
    let waiting = cluster.submit("cpus=4");
    assert_eq!(
        cluster.scheduler.explain(waiting).unwrap(),
        [
            "It needs 1 node, 4 CPUs, 400M of memory.",
            "What it needs on n1 is held by 1 (big, user1).",
            "It should start 1:30:00 from now at the latest.",
            "With --cpus-per-task=3 it would start now."
        ]
    );
}
