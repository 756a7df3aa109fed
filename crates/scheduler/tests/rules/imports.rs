//! Jobs that waited in a Slurm cluster.

use std::collections::BTreeMap;

use slalom_model::{Hold, ImportedCluster, JobAction, JobId, Release, WaitingImport};
use slalom_scheduler::ImportedPast;

use crate::bench::*;

fn waiting(id: u32, options: &str) -> WaitingImport {
    let submission = job(options);
    WaitingImport {
        id: JobId(id),
        array_id: submission.array.as_ref().map(|_| JobId(id)),
        components: vec![submission],
        submitted_at: at_minute(-60),
        restart_count: 0,
        release: Release { hold: None },
    }
}

/// It gives what was left out. Job 10 has had two attempts, as other jobs.
fn import(bench: &mut Bench, jobs: Vec<WaitingImport>) -> Vec<String> {
    let state = ImportedCluster {
        next_job_id: 100,
        ..ImportedCluster::default()
    };
    let past = ImportedPast {
        next_attempts: BTreeMap::from([(JobId(10), 2)]),
        ended_attempts: Vec::new(),
    };
    let jobs: Vec<_> = jobs
        .into_iter()
        .map(|job| (submitter(&ANN).into(), job))
        .collect();
    let mut left_out = Vec::new();
    bench
        .scheduler
        .import_cluster(&ADMIN, &state, &mut left_out)
        .unwrap();
    bench.scheduler.import_waiting(&jobs, &past, &mut left_out);
    bench.conclude();
    bench.restart();
    bench.connect_all();
    left_out
}

fn release(bench: &mut Bench) -> usize {
    let count = bench.scheduler.release_imported().len();
    bench.conclude();
    count
}

#[test]
fn imported_jobs_keep_their_ids_and_wait_for_their_release() {
    let mut bench = Bench::new(cluster(2));
    let mut held = waiting(30, "");
    held.release.hold = Some(Hold::Admin);
    let jobs = vec![waiting(10, "after=afterok:20"), waiting(20, ""), held];
    assert_eq!(import(&mut bench, jobs), [""; 0]);
    assert_eq!([10, 20, 30].map(|id| bench.state(id)), ["JobHeldAdmin"; 3]);
    assert!(bench.explain(JobId(20))[0].contains("slalom migrate release"));
    assert_eq!(bench.submit(""), JobId(100));

    assert_eq!(release(&mut bench), 3);
    let states = [10, 20, 30].map(|id| bench.state(id));
    assert_eq!(states, ["Dependency", "RUNNING", "JobHeldAdmin"]);
    assert_eq!(release(&mut bench), 0);
    bench.exit(20, 0);
    let job = bench.job(10);
    assert_eq!(bench.state(10), "RUNNING");
    assert_eq!((job.attempt, job.restart_count()), (2, 0));
    assert_eq!(job.submitted_at, at_minute(-60));
}

#[test]
fn a_job_whose_parent_is_left_out_stays_held_for_its_owner() {
    let mut bench = Bench::new(cluster(1));
    let jobs = vec![
        waiting(20, "partition=gone"),
        waiting(21, "after=afterany:20"),
    ];
    let left_out = import(&mut bench, jobs);
    assert!(left_out[0].starts_with("job 20: "), "{left_out:?}");
    assert!(left_out[1].starts_with("job 21 stays held"), "{left_out:?}");
    release(&mut bench);
    assert_eq!(bench.state(21), "JobHeldUser");
    assert!(bench.explain(JobId(21))[0].contains("it waited for job 20"));
}

#[test]
fn a_requeued_task_and_the_rest_of_its_array_stay_one_array() {
    let mut bench = Bench::new(cluster(1));
    let mut requeued = waiting(21, "array=1");
    requeued.array_id = Some(JobId(20));
    requeued.restart_count = 1;
    import(&mut bench, vec![waiting(20, "array=2-4%2"), requeued]);
    release(&mut bench);
    assert_eq!(bench.launches.len(), 2);
    let task = bench.job("20_1");
    let array = task.array.as_ref().unwrap();
    assert_eq!((task.id, task.restart_count()), (JobId(21), 1));
    assert_eq!((array.count, array.min, array.max), (4, 1, 4));
}

#[test]
fn a_hold_that_is_set_after_the_import_outlasts_the_release() {
    let mut bench = Bench::new(cluster(1));
    import(&mut bench, vec![waiting(20, ""), waiting(21, "")]);
    let hold = || JobAction::Hold { as_user: false };
    bench.act(&ADMIN, 20, hold()).unwrap();
    bench.act(&ANN, 21, hold()).unwrap();
    assert!(bench.act(&ANN, 21, JobAction::Release).is_err());
    release(&mut bench);
    assert_eq!(
        [20, 21].map(|id| bench.state(id)),
        ["JobHeldAdmin", "JobHeldUser"]
    );
}
