//! The jobs that users submit. Each is a function of its number, so every run has the same ones.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use anyhow::Result;
use slalom_model::{
    Batch, Context, JobId, JobKind, JobOptions, JobRequest, NodeRange, Resources, Submission,
    TimeLimit,
};
use slalom_protocol::calls;
use slalom_protocol::{Submit, new_retry_key};

use crate::controller::{Controller, NODE_CPUS};
use crate::figures::note;
use crate::fleet::{Fleet, Launched};

pub const USERS: u32 = 50;
const FIRST_UID: u32 = 70_000;
/// As many as the controller serves at once for one caller.
const SUBMITTERS: usize = 32;

/// Jobs go to the users in rotation. Those need not exist, since the controller knows an unknown
/// one by number.
pub fn owner_of(number: u32) -> u32 {
    FIRST_UID + number % USERS
}

/// A batch job for one CPU, with a name and arguments of its own, and an environment of 2 kB.
pub fn small(number: u32) -> Submit {
    let uid = owner_of(number);
    let sample = format!("sample-{number}");
    let folder = format!("/home/{uid}/projects/genomes");
    let request = JobRequest {
        name: format!("align-{number}"),
        kind: JobKind::Batch(Batch {
            arguments: vec![sample.as_str().into()],
            ..Batch::default()
        }),
        options: JobOptions {
            time_limit: Some(TimeLimit::Minutes(60)),
            ..JobOptions::default()
        }
        .into(),
        work_dir: folder.as_str().into(),
        submit_dir: folder.as_str().into(),
        submit_line: format!("sbatch -J align-{number} align.sh {sample}").into(),
        command: Some(format!("{folder}/align.sh").into()),
        ..JobRequest::default()
    };
    let environment = vec![
        format!("PATH={}", "/opt/software/tool/bin:".repeat(85)).into(),
        format!("PWD={folder}").into(),
    ];
    Submit {
        submission: Submission {
            retry_key: new_retry_key(),
            request,
            ..Submission::default()
        },
        script: "#!/bin/sh\nexec align \"$1\"\n".into(),
        context: Context {
            environment,
            umask: 0o022,
            ..Context::default()
        },
        uid: Some(uid),
        gid: Some(uid),
        ..Submit::default()
    }
}

pub fn on_nodes(count: u32, cpus_on_each: u32) -> Resources {
    let nodes = Some(NodeRange {
        min: count,
        max: count,
    });
    Resources {
        nodes,
        tasks_per_node: Some(1),
        cpus_per_task: Some(cpus_on_each),
        ..Resources::default()
    }
}

pub fn sized(number: u32, resources: Resources, minutes: u32) -> Submit {
    let mut submit = small(number);
    let options = submit.submission.request.options.edit();
    options.resources = resources.into();
    options.time_limit = Some(TimeLimit::Minutes(minutes));
    submit
}

/// Nine in ten want some or all of one node, and the others 2 to 64 whole nodes. Limits are from 5
/// minutes to a day.
pub fn mixed(number: u32, cluster_nodes: u32) -> Submit {
    let mut random = fastrand::Rng::with_seed(number.into());
    let resources = match random.u32(..10) {
        0 => on_nodes((2 << random.u32(..6)).min(cluster_nodes / 2), NODE_CPUS),
        _ => on_nodes(1, [1, 2, NODE_CPUS][random.usize(..3)]),
    };
    sized(
        number,
        resources,
        [5, 15, 60, 240, 720, 1440][random.usize(..6)],
    )
}

pub fn submit(controller: &Controller, job: Submit) -> Result<JobId> {
    let (job, _) = controller.call(calls::submit(job))?;
    Ok(job.id)
}

/// Has each of the submitters do `work`.
pub fn in_parallel(work: impl Fn() -> Result<()> + Sync) -> Result<()> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..SUBMITTERS).map(|_| scope.spawn(&work)).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().expect("no submitter panics"))
    })
}

/// Submits each job in a request of its own. It gives how many were accepted within the limit.
pub fn submit_all(
    controller: &Controller,
    numbers: Range<u32>,
    job: impl Fn(u32) -> Submit + Sync,
) -> Result<u32> {
    let next = AtomicU32::new(numbers.start);
    let began = Instant::now();
    in_parallel(|| {
        while began.elapsed() < controller.limit {
            let number = next.fetch_add(1, Relaxed);
            if number >= numbers.end {
                break;
            }
            submit(controller, job(number))?;
        }
        Ok(())
    })?;
    let accepted = next.into_inner().min(numbers.end) - numbers.start;
    if accepted < numbers.end - numbers.start {
        note(format!(
            "STOPPED at the limit, with {accepted} of {} jobs submitted",
            numbers.len()
        ));
    }
    Ok(accepted)
}

/// Gives each node one job that takes all of it, with a limit of 2 to 24 hours.
pub fn occupy(controller: &Controller, fleet: &Fleet) -> Result<Vec<Launched>> {
    let minutes = |number: u32| fastrand::Rng::with_seed(number.into()).u32(120..=1440);
    submit_all(controller, 0..controller.nodes, |number| {
        sized(number, on_nodes(1, NODE_CPUS), minutes(number))
    })?;
    fleet.await_launches(controller.nodes, controller.limit)
}
