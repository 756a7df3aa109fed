//! `slalom dashboard`: slurmrestd's server, run as the caller on loopback, with a page and the routes that it reads.

mod cluster;
mod health;
mod job;
mod job_output;
mod link_secret;
mod page_files;
mod queue;

use std::ffi::OsString;
use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Router, middleware};
use serde_json::Value;
use slalom_client::Client;
use slalom_client::connect;
use slalom_console::Failure;
use slalom_daemon::startup;
use slalom_options::{Operands, Table, set, standard, valued};

use self::link_secret::Pass;
use crate::slurmrestd::{self, HEADERS, Listener, Problem, blocking};

#[derive(Default)]
pub struct Options {
    port: u16,
}

pub fn table() -> Table<Options> {
    let port = valued(
        "port",
        "PORT",
        "listen on this port, rather than on any free one",
        |options: &mut Options, given| {
            set(
                &mut options.port,
                given
                    .text()
                    .parse()
                    .map_err(|_| given.invalid("a port is a number up to 65535"))?,
            )
        },
    );
    Table {
        usage: "dashboard [-p PORT]",
        summary: "Serves a live page about the cluster, on this host only, and prints a link to it.\n\
                  The link acts as you, until the command is stopped.",
        examples: &[
            "slalom dashboard",
            "ssh -t -L 8080:127.0.0.1:8080 login1 slalom dashboard -p 8080",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows: [port.short('p')]
            .into_iter()
            .chain(standard(true))
            .collect(),
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let Options { port } = table().parse_without_operands(arguments)?;
    let pass = Pass::new(connect::client()?)
        .map_err(|refusal| Failure::refused("cannot get a token", &refusal))?;
    let listener = Listener::bind(&format!(":{port}"), None).map_err(|cause| {
        Failure::error(format_args!("cannot listen on port {port}: {cause}"))
            .hint("without --port, a free one is chosen")
    })?;
    slalom_console::output::line(format_args!("{}/#token={}", listener.url(), pass.secret()));
    slalom_console::output::hint(
        "open the link in a browser, and keep it to yourself: it acts as you until you press Ctrl-C",
    );
    // A page that was left open does not bring back a personal cluster that has been stopped.
    let client = Client::new(pass.contact().clone());
    let router = slurmrestd::router()
        .merge(page_files::router())
        .nest("/slalom/dashboard", routes())
        .with_state(client);
    startup::run(slurmrestd::serve(
        vec![listener],
        router.layer(middleware::from_fn_with_state(
            Arc::new(pass),
            link_secret::admit,
        )),
    ))
}

/// They serve the page alone and change with it, so the OpenAPI document leaves them out.
fn routes() -> Router<Client> {
    Router::new()
        .route("/cluster", get(cluster::overview))
        .route("/shares", get(cluster::shares))
        .route("/health", get(health::show))
        .route("/queue", get(queue::list))
        .route("/events", get(queue::follow))
        .route("/job/{id}", get(job::show))
        .route("/job/{id}/file/{stream}", get(job_output::tail))
        .route("/job/{id}/action/{action}", post(job::act))
}

async fn reply(
    work: impl FnOnce() -> Result<Value, Problem> + Send + 'static,
) -> Result<Response, Problem> {
    blocking(move || Ok((HEADERS, work()?.to_string()).into_response())).await
}
