//! Deleting old history and environments.

use std::collections::HashSet;
use std::fs;

use slalom_model::*;
use slalom_store::{Commit, EnvironmentAges, Expired, Store};

use crate::support::*;

pub fn purging_spares_what_is_still_used(target: &TestStore) {
    let digest = |number: u8| Digest([number; _]);
    let running = |mut job: Shared<Job>, script: u8| {
        let batch = Batch {
            script: digest(script),
            context: digest(0),
            ..Batch::default()
        };
        job.edit().request.edit().kind = JobKind::Batch(batch);
        job
    };
    let contents = |numbers: &[u8]| {
        numbers
            .iter()
            .map(|number| (digest(*number), vec![*number]))
            .collect()
    };
    let mut waiting = task(6, 6, ArrayTasks::One(2));
    waiting.edit().state = job(6, 0, None).state.clone();
    let finished = vec![
        running(job(1, 0, Some(100)), 1),
        running(job(2, 0, Some(100)), 2),
        running(job(3, 0, Some(300)), 2),
        running(job(4, 0, Some(100)), 4),
        running(task(7, 6, ArrayTasks::One(1)), 7),
    ];
    let (mut store, changes) = (
        target.lead(),
        Changes {
            finished,
            live: vec![waiting],
            ..Changes::default()
        },
    );
    store
        .commit(&Commit {
            changes,
            contents: contents(&[0, 1, 2, 4, 7]),
            ..Commit::default()
        })
        .unwrap();

    store.begin_purge();
    let mut expired = store.reader.expired(Timestamp::from_seconds(200)).unwrap();
    let changes = Changes {
        live: vec![running(job(8, 0, None), 4)],
        ..Changes::default()
    };
    store
        .commit(&Commit {
            changes,
            contents: contents(&[4]),
            ..Commit::default()
        })
        .unwrap();
    while !expired.is_empty() {
        store
            .commit(&Commit {
                expired: expired.take(3),
                ..Commit::default()
            })
            .unwrap();
    }
    assert_eq!(ids(&store), [7, 3, 6, 8]);
    let is_kept = |number| store.reader.content(digest(number)).is_ok();
    assert_eq!(
        [0, 1, 2, 4, 7].map(is_kept),
        [true, false, true, true, true]
    );
}

/// With its own environment, if nothing else has that number.
fn with_environment(mut job: Shared<Job>, number: u32) -> Shared<Job> {
    let batch = Batch {
        context: environment(number),
        environment_expires: true,
        ..Batch::default()
    };
    job.edit().request.edit().kind = JobKind::Batch(batch);
    job
}

fn environment(number: u32) -> Digest {
    let mut digest = Digest([0xee; _]);
    digest.0[..4].copy_from_slice(&number.to_le_bytes());
    digest
}

fn failed(mut job: Shared<Job>) -> Shared<Job> {
    if let JobState::Ended { outcome, .. } = &mut job.edit().state {
        outcome.ending = Ending::Failed;
    }
    job
}

/// Saves the jobs as live or as finished, with these environments.
fn commit_jobs(store: &mut Store, jobs: Vec<Shared<Job>>, environments: &[u32]) {
    let (finished, live): (Vec<_>, _) = jobs.into_iter().partition(|job| job.is_ended());
    let retired = finished.iter().map(|job| job.id).collect();
    let changes = Changes {
        live,
        retired,
        finished,
        ..Changes::default()
    };
    let text = |number: u32| {
        format!("SECRET={number:06};")
            .repeat(1 + number as usize * 37 % 400)
            .into_bytes()
    };
    let contents = environments
        .iter()
        .map(|number| (environment(*number), text(*number)))
        .collect();
    let environment_ages = EnvironmentAges {
        success_seconds: 10,
        failure_seconds: 1000,
    };
    store
        .commit(&Commit {
            changes,
            contents,
            environment_ages,
            ..Commit::default()
        })
        .unwrap();
}

/// `meanwhile` comes between the scan and the deletions.
fn drop_environments(store: &mut Store, now: i64, meanwhile: impl FnOnce(&mut Store)) {
    let passed = store
        .reader
        .passed_deadlines(Timestamp::from_seconds(now), 10_000)
        .unwrap();
    store.begin_purge();
    let live = store
        .load(Timestamp(i64::MAX), Digest::default())
        .unwrap()
        .jobs;
    let in_use: HashSet<_> = live
        .iter()
        .filter_map(|job| Some(job.request.batch()?.context))
        .collect();
    let mut expired = Expired::of_deadlines(passed, &in_use);
    meanwhile(store);
    while !expired.is_empty() {
        store
            .commit(&Commit {
                expired: expired.take(50),
                ..Commit::default()
            })
            .unwrap();
    }
    store.end_purge();
}

fn kept_environments(store: &Store) -> Vec<u32> {
    (0..10)
        .filter(|number| store.reader.has_content(environment(*number)).unwrap())
        .collect()
}

