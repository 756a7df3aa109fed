//! Who may do what to whose job.

use slalom_config::Privacy;
use slalom_model::accounting::{AdminLevel, Directory};
use slalom_model::{
    Fault, JobAction, JobChange, JobFilter, NodeChange, NodeTransition, Reach, Signal, TimeLimit,
};
use slalom_scheduler::{Caller, Operation, Private, Rights, authorize};

use crate::bench::*;

fn bob_as(level: AdminLevel, privacy: Privacy) -> Caller {
    let directory = Directory::default().into();
    let rights = Rights {
        user: "user2".into(),
        level,
        directory,
        privacy,
        own_nodes: Vec::new(),
    };
    Caller {
        rights: Some(rights),
        ..BOB
    }
}

/// Under PrivateData=jobs.
fn root_on(node: &str) -> Caller {
    let rights = Rights {
        user: "root".into(),
        level: AdminLevel::None,
        directory: Directory::default().into(),
        privacy: Privacy {
            jobs: true,
            ..Privacy::default()
        },
        own_nodes: vec![node.into()],
    };
    Caller {
        is_admin: false,
        rights: Some(rights),
        ..ADMIN
    }
}

#[test]
fn root_on_a_node_sees_a_job_only_while_it_runs_there() {
    let mut cluster = Bench::new(cluster(2));
    let seen_from = |cluster: &Bench, id| {
        ["n1", "n2"].map(|node| {
            authorize(
                &root_on(node),
                Operation::See(Private::Job(&cluster.job(id))),
            )
            .is_ok()
        })
    };
    let (running, waiting) = (cluster.submit(""), cluster.submit("hold"));
    assert_eq!(seen_from(&cluster, running), [true, false]);
    assert_eq!(seen_from(&cluster, waiting), [false, false]);
    cluster.exit(running, 0);
    assert_eq!(seen_from(&cluster, running), [false, false]);
}

#[test]
fn root_on_a_node_may_stop_its_jobs_but_not_favour_or_enter_them() {
    let update = |change| JobAction::update([change]);
    for (action, is_allowed) in [
        (JobAction::Cancel, true),
        (
            JobAction::Requeue {
                hold: true,
                special_exit: false,
            },
            true,
        ),
        (JobAction::Suspend, true),
        (update(JobChange::Comment(Some("slow disk".into()))), true),
        (update(JobChange::TimeLimitBy(1)), false),
        (update(JobChange::Nice(-1)), false),
        (update(JobChange::Stdout("/etc/passwd".into())), false),
        (update(JobChange::ArrayThrottle(Some(5))), false),
        (update(JobChange::MailUser(Some("eve".into()))), false),
    ] {
        let mut cluster = Bench::new(cluster(2));
        let job = cluster.submit("time=10");
        let allowed =
            ["n2", "n1"].map(|node| cluster.act(&root_on(node), job, action.clone()).is_ok());
        assert_eq!(allowed, [false, is_allowed], "{action:?}");
    }
    let mut cluster = Bench::new(cluster(1));
    let id = cluster.submit("");
    let job = cluster.job(id);
    let operations = [
        Operation::Measure(&job),
        Operation::UseJob(&job),
        Operation::ReadScript(&job),
    ];
    assert_eq!(
        operations.map(|operation| authorize(&root_on("n1"), operation).is_ok()),
        [true, false, false]
    );
}

#[test]
fn root_on_any_node_of_a_heterogeneous_job_suspends_and_requeues_all_of_it() {
    let mut cluster = Bench::new(cluster(3));
    let job = cluster.submit("exclusive : exclusive");
    let states =
        |cluster: &Bench| [0, 1].map(|component| cluster.state(format!("{job}+{component}")));
    assert!(
        cluster
            .act(&root_on("n3"), job, JobAction::Suspend)
            .is_err()
    );
    cluster
        .act(&root_on("n2"), job, JobAction::Suspend)
        .unwrap();
    assert_eq!(states(&cluster), ["SUSPENDED"; 2]);
    cluster.act(&root_on("n1"), job, JobAction::Resume).unwrap();
    assert_eq!(states(&cluster), ["RUNNING"; 2]);
    cluster
        .act(
            &root_on("n2"),
            job,
            JobAction::Requeue {
                hold: true,
                special_exit: false,
            },
        )
        .unwrap();
    assert!(!states(&cluster).contains(&"RUNNING".to_owned()));
}

