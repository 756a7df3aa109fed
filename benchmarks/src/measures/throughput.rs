//! Jobs that end as soon as they start, so that the controller is all that they wait for.

use std::time::Duration;

use anyhow::{Result, ensure};
use slalom_model::{HistoryFilter, Job, Shared};

use crate::Options;
use crate::controller::Controller;
use crate::figures::{await_all, note, report_figure, wait_for_count};
use crate::fleet::{Ends, Fleet};
use crate::jobs::{small, submit, submit_all};

/// How long the controller knows a submission's retry key, whatever MinJobAge says.
const RETRY_KEY_LIFETIME: Duration = Duration::from_secs(70);
const ROUNDS: usize = 10;

/// What the controller held at the end of one round.
#[derive(Clone, Copy)]
struct Round {
    at: Duration,
    megabytes: f64,
    descriptors: usize,
}

/// Kills the controller, and looks in its store for every job whose end it had acknowledged.
fn check_saved(controller: &mut Controller, fleet: &Fleet) -> Result<()> {
    fleet.kill(controller)?;
    let acknowledged = fleet.saved_ends();
    let mut saved = 0;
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

/// Times how fast a full queue empties. `fill` submits the jobs, and says how many.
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
    let done = wait_for_count(options.limit, jobs, || fleet.saved_ends());
    let rate = f64::from(done) / watch.began.elapsed().as_secs_f64();
    report_figure(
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
    let watch = controller.stopwatch();
    let mut jobs = 0;
    let mut rounds = Vec::new();
    while rounds.len() < ROUNDS && watch.began.elapsed() < options.limit {
        jobs += submit_all(
            &controller,
            jobs..jobs + options.jobs / ROUNDS as u32,
            small,
        )?;
        await_all(options.limit, jobs, "jobs were completed", || {
            fleet.saved_ends()
        })?;
        let at = watch.began.elapsed();
        let megabytes = controller.memory_bytes()? as f64 / 1e6;
        let descriptors = controller.descriptors()?;
        note(format!(
            "{jobs} jobs after {at:.1?}: {megabytes:.0} MB, {descriptors} descriptors"
        ));
        rounds.push(Round {
            at,
            megabytes,
            descriptors,
        });
    }
    if rounds.len() < ROUNDS {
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
    let middle = rounds[rounds.len() / 2 - 1];
    let last = rounds[rounds.len() - 1];
    for (what, growth) in [
        ("memory", last.megabytes / middle.megabytes),
        (
            "descriptors",
            last.descriptors as f64 / middle.descriptors as f64,
        ),
    ] {
        report_figure(
            format!("{what} after {jobs} jobs, against half way"),
            format!("{growth:.2}x"),
            "1.1x",
            growth <= 1.1,
        );
    }
    if middle.at < RETRY_KEY_LIFETIME {
        note(format!(
            "memory had yet to level off half way, since retry keys are kept for {RETRY_KEY_LIFETIME:?}"
        ));
    }
    check_saved(&mut controller, &fleet)
}
