//! The routes, one row each. The router and the OpenAPI document both follow from this table.

use axum::http::Method;

use crate::http::error::Problem;
use crate::http::reply::Answer;
use crate::slurmrestd::fields::{Field, Kind, field};
use crate::slurmrestd::handlers::history;
use crate::slurmrestd::handlers::jobs;
use crate::slurmrestd::handlers::nodes as cluster;
use crate::slurmrestd::handlers::submit;
use crate::slurmrestd::job_description as description;
use crate::slurmrestd::openapi::Shape;
use crate::slurmrestd::router::Call;
use crate::slurmrestd::versions::VERSIONS;

type Handler = fn(Call) -> Result<Answer, Problem>;

#[derive(Clone, Copy)]
pub enum Serve {
    Json(Handler),
    /// It answers even when the controller is not there to check the token, so it checks that itself.
    Probe(Handler),
    Events,
}

pub struct Route {
    pub method: Method,
    /// With `{version}` for each of [`VERSIONS`]. A last slash is optional in requests.
    path: &'static str,
    /// Slurm's, from which generated clients name their functions.
    pub operation: &'static str,
    pub summary: &'static str,
    pub query: &'static [Field],
    pub body: &'static [Field],
    pub shape: Shape,
    pub serve: Serve,
}

impl Route {
    /// Each with its version.
    pub fn paths(&self) -> impl Iterator<Item = (&'static str, String)> {
        let versions: &[&str] = if self.path.contains("{version}") {
            &VERSIONS
        } else {
            &["v1"]
        };
        versions
            .iter()
            .map(|version| (*version, self.path.replace("{version}", version)))
    }

    /// As in Slurm they draw a warning, but not where they may be filters on what is cancelled.
    pub fn passes_over_unknown_fields(&self) -> bool {
        self.method != Method::DELETE
    }
}

/// For Slurm's way of saving work on a listing.
const LISTING: &[Field] = &[
    field("update_time", Kind::Text)
        .help("The answer is always whole, whatever has changed since."),
    field("flags", Kind::Text).help("The answer is always as for ALL and DETAIL."),
];

macro_rules! routes {
    ($($method:ident $path:literal $operation:literal $summary:literal,
        $query:expr, $body:expr, $shape:ident, $serve:expr;)*) => {
        pub static ROUTES: &[Route] = &[$(Route {
            method: Method::$method, path: $path, operation: $operation, summary: $summary,
            query: $query, body: $body, shape: Shape::$shape, serve: $serve,
        },)*];
    };
}

use Serve::{Events, Json, Probe};

routes! {
    GET "/slurm/{version}/ping/" "get_ping" "Say whether the controller answers",
        &[], &[], Pings, Probe(cluster::ping);
    GET "/slurm/{version}/diag/" "get_diag" "Show what sdiag does",
        &[], &[], Statistics, Json(cluster::statistics);
    POST "/slurm/{version}/job/submit" "post_job_submit" "Submit a batch job",
        &[], submit::BODY, Submitted, Json(submit::submit);
    GET "/slurm/{version}/jobs/" "get_jobs" "List the jobs that wait, run or have just ended",
        LISTING, &[], Jobs, Json(jobs::list);
    GET "/slurm/{version}/jobs/state/" "get_jobs_state" "List only those jobs' states",
        jobs::STATE_QUERY, &[], States, Json(jobs::states);
    DELETE "/slurm/{version}/jobs/" "delete_jobs" "Cancel or signal the jobs that match every filter",
        &[], jobs::CANCEL_BODY, Cancelled, Json(jobs::cancel_matching);
    GET "/slurm/{version}/job/{job_id}" "get_job" "Show a job, or the tasks of an array",
        LISTING, &[], Jobs, Json(jobs::list);
    POST "/slurm/{version}/job/{job_id}" "post_job" "Change, hold or release a job",
        &[], description::FIELDS, Updated, Json(jobs::update);
    DELETE "/slurm/{version}/job/{job_id}" "delete_job" "Cancel or signal a job",
        jobs::CANCEL_QUERY, &[], Cancelled, Json(jobs::cancel);
    GET "/slurm/{version}/nodes/" "get_nodes" "List the nodes",
        LISTING, &[], Nodes, Json(cluster::nodes);
    GET "/slurm/{version}/node/{node_name}" "get_node" "Show a node",
        LISTING, &[], Nodes, Json(cluster::nodes);
    POST "/slurm/{version}/node/{node_name}" "post_node" "Drain, resume or otherwise change a node",
        &[], cluster::NODE_BODY, Nothing, Json(cluster::update_node);
    GET "/slurm/{version}/partitions/" "get_partitions" "List the partitions",
        LISTING, &[], Partitions, Json(cluster::partitions);
    GET "/slurm/{version}/partition/{partition_name}" "get_partition" "Show a partition",
        LISTING, &[], Partitions, Json(cluster::partitions);
    GET "/slurm/{version}/reservations/" "get_reservations" "List the reservations",
        LISTING, &[], Reservations, Json(cluster::reservations);
    GET "/slurm/{version}/reservation/{reservation_name}" "get_reservation" "Show a reservation",
        LISTING, &[], Reservations, Json(cluster::reservations);
    POST "/slurm/{version}/reservation" "post_reservation" "Make a reservation, or change the one of that name",
        &[], cluster::RESERVATION_BODY, Reserved, Json(cluster::set_reservation);
    DELETE "/slurm/{version}/reservation/{reservation_name}" "delete_reservation" "Remove a reservation",
        &[], &[], Nothing, Json(cluster::delete_reservation);
    GET "/slurmdb/{version}/ping/" "get_ping" "Say whether history can be asked for: the controller keeps it",
        &[], &[], Pings, Probe(cluster::ping);
    GET "/slurmdb/{version}/jobs/" "get_jobs" "List past and present jobs: by default, those since midnight",
        history::QUERY, &[], History, Json(history::list);
    GET "/slurmdb/{version}/job/{job_id}" "get_job" "Show a job of any age, with its steps",
        &[], &[], History, Json(history::list);
    GET "/slalom/v1/events" "get_events" "Follow the changes to jobs, as server-sent events",
        &[], &[], Events, Events;
}
