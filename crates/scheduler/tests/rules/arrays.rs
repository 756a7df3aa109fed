//! Job arrays, and dependencies between jobs.

use slalom_model::{ExitStatus, Fault, JobAction, JobChange, JobFilter, JobRef, StepId, StepKey};

use crate::bench::*;

#[test]
fn a_million_tasks_cost_one_record_until_they_start() {
    let mut cluster = Bench::new(cluster(1));
    let array = cluster.submit("array=1-1000000");
    assert_eq!(cluster.live.len(), 9);
    cluster
        .act(&ANN, "1_[500-900000]", JobAction::Cancel)
        .unwrap();
    let written = cluster.rows_written;
    cluster.exit("1_1", 0);
    assert_eq!(
        (cluster.rows_written - written, cluster.job("1_10").label()),
        (3, "1_[10-499,900001-1000000]".to_owned())
    );
    assert_eq!(
        cluster.snapshot.progress(&array.into()).unwrap().failed,
        899_501
    );
}

#[test]
fn a_long_queue_is_not_rewritten_when_a_job_ends() {
    let mut cluster = Bench::new(cluster(1));
    let jobs: Vec<_> = (0..200).map(|_| cluster.submit("exclusive")).collect();
    let written = cluster.rows_written;
    cluster.exit(jobs[0], 0);
    assert_eq!(cluster.rows_written - written, 2);
    assert_eq!(
        [cluster.state(jobs[2]), cluster.state(jobs[3])],
        ["Resources", "Priority"]
    );
}

#[test]
fn a_dependency_on_an_array_remembers_a_failure_whose_record_has_gone() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("array=1-2");
    let (ok, not_ok) = (
        cluster.submit("after=afterok:1"),
        cluster.submit("after=afternotok:1"),
    );
    cluster.exit("1_1", 1);
    cluster.wait_minutes(60);
    cluster.restart();
    cluster.connect_all();
    cluster.exit("1_2", 0);
    assert_eq!(
        [cluster.state(ok), cluster.state(not_ok)],
        ["DependencyNeverSatisfied", "RUNNING"]
    );
}

#[test]
fn aftercorr_follows_an_array_that_only_history_knows() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("array=1-3");
    [("1_1", 0), ("1_2", 1), ("1_3", 0)]
        .into_iter()
        .for_each(|(task, code)| cluster.exit(task, code));
    cluster.wait_minutes(60);
    let child = cluster.submit("array=1-3 after=aftercorr:1");
    assert_eq!(
        [1, 2, 3].map(|task| cluster.state(format!("{child}_{task}"))),
        ["RUNNING", "DependencyNeverSatisfied", "RUNNING"]
    );
}

#[test]
fn after_with_a_delay_counts_from_the_start() {
    let mut cluster = Bench::new(cluster(1));
    let (parent, child) = (
        cluster.submit("begin=5"),
        cluster.submit("after=after:1+10"),
    );
    cluster.wait_minutes(5);
    cluster.exit(parent, 0);
    cluster.wait_minutes(9);
    assert_eq!(cluster.state(child), "Dependency");
    cluster.wait_minutes(1);
    assert_eq!(cluster.state(child), "RUNNING");
}

#[test]
fn singletons_run_one_at_a_time_in_order() {
    let mut cluster = Bench::new(cluster(1));
    let jobs = [(); 3].map(|()| cluster.submit("name=nightly after=singleton"));
    cluster.exit(jobs[0], 1);
    assert_eq!(
        jobs.map(|job| cluster.state(job)),
        ["FAILED", "RUNNING", "Dependency"]
    );
}

#[test]
fn a_long_chain_fails_without_recursion_and_cannot_be_closed_into_a_ring() {
    let mut setup = cluster(1);
    setup.policy.kill_invalid_dependency = true;
    let mut cluster = Bench::new(setup);
    let first = cluster.submit("hold");
    let last = (0..1000).fold(first, |parent, _| {
        cluster.submit(&format!("after=afterok:{parent}"))
    });
    let ring = JobAction::update([JobChange::Dependency(
        format!("afterany:{last}").parse().unwrap(),
    )]);
    assert_eq!(
        cluster.act(&ANN, first, ring),
        Err(Fault::CIRCULAR_DEPENDENCY)
    );
    cluster.act(&ANN, first, JobAction::Cancel).unwrap();
    assert_eq!(cluster.state(last), "CANCELLED");
}

fn set_throttle(cluster: &mut Bench, tasks: &str, most: u32) {
    cluster
        .act(
            &ANN,
            tasks,
            JobAction::update([JobChange::ArrayThrottle(Some(most))]),
        )
        .unwrap();
}

fn running_tasks(cluster: &Bench) -> Vec<u32> {
    cluster
        .live
        .values()
        .filter(|job| !job.is_pending())
        .filter_map(|job| job.array_task())
        .collect()
}

