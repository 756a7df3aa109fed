//! The routes, one row each. The router and the OpenAPI document both follow from this table.

use axum::http::Method;

use self::Handler::{Events, Json, Probe};
use super::fields::{Field, FieldType, field};
use super::handlers::accounting::{accounts, associations, cluster, qos, users, wckeys};
use super::handlers::{
    amend, cancel, config, controller, history, hosts, jobs, nodes, partitions, requeue,
    reservations, submit,
};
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
    Requeued,
    Resources,
    Nodes,
    Partitions,
    Reservations,
    Reserved,
    History,
    Amended,
    Licenses,
    Shares,
    Accounts,
    AddedAccounts,
    RemovedAccounts,
    Users,
    AddedUsers,
    RemovedUsers,
    Associations,
    RemovedAssociations,
    Qos,
    RemovedQos,
    Wckeys,
    RemovedWckeys,
    Tres,
    Clusters,
    Config,
    Hostnames,
    Hostlist,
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
    GET "/slurm/{version}/reconfigure/" "get_reconfigure"
        "Read slurm.conf again",
        &[], &[], Nothing, Json(controller::reconfigure);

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
    GET "/slurm/{version}/job/{job_id}/requeue" "get_job_requeue"
        "Requeue a batch job",
        requeue::QUERY, &[], Requeued, Json(requeue::one);
    POST "/slurm/{version}/jobs/requeue" "post_jobs_requeue"
        "Requeue batch jobs",
        &[], requeue::BODY, Requeued, Json(requeue::several);
    GET "/slurm/{version}/resources/{job_id}" "get_resources"
        "Show the cores, memory and GPUs that a job holds on each node",
        &[], &[], Resources, Json(jobs::resources);

    GET "/slurm/{version}/nodes/" "get_nodes"
        "List the nodes",
        LISTING_QUERY, &[], Nodes, Json(nodes::list);
    GET "/slurm/{version}/node/{node_name}" "get_node"
        "Show a node",
        LISTING_QUERY, &[], Nodes, Json(nodes::list);
    POST "/slurm/{version}/node/{node_name}" "post_node"
        "Drain, resume or otherwise change a node",
        &[], nodes::BODY, Nothing, Json(nodes::update);
    POST "/slurm/{version}/nodes/" "post_nodes"
        "Change the nodes that the body names",
        &[], nodes::BODY, Nothing, Json(nodes::update);

    GET "/slurm/{version}/partitions/" "get_partitions"
        "List the partitions",
        LISTING_QUERY, &[], Partitions, Json(partitions::list);
    GET "/slurm/{version}/partition/{partition_name}" "get_partition"
        "Show a partition",
        LISTING_QUERY, &[], Partitions, Json(partitions::list);
    POST "/slurm/{version}/partitions/" "post_partitions"
        "Make partitions, or change those of the same names",
        &[], partitions::BODY, Nothing, Json(partitions::create_or_update);
    DELETE "/slurm/{version}/partition/{partition_name}" "delete_partition"
        "Remove a partition",
        &[], &[], Nothing, Json(partitions::delete);

    GET "/slurm/{version}/reservations/" "get_reservations"
        "List the reservations",
        LISTING_QUERY, &[], Reservations, Json(reservations::list);
    GET "/slurm/{version}/reservation/{reservation_name}" "get_reservation"
        "Show a reservation",
        LISTING_QUERY, &[], Reservations, Json(reservations::list);
    POST "/slurm/{version}/reservation" "post_reservation"
        "Make a reservation, or change the one of that name",
        &[], reservations::BODY, Reserved, Json(reservations::create_or_update);
    POST "/slurm/{version}/reservations/" "post_reservations"
        "Make or change several reservations",
        &[], reservations::SEVERAL_BODY, Reserved, Json(reservations::create_or_update_several);
    DELETE "/slurm/{version}/reservation/{reservation_name}" "delete_reservation"
        "Remove a reservation",
        &[], &[], Nothing, Json(reservations::delete);

    GET "/slurm/{version}/licenses/" "get_licenses"
        "List the licenses, and how many are in use",
        &[], &[], Licenses, Json(cluster::licenses);
    GET "/slurm/{version}/shares" "get_shares"
        "Show what sshare does",
        cluster::SHARES_QUERY, &[], Shares, Json(cluster::shares);

    GET "/slurmdb/{version}/ping/" "get_ping"
        "Say whether history can be asked for: the controller keeps it",
        &[], &[], Pings, Probe(controller::ping);
    GET "/slurmdb/{version}/jobs/" "get_jobs"
        "List past and present jobs: by default, those since midnight",
        history::QUERY, &[], History, Json(history::list);
    GET "/slurmdb/{version}/job/{job_id}" "get_job"
        "Show a job of any age, with its steps",
        &[], &[], History, Json(history::list);
    POST "/slurmdb/{version}/job/{job_id}" "post_job"
        "Change a job's record in the history",
        &[], amend::BODY, Amended, Json(amend::one);
    POST "/slurmdb/{version}/jobs/" "post_jobs"
        "Change several jobs' records in the history",
        &[], amend::SEVERAL_BODY, Amended, Json(amend::several);

    GET "/slurmdb/{version}/accounts/" "get_accounts"
        "List the accounts",
        accounts::QUERY, &[], Accounts, Json(accounts::list);
    POST "/slurmdb/{version}/accounts/" "post_accounts"
        "Add or change accounts",
        &[], accounts::BODY, Nothing, Json(accounts::add_or_change);
    POST "/slurmdb/{version}/accounts_association/" "post_accounts_association"
        "Add accounts, each with a parent and limits",
        &[], accounts::ADD_BODY, AddedAccounts, Json(accounts::add_with_associations);
    GET "/slurmdb/{version}/account/{account_name}" "get_account"
        "Show an account",
        accounts::QUERY, &[], Accounts, Json(accounts::list);
    DELETE "/slurmdb/{version}/account/{account_name}" "delete_account"
        "Remove an account, with its users' associations",
        &[], &[], RemovedAccounts, Json(accounts::remove);

    GET "/slurmdb/{version}/users/" "get_users"
        "List the users",
        users::QUERY, &[], Users, Json(users::list);
    POST "/slurmdb/{version}/users/" "post_users"
        "Add, change or rename users",
        &[], users::BODY, Nothing, Json(users::add_or_change);
    POST "/slurmdb/{version}/users_association/" "post_users_association"
        "Add users to accounts",
        &[], users::ADD_BODY, AddedUsers, Json(users::add_with_associations);
    GET "/slurmdb/{version}/user/{name}" "get_user"
        "Show a user",
        users::QUERY, &[], Users, Json(users::list);
    DELETE "/slurmdb/{version}/user/{name}" "delete_user"
        "Remove a user, with their associations",
        &[], &[], RemovedUsers, Json(users::remove);

    GET "/slurmdb/{version}/associations/" "get_associations"
        "List the associations that match every filter",
        associations::QUERY, &[], Associations, Json(associations::list);
    POST "/slurmdb/{version}/associations/" "post_associations"
        "Add or change associations",
        &[], associations::BODY, Nothing, Json(associations::add_or_change);
    DELETE "/slurmdb/{version}/associations/" "delete_associations"
        "Remove the associations that match every filter",
        associations::QUERY, &[], RemovedAssociations, Json(associations::remove);
    GET "/slurmdb/{version}/association/" "get_association"
        "Show the one association that matches",
        associations::QUERY, &[], Associations, Json(associations::show_one);
    DELETE "/slurmdb/{version}/association/" "delete_association"
        "Remove the one association that matches",
        associations::QUERY, &[], RemovedAssociations, Json(associations::remove_one);

    GET "/slurmdb/{version}/qos/" "get_qos"
        "List the QOS",
        qos::QUERY, &[], Qos, Json(qos::list);
    POST "/slurmdb/{version}/qos/" "post_qos"
        "Add or change QOS",
        &[], qos::BODY, Nothing, Json(qos::add_or_change);
    GET "/slurmdb/{version}/qos/{qos}" "get_single_qos"
        "Show a QOS",
        qos::QUERY, &[], Qos, Json(qos::list);
    DELETE "/slurmdb/{version}/qos/{qos}" "delete_single_qos"
        "Remove a QOS",
        &[], &[], RemovedQos, Json(qos::remove);

    GET "/slurmdb/{version}/wckeys/" "get_wckeys"
        "List the users' wckeys",
        wckeys::QUERY, &[], Wckeys, Json(wckeys::list);
    POST "/slurmdb/{version}/wckeys/" "post_wckeys"
        "Give users wckeys",
        &[], wckeys::BODY, Nothing, Json(wckeys::add);
    GET "/slurmdb/{version}/wckey/{id}" "get_wckey"
        "Show a wckey",
        &[], &[], Wckeys, Json(wckeys::list);
    DELETE "/slurmdb/{version}/wckey/{id}" "delete_wckey"
        "Take a wckey from its user",
        &[], &[], RemovedWckeys, Json(wckeys::remove);

    GET "/slurmdb/{version}/tres/" "get_tres"
        "List the resources that accounting counts",
        &[], &[], Tres, Json(cluster::resources);
    GET "/slurmdb/{version}/clusters/" "get_clusters"
        "List this cluster, which is the only one",
        LISTING_QUERY, &[], Clusters, Json(cluster::list);
    GET "/slurmdb/{version}/cluster/{cluster_name}" "get_cluster"
        "Show the cluster",
        &[], &[], Clusters, Json(cluster::list);
    GET "/slurmdb/{version}/config" "get_config"
        "List the accounts, users, associations, QOS, wckeys and resources together",
        &[], &[], Config, Json(config::list);

    POST "/util/{version}/hostnames" "post_hostnames"
        "Expand a host list",
        &[], hosts::EXPAND_BODY, Hostnames, Json(hosts::expand);
    POST "/util/{version}/hostlist" "post_hostlist"
        "Fold names into a host list",
        &[], hosts::FOLD_BODY, Hostlist, Json(hosts::fold);

    GET "/slalom/v1/events" "get_events"
        "Follow the changes to jobs, as server-sent events",
        &[], &[], Events, Events;
}
