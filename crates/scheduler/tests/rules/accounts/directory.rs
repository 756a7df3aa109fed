//! Changing accounts, and who may.

use slalom_config::Privacy;
use slalom_model::{Bytes, Fault, JobAction, JobChange};
use slalom_scheduler::{Operation, Private, Rights, authorize};

use super::*;

/// As the controller would find them now.
pub(super) fn with_rights(cluster: &Bench, caller: Caller) -> Caller {
    let directory = cluster.snapshot.directory().clone();
    let user = format!("user{}", caller.uid);
    let privacy = Privacy {
        jobs: true,
        ..Privacy::default()
    };
    let level = directory.users[&user].level;
    Caller {
        rights: Some(Rights {
            level,
            user,
            directory,
            privacy,
            own_nodes: Vec::new(),
        }),
        ..caller
    }
}

#[test]
fn a_cluster_without_accounts_writes_no_rows_for_them_and_never_wakes_for_them() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit_as(&ADMIN, "exclusive");
    let waiting = cluster.submit("account=anything qos=anything");
    cluster.wait_minutes(10);
    assert_eq!(cluster.job(waiting).priority(), 1);
    assert!(cluster.accounting.is_empty());
    assert_eq!(cluster.scheduler.next_wake(), None);
}

#[test]
fn accounts_limits_and_what_is_in_use_survive_a_restart() {
    let mut cluster = lab(enforcing(2));
    cluster.add_qos("high", [Setting::Priority(Some(5))]);
    cluster.set(account("science"), [limit(Limit::GrpJobs, "1")]);
    cluster
        .edit(&ADMIN, Verb::Remove, member("lab", 2), [])
        .unwrap();
    let first = cluster.submit("");
    let second = cluster.submit("");
    let before = cluster.snapshot.directory().clone();
    cluster.restart();
    cluster.connect_all();
    assert_eq!(*cluster.snapshot.directory(), before);
    assert_eq!(cluster.state(second), "AssocGrpJobsLimit");
    cluster.exit(first, 0);
    assert_eq!(cluster.state(second), "RUNNING");
}

#[test]
fn a_job_gets_its_owners_default_account_and_that_accounts_default_qos() {
    let mut cluster = lab(enforcing(1));
    cluster.add_qos("high", []);
    cluster.set(
        account("science"),
        [Setting::DefaultQos(Some("high".into()))],
    );
    let job = cluster.submit("");
    let job = cluster.job(job);
    assert_eq!(
        (job.admitted.account.as_deref(), job.admitted.qos.as_deref()),
        (Some("lab"), Some("high"))
    );
    assert_eq!((job.accounting.association, job.accounting.qos), (5, 2));
    assert_eq!(
        cluster
            .try_submit_as(&ANN, "account=science")
            .unwrap_err()
            .fault,
        Fault::INVALID_ACCOUNT
    );
    cluster.set(
        member("lab", 1),
        [Setting::Qos(ListChange::Remove, vec!["normal".into()])],
    );
    assert_eq!(
        cluster.try_submit_as(&ANN, "qos=normal").unwrap_err().fault,
        Fault::INVALID_QOS
    );
    assert!(
        cluster
            .try_submit_as(&BOB, "qos=NORMAL account=Lab")
            .is_ok()
    );
}

#[test]
fn a_default_qos_follows_a_change_of_account_and_a_default_account_stays() {
    let mut cluster = lab(enforcing(1));
    cluster.add_qos("high", []);
    cluster
        .edit(&ADMIN, Verb::Add, member("science", 1), [])
        .unwrap();
    let only_high = [Setting::Qos(ListChange::Set, vec!["high".into()])];
    cluster.set(member("science", 1), only_high);
    let job = cluster.submit("hold");
    let terms_after = |cluster: &mut Bench, change| {
        cluster.act(&ANN, job, JobAction::update([change])).unwrap();
        let admitted = cluster.job(job).admitted.clone();
        [&admitted.account, &admitted.qos].map(|name| name.clone().unwrap())
    };

    let new_default = [Setting::DefaultAccount("science".into())];
    cluster.set(Subject::User("user1".into()), new_default);
    let shorter = JobChange::TimeLimit("5".parse().unwrap());
    assert_eq!(terms_after(&mut cluster, shorter), ["lab", "normal"]);
    let other_account = JobChange::Account(Some("science".into()));
    assert_eq!(
        terms_after(&mut cluster, other_account),
        ["science", "high"]
    );
}