pub fn purging_reaches_the_past_runs_of_a_job_that_is_still_live(target: &TestStore) {
    let mut store = target.lead();
    let runs = [
        job(1, 0, Some(100)),
        job(1, 1, Some(150)),
        job(1, 2, Some(300)),
        job(1, 3, None),
    ];
    commit_jobs(
        &mut store,
        runs.map(|run| with_environment(run, 1)).into(),
        &[1],
    );
    store.begin_purge();
    let expired = store.reader.expired(Timestamp::from_seconds(200)).unwrap();
    store
        .commit(&Commit {
            expired,
            ..Commit::default()
        })
        .unwrap();
    let kept = history(&store.reader, HistoryFilter::default());
    assert_eq!(Vec::from_iter(kept.iter().map(|job| job.attempt)), [2]);
    assert_eq!(kept_environments(&store), [1]);
}

pub fn an_environment_goes_with_its_last_deadline_unless_a_live_job_has_it(target: &TestStore) {
    let mut store = target.lead();
    let ended = |id, number| with_environment(job(id, 0, Some(100)), number);
    let mut of_an_earlier_release = ended(7, 5);
    of_an_earlier_release.edit().request.edit().kind = JobKind::Batch(Batch {
        context: environment(5),
        ..Batch::default()
    });
    let waiting = with_environment(job(5, 0, None), 3);
    let jobs = vec![
        ended(1, 1),
        ended(2, 2),
        failed(ended(3, 2)),
        ended(4, 3),
        waiting,
        ended(6, 4),
        of_an_earlier_release,
    ];
    commit_jobs(&mut store, jobs, &[1, 2, 3, 4, 5]);
    assert_eq!(
        store.reader.next_deadline().unwrap(),
        Some(Timestamp::from_seconds(110))
    );
    drop_environments(&mut store, 109, |_| ());
    assert_eq!(kept_environments(&store), [1, 2, 3, 4, 5]);

    // Job 6 is requeued, which saves no environment.
    drop_environments(&mut store, 110, |store| {
        commit_jobs(store, vec![with_environment(job(6, 1, None), 4)], &[])
    });
    assert_eq!(kept_environments(&store), [2, 3, 4, 5]);
    let is_shown = |job: Shared<Job>| {
        store
            .reader
            .environment(&job, Timestamp::from_seconds(110))
            .unwrap()
            .is_some()
    };
    assert_eq!(
        [ended(2, 2), ended(3, 2), ended(4, 3)].map(is_shown),
        [false, true, false]
    );

    commit_jobs(&mut store, vec![ended(5, 3)], &[]);
    drop_environments(&mut store, 1100, |_| ());
    assert_eq!(
        (
            kept_environments(&store),
            store.reader.next_deadline().unwrap()
        ),
        (vec![4, 5], None)
    );

    store.begin_purge();
    let expired = store.reader.environments_of_ended_jobs().unwrap();
    store
        .commit(&Commit {
            expired,
            ..Commit::default()
        })
        .unwrap();
    assert_eq!(kept_environments(&store), [4]);
}

pub fn a_job_that_runs_again_keeps_its_environment_by_its_last_end(target: &TestStore) {
    let mut store = target.lead();
    let run = |id, attempt, at| with_environment(job(id, attempt, Some(at)), id);
    commit_jobs(
        &mut store,
        vec![failed(run(1, 0, 100)), run(2, 0, 100)],
        &[1, 2],
    );
    commit_jobs(&mut store, vec![run(1, 1, 105)], &[]);
    drop_environments(&mut store, 200, |store| {
        commit_jobs(store, vec![failed(run(2, 1, 150))], &[])
    });
    assert_eq!(kept_environments(&store), [2]);
    drop_environments(&mut store, 1150, |_| ());
    assert_eq!(kept_environments(&store), [0; 0]);
}

#[test]
fn no_byte_of_a_dropped_environment_stays_in_the_files() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = alone_in(folder.path());
    let has_secret = || {
        let files = fs::read_dir(folder.path())
            .unwrap()
            .map(|file| fs::read(file.unwrap().path()).unwrap());
        files
            .into_iter()
            .any(|bytes| bytes.windows(7).any(|window| window == b"SECRET="))
    };
    // They end in another order than they came in, so that rows move between pages.
    let numbers: Vec<u32> = (10..2000).collect();
    let ended = |number: &u32| {
        with_environment(
            job(*number, 0, Some(100 + i64::from(number * 7 % 10))),
            *number,
        )
    };
    commit_jobs(&mut store, numbers.iter().map(ended).collect(), &numbers);
    assert!(has_secret());
    assert!(
        store
            .reader
            .content(environment(10))
            .unwrap()
            .starts_with(b"SECRET=000010;")
    );
    for now in 110..120 {
        drop_environments(&mut store, now, |_| ());
    }
    assert!(store.clear_log().unwrap());
    assert!(!has_secret());
}
