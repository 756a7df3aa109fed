//! Who may overtake whom, and what a waiting job is told.

use std::collections::BTreeMap;

use proptest::prelude::{prop, prop_assert, prop_assert_eq, proptest};
use proptest::sample::select;
use slalom_config::Strategy;
use slalom_model::{JobAction, JobId, TimeLimit};

use crate::bench::*;

#[test]
fn backfill_never_delays_the_first_job_in_line() {
    let mut cluster = Bench::new(cluster(2));
    let running = cluster.submit("exclusive time=10");
    let wide = cluster.submit("nodes=2 exclusive");
    let (long, short) = (cluster.submit("time=11"), cluster.submit("time=10"));
    assert_eq!(
        [wide, long, short].map(|job| cluster.state(job)),
        ["Resources", "Priority", "RUNNING"]
    );
    cluster.wait_minutes(10);
    assert_eq!(
        [running, wide, long].map(|job| cluster.state(job)),
        ["TIMEOUT", "RUNNING", "Resources"]
    );
}

#[test]
fn a_job_that_finds_no_room_holds_back_only_those_that_ask_for_the_same() {
    let mut cluster = Bench::new(cluster(2));
    let (running, ending) = (
        cluster.submit("exclusive time=10"),
        cluster.submit("exclusive time=10"),
    );
    cluster.submit("nodes=2 exclusive");
    let waiting = ["time=11 nice=1", "time=11 nice=2", "time=9 nice=3"]
        .map(|options| cluster.submit(options));
    cluster.exit(ending, 0);
    assert_eq!(
        waiting.map(|job| cluster.state(job)),
        ["Priority", "Priority", "RUNNING"]
    );
    assert_eq!(cluster.state(running), "RUNNING");
}

#[test]
fn on_a_full_cluster_hundreds_of_shapes_get_their_reasons_from_the_next_forecast() {
    let mut cluster = Bench::new(cluster(1));
    let running = cluster.submit("exclusive");
    let waiting: Vec<_> = (1..=250)
        .map(|minutes| cluster.submit(&format!("exclusive time={minutes}")))
        .collect();
    cluster.exit(running, 0);
    assert_eq!(cluster.state(waiting[0]), "RUNNING");
    cluster.wait_seconds(5);
    assert_eq!(
        [waiting[1], waiting[249]].map(|job| cluster.state(job)),
        ["Resources", "Priority"]
    );
}

/// A job with a deadline takes no shortcut, so a pass that comes to it tries it.
#[test]
fn a_submission_to_a_long_queue_is_the_only_job_that_is_tried() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("time=30");
    let wide = cluster.submit("exclusive time=10");
    for memory in 1..=250 {
        cluster.submit(&format!("mem={memory} time=60 deadline=999"));
    }
    let tried_before = cluster.jobs_tried;
    let [long, short] = ["time=31", "time=30"].map(|options| cluster.submit(options));
    assert_eq!(cluster.jobs_tried - tried_before, 2);
    assert_eq!(
        [wide, long, short].map(|job| cluster.state(job)),
        ["Resources", "Priority", "RUNNING"]
    );

    // One that goes to the front is not held up by the jobs that waited before it came.
    let urgent = cluster.try_submit_as(&ADMIN, "time=60 nice=-5").unwrap();
    assert_eq!(cluster.state(urgent), "RUNNING");
    assert_eq!(cluster.jobs_tried - tried_before, 3);
}

#[test]
fn jobs_without_limits_use_only_what_the_first_in_line_will_leave() {
    let mut setup = cluster(1);
    add_gpus(&mut setup.nodes[0], "rtx", 1);
    let mut cluster = Bench::new(setup);
    let (training, next) = (cluster.submit("gpus=1"), cluster.submit("gpus=1 cpus=4"));
    let small = [(); 5].map(|()| cluster.submit(""));
    assert_eq!(
        small.map(|job| cluster.state(job)),
        ["RUNNING", "RUNNING", "RUNNING", "RUNNING", "Priority"]
    );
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
        (
            cluster.state(flexible).as_str(),
            cluster.job(flexible).time_limit
        ),
        ("RUNNING", TimeLimit::Minutes(30))
    );
}

