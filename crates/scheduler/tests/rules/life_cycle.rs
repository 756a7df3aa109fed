//! A job from its submission to its end: time limits, holds, requeues and updates.

use slalom_model::{
    Ending, JobAction, JobChange, MailEvents, Phase, RetryKey, Submission, TimeLimit,
};

use crate::bench::*;

#[test]
fn a_cancelled_job_keeps_its_resources_until_its_processes_are_gone() {
    let mut cluster = Bench::new(cluster(1));
    cluster.ends_at_once = false;
    let (first, second) = (cluster.submit("exclusive"), cluster.submit(""));
    cluster.act(&ANN, first, JobAction::Cancel).unwrap();
    assert_eq!(
        [cluster.state(first), cluster.state(second)],
        ["COMPLETING", "Resources"]
    );
    cluster.exit(first, 0);
    assert_eq!(
        [cluster.state(first), cluster.state(second)],
        ["CANCELLED", "RUNNING"]
    );
}

#[test]
fn a_submission_sent_again_gives_the_same_job_even_after_a_restart() {
    let mut cluster = Bench::new(cluster(1));
    let submission = Submission {
        retry_key: RetryKey([7; 16]),
        ..job("")
    };
    let first = cluster.send(&ANN, submission.clone()).unwrap();
    cluster.exit(first, 0);
    cluster.restart();
    assert_eq!(cluster.send(&ANN, submission.clone()), Ok(first));
    assert_ne!(cluster.send(&BOB, submission), Ok(first));
}

#[test]
fn the_warning_comes_once_and_again_after_an_extension() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("time=10 signal=B:USR1@120");
    cluster.wait_seconds(479);
    assert_eq!(cluster.signals.len(), 0);
    cluster.wait_seconds(1);
    cluster.wait_seconds(60);
    assert_eq!(cluster.signals.len(), 1);
    cluster
        .act(&ADMIN, job, JobAction::update([JobChange::TimeLimitBy(10)]))
        .unwrap();
    cluster.wait_minutes(9);
    assert_eq!(
        (cluster.signals.len(), cluster.job(job).time_limit),
        (2, TimeLimit::Minutes(20))
    );
}

#[test]
fn time_spent_suspended_does_not_count() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("time=10");
    cluster.act(&ADMIN, job, JobAction::Suspend).unwrap();
    cluster.wait_minutes(60);
    cluster.act(&ADMIN, job, JobAction::Resume).unwrap();
    cluster.wait_minutes(9);
    assert_eq!(cluster.state(job), "RUNNING");
    cluster.wait_minutes(1);
    assert_eq!(
        (
            cluster.state(job).as_str(),
            cluster.job(job).elapsed_seconds(cluster.now)
        ),
        ("TIMEOUT", 600)
    );
}

#[test]
fn a_job_waits_for_its_begin_time_and_gives_up_at_its_deadline() {
    let mut cluster = Bench::new(cluster(1));
    let (late, hurried) = (
        cluster.submit("begin=5"),
        cluster.submit("hold time=10 deadline=14"),
    );
    cluster.wait_minutes(4);
    assert_eq!(
        [cluster.state(late), cluster.state(hurried)],
        ["BeginTime", "JobHeldUser"]
    );
    cluster.wait_minutes(1);
    assert_eq!(
        [cluster.state(late), cluster.state(hurried)],
        ["RUNNING", "DEADLINE"]
    );
}

#[test]
fn each_attempt_has_its_own_line_in_history() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("");
    cluster
        .act(
            &ANN,
            job,
            JobAction::Requeue {
                hold: false,
                special_exit: false,
            },
        )
        .unwrap();
    cluster.exit(job, 1);
    cluster
        .act(
            &ANN,
            job,
            JobAction::Requeue {
                hold: false,
                special_exit: false,
            },
        )
        .unwrap();
    cluster.exit(job, 0);
    let phases: Vec<_> = cluster.history.values().map(|job| job.phase()).collect();
    assert_eq!(phases, [Phase::Requeued, Phase::Failed, Phase::Completed]);
}

#[test]
fn cancelling_a_job_that_is_being_requeued_ends_it() {
    let mut cluster = Bench::new(cluster(1));
    cluster.ends_at_once = false;
    let job = cluster.submit("");
    cluster
        .act(
            &ANN,
            job,
            JobAction::Requeue {
                hold: false,
                special_exit: false,
            },
        )
        .unwrap();
    cluster.act(&ANN, job, JobAction::Cancel).unwrap();
    cluster.exit(job, 0);
    assert_eq!(
        cluster.job(job).outcome().unwrap().ending,
        Ending::Cancelled { by: Some(ANN.uid) }
    );
}