#[test]
fn a_partition_that_allows_an_account_allows_those_below_it() {
    let mut setup = enforcing(1);
    setup.partitions[0].allow_accounts = vec!["Science".into()];
    let mut cluster = lab(setup);
    assert!(cluster.try_submit_as(&ANN, "").is_ok());
    assert_eq!(
        cluster.try_submit_as(&ADMIN, "").unwrap_err().fault,
        Fault::INVALID_ACCOUNT
    );
}

#[test]
fn a_made_up_account_or_qos_is_no_way_round_charges_or_limits() {
    let mut unenforced = lab(cluster(1));
    let job = unenforced.submit("account=science");
    assert_eq!(unenforced.job(job).admitted.account.as_deref(), Some("lab"));
    let mut setup = enforcing(1);
    setup.policy.enforce.qos = false;
    assert_eq!(
        lab(setup)
            .try_submit_as(&ANN, "qos=mine")
            .unwrap_err()
            .fault,
        Fault::INVALID_QOS
    );
}

#[test]
fn a_list_of_edits_is_made_whole_or_not_at_all() {
    let mut cluster = lab(enforcing(1));
    let before = cluster.snapshot.directory().clone();
    let valid = edit(Verb::Add, account("arts"), []);
    let invalid = edit(Verb::Add, member("nowhere", 1), []);
    assert!(cluster.edit_all(&ADMIN, &[valid.clone(), invalid]).is_err());
    let is_trial = true;
    cluster
        .scheduler
        .edit_directory(&ADMIN, &[valid], is_trial)
        .unwrap();
    cluster.conclude();
    assert_eq!(*cluster.snapshot.directory(), before);
}

#[test]
fn edits_that_would_break_the_tree_or_strand_a_job_are_refused() {
    let mut cluster = lab(enforcing(1));
    cluster.add(member("science", 1), []);
    cluster.add_qos("one", []);
    cluster.add_qos(
        "two",
        [Setting::Preempts(ListChange::Set, vec!["one".into()])],
    );
    cluster.submit_as(&BOB, "hold qos=two");
    #[rustfmt::skip]
    let cases = [
        (Verb::Change, account("science"), vec![parent("lab")], "lies below it"),
        (Verb::Change, account(ROOT), vec![parent("lab")], "lies below it"),
        (Verb::Remove, account("science"), vec![], "without its parent"),
        (Verb::Remove, member("lab", 1), vec![], "default account"),
        (Verb::Remove, member("lab", 2), vec![], "job 1 belongs to"),
        (Verb::Remove, qos("two"), vec![], "job 1 belongs to"),
        (Verb::Change, qos("one"), vec![Setting::Preempts(ListChange::Add, vec!["two".into()])], "loop"),
        (Verb::Change, account("lab"), vec![limit(Limit::MaxTresPerUser, "cpu=1")], "only a QOS"),
        (Verb::Add, account("a,b"), vec![], "not a name"),
    ];
    for (verb, subject, settings, cause) in cases {
        let hint = cluster
            .edit(&ADMIN, verb, subject, settings)
            .unwrap_err()
            .hint
            .unwrap();
        assert!(hint.contains(cause), "{hint}");
    }
}

