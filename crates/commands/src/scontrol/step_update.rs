//! `scontrol update StepId=JOB[.STEP] TimeLimit=TIME`.

use slalom_client::connect;
use slalom_console::Failure;
use slalom_model::{Fault, JobAction, JobFilter, JobRef, Refusal, TimeLimit};
use slalom_protocol::calls;

use super::assignment::Assignment;
use super::jobs::send_action;

pub fn update(id: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    let name: JobRef = id.parse().map_err(|cause| {
        Failure::bare(format_args!("Invalid StepID parameter: StepId={id}"))
            .then("Request aborted")
            .hint(cause)
    })?;
    let mut limit = TimeLimit::Unlimited;
    for assignment in assignments {
        if !assignment.is("TimeLimit", 2) {
            return Err(assignment.unsupported("a step has only its TimeLimit to change"));
        }
        limit = new_limit(&name, assignment.value)?;
    }
    for result in send_action(JobFilter::of(name), JobAction::LimitSteps(limit))? {
        if let Some(refusal) = &result.refusal {
            return Err(refused(refusal));
        }
    }
    Ok(0)
}

fn refused(refusal: &Refusal) -> Failure {
    Failure::refused_bare("slurm_update error", refusal)
}

/// With a sign, the time is added to the step's present limit or taken from it.
fn new_limit(name: &JobRef, text: &str) -> Result<TimeLimit, Failure> {
    let invalid = || Failure::error("Invalid TimeLimit value");
    let Some(amount) = text.strip_prefix(['+', '-']) else {
        return text.parse().map_err(|cause| invalid().hint(cause));
    };
    let change = match amount.parse().map_err(|cause| invalid().hint(cause))? {
        TimeLimit::Minutes(minutes) => minutes,
        _ => return Err(invalid().hint("after a sign comes a time above 0")),
    };
    let TimeLimit::Minutes(present) = present_limit(name)? else {
        return Err(invalid().hint("the step has no limit to add to or take from"));
    };
    if text.starts_with('+') {
        return Ok(TimeLimit::Minutes(present.saturating_add(change)));
    }
    if change >= present {
        return Err(Failure::error(format_args!(
            "TimeLimit decrement larger than current time limit ({change} > {present})"
        )));
    }
    Ok(TimeLimit::Minutes(present - change))
}

fn present_limit(name: &JobRef) -> Result<TimeLimit, Failure> {
    let job = JobRef {
        step: None,
        ..name.clone()
    };
    let listing = connect::client()?
        .call(calls::jobs(JobFilter::of(job), true))
        .map_err(|refusal| refused(&refusal))?;
    let step = listing
        .steps
        .iter()
        .find(|step| name.step == Some(step.key.step));
    let Some(spec) = step.and_then(|step| step.spec.as_ref()) else {
        let cause = "a time with a sign is for one running step, named as JOB.STEP";
        return Err(refused(&Fault::INVALID_JOB.because(cause)));
    };
    Ok(spec.time_limit.unwrap_or_default())
}