#[test]
fn a_throttle_that_is_set_on_some_tasks_is_the_whole_arrays() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("array=1-10%4");
    set_throttle(&mut cluster, "1_[5-10]", 2);
    cluster.restart();
    cluster.connect_all();
    for task in 1..=3 {
        cluster.exit(format!("1_{task}"), 0);
    }
    assert_eq!(running_tasks(&cluster), [4, 5]);
    set_throttle(&mut cluster, "1_4", 3);
    assert_eq!(running_tasks(&cluster), [4, 5, 6]);
}

#[test]
fn a_requeued_task_takes_the_throttle_that_its_array_has_now() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("array=1-4%2");
    cluster.exit("1_1", 0);
    set_throttle(&mut cluster, "1", 10);
    cluster
        .act(
            &ANN,
            "1_1",
            JobAction::Requeue {
                hold: false,
                special_exit: false,
            },
        )
        .unwrap();
    assert_eq!(cluster.state("1_1"), "RUNNING");
}

#[test]
fn every_record_of_a_singleton_array_is_freed_and_only_when_no_namesake_runs() {
    let mut cluster = Bench::new(cluster(1));
    let before = cluster.submit("name=train");
    cluster.submit("name=train array=1-4 after=singleton");
    let after = cluster.submit("name=train after=singleton");
    cluster
        .act(&ANN, "2_1", JobAction::Hold { as_user: true })
        .unwrap();
    cluster
        .act(&ANN, "2_4", JobAction::update([JobChange::Nice(1)]))
        .unwrap();
    assert_eq!(running_tasks(&cluster), []);
    cluster.exit(before, 0);
    assert_eq!(
        ["2_2", "2_3", "2_4"].map(|task| cluster.state(task)),
        ["RUNNING"; 3]
    );
    for task in 2..=4 {
        cluster.exit(format!("2_{task}"), 0);
    }
    assert_eq!(cluster.state(after), "Dependency");
    cluster.act(&ANN, "2_1", JobAction::Cancel).unwrap();
    assert_eq!(cluster.state(after), "RUNNING");
}

#[test]
fn a_chain_of_starts_too_long_for_one_batch_goes_on_in_the_next() {
    let mut cluster = Bench::new(cluster(40));
    let first = cluster.submit("hold");
    for parent in 1..250 {
        cluster.submit(&format!("after=after:{parent} nice={parent}"));
    }
    cluster.act(&ANN, first, JobAction::Release).unwrap();
    assert_eq!(cluster.state(250), "Dependency");
    while cluster.state(250) != "RUNNING" {
        let wake = cluster.scheduler.next_wake().expect("a pass is due");
        assert!(wake < cluster.now.plus_seconds(1));
        cluster.wait_seconds(1);
    }
}

#[test]
fn a_task_that_a_refused_request_names_is_woken_with_the_rest_of_its_array() {
    for dependency in ["afterok:1", "singleton"] {
        let mut cluster = Bench::new(cluster(1));
        let before = cluster.submit("name=train");
        cluster.submit(&format!("name=train array=1-3 after={dependency}"));
        // The end and the request come in one batch.
        let script = StepKey {
            attempt: cluster.job(before).current_attempt(),
            step: StepId::Batch,
        };
        cluster.exit_on("n1", script, ExitStatus::default());
        assert_eq!(
            cluster.act(
                &ANN,
                "2_2",
                JobAction::Requeue {
                    hold: false,
                    special_exit: false
                }
            ),
            Err(Fault::JOB_PENDING)
        );
        assert_eq!(
            ["2_1", "2_2", "2_3"].map(|task| cluster.state(task)),
            ["RUNNING"; 3],
            "{dependency}"
        );
    }
}

#[test]
fn a_throttle_is_stored_once_and_goes_with_its_array() {
    let mut cluster = Bench::new(cluster(1));
    let array = cluster.submit("array=1-6%4");
    let copies = cluster
        .live
        .values()
        .filter_map(|job| job.array.as_ref()?.throttle);
    assert_eq!(copies.count(), 0);

    // Only the one record that the update names is written, not those of the running tasks.
    let written = cluster.rows_written;
    set_throttle(&mut cluster, "1_[5-6]", 3);
    assert_eq!(cluster.rows_written - written, 1);
    assert_eq!(cluster.arrays[&array].throttle, Some(3));
    assert_eq!(cluster.job("1_5").label(), "1_[5-6%3]");

    cluster.act(&ANN, array, JobAction::Cancel).unwrap();
    let in_history = |job: &slalom_model::Job| job.array.as_ref().unwrap().throttle;
    assert!(
        cluster
            .history
            .values()
            .all(|job| in_history(job) == Some(3))
    );
    cluster.wait_minutes(60);
    assert!(cluster.arrays.is_empty());
}

