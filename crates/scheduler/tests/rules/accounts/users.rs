//! Renaming users, their wckeys, and the accounts whose users all coordinate.

use slalom_model::{Fault, KeptOption};

use super::directory::with_rights;
use super::*;

fn user(name: &str) -> Subject {
    Subject::User(name.into())
}

fn rename(name: &str) -> [Setting; 1] {
    [Setting::NewName(name.into())]
}

fn wckeys(change: ListChange, names: &[&str]) -> [Setting; 1] {
    let names = names.iter().map(|name| (*name).to_owned());
    [Setting::Wckeys(change, names.collect())]
}

/// The wckey that Ann's job gets.
fn wckey_given(cluster: &mut Bench, named: Option<&str>) -> Result<String, Fault> {
    let mut submission = job("hold");
    submission.retry_key = cluster.fresh_key();
    submission
        .request
        .keep(KeptOption::Wckey, named.map(Into::into));
    let id = cluster
        .send(&ANN, submission)
        .map_err(|refusal| refusal.fault)?;
    let job = cluster.job(id);
    Ok(job.request.kept(KeptOption::Wckey).unwrap().to_owned())
}

#[test]
fn a_renamed_user_keeps_their_usage_their_live_jobs_and_what_they_coordinate() {
    let mut setup = enforcing(1);
    setup.policy.priority.half_life_seconds = 0;
    let mut cluster = lab(setup);
    cluster.set(member("lab", 1), [limit(Limit::MaxJobs, "1")]);
    cluster.set(
        account("lab"),
        [Setting::Coordinators(ListChange::Add, vec!["user1".into()])],
    );
    let running = cluster.submit("time=60");
    let waiting = cluster.submit("time=60");
    cluster.wait_minutes(1);
    cluster.set(user("user1"), rename("user7"));
    cluster.wait_minutes(1);
    cluster.restart();
    cluster.connect_all();

    assert_eq!(cluster.usage(member("lab", 7)), 120);
    assert_eq!(cluster.state(waiting), "AssocMaxJobsLimit");
    let directory = cluster.snapshot.directory().clone();
    assert_eq!(Vec::from_iter(directory.coordinators("lab")), ["user7"]);
    let removal = cluster.edit(&ADMIN, Verb::Remove, member("lab", 7), []);
    assert_eq!(removal.unwrap_err().fault, Fault::JOBS_ACTIVE);
    assert_eq!(
        cluster
            .try_submit_as(&ANN, "account=lab")
            .unwrap_err()
            .fault,
        Fault::INVALID_ACCOUNT
    );
    cluster.exit(running, 0);
    assert_eq!(cluster.state(waiting), "RUNNING");
}

#[test]
fn only_an_operator_renames_a_user_and_none_of_a_higher_level_or_to_a_name_that_is_taken() {
    let mut cluster = lab(enforcing(1));
    cluster.set(
        account("lab"),
        [Setting::Coordinators(ListChange::Add, vec!["user1".into()])],
    );
    let try_rename = |cluster: &mut Bench, old: &str, new: &str| {
        let ann = with_rights(cluster, ANN);
        let result = cluster.edit(&ann, Verb::Change, user(old), rename(new));
        result.map_err(|refusal| refusal.fault)
    };
    assert_eq!(
        try_rename(&mut cluster, "user1", "new"),
        Err(Fault::ACCESS_DENIED)
    );
    assert_eq!(
        try_rename(&mut cluster, "user2", "new"),
        Err(Fault::ACCESS_DENIED)
    );
    cluster.set(user("user1"), [Setting::Level(AdminLevel::Operator)]);
    assert_eq!(
        try_rename(&mut cluster, "root", "new"),
        Err(Fault::ACCESS_DENIED)
    );
    assert_eq!(
        try_rename(&mut cluster, "user2", "user1"),
        Err(Fault::INVALID_VALUE)
    );
    assert_eq!(try_rename(&mut cluster, "user2", "new"), Ok(()));
}

