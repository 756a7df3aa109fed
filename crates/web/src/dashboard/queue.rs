//! The queue, as rows that are small enough for a browser to hold 100,000 of them.
//!
//! A row is an array rather than an object. `page/types.js` names its items, in the same order.

use axum::response::Response;
use serde_json::{Value, json};
use slalom_model::{Job, JobFilter, Timestamp, gpus_in, hostlist};
use slalom_protocol::{Listing, calls};
use slalom_render::job::{JobView, ListingContext};

use crate::http::{ApiError, Authenticated, ReplyBody, blocking, job_events};

/// A longer list of array tasks is abridged in a row's label.
const MAX_TASK_LIST_BYTES: usize = 64;

pub async fn list(Authenticated(client): Authenticated) -> Result<Response, ApiError> {
    let fetch = move || Ok(client.call(calls::jobs(JobFilter::default(), false))?);
    let Listing { jobs, about, .. } = blocking(fetch).await?;
    let context = ListingContext::new(about);
    let now = context.clock.now.seconds();
    let reply = ReplyBody::streamed_list("rows", move |write_item| {
        for job in &jobs {
            write_item(row(JobView::new(job, &context)))?;
        }
        Ok(())
    });
    let no_meta = Value::Null;
    Ok(reply.with("now", now).respond(no_meta).await)
}

/// Each event is like a listing with one row.
pub async fn events(Authenticated(client): Authenticated) -> Result<Response, ApiError> {
    let describe = |view: JobView| {
        let now = view.context.clock.now.seconds();
        json!({"now": now, "rows": [row(view)]})
    };
    job_events::respond(client, describe).await
}

pub fn row(view: JobView) -> Value {
    let job = view.job;
    let totals = view.totals();
    let reason = view.reason();
    let reason = if reason == "None" { "" } else { &reason };
    let node_list = match job.allocation() {
        Some(allocation) => allocation.node_list(),
        None => job.planned_nodes().cloned().unwrap_or_default(),
    };
    json!([
        job.id.0,
        label(job),
        job.request.name,
        job.owner.user,
        job.admitted.account.as_deref().unwrap_or_default(),
        view.partition(),
        job.phase().name(),
        reason,
        node_list,
        totals.cpus,
        totals.memory.0,
        gpus_in(&totals.gres),
        job.priority(),
        job.count(),
        job.submitted_at.seconds(),
        view.start().map(Timestamp::seconds),
        view.end().map(Timestamp::seconds),
        job.time_limit.seconds(),
        view.elapsed_seconds(),
        cpus_by_node(job),
    ])
}

/// The id as squeue shows it.
fn label(job: &Job) -> String {
    match job.folded_tasks() {
        Some(tasks) => format!(
            "{}_[{}]",
            job.array_or_own_id(),
            tasks.abridged(MAX_TASK_LIST_BYTES)
        ),
        None => job.label(),
    }
}

/// The job's CPUs on each node. A plan names only the nodes, so there they are spread evenly.
fn cpus_by_node(job: &Job) -> Vec<(String, u32)> {
    if let Some(allocation) = job.allocation() {
        return allocation
            .nodes
            .iter()
            .map(|share| (share.node.clone(), share.cpus.len()))
            .collect();
    }
    let nodes = job
        .planned_nodes()
        .and_then(|list| hostlist::expand(list).ok())
        .unwrap_or_default();
    let per_node = job.admitted.totals.cpus.div_ceil(nodes.len().max(1) as u32);
    nodes.into_iter().map(|node| (node, per_node)).collect()
}