#[test]
fn without_backfill_nothing_overtakes() {
    let mut setup = cluster(1);
    setup.policy.strategy = Strategy::Fcfs;
    let mut cluster = Bench::new(setup);
    cluster.submit("time=30");
    cluster.submit("exclusive");
    let short = cluster.submit("time=1");
    assert_eq!(cluster.state(short), "Priority");
}

#[test]
fn a_nice_job_lets_later_ones_go_first() {
    let mut cluster = Bench::new(cluster(1));
    let [first, nice, plain] =
        ["exclusive", "exclusive nice=5", "exclusive"].map(|options| cluster.submit(options));
    cluster.exit(first, 0);
    assert_eq!(
        [cluster.state(nice), cluster.state(plain)],
        ["Resources", "RUNNING"]
    );
}

#[test]
fn a_waiting_job_is_told_what_is_in_its_way_and_what_would_fit() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("name=big cpus=5 time=90");
    let waiting = cluster.submit("cpus=4");
    assert_eq!(
        cluster.explain(waiting),
        [
            "It needs 1 node, 4 CPUs, 400M of memory.",
            "What it needs on n1 is held by 1 (big, user1).",
            "It should start 1:30:00 from now at the latest.",
            "With --cpus-per-task=3 it would start now."
        ]
    );
}

fn planned_minute(cluster: &Bench, job: JobId) -> Option<i64> {
    let at = cluster.job(job).planned_start()?.at?;
    Some((at.seconds() - at_minute(0).seconds()) / 60)
}

fn with_strategy(nodes: u32, strategy: Strategy) -> Bench {
    let mut setup = cluster(nodes);
    setup.policy.strategy = strategy;
    Bench::new(setup)
}

/// The example at the top of `src/planning/mod.rs`.
#[test]
fn a_job_starts_ahead_of_its_turn_in_a_gap_that_the_plans_leave() {
    let mut cluster = Bench::new(cluster(3));
    let [a, b, c, d, e] = [
        "exclusive time=30",
        "exclusive time=10",
        "exclusive time=10 nodes=3",
        "exclusive time=40",
        "exclusive time=20",
    ]
    .map(|options| cluster.submit(options));
    assert_eq!(
        [a, b, c, d, e].map(|job| cluster.state(job)),
        ["RUNNING", "RUNNING", "Resources", "Priority", "RUNNING"]
    );
    assert_eq!(cluster.layout(e), "n3:0-7");
    cluster.wait_seconds(1);
    assert_eq!(
        [c, d].map(|job| planned_minute(&cluster, job)),
        [Some(30), Some(40)]
    );

    // B and E end, and leave gaps that are still too short for D.
    cluster.wait_seconds(20 * 60 - 1);
    assert_eq!(
        [c, d].map(|job| cluster.state(job)),
        ["Resources", "Priority"]
    );
    cluster.wait_minutes(10);
    assert_eq!(
        [c, d].map(|job| cluster.state(job)),
        ["RUNNING", "Resources"]
    );
    cluster.wait_minutes(10);
    assert_eq!(cluster.state(d), "RUNNING");
}

#[test]
fn only_easy_lets_a_job_delay_the_second_in_line() {
    for (strategy, expected) in [(Strategy::Easy, "RUNNING"), (Strategy::Slurm, "Priority")] {
        let mut cluster = with_strategy(1, strategy);
        cluster.submit("cpus=6 time=10");
        cluster.submit("cpus=6 time=10");
        cluster.submit("cpus=8 time=10");
        let long = cluster.submit("cpus=2 time=60");
        assert_eq!(cluster.state(long), expected);
    }
}

