//! What a long queue costs.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use slalom_model::{JobAction, JobFilter};
use slalom_protocol::calls;

use crate::Options;
use crate::controller::Controller;
use crate::figures::{Samples, note, report_figure, report_time, timed};
use crate::fleet::{Ends, Fleet};
use crate::jobs::{occupy, small, submit, submit_all};

/// The jobs wait for nodes, and are not held, so the scheduler has them all in its queue.
const BUSY_NODES: u32 = 10;
const PROBES: u32 = 300;

/// One submission and one `squeue -j` at a time. Each job is then cancelled, so the queue keeps its
/// length.
fn probe(controller: &Controller, count: u32) -> Result<[Samples; 2]> {
    let mut submissions = Vec::new();
    let mut lookups = Vec::new();
    let began = Instant::now();
    for job in (0..count)
        .map(small)
        .take_while(|_| began.elapsed() < controller.limit)
    {
        let (id, submission) = timed(|| submit(controller, job))?;
        let (listing, lookup) = timed(|| controller.call(calls::jobs(JobFilter::of(id), false)))?;
        ensure!(
            matches!(&listing.jobs[..], [job] if job.id == id && job.is_pending()),
            "job {id} is not pending"
        );
        controller.call(calls::act(JobFilter::of(id), JobAction::Cancel))?;
        submissions.push(submission);
        lookups.push(lookup);
    }
    Ok([Samples::of(submissions)?, Samples::of(lookups)?])
}

pub fn queue(options: &Options) -> Result<()> {
    let mut controller = Controller::start(options, BUSY_NODES, "")?;
    let at_start = controller.memory_bytes()?;
    let fleet = Fleet::connected(&controller, Ends::WhenTold)?;
    occupy(&controller, &fleet)?;
    let probes = PROBES.min(options.jobs / 10);
    let on_empty = probe(&controller, probes)?;

    let watch = controller.stopwatch();
    let jobs = submit_all(&controller, 0..options.jobs, small)?;
    note(format!(
        "{:.0} submissions a second; {}",
        f64::from(jobs) / watch.began.elapsed().as_secs_f64(),
        watch.cpu_times()
    ));
    let report_memory = |controller: &Controller, what: String| {
        let bytes = controller.memory_bytes()?.saturating_sub(at_start) / u64::from(jobs);
        report_figure(what, format!("{bytes} B"), "1000 B", bytes < 1000);
        controller.check_pending(jobs)
    };
    report_memory(
        &controller,
        format!("memory for each of {jobs} pending jobs"),
    )?;

    for ((what, empty), full) in ["submission", "squeue -j"]
        .iter()
        .zip(on_empty)
        .zip(probe(&controller, probes)?)
    {
        let ratio = full.percentile(50).div_duration_f64(empty.percentile(50));
        report_figure(
            format!("{what}, against an empty queue"),
            format!("{ratio:.2}x"),
            "2x",
            ratio <= 2.0,
        );
        note(format!("empty, {empty}"));
        note(format!("full, {full}"));
    }

    fleet.kill(&mut controller)?;
    let ((), took) = timed(|| controller.start_again())?;
    report_time("a restart, until it answers", took, Duration::from_secs(10));
    report_memory(&controller, "memory for each after the restart".to_owned())
}
