//! Finds one job or array by its id, in the queue or in the history.

use std::ffi::OsString;

use slalom_client::Client;
use slalom_console::Failure;
use slalom_model::{Fault, HistoryFilter, JobFilter, JobRef};
use slalom_protocol::Listing;

use super::selection::arrange;

/// The only operand of a command that is about one job.
pub fn operand(operands: &[OsString]) -> Result<JobRef, Failure> {
    let [text] = operands else {
        return Err(Failure::error("name one job").hint("`squeue --me` and `sacct -X` list yours"));
    };
    let text = text.to_string_lossy();
    let name: JobRef = text
        .parse()
        .map_err(|cause| Failure::error(format_args!("Invalid job id {text}")).hint(cause))?;
    if name.step.is_some() {
        let failure = Failure::error(format_args!("{name} is a step"));
        return Err(failure.hint("name its job, without the dot"));
    }
    Ok(name)
}

/// The last attempt of each job that `name` means, with an array's tasks in order. It fails if
/// there is none.
pub fn find(client: &Client, name: &JobRef, with_steps: bool) -> Result<Listing, Failure> {
    let filter = HistoryFilter {
        jobs: JobFilter::of(name.clone()),
        with_steps,
        ..HistoryFilter::default()
    };
    let mut listing = client.history(filter)?;
    if listing.jobs.is_empty() {
        let unknown = Failure::error(format_args!("{}: {name}", Fault::INVALID_JOB));
        return Err(unknown.hint("no such job is in the queue or in the history"));
    }
    arrange(&mut listing.jobs, std::slice::from_ref(name));
    Ok(listing)
}
