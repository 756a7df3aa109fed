//! The clocks that stand still while a job is suspended.

use slalom_model::{JobAction, JobId, Phase, StepKey, StepSpec, TimeLimit};

use crate::bench::*;
use crate::preemption::tiered;

fn start_ten_minute_step(cluster: &mut Bench, job: JobId) -> StepKey {
    let spec = StepSpec {
        time_limit: Some(TimeLimit::Minutes(10)),
        ..StepSpec::default()
    };
    cluster.step(job, spec).unwrap().unwrap().key
}

fn suspend_for(cluster: &mut Bench, job: JobId, minutes: i64) {
    cluster.act(&ADMIN, job, JobAction::Suspend).unwrap();
    cluster.wait_minutes(minutes);
    cluster.act(&ADMIN, job, JobAction::Resume).unwrap();
}

#[track_caller]
fn assert_times_out_in(cluster: &mut Bench, step: StepKey, minutes: i64) {
    cluster.wait_seconds(minutes * 60 - 1);
    assert_eq!(cluster.steps[&step].phase(), Phase::Running);
    cluster.wait_seconds(1);
    assert_eq!(cluster.steps[&step].phase().name(), "TIMEOUT");
    assert_eq!(cluster.steps[&step].elapsed_seconds(cluster.now), 600);
}

#[test]
fn a_step_gets_back_the_suspensions_since_its_own_start() {
    let mut cluster = Bench::new(cluster(2));
    let job = cluster.submit("nodes=2");
    suspend_for(&mut cluster, job, 7);
    let step = start_ten_minute_step(&mut cluster, job);
    for _ in 0..2 {
        cluster.wait_minutes(3);
        suspend_for(&mut cluster, job, 60);
    }
    assert_times_out_in(&mut cluster, step, 4);
}

#[test]
fn a_steps_clock_stands_still_through_restarts() {
    for is_from_first_release in [false, true] {
        let mut cluster = Bench::new(cluster(1));
        let job = cluster.submit("");
        let step = start_ten_minute_step(&mut cluster, job);
        cluster.wait_minutes(4);
        cluster.act(&ADMIN, job, JobAction::Suspend).unwrap();
        if is_from_first_release {
            cluster.steps.get_mut(&step).unwrap().edit().suspended_since = None;
        }
        cluster.restart();
        cluster.connect_all();
        cluster.wait_minutes(60);
        cluster.act(&ADMIN, job, JobAction::Resume).unwrap();
        cluster.restart();
        cluster.connect_all();
        assert_times_out_in(&mut cluster, step, 6);
    }
}

#[test]
fn a_steps_clock_stands_still_while_its_job_is_preempted() {
    let mut cluster = Bench::new(tiered(1));
    let job = cluster.submit("partition=suspend cpus=8");
    let step = start_ten_minute_step(&mut cluster, job);
    cluster.wait_minutes(1);
    let urgent = cluster.submit("partition=urgent cpus=8");
    cluster.wait_minutes(60);
    cluster.exit(urgent, 0);
    assert_times_out_in(&mut cluster, step, 9);
}

#[test]
fn a_step_that_is_cancelled_while_suspended_has_not_run_meanwhile() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("");
    let step = start_ten_minute_step(&mut cluster, job);
    cluster.wait_minutes(1);
    cluster.act(&ADMIN, job, JobAction::Suspend).unwrap();
    cluster.wait_minutes(5);
    cluster.act(&ANN, job, JobAction::Cancel).unwrap();
    let step = &cluster.steps[&step];
    assert_eq!(
        (
            step.elapsed_seconds(cluster.now),
            step.seconds_suspended(cluster.now)
        ),
        (60, 300)
    );
}

#[test]
fn suspension_does_not_use_up_the_exemption_from_preemption() {
    let mut setup = tiered(1);
    setup.policy.preemption.exempt_seconds = 300;
    let mut cluster = Bench::new(setup);
    let job = cluster.submit("partition=cancel mem=15000");
    cluster.submit("partition=urgent mem=15000");
    suspend_for(&mut cluster, job, 60);
    cluster.wait_seconds(299);
    assert_eq!(cluster.state(job), "RUNNING");
    cluster.wait_seconds(1);
    assert_eq!(cluster.state(job), "PREEMPTED");
}

fn sleep_hours(laptop: &mut Bench, hours: i64) {
    laptop.now = laptop.now.plus_seconds(hours * 3600);
    laptop.scheduler.count_sleep(hours * 3600, laptop.now);
    laptop.scheduler.advance(laptop.now);
    laptop.conclude();
}

#[test]
fn a_machines_sleep_uses_up_neither_a_jobs_time_nor_a_steps() {
    let mut laptop = Bench::new(cluster(1));
    let job = laptop.submit("time=30");
    let step = start_ten_minute_step(&mut laptop, job);
    laptop.wait_minutes(5);
    sleep_hours(&mut laptop, 8);
    assert_eq!(laptop.job(job).elapsed_seconds(laptop.now), 300);
    laptop.wait_minutes(4);
    assert!(
        laptop
            .scheduler
            .view()
            .step(step)
            .is_some_and(|step| step.ending.is_none())
    );
    laptop.wait_minutes(2);
    assert!(
        laptop
            .scheduler
            .view()
            .step(step)
            .is_none_or(|step| step.ending.is_some())
    );
    assert_eq!(laptop.state(job), "RUNNING");
    laptop.wait_minutes(20);
    assert_eq!(laptop.state(job), "TIMEOUT");
}

#[test]
fn a_sleep_counts_once_for_a_job_that_was_suspended_anyway() {
    let mut laptop = Bench::new(cluster(1));
    let job = laptop.submit("time=30");
    laptop.act(&ADMIN, job, JobAction::Suspend).unwrap();
    sleep_hours(&mut laptop, 2);
    laptop.act(&ADMIN, job, JobAction::Resume).unwrap();
    assert_eq!(laptop.job(job).run().unwrap().suspended_seconds, 2 * 3600);
}