#[test]
fn root_on_a_node_changes_only_the_state_and_notes_of_that_node() {
    let may = |nodes: &[&str], change: &NodeChange| {
        let nodes: Vec<String> = nodes.iter().map(|node| node.to_string()).collect();
        authorize(&root_on("n1"), Operation::ChangeNodes(&nodes, change)).is_ok()
    };
    let to = |state| NodeChange {
        state: Some(state),
        reason: Some("sick".into()),
        ..NodeChange::default()
    };
    for (change, is_allowed) in [
        (to(NodeTransition::Drain), true),
        (to(NodeTransition::Resume), true),
        (
            to(NodeTransition::Reboot {
                asap: true,
                then_down: false,
                then_resume: true,
            }),
            true,
        ),
        (
            NodeChange {
                comment: Some("new fan".into()),
                ..NodeChange::default()
            },
            true,
        ),
        (to(NodeTransition::Future), false),
        (
            NodeChange {
                weight: Some(0),
                ..to(NodeTransition::Drain)
            },
            false,
        ),
        (
            NodeChange {
                features: Some(vec!["fast".into()]),
                ..NodeChange::default()
            },
            false,
        ),
    ] {
        assert_eq!(may(&["n1"], &change), is_allowed, "{change:?}");
        for others in [&["n2"][..], &["n1", "n2"], &["ALL"]] {
            assert!(!may(others, &change), "{others:?}: {change:?}");
        }
    }
}

#[test]
fn a_refusal_does_not_name_the_owner_of_a_private_job() {
    let mut cluster = Bench::new(cluster(1));
    let id = cluster.submit("");
    let job = cluster.job(id);
    for operation in [
        Operation::Act(&job, &JobAction::Cancel),
        Operation::UseJob(&job),
        Operation::ReadScript(&job),
    ] {
        let names_owner = [false, true].map(|jobs| {
            let bob = bob_as(
                AdminLevel::None,
                Privacy {
                    jobs,
                    ..Privacy::default()
                },
            );
            authorize(&bob, operation)
                .unwrap_err()
                .hint
                .unwrap()
                .contains(&job.owner.user)
        });
        assert_eq!(names_owner, [true, false]);
    }
}

#[test]
fn an_operator_cannot_move_a_jobs_files_by_renaming_it() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("");
    for (name, operator_may) in [
        ("run.2", true),
        ("/home/ann/notes", false),
        ("..", false),
        (".profile", false),
    ] {
        let allowed = [bob_as(AdminLevel::Operator, Privacy::default()), ANN].map(|caller| {
            cluster
                .act(
                    &caller,
                    job,
                    JobAction::update([JobChange::Name(name.into())]),
                )
                .is_ok()
        });
        assert_eq!(allowed, [operator_may, true], "{name}");
    }
}

#[test]
fn who_may_do_what_to_a_running_job() {
    let update = |change| JobAction::update([change]);
    for (action, owner_may) in [
        (JobAction::Cancel, true),
        (
            JobAction::Signal {
                signal: Signal::TERM,
                reach: Reach::Everything,
            },
            true,
        ),
        (JobAction::Hold { as_user: false }, true),
        (
            JobAction::Requeue {
                hold: false,
                special_exit: false,
            },
            true,
        ),
        (JobAction::Notify("hello".into()), true),
        (update(JobChange::TimeLimit(TimeLimit::Minutes(5))), true),
        (update(JobChange::TimeLimit(TimeLimit::Unlimited)), false),
        (update(JobChange::TimeLimitBy(1)), false),
        (update(JobChange::Nice(-1)), false),
        (update(JobChange::Priority(9)), false),
        (update(JobChange::Kept("admin-comment".into(), None)), false),
        (JobAction::Suspend, false),
    ] {
        let allowed = [BOB, ANN, ADMIN].map(|caller| {
            let mut cluster = Bench::new(cluster(1));
            let job = cluster.submit("time=10");
            cluster.act(&caller, job, action.clone()).is_ok()
        });
        assert_eq!(allowed, [false, owner_may, true], "{action:?}");
    }
}

#[test]
fn an_owner_cannot_get_round_an_administrators_hold() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("");
    cluster
        .act(&ADMIN, job, JobAction::Hold { as_user: false })
        .unwrap();
    let tricks = [
        JobAction::Requeue {
            hold: true,
            special_exit: false,
        },
        JobAction::Hold { as_user: true },
        JobAction::update([JobChange::Priority(0)]),
    ];
    for trick in tricks {
        let _ = cluster.act(&ANN, job, trick);
        assert!(cluster.act(&ANN, job, JobAction::Release).is_err());
    }
    assert_eq!(cluster.state(job), "JobHeldAdmin");
}

#[test]
fn a_user_cannot_keep_the_scheduler_busy_by_naming_an_array_without_end() {
    let mut cluster = Bench::new(cluster(1));
    let array = cluster.submit("array=1-8");
    let mut cancel = |times| {
        let filter = JobFilter {
            jobs: vec![array.into(); times],
            ..JobFilter::default()
        };
        cluster
            .scheduler
            .act(&ANN, &[], &filter, &JobAction::Cancel)
            .remove(0)
            .1
            .map_err(|refusal| refusal.fault)
    };
    assert_eq!((cancel(50_000), cancel(2)), (Err(Fault::TOO_LONG), Ok(())));
}
