//! Edits are checked only where they touch the directory. Here the whole of it is checked after
//! each.

use proptest::prelude::*;
use proptest::sample::select;

use super::*;

const ACCOUNTS: &[&str] = &["science", "lab", "arts", "desk"];

fn any_edit() -> impl Strategy<Value = Edit> {
    let choices = (select(ACCOUNTS), select(ACCOUNTS), 1..4_u32, 0..14);
    choices.prop_map(|(name, other, uid, kind)| {
        let user = format!("user{uid}");
        let high = || vec!["high".to_owned()];
        match kind {
            0 | 1 => edit(Verb::Add, account(name), [parent(other)]),
            2 => edit(Verb::Remove, account(name), []),
            3 => edit(Verb::Change, account(name), [parent(other)]),
            4 | 5 => edit(Verb::Add, member(name, uid), [Setting::Priority(Some(uid))]),
            6 => edit(Verb::Remove, member(name, uid), []),
            7 => edit(
                Verb::Change,
                Subject::User(user),
                [Setting::DefaultAccount(name.into())],
            ),
            8 => edit(
                Verb::Change,
                account(name),
                [Setting::Coordinators(ListChange::Add, vec![user])],
            ),
            9 => edit(Verb::Add, qos("high"), [limit(Limit::GrpWall, "100")]),
            10 => edit(Verb::Remove, qos("high"), []),
            11 => edit(
                Verb::Change,
                account(name),
                [Setting::Qos(ListChange::Add, high())],
            ),
            12 => edit(
                Verb::Change,
                account(name),
                [limit(Limit::GrpTresRunMins, "cpu=9")],
            ),
            _ => edit(Verb::Add, account(name), []),
        }
    })
}

fn assert_consistent(directory: &Directory) {
    assert_eq!(
        *directory,
        Directory::of(directory.entries()),
        "the indexes"
    );
    assert_eq!(
        directory.tree().len(),
        directory.associations.len(),
        "all are below root"
    );
    for (key, association) in &directory.associations {
        assert!(directory.accounts.contains_key(&key.account));
        assert!(!key.is_user() || directory.users.contains_key(&key.user));
        for name in &association.qos.added {
            assert!(directory.qos.contains_key(name));
        }
    }
    for (name, user) in &directory.users {
        let mut keys = directory.associations.keys();
        assert!(keys.any(|key| key.user == *name && key.account == user.default_account));
    }
    for account in directory.accounts.values() {
        for name in &account.coordinators {
            assert!(directory.users.contains_key(name));
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn edits_leave_the_directory_consistent_and_stored_or_else_as_it_was(
        requests in prop::collection::vec(prop::collection::vec(any_edit(), 1..4), 1..40),
    ) {
        // Both jobs name the lab, which only Ann is in at first.
        let mut setup = cluster(1);
        setup.policy.mode = slalom_config::Mode::Personal.settings();
        setup.policy.priority.weights.fair_share = 100;
        let mut cluster = Bench::new(setup);
        cluster.add(account("lab"), []);
        cluster.add(member("lab", 1), []);
        cluster.submit("");
        cluster.submit_as(&BOB, "account=lab");
        for edits in requests {
            let before = cluster.snapshot.directory().clone();
            let result = cluster.edit_all(&ADMIN, &edits);
            let after = cluster.snapshot.directory();
            prop_assert!(result.is_ok() || *after == before);
            assert_consistent(after);
            let stored = cluster.accounting.values().flatten().cloned();
            prop_assert_eq!(&Directory::of(stored), &**after);
        }
    }
}
