//! One job or array by its id, whether it is in the queue or long gone.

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
    match name.step {
        Some(_) => {
            Err(Failure::error(format_args!("{name} is a step"))
                .hint("name its job, without the dot"))
        }
        None => Ok(name),
    }
}

/// The last attempt of each job that `name` means, with an array's tasks in order. It is never empty.
pub fn find(client: &Client, name: &JobRef, with_steps: bool) -> Result<Listing, Failure> {
    let question = HistoryFilter {
        jobs: JobFilter::of(name.clone()),
        with_steps,
        ..HistoryFilter::default()
    };
    let mut listing = client.history(question)?;
    if listing.jobs.is_empty() {
        let unknown = Failure::error(format_args!("{}: {name}", Fault::INVALID_JOB));
        return Err(unknown.hint("no such job is in the queue or in the history"));
    }
    arrange(&mut listing.jobs, std::slice::from_ref(name));
    Ok(listing)
}