#[test]
fn waiting_jobs_are_shown_when_and_where_they_will_start() {
    let mut cluster = Bench::new(cluster(2));
    cluster.submit("exclusive time=30");
    cluster.submit("exclusive time=10");
    let jobs = [
        "exclusive time=15",
        "nodes=2 exclusive time=10",
        "time=5",
        "time=6",
    ]
    .map(|options| cluster.submit(options));
    cluster.wait_seconds(1);
    assert_eq!(
        jobs.map(|job| planned_minute(&cluster, job)),
        [10, 30, 25, 40].map(Some)
    );
    assert_eq!(
        jobs.map(|job| cluster.job(job).planned_nodes().unwrap().clone())[..3],
        ["n2", "n[1-2]", "n2"]
    );
    let sentences = cluster.explain(jobs[1]);
    assert!(
        sentences.contains(
            &"By the time limits of those before it, it starts 29:59 from now.".to_owned()
        )
    );
}

#[test]
fn a_job_behind_one_without_a_limit_is_shown_no_time() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("exclusive");
    let waiting = cluster.submit("time=1");
    assert_eq!(
        cluster
            .job(waiting)
            .planned_start()
            .map(|planned| planned.at),
        Some(None)
    );
}

#[test]
fn a_license_that_a_planned_job_needs_is_not_given_to_one_behind_it() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("time=30");
    cluster.submit("exclusive licenses=solver:2");
    let behind = cluster.submit("time=5 licenses=solver");
    assert_eq!(cluster.state(behind), "Licenses");
}

#[test]
fn adaptive_puts_first_the_user_whose_jobs_turn_out_short() {
    let mut cluster = with_strategy(1, Strategy::Adaptive);
    for (user, minutes) in [(&ANN, 59), (&BOB, 1)] {
        let job = cluster.try_submit_as(user, "cpus=8 time=60").unwrap();
        cluster.wait_minutes(minutes);
        cluster.exit(job, 0);
    }
    let [first, anns, bobs] =
        [&ANN, &ANN, &BOB].map(|user| cluster.try_submit_as(user, "cpus=8 time=60").unwrap());
    cluster.wait_minutes(59);
    cluster.exit(first, 0);
    assert_eq!(
        [cluster.state(anns), cluster.state(bobs)],
        ["Resources", "RUNNING"]
    );
}

#[test]
fn adaptive_does_not_let_a_stream_of_small_jobs_starve_a_wide_one() {
    let mut cluster = with_strategy(1, Strategy::Adaptive);
    cluster.submit("time=600");
    let wide = cluster.try_submit_as(&BOB, "cpus=8 time=6000").unwrap();
    for _ in 0..80 {
        cluster.submit("time=300");
        cluster.wait_minutes(60);
    }
    assert_eq!(cluster.state(wide), "RUNNING");
}

/// In so long a queue a submission is looked at alone, and must still respect the promise.
#[test]
fn adaptive_keeps_its_promise_against_submissions_to_a_long_queue() {
    let mut cluster = with_strategy(1, Strategy::Adaptive);
    cluster.submit("time=600");
    let oldest = cluster.try_submit_as(&BOB, "cpus=8 time=6000").unwrap();
    cluster.wait_minutes(1);
    for memory in 1..=250 {
        cluster.submit(&format!("cpus=8 mem={memory} time=6000"));
    }
    // The promise is for 72 hours, which is 4,320 minutes.
    let [long, short] = ["time=4400", "time=4200"].map(|options| cluster.submit(options));
    assert!(cluster.state(long) != "RUNNING");
    assert_eq!(cluster.state(short), "RUNNING");

    // The next oldest inherits it, with one minute more.
    cluster.act(&BOB, oldest, JobAction::Cancel).unwrap();
    let [long, short] = ["time=4321", "time=4320"].map(|options| cluster.submit(options));
    assert!(cluster.state(long) != "RUNNING");
    assert_eq!(cluster.state(short), "RUNNING");
}

