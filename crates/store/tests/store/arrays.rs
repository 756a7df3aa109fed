//! An array's request is stored once, for as long as a row uses it.

use slalom_model::*;
use slalom_store::{Commit, HistoryScan, Store};

use crate::support::*;

const LONG_COMMENT_BYTES: usize = 40_000;

/// A task of array 1 that has ended.
fn ended(id: u32, letter: &str) -> Shared<Job> {
    let mut task = task(id, 1, ArrayTasks::One(id));
    task.edit().request.edit().comment = Some(letter.repeat(LONG_COMMENT_BYTES));
    task
}

fn waiting(id: u32, letter: &str) -> Shared<Job> {
    let mut task = ended(id, letter);
    task.edit().state = job(id, 0, None).state.clone();
    task
}

fn commit_live(store: &mut Store, live: Vec<Shared<Job>>) {
    commit(
        store,
        Changes {
            live,
            ..Changes::default()
        },
    );
}

fn stored_requests(target: &TestStore) -> i64 {
    assert_eq!(target.number("SELECT count(*) FROM released_requests"), 0);
    target.number("SELECT count(*) FROM requests")
}

pub fn tasks_share_one_request_in_the_store_and_in_memory(target: &TestStore) {
    let mut store = target.lead();
    commit_live(&mut store, vec![job(500, 0, None)]);
    commit_finished(&mut store, vec![job(501, 0, Some(100))]);
    assert_eq!(stored_requests(target), 0);

    commit_live(&mut store, (1..=100).map(|id| waiting(id, "a")).collect());
    commit_finished(&mut store, (1..=50).map(|id| ended(id, "a")).collect());
    assert_eq!(stored_requests(target), 1);
    for table in ["jobs", "job_history"] {
        assert!(target.number(&format!("SELECT max(length(record)) FROM {table}")) < 1000);
    }

    let loaded = store.load(Timestamp(0), Digest::default()).unwrap().jobs;
    let tasks = Vec::from_iter(loaded.iter().filter(|job| job.array.is_some()));
    assert_eq!(tasks.len(), 100);
    assert!(*tasks[0] == ended(1, "a") && *tasks[99] == waiting(100, "a"));
    assert!(tasks.iter().all(|task| task.request.is(&tasks[0].request)));
    let finished = history(&store.reader, HistoryFilter::default());
    assert!(finished[49] == ended(50, "a") && finished[49].request.is(&finished[0].request));
}

pub fn a_request_goes_with_the_last_row_that_uses_it(target: &TestStore) {
    let mut store = target.lead();
    commit_live(&mut store, vec![waiting(1, "a")]);
    // The only row that has it gives it up, and a later row of the same commit takes it.
    commit_live(&mut store, vec![waiting(1, "b"), waiting(2, "a")]);
    assert_eq!(stored_requests(target), 2);
    commit_live(&mut store, vec![waiting(2, "b")]);
    assert_eq!(stored_requests(target), 1);
    // Updated and ended in one batch.
    commit_finished(&mut store, vec![ended(1, "c"), ended(2, "c")]);
    assert_eq!(stored_requests(target), 1);
    commit_finished(&mut store, vec![ended(1, "d"), ended(2, "d")]);
    assert_eq!(stored_requests(target), 1);

    store.begin_purge();
    let mut expired = store.reader.expired(Timestamp(i64::MAX)).unwrap();
    for tasks_left in [1, 0] {
        let part = Commit {
            expired: expired.take(1),
            ..Commit::default()
        };
        store.commit(&part).unwrap();
        assert_eq!(stored_requests(target), tasks_left);
        let finished = history(&store.reader, HistoryFilter::default());
        assert_eq!(finished.len() as i64, tasks_left);
    }
}

pub fn a_request_that_fills_a_page_leaves_room_for_its_other_tasks(target: &TestStore) {
    let mut store = target.lead();
    let megabyte = |letter: &str| letter.repeat((1 << 20) / LONG_COMMENT_BYTES + 1);
    let letters = ["a", "a", "a", "b"];
    let tasks = (1..)
        .zip(letters)
        .map(|(id, letter)| ended(id, &megabyte(letter)));
    commit_finished(&mut store, tasks.collect());
    let mut scan = HistoryScan::new(HistoryFilter::default());
    let pages = [(); 2].map(|()| scan.next_page(&store.reader).unwrap().len());
    assert_eq!(pages, [3, 1]);
}
