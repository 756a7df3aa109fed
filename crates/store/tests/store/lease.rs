//! Only one controller leads.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use slalom_store::{Commit, Error};

use crate::support::*;

pub fn only_the_holder_of_the_last_epoch_can_commit(target: &TestStore) {
    let mut old = target.lead();
    old.commit(&queue([1])).unwrap();
    let mut new = target.lead();
    assert!(matches!(old.commit(&queue([2])), Err(Error::Superseded)));
    assert!(matches!(
        old.commit(&Commit::default()),
        Err(Error::Superseded)
    ));
    new.commit(&queue([3])).unwrap();
    new.hand_over("other").unwrap();
    assert!(matches!(new.commit(&queue([4])), Err(Error::Superseded)));
    assert_eq!(
        (ids(&new), new.reader.lease().unwrap().holder),
        (vec![1, 3], "other".into())
    );
}

pub fn a_lease_is_claimed_only_as_it_was_seen(target: &TestStore) {
    let (leader, mut standby) = (target.lead(), target.open().unwrap());
    let seen = standby.reader.lease().unwrap();
    standby.register_standby("two").unwrap();
    leader.beat(seen.epoch).unwrap();
    assert_eq!(standby.claim(&seen, "two", "lab", 0).unwrap(), None);
    assert_eq!(
        [0, 1].map(|beats| leader.reader.standbys(beats).unwrap().len()),
        [0, 1]
    );

    let seen = standby.reader.lease().unwrap();
    assert!(standby.report_standby_alive("two", &seen).unwrap());
    leader.dismiss_standbys(None).unwrap();
    assert!(!standby.report_standby_alive("two", &seen).unwrap());
    assert_eq!(
        standby.claim(&seen, "two", "lab", 0).unwrap(),
        Some(seen.epoch + 1)
    );
    assert_eq!(
        target
            .open()
            .unwrap()
            .claim(&seen, "three", "lab", 0)
            .unwrap(),
        None
    );
    assert!(matches!(leader.beat(seen.epoch), Err(Error::Superseded)));
}

/// The session stands for a leader that stopped in the middle of sending a commit.
pub fn a_frozen_leaders_open_transaction_does_not_block_a_takeover(target: &TestStore) {
    target.lead().commit(&queue([1])).unwrap();
    let mut frozen = psql(&target.location.database.as_ref().unwrap().url);
    let mut frozen = frozen
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut input = frozen.stdin.take().unwrap();
    writeln!(
        input,
        "BEGIN; DELETE FROM jobs; SELECT 'held' FROM lease FOR KEY SHARE;"
    )
    .unwrap();
    assert_eq!(
        BufReader::new(frozen.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap(),
        "held"
    );

    let mut new = target.open().unwrap();
    new.beat(new.reader.lease().unwrap().epoch).unwrap();
    new.take_epoch(0).unwrap();
    new.commit(&queue([1, 2])).unwrap();
    writeln!(input, "COMMIT;").unwrap();
    drop(input);
    assert!(!frozen.wait().unwrap().success());
    assert_eq!(ids(&new), [1, 2]);
}
