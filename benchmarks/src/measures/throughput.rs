//! Jobs that end as soon as they start, so that the controller is all that they wait for.

use std::time::Duration;

use anyhow::{Result, ensure};
use slalom_model::{HistoryFilter, Job, Shared};

use crate::Options;
use crate::controller::Controller;
use crate::figures::{await_all, count_up, judge, note};
use crate::fleet::{Ends, Fleet};
use crate::jobs::{small, submit, submit_all};

/// How long the controller knows a submission's retry key, whatever MinJobAge says.
const KEPT_FOR: Duration = Duration::from_secs(70);

/// Kills the controller, and looks in its store for every job whose end it had acknowledged.
fn check_saved(controller: &mut Controller, fleet: &Fleet) -> Result<()> {
    fleet.kill(controller)?;
    let (acknowledged, mut saved) = (fleet.saved_ends(), 0);
    let count = |job: Shared<Job>| saved += u32::from(job.succeeded());
    controller
        .open_store()?
        .reader
        .each_finished(HistoryFilter::default(), count)?;
    ensure!(
        saved >= acknowledged,
        "{acknowledged} ends were acknowledged, and the store has {saved}"
    );
    Ok(())
}

/// The queue is filled first, by a `fill` that says with how many jobs.
fn drain(
    options: &Options,
    what: &str,
    fill: impl FnOnce(&Controller) -> Result<u32>,
) -> Result<()> {
    let mut controller = Controller::start(options, options.nodes / 10, "")?;
    let fleet = Fleet::connected(&controller, Ends::AtOnce)?;
    controller.set_partition("DOWN")?;
    let jobs = fill(&controller)?;
    ensure!(
        fleet.saved_ends() == 0,
        "jobs ran in a partition that was down"
    );
    let watch = controller.stopwatch();
    controller.set_partition("UP")?;
    let done = count_up(options.limit, jobs, || fleet.saved_ends());
    let rate = f64::from(done) / watch.began.elapsed().as_secs_f64();
    judge(
        format!("{done} {what} started and completed"),
        format!("{rate:.0}/s"),
        "10000/s",
        rate >= 10_000.0,
    );
    note(format!(
        "on {} nodes; {}",
        controller.nodes,
        watch.cpu_times()
    ));
    check_saved(&mut controller, &fleet)?;
    ensure!(
        done == jobs,
        "{done} of {jobs} were completed within {:?}",
        options.limit
    );
    Ok(())
}

pub fn throughput(options: &Options) -> Result<()> {
    let jobs = options.jobs / 5;
    drain(options, "separate jobs", |controller| {
        submit_all(controller, 0..jobs, small)
    })?;
    drain(options, "array tasks", |controller| {
        let mut array = small(0);
        array.submission.array = Some(format!("1-{jobs}").parse()?);
        submit(controller, array).map(|_| jobs)
    })
}

/// The jobs are submitted and run in ten rounds, and the last is compared with the middle one.
pub fn flat(options: &Options) -> Result<()> {
    let mut controller = Controller::start(options, options.nodes / 10, "MinJobAge=2")?;
    let fleet = Fleet::connected(&controller, Ends::AtOnce)?;
    let (watch, mut jobs, mut rounds) = (controller.stopwatch(), 0, Vec::new());
    while rounds.len() < 10 && watch.began.elapsed() < options.limit {
        jobs += submit_all(&controller, jobs..jobs + options.jobs / 10, small)?;
        await_all(options.limit, jobs, "jobs were completed", || {
            fleet.saved_ends()
        })?;
        let (at, megabytes) = (
            watch.began.elapsed(),
            controller.memory_bytes()? as f64 / 1e6,
        );
        let descriptors = controller.descriptors()?;
        note(format!(
            "{jobs} jobs after {at:.1?}: {megabytes:.0} MB, {descriptors} descriptors"
        ));
        rounds.push((at, megabytes, descriptors as f64));
    }
    if rounds.len() < 10 {
        note(format!(
            "STOPPED at the limit, with {jobs} of {} jobs run",
            options.jobs
        ));
    }
    let rate = f64::from(jobs) / watch.began.elapsed().as_secs_f64();
    note(format!(
        "{rate:.0} jobs a second were submitted, started and completed; {}",
        watch.cpu_times()
    ));
    ensure!(rounds.len() > 1, "one round shows no trend");
    let (middle, last) = (rounds[rounds.len() / 2 - 1], rounds[rounds.len() - 1]);
    for (what, growth) in [
        ("memory", last.1 / middle.1),
        ("descriptors", last.2 / middle.2),
    ] {
        judge(
            format!("{what} after {jobs} jobs, against half way"),
            format!("{growth:.2}x"),
            "1.1x",
            growth <= 1.1,
        );
    }
    if middle.0 < KEPT_FOR {
        note(format!(
            "memory had yet to level off half way, since retry keys are kept for {KEPT_FOR:?}"
        ));
    }
    check_saved(&mut controller, &fleet)
}