#[test]
fn a_job_that_names_no_wckey_gets_its_owners_default_with_a_mark() {
    let mut setup = enforcing(1);
    setup.policy.track_wckey = true;
    let mut cluster = lab(setup);
    assert_eq!(wckey_given(&mut cluster, None).unwrap(), "*");
    cluster.set(user("user1"), wckeys(ListChange::Add, &["beta", "alpha"]));
    assert_eq!(wckey_given(&mut cluster, None).unwrap(), "*beta");
    assert_eq!(wckey_given(&mut cluster, Some("Any")).unwrap(), "any");
}

#[test]
fn an_enforced_wckey_is_one_of_the_owners_and_stays_while_a_job_has_it() {
    let mut setup = enforcing(1);
    setup.policy.enforce.wckeys = true;
    let mut cluster = lab(setup);
    assert_eq!(wckey_given(&mut cluster, None), Err(Fault::INVALID_WCKEY));
    cluster.set(user("user1"), wckeys(ListChange::Add, &["alpha", "beta"]));
    cluster.set(user("user2"), wckeys(ListChange::Add, &["bobs"]));
    cluster.restart();
    assert_eq!(
        wckey_given(&mut cluster, Some("bobs")),
        Err(Fault::INVALID_WCKEY)
    );
    assert_eq!(wckey_given(&mut cluster, None).unwrap(), "*alpha");
    let mut remove = |name| {
        let result = cluster.edit(
            &ADMIN,
            Verb::Change,
            user("user1"),
            wckeys(ListChange::Remove, &[name]),
        );
        result.map_err(|refusal| refusal.fault)
    };
    assert_eq!(remove("alpha"), Err(Fault::JOBS_ACTIVE));
    assert_eq!(remove("beta"), Ok(()));
}

#[test]
fn the_users_of_a_flagged_account_coordinate_it_and_what_is_below_it() {
    let mut cluster = lab(enforcing(1));
    cluster.add(account("group"), [parent("lab")]);
    cluster.set(account("lab"), [Setting::UsersAreCoordinators(true)]);
    let ann = with_rights(&cluster, ANN);
    assert!(
        cluster
            .edit(&ann, Verb::Add, member("group", 2), [])
            .is_ok()
    );
    assert!(
        cluster
            .edit(&ann, Verb::Add, member("science", 2), [])
            .is_err()
    );
    cluster.set(account("lab"), [Setting::UsersAreCoordinators(false)]);
    assert!(
        cluster
            .edit(&ann, Verb::Add, member("group", 1), [])
            .is_err()
    );
}

#[test]
fn a_coordinator_hands_out_no_wckeys_and_sets_no_flags() {
    let mut cluster = lab(enforcing(1));
    cluster.set(
        account("science"),
        [Setting::Coordinators(ListChange::Add, vec!["user1".into()])],
    );
    let ann = with_rights(&cluster, ANN);
    for (subject, settings) in [
        (user("user1"), wckeys(ListChange::Add, &["mine"])),
        (account("lab"), [Setting::UsersAreCoordinators(true)]),
    ] {
        let result = cluster.edit(&ann, Verb::Change, subject, settings);
        assert_eq!(result.unwrap_err().fault, Fault::ACCESS_DENIED);
    }
}

#[test]
fn a_coordinator_cannot_add_to_a_limit_what_they_could_not_set_it_to() {
    let mut cluster = lab(enforcing(1));
    cluster.set(
        account("lab"),
        [
            limit(Limit::MaxTres, "cpu=4"),
            Setting::UsersAreCoordinators(true),
        ],
    );
    let ann = with_rights(&cluster, ANN);
    let raise = || {
        [Setting::LimitBy(
            Limit::MaxTres,
            ListChange::Add,
            vec![(CPU.into(), 3)],
        )]
    };
    assert!(
        cluster
            .edit(&ann, Verb::Change, member("lab", 2), raise())
            .is_ok()
    );
    let again = cluster.edit(&ann, Verb::Change, member("lab", 2), raise());
    assert_eq!(again.unwrap_err().fault, Fault::ACCESS_DENIED);
}
