//! `slalom dashboard`: a live page about the cluster, for a browser.
//!
//! It is slurmrestd's server, run as the caller on loopback, with two additions. `page_files`
//! serves the page, whose JavaScript is in `page/`. The routes in [`page_routes`] give that page
//! its data as JSON, each from a file here. `link_secret` lets the link that is printed stand in
//! for a token. Start reading at [`main`], and for the page at `page/main.js`.

mod cluster;
mod health;
mod job;
mod job_output;
mod job_usage;
mod link_secret;
mod page_files;
mod queue;
mod shares;

use std::ffi::OsString;
use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Router, middleware};
use serde_json::Value;
use slalom_client::{Client, connect};
use slalom_console::{Failure, output};
use slalom_daemon::startup;
use slalom_options::{Given, Operands, Table, set, standard, valued};

use self::link_secret::LinkSecret;
use crate::http::listener::{self, Listener};
use crate::http::{ApiError, JSON_HEADERS, blocking};
use crate::slurmrestd;

#[derive(Default)]
pub struct Options {
    /// Zero lets the kernel choose.
    port: u16,
}

#[rustfmt::skip]
pub fn table() -> Table<Options> {
    let mut rows = vec![
        valued("port", "PORT", "listen on this port, rather than on any free one",
            |options: &mut Options, given| set(&mut options.port, parse_port(given)?)).short('p'),
    ];
    rows.extend(standard(true));
    Table {
        usage: "dashboard [-p PORT]",
        summary: "Serves a live page about the cluster, on this host only, and prints a link to \
            it.\n\
            The link acts as you, until the command is stopped.",
        examples: &[
            "slalom dashboard",
            "ssh -t -L 8080:127.0.0.1:8080 login1 slalom dashboard -p 8080",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

fn parse_port(given: &Given) -> Result<u16, Failure> {
    let port = given.text().parse();
    port.map_err(|_| given.invalid("a port is a number up to 65535"))
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let Options { port } = table().parse_without_operands(arguments)?;
    let starting_client = connect::client()?;
    let secret = LinkSecret::new(&starting_client)
        .map_err(|refusal| Failure::refused("cannot get a token", &refusal))?;
    let listener = Listener::bind(&format!(":{port}"), None).map_err(|cause| {
        Failure::error(format_args!("cannot listen on port {port}: {cause}"))
            .hint("without --port, a free one is chosen")
    })?;
    output::line(format_args!("{}/#token={}", listener.url(), secret.text()));
    output::hint(
        "open the link in a browser, and keep it to yourself: it acts as you until you press \
         Ctrl-C",
    );

    // Unlike the first client, this one starts no personal cluster. So a page that was left open
    // does not undo `slalom stop`.
    let client = Client::new(starting_client.contact().clone());
    let swap_secret = middleware::from_fn_with_state(Arc::new(secret), link_secret::swap_for_token);
    let router = slurmrestd::router()
        .merge(page_files::router())
        .nest("/slalom/dashboard", page_routes())
        .with_state(client)
        .layer(swap_secret);
    startup::run(listener::serve(vec![listener], router))
}

/// They serve only the page, and change with it. So the OpenAPI document leaves them out.
fn page_routes() -> Router<Client> {
    Router::new()
        .route("/cluster", get(cluster::show))
        .route("/shares", get(shares::list))
        .route("/health", get(health::show))
        .route("/queue", get(queue::list))
        .route("/events", get(queue::events))
        .route("/job/{id}", get(job::show))
        .route("/job/{id}/file/{stream}", get(job_output::tail))
        .route("/job/{id}/action/{action}", post(job::act))
}

/// Runs `work` on the thread pool, and answers with its JSON.
async fn respond_with(
    work: impl FnOnce() -> Result<Value, ApiError> + Send + 'static,
) -> Result<Response, ApiError> {
    blocking(move || Ok((JSON_HEADERS, work()?.to_string()).into_response())).await
}
