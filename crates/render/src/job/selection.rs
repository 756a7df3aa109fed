//! Matches the records of a listing with the jobs and tasks that the user named.

use std::collections::HashMap;

use slalom_client::Client;
use slalom_model::{ArrayTasks, Job, JobFilter, JobId, JobRef, Phase, Refusal, Shared, TaskSet};
use slalom_protocol::calls;

/// Whether an id that matched nothing is no job at all, rather than a missing task of an array that
/// is there.
pub fn is_unheard_of(client: &Client, unmatched: &JobRef) -> Result<bool, Refusal> {
    if unmatched.tasks.is_none() {
        return Ok(true);
    }
    // No job is ever revoked, so the answer holds no records.
    let whole_array = JobFilter {
        phases: vec![Phase::Revoked],
        ..JobFilter::of(unmatched.job)
    };
    let listing = client.call(calls::jobs(whole_array, false))?;
    Ok(!listing.unknown.is_empty())
}

/// The controller sends a record of folded tasks whole. This leaves in it only the tasks that were
/// asked for.
pub fn narrow(jobs: &mut [Shared<Job>], wanted: &[JobRef]) {
    let mut by_array: HashMap<JobId, Vec<&JobRef>> = HashMap::new();
    for name in wanted {
        by_array.entry(name.job).or_default().push(name);
    }
    for job in jobs {
        if let Some(folded) = job.folded_tasks()
            && let Some(names) = by_array.get(&job.array_or_own_id())
            && let Some(tasks) = named_tasks(folded, names)
            && let Some(array) = &mut job.edit().array
        {
            array.tasks = match tasks.first() {
                Some(only) if tasks.len() == 1 => ArrayTasks::One(only),
                _ => ArrayTasks::Folded(tasks),
            };
        }
    }
}

/// Those of the folded tasks that any of the names has. `None` if one names the whole array.
fn named_tasks(folded: &TaskSet, names: &[&JobRef]) -> Option<TaskSet> {
    let mut unnamed = folded.clone();
    for name in names {
        unnamed = unnamed.difference(name.tasks.as_ref()?);
    }
    Some(folded.difference(&unnamed))
}

/// The one record that `id` names, among those that it matches. An array or a heterogeneous job has
/// the id of one of its own records.
pub fn one_named<'a>(matches: &'a [Shared<Job>], id: &str) -> Option<&'a Job> {
    match matches {
        [only] => Some(only),
        _ => matches
            .iter()
            .map(|job| &**job)
            .find(|job| job.id.to_string() == id),
    }
}