#[test]
fn a_throttle_that_was_lifted_stays_lifted_after_a_restart() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("array=1-20%1");
    cluster.exit("1_1", 0);
    set_throttle(&mut cluster, "1", 0);
    cluster.restart();
    cluster.connect_all();
    cluster.exit("1_2", 0);
    assert_eq!(running_tasks(&cluster).len(), 8);
}

#[test]
fn a_store_of_format_1_gives_the_throttle_from_a_waiting_task() {
    let mut cluster = Bench::new(cluster(1));
    let array = cluster.submit("array=1-9%2");
    cluster.arrays.clear();
    for job in cluster.live.values_mut() {
        let copy = if job.is_pending() { 3 } else { 2 };
        job.edit().array.as_mut().unwrap().throttle = Some(copy);
    }
    cluster.restart();
    cluster.connect_all();
    assert_eq!(running_tasks(&cluster), [1, 2, 3]);
    assert_eq!(cluster.arrays[&array].throttle, Some(3));
}

#[test]
fn the_end_of_a_throttled_task_does_not_rewrite_those_that_wait() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("array=1-60");
    let second = cluster.submit("array=1-60%2 after=aftercorr:1 hold");
    for task in 1..=60 {
        cluster.exit(format!("1_{task}"), 0);
    }
    cluster.act(&ANN, second, JobAction::Release).unwrap();
    for task in 1..=50 {
        let mut running = running_tasks(&cluster);
        running.sort();
        assert_eq!(running, [task, task + 1]);
        assert_eq!(cluster.state(format!("{second}_60")), "JobArrayTaskLimit");
        let written = cluster.rows_written;
        cluster.exit(format!("{second}_{task}"), 0);
        assert_eq!(cluster.rows_written - written, 2);
    }
}

#[test]
fn a_task_that_was_made_smaller_passes_others_of_its_throttled_array() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("cpus=4");
    cluster.submit("array=1-4%1 cpus=8");
    let hold = JobAction::Hold { as_user: true };
    for task in ["2_2", "2_3"] {
        cluster.act(&ANN, task, hold.clone()).unwrap();
        cluster.act(&ANN, task, JobAction::Release).unwrap();
    }
    assert_eq!(
        ["2_2", "2_3"].map(|task| cluster.state(task)),
        ["Priority"; 2]
    );
    let smaller = vec![
        JobChange::Resources(slalom_model::ResourceChange::CpusPerTask(1)),
        JobChange::TimeLimit("1".parse().unwrap()),
    ];
    cluster
        .act(&ANN, "2_3", JobAction::update(smaller))
        .unwrap();
    assert_eq!(cluster.state("2_3"), "RUNNING");
    assert_eq!(cluster.state("2_1"), "JobArrayTaskLimit");
}

#[test]
fn one_request_may_name_scattered_overlapping_and_missing_tasks() {
    let mut cluster = Bench::new(cluster(1));
    let array = cluster.submit("array=1-20 hold");
    let named = "1_9 1_1 1_[3-4] 1_[4-6] 1_9 1_30 1_[10-20:5]";
    let filter = JobFilter {
        jobs: JobRef::parse_list(named).unwrap(),
        ..JobFilter::default()
    };
    let results = cluster
        .scheduler
        .act(&ANN, &[], &filter, &JobAction::Cancel);
    cluster.conclude();
    let faults: Vec<_> = results
        .into_iter()
        .map(|(_, result)| result.err().map(|refusal| refusal.fault))
        .collect();
    let (twice, missing) = (Some(Fault::ALREADY_DONE), Some(Fault::INVALID_JOB));
    assert_eq!(faults, [None, None, None, None, twice, missing, None]);
    assert_eq!(cluster.job("1_2").label(), "1_[2,7-8,11-14,16-19]");
    assert_eq!(cluster.job("1_2").id, array);
    assert_eq!(cluster.snapshot.progress(&array.into()).unwrap().failed, 9);
    for task in [1, 3, 4, 5, 6, 9, 10, 15, 20] {
        assert_eq!(cluster.state(format!("1_{task}")), "CANCELLED");
    }
}

#[test]
fn a_refused_request_splits_no_tasks_off() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("array=1-20 hold");
    assert_eq!(
        cluster.act(&BOB, "1_3", JobAction::Cancel),
        Err(Fault::ACCESS_DENIED)
    );
    assert_eq!(cluster.live.len(), 1);
}

#[test]
fn a_change_to_an_array_passes_over_ended_tasks_but_not_over_live_ones_that_refuse_it() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("array=1-20");
    cluster.exit("1_1", 0);
    let hold = JobAction::Hold { as_user: true };
    assert_eq!(cluster.act(&ANN, 1, hold), Ok(()));
    assert_eq!(
        cluster.act(&ADMIN, "1_[2-20]", JobAction::Suspend),
        Err(Fault::JOB_PENDING)
    );
    assert_eq!(cluster.state("1_2"), "SUSPENDED");
}
