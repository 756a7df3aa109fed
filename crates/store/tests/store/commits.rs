//! What is committed comes back, whole or not at all.

use slalom_model::*;
use slalom_store::{Error, Member};

use crate::support::*;

pub fn a_job_moves_from_the_queue_to_history_and_both_survive_reopening(target: &TestStore) {
    let mut store = target.open().unwrap();
    let members = vec![(
        "odd\0name".to_owned(),
        Member {
            public_key: vec![0],
            certificate: vec![0xff],
        },
    )];
    let mut first = queue([1, 2]);
    first.changes.next_job_id = Some(3);
    first.members = members
        .iter()
        .map(|(name, member)| (name.clone(), Some(member.clone())))
        .collect();
    store.commit(&first).unwrap();
    commit(
        &mut store,
        Changes {
            retired: vec![JobId(1)],
            finished: vec![job(1, 0, Some(100))],
            ..Changes::default()
        },
    );
    let epoch = store.take_epoch(50).unwrap();
    drop(store);

    let mut store = target.open().unwrap();
    let load = |recent| {
        store
            .load(Timestamp::from_seconds(recent), Digest::default())
            .unwrap()
    };
    assert_eq!(
        (load(99).jobs, load(99).next_job_id),
        (vec![job(1, 0, Some(100)), job(2, 0, None)], 3)
    );
    assert_eq!(load(101).jobs, [job(2, 0, None)]);
    assert_eq!(store.members().unwrap(), members);
    assert!(store.take_epoch(0).unwrap() > epoch);
}

pub fn an_earlier_attempt_is_not_loaded_even_if_the_clock_was_set_back_after_it(
    target: &TestStore,
) {
    let mut store = target.lead();
    let finished = vec![
        job(1, 0, Some(900)),
        job(1, 1, Some(100)),
        job(2, 0, Some(900)),
    ];
    commit(
        &mut store,
        Changes {
            finished,
            ..Changes::default()
        },
    );
    let load = |recent| {
        store
            .load(Timestamp::from_seconds(recent), Digest::default())
            .unwrap()
            .jobs
    };
    assert_eq!(load(500), [job(2, 0, Some(900))]);
    assert_eq!(load(50), [job(1, 1, Some(100)), job(2, 0, Some(900))]);
}

pub fn a_long_commit_that_fails_at_its_end_leaves_nothing(target: &TestStore) {
    let mut store = target.lead();
    target.tamper(
        "CREATE TRIGGER full BEFORE INSERT ON jobs WHEN new.id = 5000 BEGIN SELECT raise(ABORT, 'full'); END",
        "ALTER TABLE jobs ADD CHECK (id <> 5000)",
    );
    assert!(matches!(store.commit(&queue(1..=5000)), Err(Error::Sql(_))));
    store.commit(&queue([7])).unwrap();
    assert_eq!(ids(&store), [7]);
}

pub fn a_damaged_or_vanished_store_is_refused(target: &TestStore) {
    target.lead().commit(&queue([1])).unwrap();
    target.tamper(
        "UPDATE jobs SET record = x'00'",
        "UPDATE jobs SET record = '\\x00'",
    );
    assert!(matches!(
        target.lead().load(Timestamp(0), Digest::default()),
        Err(Error::Damaged(_))
    ));
    target.tamper("PRAGMA user_version = 0", "DROP TABLE format, lease, jobs");
    assert!(matches!(target.open(), Err(Error::Vanished(_))));
}
