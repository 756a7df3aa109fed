//! What is committed comes back, and a store that cannot be used is left alone.

use std::fs;

use slalom_model::*;
use slalom_scheduler::Changes;
use slalom_store::{Commit, Error, Reader, Store};

fn job(id: u32, attempt: u32, ended_at: Option<i64>) -> Shared<Job> {
    let ended =
        |at| JobState::Ended { run: None, outcome: Outcome::new(Ending::Completed, Timestamp::from_seconds(at)) };
    Shared::new(Job {
        id: JobId(id),
        attempt,
        array: None,
        owner: Owner { uid: id % 2, ..Owner::default() }.into(),
        spec: JobSpec { name: "'); DROP TABLE jobs; --".into(), work_dir: Bytes(vec![0xff, 0]), ..JobSpec::default() }
            .into(),
        state: ended_at.map_or(JobState::Pending { reason: PendingReason::None, expected_start: None }, ended),
        submitted_at: Timestamp::from_seconds(ended_at.unwrap_or(0) - 10),
        eligible_at: None,
        time_limit: TimeLimit::Unlimited,
        requested: Totals::default(),
        hold: None,
        awaited: Awaited::default(),
        retry_key: None,
        components: None,
        standing: Default::default(),
    })
}

fn task(id: u32, array: u32, tasks: ArrayTasks) -> Shared<Job> {
    let mut job = job(id, 0, Some(100));
    job.edit().array = Some(ArrayPart { id: JobId(array), tasks, throttle: None, count: 9, min: 1, max: 9, step: 1 });
    job
}

fn commit(store: &mut Store, changes: Changes) {
    store.commit(&Commit { changes, ..Commit::default() }).unwrap();
}

#[test]
fn a_job_moves_from_the_queue_to_history_and_both_survive_reopening() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = Store::open(folder.path()).unwrap();
    commit(
        &mut store,
        Changes { live: vec![job(1, 0, None), job(2, 0, None)], next_job_id: Some(3), ..Changes::default() },
    );
    commit(&mut store, Changes { retired: vec![JobId(1)], finished: vec![job(1, 0, Some(100))], ..Changes::default() });
    let epoch = store.take_epoch(50).unwrap();
    drop(store);

    let mut store = Store::open(folder.path()).unwrap();
    let load = |recent| store.load(Timestamp::from_seconds(recent), Digest::default()).unwrap();
    assert_eq!((load(99).jobs, load(99).next_job_id), (vec![job(1, 0, Some(100)), job(2, 0, None)], 3));
    assert_eq!(load(101).jobs, [job(2, 0, None)]);
    assert!(store.take_epoch(0).unwrap() > epoch);
}

#[test]
fn history_is_found_by_id_task_user_and_time() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = Store::open(folder.path()).unwrap();
    let folded = ArrayTasks::Folded("5-9".parse().unwrap());
    let finished = vec![
        job(1, 0, Some(100)),
        job(1, 1, Some(200)),
        job(2, 0, Some(300)),
        task(3, 3, folded),
        task(4, 3, ArrayTasks::One(1)),
    ];
    commit(&mut store, Changes { finished, ..Changes::default() });
    let reader = Reader::open(folder.path()).unwrap();
    let find = |jobs: JobFilter, from: Option<i64>| {
        let filter = HistoryFilter { jobs, from: from.map(Timestamp::from_seconds), ..HistoryFilter::default() };
        reader
            .history(&filter)
            .unwrap()
            .into_keys()
            .map(|key| format!("{}/{}", key.job, key.number))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let named = |id: &str| find(JobFilter::of(id.parse::<JobRef>().unwrap()), None);
    assert_eq!(["1", "3", "4", "3_1", "3_7", "3_2"].map(named), ["1/0 1/1", "3/0 4/0", "4/0", "4/0", "3/0", ""]);
    assert_eq!(find(JobFilter::default(), Some(200)), "1/1 2/0");
    assert_eq!(find(JobFilter { users: vec![0], ..JobFilter::default() }, Some(200)), "2/0");
}

#[test]
fn a_newer_or_damaged_store_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("slalom.db");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = fs::read(&path).unwrap();
    assert!(matches!(Store::open(folder.path()), Err(Error::Newer { found: 99, .. })));
    assert_eq!(fs::read(&path).unwrap(), before);

    fs::write(&path, [b'x'; 4096]).unwrap();
    assert!(Store::open(folder.path()).is_err());
    assert_eq!(fs::read(&path).unwrap(), [b'x'; 4096]);
}

#[test]
fn only_the_holder_of_the_last_epoch_can_commit() {
    let folder = tempfile::tempdir().unwrap();
    let [mut old, mut new] = [(); 2].map(|()| Store::open_unlocked(folder.path()).unwrap());
    old.take_epoch(0).unwrap();
    commit(&mut old, Changes { live: vec![job(1, 0, None)], ..Changes::default() });
    new.take_epoch(0).unwrap();
    let late = Commit { changes: Changes { live: vec![job(2, 0, None)], ..Changes::default() }, ..Commit::default() };
    assert!(matches!(old.commit(&late), Err(Error::Superseded)));
    assert_eq!(new.load(Timestamp(0), Digest::default()).unwrap().jobs, [job(1, 0, None)]);
}
