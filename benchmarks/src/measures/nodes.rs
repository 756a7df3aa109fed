//! What grows with the number of nodes.

use std::collections::BTreeSet;
use std::io::BufReader;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use slalom_model::{Bytes, Ending, StepSpec};
use slalom_protocol::{Reply, Request, RunStep, StepPart, frame, new_retry_key};

use crate::Options;
use crate::controller::{Controller, NODE_CPUS, explained};
use crate::figures::{note, report_time, timed};
use crate::fleet::{Ends, Fleet};
use crate::jobs::{on_nodes, sized, submit};

const CONNECT_TARGET: Duration = Duration::from_secs(30);
/// About what srun sends for its supervisors, most of which is the environment.
const INSTRUCTIONS_BYTES: usize = 2500;

pub fn connect(options: &Options) -> Result<()> {
    let nodes = options.nodes;
    let mut controller = Controller::start(options, options.nodes, "")?;
    let fleet = Fleet::new(&controller, Ends::AtOnce)?;
    let before = controller.memory_bytes()?;
    let watch = controller.stopwatch();
    fleet.connect(&controller)?;
    report_time(
        format!("{nodes} new nodes join and connect"),
        watch.began.elapsed(),
        CONNECT_TARGET,
    );
    let bytes_each = controller.memory_bytes()?.saturating_sub(before) / u64::from(nodes);
    note(format!(
        "{}; {} kB for each node",
        watch.cpu_times(),
        bytes_each / 1000
    ));

    fleet.kill(&mut controller)?;
    let ((), start) = timed(|| controller.start_again())?;
    let watch = controller.stopwatch();
    fleet.connect(&controller)?;
    report_time(
        "a restart, until all have connected again",
        start + watch.began.elapsed(),
        CONNECT_TARGET,
    );
    note(format!(
        "it answered after {start:.2?}; from then on, {}",
        watch.cpu_times()
    ));
    Ok(())
}

/// As `sbatch -N ALL` with a script that calls srun at once.
pub fn dispatch(options: &Options) -> Result<()> {
    let nodes = options.nodes;
    let controller = Controller::start(options, options.nodes, "")?;
    let fleet = Fleet::connected(&controller, Ends::WhenTold)?;
    let watch = controller.stopwatch();
    let job = submit(&controller, sized(0, on_nodes(nodes, NODE_CPUS), 60))?;
    let script = fleet.await_launches(1, options.limit)?.remove(0);
    let spec = StepSpec {
        name: "align".to_owned(),
        resources: on_nodes(nodes, NODE_CPUS),
        ..StepSpec::default()
    };
    let parts = vec![StepPart {
        job,
        spec,
        instructions: Bytes(vec![0; INSTRUCTIONS_BYTES]),
    }];
    let request = Request::RunStep(Box::new(RunStep {
        retry_key: new_retry_key(),
        parts,
    }));
    let replies = controller.client.open(request).map_err(explained)?;
    let tasks = fleet.await_launches(nodes, options.limit)?;
    let reached: BTreeSet<_> = tasks
        .iter()
        .filter(|task| task.step.attempt.job == job)
        .map(|task| task.node)
        .collect();
    ensure!(
        reached.len() == tasks.len(),
        "the step reached only {} nodes",
        reached.len()
    );
    let last = tasks
        .iter()
        .map(|task| task.at)
        .max()
        .context("nothing was launched")?;
    report_time(
        format!("from submission to a step on all {nodes} nodes"),
        last - watch.began,
        Duration::from_secs(1),
    );
    note(format!(
        "its script was launched after {:.2?}; {}",
        script.at - watch.began,
        watch.cpu_times()
    ));
    let sent = fleet.received_bytes() / 1_000_000;
    let peak = controller.peak_memory_bytes()? / 1_000_000;
    note(format!(
        "the nodes were sent {sent} MB, and the controller's memory peaked at {peak} MB"
    ));

    let watch = controller.stopwatch();
    for task in &tasks {
        fleet.end(task);
    }
    replies.set_read_timeout(Some(options.limit))?;
    let mut replies = BufReader::new(replies);
    let outcome = loop {
        ensure!(
            watch.began.elapsed() < options.limit,
            "{} of {nodes} ends were saved in time",
            fleet.saved_ends()
        );
        match frame::read(&mut replies, frame::NO_LIMIT)
            .context("the step's end was not reported")?
        {
            Reply::Step { step, .. } if step.outcome.is_some() => break step.outcome.clone(),
            Reply::Refused(refusal) => return Err(explained(refusal)),
            _ => {}
        }
    };
    ensure!(
        outcome
            .as_ref()
            .is_some_and(|end| end.ending == Ending::Completed),
        "the step ended as {outcome:?}"
    );
    note(format!(
        "the step's end on all nodes reached srun in {:.2?}; {}",
        watch.began.elapsed(),
        watch.cpu_times()
    ));
    Ok(())
}
