//! The routes that show, follow and change the jobs in the queue.

use axum::response::Response;
use serde_json::{Value, json};
use slalom_client::Client;
use slalom_model::{Fault, JobAction, JobFilter, JobRef};
use slalom_protocol::{Acted, Listing, calls};
use slalom_render::job::{JobView, narrow, one_named};
use slalom_render::job_json::{self, Machines, StepUse};
use slalom_render::json;

use super::nothing_to_change;
use crate::http::job_events::{self, unabridged_scene};
use crate::http::{ApiError, ReplyBody, blocking};
use crate::slurmrestd::fields::{Field, FieldType, field};
use crate::slurmrestd::job_description::to_update::{HoldChange, Update, update_from};
use crate::slurmrestd::router::RouteRequest;

pub const STATE_QUERY: &[Field] =
    &[field("job_id", FieldType::Text).help("Only these jobs, with commas between.")];

/// Parses a list of ids. It refuses an empty one, which as a filter would match every job.
pub fn parse_job_ids(text: &str) -> Result<Vec<JobRef>, ApiError> {
    let ids =
        JobRef::parse_list(text).map_err(|cause| Fault::INVALID_JOB.because(cause.to_string()))?;
    if ids.is_empty() {
        return Err(Fault::INVALID_JOB.because("no job is named").into());
    }
    Ok(ids)
}

pub fn filter_by_ids(ids: &[JobRef]) -> JobFilter {
    JobFilter {
        jobs: ids.to_vec(),
        ..JobFilter::default()
    }
}

/// The jobs with these ids, or else all.
fn fetch(client: &Client, ids: Option<&str>, with_steps: bool) -> Result<Listing, ApiError> {
    let ids = match ids {
        Some(text) => parse_job_ids(text)?,
        None => Vec::new(),
    };
    let mut listing = client.call(calls::jobs(filter_by_ids(&ids), with_steps))?;
    narrow(&mut listing.jobs, &ids);
    Ok(listing)
}

pub fn list(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let ids = request.path_parameter.as_deref();
    let with_steps = true;
    let Listing {
        jobs, steps, about, ..
    } = fetch(&request.client, ids, with_steps)?;
    if let Some(id) = ids
        && jobs.is_empty()
    {
        return Err(not_in_queue(id));
    }
    let machines = Machines::for_jobs(&request.client, jobs.iter().map(|job| &**job))?;
    let reply = ReplyBody::streamed_list("jobs", move |write_item| {
        let context = unabridged_scene(about);
        let step_use = StepUse::of(&steps);
        for job in &jobs {
            write_item(job_json::describe(
                JobView::new(job, &context),
                &machines,
                &step_use,
            ))?;
        }
        Ok(())
    });
    Ok(with_listing_times(reply))
}

fn not_in_queue(id: &str) -> ApiError {
    let cause = format!("there is no job {id} in the queue; /slurmdb has past ones");
    Fault::INVALID_JOB.because(cause).into()
}

/// What one job holds of each of its nodes.
pub fn resources(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let id = request.path_parameter.unwrap_or_default();
    let with_steps = false;
    let jobs = fetch(&request.client, Some(&id), with_steps)?.jobs;
    let job = one_named(&jobs, &id).ok_or_else(|| not_in_queue(&id))?;
    let shares = job_json::held_shares(job);
    if shares.is_empty() {
        return Err(Fault::JOB_NOT_RUNNING
            .because(format!("job {id} holds no nodes"))
            .into());
    }
    let machines = Machines::load(&request.client)?;
    let nodes = shares
        .iter()
        .map(|share| job_json::layout(share, &machines));
    Ok(ReplyBody::of("nodes", nodes.collect::<Value>()))
}

/// Adds the two times that follow a list of jobs.
pub fn with_listing_times(reply: ReplyBody) -> ReplyBody {
    reply
        .with("last_backfill", json::moment(None))
        .with_last_update()
}

pub fn list_states(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let ids = request.query["job_id"].as_str();
    let with_steps = false;
    let jobs = fetch(
        &request.client,
        ids.filter(|ids| !ids.is_empty()),
        with_steps,
    )?
    .jobs;
    Ok(ReplyBody::streamed_list("jobs", move |write_item| {
        for state in jobs.iter().flat_map(|job| job_json::task_states(job)) {
            write_item(state)?;
        }
        Ok(())
    }))
}

/// Each event has its job as `GET /job/ID` would show it, but for what its steps hold.
pub async fn events(client: Client) -> Result<Response, ApiError> {
    let machines_client = client.clone();
    let machines = blocking(move || Ok(Machines::load(&machines_client)?)).await?;
    job_events::respond(client, move |view| {
        job_json::describe(view, &machines, &StepUse::default())
    })
    .await
}

pub fn update(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let ids = parse_job_ids(request.path_parameter.as_deref().unwrap_or_default())?;
    let mut last_results = Vec::new();
    let mut messages = Vec::new();
    for action in actions_for(update_from(&request.body)?) {
        let call = calls::act(filter_by_ids(&ids), action);
        last_results = request.client.call(call)?;
        for result in &last_results {
            if let Some(refusal) = &result.refusal {
                return Err(refusal.clone().into());
            }
            messages.extend(result.messages.clone());
        }
    }
    if last_results.is_empty() {
        return Err(nothing_to_change());
    }
    Ok(update_reply(&last_results).with_warnings(messages))
}

/// A hold comes before the other changes and a release after them, so that the job cannot start
/// between the two.
fn actions_for(Update { patch, hold }: Update) -> Vec<JobAction> {
    let mut actions = Vec::new();
    if hold == HoldChange::Hold {
        actions.push(JobAction::Hold { as_user: false });
    }
    if !patch.is_empty() {
        actions.push(JobAction::Update(patch));
    }
    if hold == HoldChange::Release {
        actions.push(JobAction::Release);
    }
    actions
}

pub fn update_reply(results: &[Acted]) -> ReplyBody {
    let entry = |result: &Acted| {
        json!({
            "job_id": leading_job_id(result).unwrap_or(0),
            "step_id": result.job,
            "error": "",
            "error_code": 0,
            "why": "",
        })
    };
    ReplyBody::of("results", results.iter().map(entry).collect::<Value>())
}

/// The number with which a result's label begins: 12 for `12_3` or `12.batch`.
pub fn leading_job_id(result: &Acted) -> Option<u32> {
    let mut numbers = result.job.split(|letter: char| !letter.is_ascii_digit());
    numbers.next()?.parse().ok()
}