#[test]
fn an_update_with_one_bad_key_changes_nothing() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("hold name=before");
    let changes = vec![
        JobChange::Name("after".into()),
        JobChange::Partitions(vec!["nowhere".into()]),
    ];
    assert!(cluster.act(&ANN, job, JobAction::update(changes)).is_err());
    assert_eq!(cluster.job(job).request.name, "before");
}

#[test]
fn updates_cannot_make_a_job_grow_without_end() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("hold");
    let mut add = |key: &str| {
        cluster.act(
            &ANN,
            job,
            JobAction::update([JobChange::Kept(key.into(), Some("x".repeat(3 << 20)))]),
        )
    };
    assert_eq!(
        [add("extra"), add("extra"), add("wckey")],
        [Ok(()), Ok(()), Err(slalom_model::Fault::TOO_LONG)]
    );
}

#[test]
fn an_array_sends_one_mail_when_it_begins_and_one_when_it_is_over() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("array=1-3 mail=BEGIN,END,FAIL");
    [("1_2", 1), ("1_1", 0), ("1_3", 0)]
        .into_iter()
        .for_each(|(task, code)| cluster.exit(task, code));
    assert_eq!(
        cluster
            .mail
            .iter()
            .map(|mail| mail.event)
            .collect::<Vec<_>>(),
        [MailEvents::BEGIN, MailEvents::FAIL]
    );
}

#[test]
fn a_submission_is_known_by_its_key_until_it_is_both_old_and_far_behind() {
    let mut cluster = Bench::new(cluster(1));
    let submission = Submission {
        retry_key: RetryKey([7; 16]),
        ..job("")
    };
    let first = cluster.send(&ANN, submission.clone()).unwrap();
    cluster.exit(first, 0);
    cluster.wait_minutes(600);
    cluster.restart();
    cluster.submit("hold");
    assert_eq!(cluster.send(&ANN, submission.clone()), Ok(first));
    cluster.setup.policy.first_job_id = 2 * slalom_model::KEYED_IDS;
    cluster.scheduler.reconfigure(cluster.setup.clone());
    cluster.submit("hold");
    assert_ne!(cluster.send(&ANN, submission), Ok(first));
}

#[test]
fn a_requeued_job_has_its_failed_dependency_judged_anew() {
    let mut setup = cluster(1);
    setup.policy.kill_invalid_dependency = true;
    let mut cluster = Bench::new(setup);
    let (parent, child) = (cluster.submit(""), cluster.submit("after=afterok:1"));
    let requeue = |cluster: &mut Bench, job| {
        cluster
            .act(
                &ANN,
                job,
                JobAction::Requeue {
                    hold: false,
                    special_exit: false,
                },
            )
            .unwrap()
    };
    cluster.exit(parent, 1);
    requeue(&mut cluster, child);
    assert_eq!(cluster.state(child), "CANCELLED");
    requeue(&mut cluster, parent);
    requeue(&mut cluster, child);
    cluster.exit(parent, 0);
    assert_eq!(cluster.state(child), "RUNNING");
}

#[test]
fn a_job_that_has_started_counts_as_started_after_the_clock_is_set_back() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("");
    cluster.now = at_minute(-600);
    cluster.restart();
    cluster.connect_all();
    let child = cluster.submit("after=after:1");
    assert_eq!(cluster.state(child), "RUNNING");
}

#[test]
fn hurrying_a_requeued_job_succeeds_even_if_it_has_run_already() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("");
    let start_in = |cluster: &mut Bench, seconds| {
        let begin = JobChange::Begin(cluster.now.plus_seconds(seconds));
        cluster.act(&ANN, job, JobAction::update([begin])).is_ok()
    };
    assert!(!start_in(&mut cluster, 0));
    cluster
        .act(
            &ANN,
            job,
            JobAction::Requeue {
                hold: false,
                special_exit: false,
            },
        )
        .unwrap();
    assert_eq!(cluster.state(job), "RUNNING");
    assert!(start_in(&mut cluster, 0) && !start_in(&mut cluster, 60));
    cluster.exit(job, 0);
    assert!(start_in(&mut cluster, 0));
    assert_eq!(cluster.state(job), "COMPLETED");
}
