//! The job that a step runs in, and what srun asks of it. The scheduler takes from the job whatever is left open.

use std::env::{var, var_os};

use slalom_client::Client;
use slalom_console::Failure;
use slalom_model::environment::{describes_a_job, job_variables};
use slalom_model::{
    Fault, Job, JobFilter, JobId, JobRef, JobState, Shared, Sharing, Signal, SignalRelay, StepSpec,
};
use slalom_options::{Given, Origin};
use slalom_protocol::calls;
use slalom_protocol::step::STEP_VARIABLE;

use super::options::Options;
use super::session::opening::PASSED_ON;

pub fn find(client: &Client, id: JobId) -> Result<Shared<Job>, Failure> {
    let unconfirmed = |refusal| {
        Failure::refused(
            format_args!("Unable to confirm allocation for job {id}"),
            &refusal,
        )
    };
    let stale = "if the job is over, unset SLURM_JOB_ID and srun makes one of its own";
    let listing = client
        .call(calls::jobs(
            JobFilter {
                jobs: vec![id.into()],
                ..JobFilter::default()
            },
            false,
        ))
        .map_err(unconfirmed)?;
    let job = listing
        .jobs
        .into_iter()
        .find(|job| job.id == id)
        .ok_or_else(|| unconfirmed(Fault::INVALID_JOB.because(stale)))?;
    match job.state {
        JobState::Running { .. } => Ok(job),
        JobState::Pending { .. } => Err(unconfirmed(Fault::JOB_PENDING.into())),
        JobState::Completing { .. } | JobState::Ended { .. } => {
            Err(Failure::error(format_args!("Slurm job {id} has expired")).hint(stale))
        }
    }
}

/// Drops the variables that merely repeat what the job or the surrounding step has, or that describe another job.
pub fn keep_changed(inherited: &mut Vec<Given>, job: &Job) {
    let own = job_variables(job, "");
    let is_another_jobs = var("SLURM_JOB_ID").is_ok_and(|id| id != job.id.to_string());
    inherited.retain(|given| {
        let Origin::Variable(name) = given.origin else {
            return true;
        };
        let value = var(name).ok();
        let in_step = match given.long {
            "job-name" => return false,
            "ntasks" => var("SLURM_STEP_NUM_TASKS").ok(),
            "nodes" => var("SLURM_STEP_NUM_NODES").ok(),
            _ => None,
        };
        let is_jobs = own
            .iter()
            .any(|(known, same)| known == name && Some(same) == value.as_ref());
        !(is_jobs || in_step == value || (is_another_jobs && describes_a_job(name.as_bytes())))
    });
}

/// The step of which srun is a process. Some tools delete the `SLURM_` variables that say so.
fn surrounding_step() -> Option<JobRef> {
    var(STEP_VARIABLE).ok()?.split(' ').next()?.parse().ok()
}

/// Lets the scheduler leave it to srun to signal the tasks, when srun gets the same signal.
fn signal_relay(options: &Options) -> Option<SignalRelay> {
    let surrounding = surrounding_step()?;
    let mut signals = PASSED_ON.map(Signal).to_vec();
    signals.retain(|signal| !options.ignored_signals.contains(signal));
    Some(SignalRelay {
        job: surrounding.job,
        step: surrounding.step?,
        signals,
    })
}

/// The numbered step of this job whose task ran srun.
fn parent_in(job: &Job) -> Option<u32> {
    let surrounding = surrounding_step()?;
    match surrounding.step {
        Some(slalom_model::StepId::Numbered(number)) if surrounding.job == job.id => Some(number),
        _ => None,
    }
}

pub fn step_within(job: &Job, options: &Options, name: String) -> Result<StepSpec, Failure> {
    let (request, resources) = (&options.request, &options.request.resources);
    if options.is_interactive {
        return Ok(StepSpec::interactive());
    }
    let allocated = job
        .allocation()
        .map_or(0, |allocation| allocation.nodes.len());
    if let Some(nodes) = resources
        .nodes
        .filter(|nodes| nodes.min as usize > allocated)
    {
        return Err(Failure::error(format_args!(
            "Only allocated {allocated} nodes asked for {}",
            nodes.min
        )));
    }
    if options.relative.is_some()
        && !(resources.required_nodes.is_empty() && resources.excluded_nodes.is_empty())
    {
        return Err(Failure::error(
            "-r,--relative not allowed with -w,--nodelist or -x,--exclude.",
        ));
    }
    if request.test_only {
        return Err(Failure::error("--test-only is not supported inside a job")
            .hint("it tries out a new job"));
    }
    let inherits_exact = StepSpec::inherits_exact(job, var_os("SLURM_CPUS_PER_TASK").is_some());
    Ok(StepSpec {
        name,
        resources: resources.clone(),
        relative: options.relative,
        exact: options.exact || inherits_exact || resources.sharing == Sharing::Exclusive,
        overlap: options.overlap,
        without_gres: request.without_gres,
        parent: parent_in(job),
        relay: signal_relay(options),
        time_limit: request.spec.time_limit,
        ..StepSpec::default()
    })
}
