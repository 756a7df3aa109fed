//! An edit's work follows what it changes, not how many associations there are.

use super::*;

const ACCOUNTS: u32 = 600;

/// The accounts `a0`, `a1` and so on, each with Ann in it, beside the usual lab.
fn large(setup: Setup) -> Bench {
    let mut cluster = lab(setup);
    let mut edits = Vec::new();
    for number in 0..ACCOUNTS {
        let name = format!("a{number}");
        edits.push(edit(Verb::Add, account(&name), []));
        edits.push(edit(Verb::Add, member(&name, 1), []));
    }
    cluster.edit_all(&ADMIN, &edits).unwrap();
    cluster
}

fn names(list: &[&str]) -> Vec<String> {
    list.iter().map(|name| (*name).to_owned()).collect()
}

/// Such as `root lab lab/user1`.
fn listed(directory: &Directory) -> String {
    let mut names = Vec::new();
    for (_, Association { key, .. }) in directory.tree() {
        if key.is_user() {
            names.push(format!("{}/{}", key.account, key.user));
        } else {
            names.push(key.account.clone());
        }
    }
    names.join(" ")
}

#[test]
fn an_edit_writes_only_the_rows_that_it_changes() {
    let mut cluster = large(enforcing(1));
    cluster.add(qos("unused"), []);
    for (verb, subject, settings, rows) in [
        (Verb::Add, account("new"), vec![], 2),
        (Verb::Add, member("new", 9), vec![], 2),
        (
            Verb::Change,
            member("a7", 1),
            vec![Setting::Priority(Some(3))],
            1,
        ),
        // The association, and its usage.
        (Verb::Remove, member("a7", 1), vec![], 2),
        (Verb::Remove, qos("unused"), vec![], 2),
    ] {
        cluster.accounting.clear();
        cluster
            .edit(&ADMIN, verb, subject.clone(), settings)
            .unwrap();
        cluster.accounting.remove("last ids");
        assert_eq!(cluster.accounting.len(), rows, "{verb:?} {subject}");
    }
}

#[test]
fn a_filter_gives_what_it_names_with_the_accounts_above_and_shows_who_is_elsewhere_too() {
    let mut cluster = large(enforcing(1));
    let coordinator = Setting::Coordinators(ListChange::Add, names(&["user2"]));
    cluster.set(account("a5"), [coordinator]);
    let of = |accounts: &[&str], users: &[&str]| DirectoryFilter {
        accounts: names(accounts),
        users: names(users),
        ..DirectoryFilter::default()
    };
    let whole_subtree = DirectoryFilter {
        with_subaccounts: true,
        with_members: true,
        ..of(&["science"], &[])
    };
    for (filter, expected) in [
        (of(&[], &[]), "root"),
        (of(&["LAB", "unknown"], &[]), "root science lab"),
        (of(&["a3"], &["USER1"]), "root a0 a0/user1 a3 a3/user1"),
        (of(&[], &["user2"]), "root a5 science lab lab/user2"),
        (
            whole_subtree,
            "root a0 a0/user1 science lab lab/user1 lab/user2",
        ),
    ] {
        let part = cluster.snapshot.directory().filtered(&filter);
        assert_eq!(listed(&part), expected, "{filter:?}");
        assert_eq!(part.qos, cluster.snapshot.directory().qos);
    }
}

#[test]
fn edits_share_one_calculation_of_fair_shares_within_five_seconds() {
    let mut setup = enforcing(1);
    setup.policy.priority.weights.fair_share = 100_000;
    let mut cluster = large(setup);
    cluster.wait_seconds(5);
    cluster.submit_as(&ADMIN, "exclusive");
    let job = cluster.submit_as(&BOB, "");
    let before = cluster.job(job).priority();

    cluster.set(member("lab", 2), [Setting::RawUsage(1000)]);
    let shown = cluster.holder(member("lab", 2)).share.factor.unwrap();
    assert!(shown < 0.01, "sshare does not wait, and shows {shown}");
    for number in 0..4 {
        cluster.wait_seconds(1);
        cluster.add(account(&format!("late{number}")), []);
        assert_eq!(cluster.job(job).priority(), before);
    }
    cluster.wait_seconds(1);
    assert_eq!(cluster.job(job).priority(), (shown * 100_000.0) as u32);
}

#[test]
fn neither_adding_nor_moving_makes_the_tree_too_deep() {
    let mut cluster = lab(enforcing(1));
    let mut lowest = ROOT.to_owned();
    for depth in 1..=64 {
        let name = format!("depth{depth}");
        cluster.add(account(&name), [parent(&lowest)]);
        lowest = name;
    }
    for (verb, subject, settings, too_deep) in [
        (
            Verb::Add,
            member("depth64", 1),
            vec![],
            "user user1 in account depth64",
        ),
        (
            Verb::Change,
            account("science"),
            vec![parent("depth62")],
            "user user1 in account lab",
        ),
    ] {
        let refusal = cluster.edit(&ADMIN, verb, subject, settings).unwrap_err();
        assert_eq!(
            refusal.hint.unwrap(),
            format!("{too_deep} would be more than 64 accounts deep")
        );
    }
    cluster.set(account("science"), [parent("depth61")]);
}
