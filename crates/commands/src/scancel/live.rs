//! Looks up the jobs that scancel would act on, for `--interactive` and for ids beside filters.

use std::collections::HashMap;

use slalom_client::Client;
use slalom_console::Failure;
use slalom_model::{Job, JobFilter, JobId, JobRef, Shared};
use slalom_protocol::calls;

/// A job is *live* until it is completing or has ended.
#[derive(Default)]
pub struct Found {
    /// The live jobs that match the whole filter.
    pub jobs: Vec<Shared<Job>>,
    /// The filter's ids that name one of `jobs`.
    pub ids: Vec<JobRef>,
    /// The filter's ids that name no live job, whatever its other lists.
    pub gone: Vec<JobRef>,
}

pub fn find(client: &Client, filter: &JobFilter) -> Result<Found, Failure> {
    let mut query = filter.clone();
    if !filter.jobs.is_empty() {
        query = JobFilter {
            jobs: query.jobs,
            ..JobFilter::default()
        };
    }
    let listing = client
        .call(calls::jobs(query, false))
        .map_err(|refusal| Failure::refused("slurm_load_jobs", &refusal))?;
    let mut live = listing.jobs;
    live.retain(|job| job.outcome().is_none() || job.is_being_requeued());

    let mut by_id: HashMap<JobId, Vec<&Shared<Job>>> = HashMap::new();
    for job in &live {
        for id in [job.id, job.array_or_own_id(), job.leader()] {
            by_id.entry(id).or_default().push(job);
        }
    }
    let mut found = Found::default();
    for id in &filter.jobs {
        let candidates = by_id.get(&id.job).into_iter().flatten();
        let mut named = candidates.filter(|job| id.matches(job)).peekable();
        if named.peek().is_none() {
            found.gone.push(id.clone());
        } else if named.any(|job| filter.matches(job)) {
            found.ids.push(id.clone());
        }
    }
    live.retain(|job| filter.matches(job));
    found.jobs = live;
    Ok(found)
}
