//! The routes, one row each. The router and the OpenAPI document both follow from this table.

use axum::http::Method;

use self::Handler::{Events, Json, Probe};
use super::fields::{Field, FieldType, field};
use super::handlers::{cancel, controller, history, jobs, nodes, partitions, reservations, submit};
use super::job_description::JOB_FIELDS;
use super::router::RouteRequest;
use super::versions::SLURM_VERSIONS;
use crate::http::{ApiError, ReplyBody};

pub struct Route {
    pub method: Method,
    /// With `{version}` for each of [`SLURM_VERSIONS`]. A last slash is optional in requests.
    path: &'static str,
    /// Slurm's name for the operation, from which generated clients name their functions.
    pub operation: &'static str,
    pub summary: &'static str,
    pub query: &'static [Field],
    /// Empty if the route takes no body.
    pub body: &'static [Field],
    pub reply: ReplyKind,
    pub handler: Handler,
}

/// It runs on the thread pool, so it may block.
pub type JsonHandler = fn(RouteRequest) -> Result<ReplyBody, ApiError>;

#[derive(Clone, Copy)]
pub enum Handler {
    /// Called once the controller has accepted the token.
    Json(JsonHandler),
    /// Called without that check, so that it can answer when the controller is down. Its own call
    /// to the controller checks the token.
    Probe(JsonHandler),
    /// The stream of server-sent events.
    Events,
}

/// What a route answers with. The variants' names are part of the OpenAPI document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyKind {
    Nothing,
    Pings,
    Statistics,
    Submitted,
    Jobs,
    States,
    Updated,
    Cancelled,
    Nodes,
    Partitions,
    Reservations,
    Reserved,
    History,
    Events,
}

impl Route {
    /// Each version in which it is served, and its path there.
    pub fn versions_and_paths(&self) -> impl Iterator<Item = (&'static str, String)> {
        let versions: &[&str] = if self.path.contains("{version}") {
            &SLURM_VERSIONS
        } else {
            &["v1"]
        };
        versions
            .iter()
            .map(|version| (*version, self.path.replace("{version}", version)))
    }

    /// As in Slurm, an unknown field in a body only draws a warning. But in a cancellation it may
    /// be meant as a filter, and ignoring it would cancel too much.
    pub fn refuses_unknown_fields(&self) -> bool {
        self.method == Method::DELETE
    }
}

/// Slurm's parameters for saving work on a listing. They are accepted, and have no effect.
#[rustfmt::skip]
const LISTING_QUERY: &[Field] = &[
    field("update_time", FieldType::Text)
        .help("The answer is always whole, whatever has changed since."),
    field("flags", FieldType::Text).help("The answer is always as for ALL and DETAIL."),
];

macro_rules! routes {
    ($(
        $method:ident $path:literal $operation:literal
        $summary:literal,
        $query:expr, $body:expr, $reply:ident, $handler:expr;
    )*) => {
        pub static ROUTES: &[Route] = &[$(
            Route {
                method: Method::$method,
                path: $path,
                operation: $operation,
                summary: $summary,
                query: $query,
                body: $body,
                reply: ReplyKind::$reply,
                handler: $handler,
            },
        )*];
    };
}

// METHOD path operation
//     summary,
//     fields of the query, fields of the body, kind of reply, handler;
routes! {
    GET "/slurm/{version}/ping/" "get_ping"
        "Say whether the controller answers",
        &[], &[], Pings, Probe(controller::ping);
    GET "/slurm/{version}/diag/" "get_diag"
        "Show what sdiag does",
        &[], &[], Statistics, Json(controller::statistics);

    POST "/slurm/{version}/job/submit" "post_job_submit"
        "Submit a batch job",
        &[], submit::BODY, Submitted, Json(submit::submit);
    GET "/slurm/{version}/jobs/" "get_jobs"
        "List the jobs that wait, run or have just ended",
        LISTING_QUERY, &[], Jobs, Json(jobs::list);
    GET "/slurm/{version}/jobs/state/" "get_jobs_state"
        "List only those jobs' states",
        jobs::STATE_QUERY, &[], States, Json(jobs::list_states);
    DELETE "/slurm/{version}/jobs/" "delete_jobs"
        "Cancel or signal the jobs that match every filter",
        &[], cancel::BODY, Cancelled, Json(cancel::by_filter);
    GET "/slurm/{version}/job/{job_id}" "get_job"
        "Show a job, or the tasks of an array",
        LISTING_QUERY, &[], Jobs, Json(jobs::list);
    POST "/slurm/{version}/job/{job_id}" "post_job"
        "Change, hold or release a job",
        &[], JOB_FIELDS, Updated, Json(jobs::update);
    DELETE "/slurm/{version}/job/{job_id}" "delete_job"
        "Cancel or signal a job",
        cancel::QUERY, &[], Cancelled, Json(cancel::by_id);

    GET "/slurm/{version}/nodes/" "get_nodes"
        "List the nodes",
        LISTING_QUERY, &[], Nodes, Json(nodes::list);
    GET "/slurm/{version}/node/{node_name}" "get_node"
        "Show a node",
        LISTING_QUERY, &[], Nodes, Json(nodes::list);
    POST "/slurm/{version}/node/{node_name}" "post_node"
        "Drain, resume or otherwise change a node",
        &[], nodes::BODY, Nothing, Json(nodes::update);

    GET "/slurm/{version}/partitions/" "get_partitions"
        "List the partitions",
        LISTING_QUERY, &[], Partitions, Json(partitions::list);
    GET "/slurm/{version}/partition/{partition_name}" "get_partition"
        "Show a partition",
        LISTING_QUERY, &[], Partitions, Json(partitions::list);

    GET "/slurm/{version}/reservations/" "get_reservations"
        "List the reservations",
        LISTING_QUERY, &[], Reservations, Json(reservations::list);
    GET "/slurm/{version}/reservation/{reservation_name}" "get_reservation"
        "Show a reservation",
        LISTING_QUERY, &[], Reservations, Json(reservations::list);
    POST "/slurm/{version}/reservation" "post_reservation"
        "Make a reservation, or change the one of that name",
        &[], reservations::BODY, Reserved, Json(reservations::create_or_update);
    DELETE "/slurm/{version}/reservation/{reservation_name}" "delete_reservation"
        "Remove a reservation",
        &[], &[], Nothing, Json(reservations::delete);

    GET "/slurmdb/{version}/ping/" "get_ping"
        "Say whether history can be asked for: the controller keeps it",
        &[], &[], Pings, Probe(controller::ping);
    GET "/slurmdb/{version}/jobs/" "get_jobs"
        "List past and present jobs: by default, those since midnight",
        history::QUERY, &[], History, Json(history::list);
    GET "/slurmdb/{version}/job/{job_id}" "get_job"
        "Show a job of any age, with its steps",
        &[], &[], History, Json(history::list);

    GET "/slalom/v1/events" "get_events"
        "Follow the changes to jobs, as server-sent events",
        &[], &[], Events, Events;
}