#[test]
fn adaptive_starts_the_oldest_job_or_the_best_when_neither_has_a_limit() {
    for (oldest, best) in [
        ("cpus=8", "cpus=5 nice=-9000"),
        ("cpus=8 licenses=solver:2", "licenses=solver nice=-9000"),
    ] {
        let mut cluster = with_strategy(1, Strategy::Adaptive);
        let first = cluster.submit("cpus=8");
        let oldest = cluster.submit(oldest);
        cluster.wait_minutes(1);
        let best = cluster.try_submit_as(&ADMIN, best).unwrap();
        cluster.exit(first, 0);
        let running = [oldest, best]
            .into_iter()
            .filter(|job| cluster.state(job) == "RUNNING");
        assert_eq!(running.count(), 1);
    }
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    /// No job here outranks an earlier one, so only backfill could make one late.
    #[test]
    fn no_planned_start_is_delayed_by_backfill(
        requests in prop::collection::vec((select(&["cpus=2", "cpus=5", "exclusive", "mem=9G", "gpus=1"][..]), 1..30, 0..4_i64), 1..30),
    ) {
        let mut setup = cluster(1);
        add_gpus(&mut setup.nodes[0], "a100", 2);
        let mut cluster = Bench::new(setup);
        let (mut jobs, mut promised) = (Vec::new(), BTreeMap::new());
        for (request, minutes, pause) in requests {
            jobs.push(cluster.submit(&format!("{request} time={minutes}")));
            for _ in 0..pause {
                cluster.wait_minutes(1);
            }
            let planned = |job: &JobId| Some((*job, cluster.snapshot.job(*job)?.planned_start()?.at?));
            for (job, at) in jobs.iter().filter_map(planned) {
                promised.entry(job).or_insert(at);
            }
        }
        while let Some(at) = cluster.scheduler.next_wake() {
            cluster.wait_seconds((at.seconds() - cluster.now.seconds()).max(1));
        }
        prop_assert_eq!(cluster.history.len(), jobs.len());
        for job in cluster.history.values() {
            prop_assert!(promised.get(&job.id).is_none_or(|at| job.run().unwrap().started_at <= *at), "job {}", job.id);
        }
    }

    #[test]
    fn on_many_nodes_a_newcomer_moves_no_plan_and_every_job_starts(
        requests in prop::collection::vec((select(&["cpus=3", "tasks=11", "nodes=2 exclusive", "nodes=3 mem=9G", "on=n2"][..]), 1..30), 1..25),
        strategy in select(&Strategy::ALL[..]),
    ) {
        let mut cluster = with_strategy(3, strategy);
        let (mut jobs, mut promised) = (Vec::new(), BTreeMap::new());
        for (request, minutes) in requests {
            let first = jobs.iter().copied().find(|job| cluster.job(job).is_pending());
            let planned = |cluster: &Bench| first.and_then(|job| planned_minute(cluster, job));
            let before = planned(&cluster);
            jobs.push(cluster.submit(&format!("{request} time={minutes}")));
            cluster.wait_seconds(1);
            if strategy != Strategy::Adaptive {
                prop_assert_eq!(planned(&cluster), before);
                promised.extend(first.zip(before));
            }
        }
        while let Some(at) = cluster.scheduler.next_wake() {
            cluster.wait_seconds((at.seconds() - cluster.now.seconds()).max(1));
        }
        prop_assert_eq!(cluster.history.len(), jobs.len());
        for job in cluster.history.values() {
            let started_at = job.run().unwrap().started_at;
            prop_assert!(promised.get(&job.id).is_none_or(|minute| started_at < at_minute(minute + 1)), "job {}", job.id);
        }
    }
}

#[test]
fn a_deadline_lets_a_job_without_a_limit_into_a_gap_that_its_like_cannot_use() {
    let mut cluster = Bench::new(cluster(1));
    let jobs = ["time=30", "exclusive", "", "deadline=20"].map(|options| cluster.submit(options));
    assert_eq!(
        jobs.map(|job| cluster.state(job)),
        ["RUNNING", "Resources", "Priority", "RUNNING"]
    );
}
