//! The server-sent stream of jobs. It reads from the controller only as fast as its caller reads from it.

use std::convert::Infallible;
use std::sync::Arc;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use slalom_client::Client;
use slalom_model::{Fault, Job, Refusal};
use slalom_protocol::{About, Reply, Request, frame};
use slalom_render::job::JobView;
use slalom_render::job_json::{self, Machines};
use slalom_transport::async_frame;
use tokio::net::UnixStream;

use crate::http::error::Problem;
use crate::slurmrestd::router::blocking;

/// Each job as `GET /job/ID` would show it.
pub async fn of_jobs(client: Client) -> Result<Response, Problem> {
    let asker = client.clone();
    let machines = blocking(move || Ok(Machines::load(&asker)?)).await?;
    follow(client, move |view| job_json::describe(view, &machines)).await
}

/// `ready` once no later change can be missed, a `job` for each change, and a last event that says why it ends:
/// `overflow` if the caller fell too far behind, or else `end`.
pub async fn follow(
    client: Client,
    describe: impl Fn(JobView) -> Value + Send + Sync + 'static,
) -> Result<Response, Problem> {
    let socket = blocking(move || Ok(client.open(Request::JobEvents)?)).await?;
    let socket = socket
        .set_nonblocking(true)
        .and_then(|()| UnixStream::from_std(socket));
    let mut socket = socket.map_err(|error| Fault::UNREACHABLE.because(error.to_string()))?;
    let Reply::Jobs(listing) = receive(&mut socket).await? else {
        return Err(slalom_protocol::unexpected_reply().into());
    };
    let shared = Arc::new((listing.about, describe));
    let batches = stream::unfold(Some(socket), move |socket| {
        let shared = shared.clone();
        async move {
            let mut socket = socket?;
            let last = match receive(&mut socket).await {
                Ok(Reply::ChangedJobs(jobs)) => {
                    let events = blocking(move || {
                        Ok(described(
                            jobs.iter().map(|job| &**job),
                            &shared.0,
                            &shared.1,
                        ))
                    });
                    return Some((events.await.ok()?, Some(socket)));
                }
                Ok(_) => event(
                    "overflow",
                    &json!({"description": "changes were missed; connect again, then list"}),
                ),
                Err(refusal) => event("end", &Problem::from(refusal).entry()),
            };
            Some((vec![last], None))
        }
    });
    let events = stream::iter([event("ready", &json!({}))]).chain(batches.flat_map(stream::iter));
    Ok(Sse::new(events.map(Ok::<_, Infallible>))
        .keep_alive(KeepAlive::default())
        .into_response())
}

async fn receive(socket: &mut UnixStream) -> Result<Reply, Refusal> {
    match async_frame::receive(socket, frame::NO_LIMIT).await {
        Ok(Reply::Refused(refusal)) => Err(refusal),
        reply => reply.map_err(|error| {
            Fault::UNREACHABLE.because(format!("the controller has gone ({error})"))
        }),
    }
}

fn described<'a>(
    jobs: impl Iterator<Item = &'a Job>,
    about: &About,
    describe: &impl Fn(JobView) -> Value,
) -> Vec<Event> {
    let scene = crate::slurmrestd::handlers::jobs::scene(about.clone());
    jobs.map(|job| event("job", &describe(JobView::new(job, &scene))))
        .collect()
}

fn event(name: &str, data: &Value) -> Event {
    Event::default().event(name).data(data.to_string())
}
