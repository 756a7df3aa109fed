//! Site factors, exact end times, SPECIAL_EXIT and `scontrol top`.

use slalom_model::{Fault, JobAction, JobChange, Phase, TimeLimit};

use crate::bench::*;

fn update(change: JobChange) -> JobAction {
    JobAction::update([change])
}

#[test]
fn an_operators_site_factor_moves_a_job_ahead() {
    let mut cluster = Bench::new(cluster(1));
    let [running, first, second] = [(); 3].map(|()| cluster.submit("exclusive"));
    let raise = update(JobChange::SiteFactor(5));
    assert_eq!(
        cluster.act(&ANN, second, raise.clone()),
        Err(Fault::ACCESS_DENIED)
    );
    cluster.act(&ADMIN, second, raise).unwrap();
    cluster.exit(running, 0);
    assert_eq!(
        [cluster.state(first), cluster.state(second)],
        ["Resources", "RUNNING"]
    );
}

#[test]
fn an_end_time_holds_to_the_second_and_the_owner_cannot_undo_it() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("time=60");
    cluster
        .act(
            &ADMIN,
            job,
            update(JobChange::EndTime(at_minute(1).plus_seconds(5))),
        )
        .unwrap();
    let same_limit = update(JobChange::TimeLimit(TimeLimit::Minutes(2)));
    assert_eq!(
        cluster.act(&ANN, job, same_limit),
        Err(Fault::ACCESS_DENIED)
    );
    cluster.wait_seconds(64);
    assert_eq!(cluster.state(job), "RUNNING");
    cluster.wait_seconds(1);
    assert_eq!(cluster.state(job), "TIMEOUT");
}

#[test]
fn reset_accrue_time_leaves_the_eligible_time() {
    let mut cluster = Bench::new(cluster(1));
    let [_, job] = [(); 2].map(|()| cluster.submit("exclusive"));
    cluster.wait_minutes(10);
    cluster
        .act(&ANN, job, update(JobChange::ResetAccrueTime))
        .unwrap();
    cluster
        .act(
            &ANN,
            job,
            update(JobChange::TimeLimit(TimeLimit::Minutes(5))),
        )
        .unwrap();
    let job = cluster.job(job);
    assert_eq!(
        [job.eligible_at, job.accrues_since()],
        [Some(at_minute(0)), Some(at_minute(10))]
    );
}

#[test]
fn special_exit_lasts_until_the_job_is_released() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("");
    cluster
        .act(
            &ANN,
            job,
            JobAction::Requeue {
                hold: true,
                special_exit: true,
            },
        )
        .unwrap();
    cluster
        .act(&ANN, job, JobAction::Hold { as_user: false })
        .unwrap();
    cluster.restart();
    cluster.connect_all();
    assert_eq!(cluster.job(job).phase(), Phase::SpecialExit);
    cluster.act(&ANN, job, JobAction::Release).unwrap();
    assert_eq!(cluster.state(job), "RUNNING");
}

#[test]
fn with_enable_user_top_an_owner_reorders_their_jobs() {
    let mut setup = cluster(1);
    setup.policy.users_may_top = true;
    let mut cluster = Bench::new(setup);
    let [running, _, last] = [(); 3].map(|()| cluster.submit("exclusive"));
    assert_eq!(
        cluster.act(&BOB, last, JobAction::Top),
        Err(Fault::ACCESS_DENIED)
    );
    cluster.act(&ANN, last, JobAction::Top).unwrap();
    cluster.exit(running, 0);
    assert_eq!(cluster.state(last), "RUNNING");
}