#[test]
fn a_coordinator_manages_what_is_below_their_account_and_gives_no_more_than_it_has() {
    let mut cluster = lab(enforcing(1));
    cluster.add(qos("high"), []);
    cluster.set(
        account("science"),
        [
            limit(Limit::MaxJobs, "5"),
            Setting::Coordinators(ListChange::Add, vec!["user1".into()]),
        ],
    );
    let ann = with_rights(&cluster, ANN);
    #[rustfmt::skip]
    let cases = [
        (Verb::Add, account("desk"), vec![parent("lab")], true),
        (Verb::Add, member("desk", 3), vec![limit(Limit::MaxJobs, "5")], true),
        (Verb::Change, account("lab"), vec![limit(Limit::GrpTres, "cpu=4")], true),
        (Verb::Change, member("lab", 2), vec![limit(Limit::MaxJobs, "6")], false),
        (Verb::Change, member("lab", 2), vec![Setting::Qos(ListChange::Add, vec!["high".into()])], false),
        (Verb::Change, member("lab", 2), vec![Setting::RawUsage(0)], false),
        (Verb::Change, account("science"), vec![limit(Limit::MaxJobs, "-1")], false),
        (Verb::Change, account("lab"), vec![parent(ROOT)], false),
        (Verb::Add, account("arts"), vec![], false),
        (Verb::Change, Subject::User("user2".into()), vec![Setting::Level(AdminLevel::Operator)], false),
        (Verb::Change, qos("high"), vec![Setting::Priority(Some(1))], false),
    ];
    for (verb, subject, settings, is_allowed) in cases {
        let fault = cluster
            .edit(&ann, verb, subject.clone(), settings)
            .err()
            .map(|refusal| refusal.fault);
        assert_eq!(
            fault,
            (!is_allowed).then_some(Fault::ACCESS_DENIED),
            "{subject}"
        );
    }
}

#[test]
fn coordinators_and_operators_see_and_end_others_jobs_but_do_not_act_as_their_owners() {
    let mut cluster = lab(enforcing(1));
    let of_bob = cluster.submit_as(&BOB, "hold");
    let of_root = cluster.submit_as(&ADMIN, "hold");
    let sees = |cluster: &Bench, id| {
        authorize(
            &with_rights(cluster, ANN),
            Operation::See(Private::Job(&cluster.job(id))),
        )
        .is_ok()
    };
    assert!(!sees(&cluster, of_bob));
    cluster.set(
        account("science"),
        [Setting::Coordinators(ListChange::Add, vec!["user1".into()])],
    );
    assert_eq!(
        (sees(&cluster, of_bob), sees(&cluster, of_root)),
        (true, false)
    );
    let coordinator = with_rights(&cluster, ANN);
    assert_eq!(
        cluster.act(&coordinator, of_root, JobAction::Cancel),
        Err(Fault::ACCESS_DENIED)
    );
    assert_eq!(cluster.act(&coordinator, of_bob, JobAction::Cancel), Ok(()));

    cluster.set(
        Subject::User("user1".into()),
        [Setting::Level(AdminLevel::Operator)],
    );
    let operator = with_rights(&cluster, ANN);
    let redirect = JobAction::update([JobChange::Stdout(Bytes(b"/etc/passwd".to_vec()))]);
    assert_eq!(
        cluster.act(&operator, of_root, redirect),
        Err(Fault::INVALID_USER)
    );
    assert!(authorize(&operator, Operation::UseJob(&cluster.job(of_root))).is_err());
    assert!(authorize(&operator, Operation::Administer).is_err());
    assert_eq!(cluster.act(&operator, of_root, JobAction::Cancel), Ok(()));
    let promotion = [Setting::Level(AdminLevel::Administrator)];
    assert!(
        cluster
            .edit(
                &operator,
                Verb::Change,
                Subject::User("user1".into()),
                promotion.clone()
            )
            .is_err()
    );
    cluster.set(Subject::User("user1".into()), promotion);
    assert!(authorize(&with_rights(&cluster, ANN), Operation::Administer).is_ok());
}
