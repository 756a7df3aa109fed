//! The changes to jobs, as server-sent events.
//!
//! | event | when |
//! |---|---|
//! | `ready` | first, once no later change can be missed |
//! | `job` | for each change |
//! | `overflow` | last, if the caller fell too far behind |
//! | `end` | last, for any other reason |
//!
//! It reads from the controller only as fast as the caller reads from it.

use std::convert::Infallible;
use std::sync::Arc;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use slalom_client::Client;
use slalom_model::{Fault, Job, Refusal, Shared};
use slalom_protocol::{About, Reply, Request, frame, unexpected_reply};
use slalom_render::job::{JobView, ListingContext};
use slalom_transport::async_frame;
use tokio::net::UnixStream;

use super::{ApiError, blocking};

/// Turns changed jobs into events.
struct Renderer {
    about: About,
    describe: Box<dyn Fn(JobView) -> Value + Send + Sync>,
}

/// A connection on which the controller sends the jobs that each commit has changed.
struct Subscription {
    socket: UnixStream,
    renderer: Arc<Renderer>,
}

/// How jobs are rendered for a program, which needs a list of array tasks whole.
pub fn unabridged_scene(about: About) -> ListingContext {
    ListingContext {
        task_list_bytes: usize::MAX,
        ..ListingContext::new(about)
    }
}

/// The stream of events. `describe` gives the data of a `job` event.
pub async fn respond(
    client: Client,
    describe: impl Fn(JobView) -> Value + Send + Sync + 'static,
) -> Result<Response, ApiError> {
    let mut socket = subscribe(client).await?;
    let Reply::Jobs(listing) = receive(&mut socket).await? else {
        return Err(unexpected_reply().into());
    };
    let renderer = Arc::new(Renderer {
        about: listing.about,
        describe: Box::new(describe),
    });
    let batches = stream::unfold(Some(Subscription { socket, renderer }), next_batch);
    let events = stream::iter([event("ready", &json!({}))])
        .chain(batches.flat_map(stream::iter))
        .map(Ok::<_, Infallible>);
    let response = Sse::new(events).keep_alive(KeepAlive::default());
    Ok(response.into_response())
}

async fn subscribe(client: Client) -> Result<UnixStream, ApiError> {
    let socket = blocking(move || Ok(client.open(Request::JobEvents)?)).await?;
    socket
        .set_nonblocking(true)
        .and_then(|()| UnixStream::from_std(socket))
        .map_err(|error| Fault::UNREACHABLE.because(error.to_string()).into())
}

/// One step of the stream: the next events, and the subscription unless they are the last.
async fn next_batch(
    subscription: Option<Subscription>,
) -> Option<(Vec<Event>, Option<Subscription>)> {
    let mut subscription = subscription?;
    let last_event = match receive(&mut subscription.socket).await {
        Ok(Reply::ChangedJobs(jobs)) => {
            let renderer = subscription.renderer.clone();
            let events = blocking(move || Ok(renderer.render(&jobs))).await.ok()?;
            return Some((events, Some(subscription)));
        }
        Ok(_) => {
            let description = "changes were missed; connect again, then list";
            event("overflow", &json!({"description": description}))
        }
        Err(refusal) => event("end", &ApiError::from(refusal).to_json()),
    };
    Some((vec![last_event], None))
}

async fn receive(socket: &mut UnixStream) -> Result<Reply, Refusal> {
    match async_frame::receive(socket, frame::NO_LIMIT).await {
        Ok(Reply::Refused(refusal)) => Err(refusal),
        Ok(reply) => Ok(reply),
        Err(error) => Err(Fault::UNREACHABLE.because(format!("the controller has gone ({error})"))),
    }
}

impl Renderer {
    fn render(&self, jobs: &[Shared<Job>]) -> Vec<Event> {
        // A context holds the time, so each batch has a new one.
        let context = unabridged_scene(self.about.clone());
        jobs.iter()
            .map(|job| event("job", &(self.describe)(JobView::new(job, &context))))
            .collect()
    }
}

fn event(name: &str, data: &Value) -> Event {
    Event::default().event(name).data(data.to_string())
}
