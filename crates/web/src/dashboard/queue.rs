//! The queue, as rows that are small enough for a browser to hold 100,000 of. page/types.js names their fields.

use axum::response::Response;
use serde_json::{Value, json};
use slalom_model::{Job, JobFilter, Timestamp, gpus_in, hostlist};
use slalom_protocol::Listing;
use slalom_protocol::calls;
use slalom_render::job::{JobView, Scene};

use crate::http::job_events as events;
use crate::slurmrestd::{Answer, Authenticated, Problem, blocking};

const TASK_LIST_BYTES: usize = 64;

pub async fn list(Authenticated(client): Authenticated) -> Result<Response, Problem> {
    let Listing { jobs, about, .. } =
        blocking(move || Ok(client.call(calls::jobs(JobFilter::default(), false))?)).await?;
    let scene = Scene::new(about);
    let now = scene.clock.now.seconds();
    let rows = Answer::listing("rows", move |sink| {
        jobs.iter()
            .try_for_each(|job| sink(row(JobView::new(job, &scene))))
    });
    Ok(rows.with("now", now).respond(Value::Null).await)
}

pub async fn follow(Authenticated(client): Authenticated) -> Result<Response, Problem> {
    events::follow(
        client,
        |view| json!({"now": view.scene.clock.now.seconds(), "rows": [row(view)]}),
    )
    .await
}

pub fn row(view: JobView) -> Value {
    let (job, totals) = (view.job, view.totals());
    let label = match job.folded_tasks() {
        Some(tasks) => format!("{}_[{}]", job.family(), tasks.abridged(TASK_LIST_BYTES)),
        None => job.label(),
    };
    let reason = view.reason();
    let nodes = job
        .allocation()
        .map(|held| held.node_list())
        .or_else(|| job.planned_nodes().cloned());
    let moment = |at: Option<Timestamp>| at.map(Timestamp::seconds);
    json!([
        job.id.0,
        label,
        job.spec.name,
        job.owner.user,
        job.admitted.account.as_deref().unwrap_or_default(),
        view.partition(),
        job.phase().name(),
        if reason == "None" { "" } else { &reason },
        nodes.unwrap_or_default(),
        totals.cpus,
        totals.memory.0,
        gpus_in(&totals.gres),
        job.priority(),
        job.count(),
        job.submitted_at.seconds(),
        moment(view.start()),
        moment(view.end()),
        job.time_limit.seconds(),
        view.elapsed_seconds(),
        places(job),
    ])
}

/// Its CPUs on each node. A plan names only the nodes, so there they are spread evenly.
fn places(job: &Job) -> Vec<(String, u32)> {
    if let Some(held) = job.allocation() {
        return held
            .nodes
            .iter()
            .map(|share| (share.node.clone(), share.cpus.len()))
            .collect();
    }
    let nodes = job
        .planned_nodes()
        .and_then(|list| hostlist::expand(list).ok())
        .unwrap_or_default();
    let each = job.requested.cpus.div_ceil(nodes.len().max(1) as u32);
    nodes.into_iter().map(|node| (node, each)).collect()
}
