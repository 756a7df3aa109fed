//! The routes under /slurmdb. A query is read as options of sacct, and is answered as
//! `sacct --json` would answer those.

use slalom_client::connect;
use slalom_commands::sacct;
use slalom_commands::sacct::record::Record;
use slalom_commands::sacct::selection::{self, NamedIds};
use slalom_model::Fault;
use slalom_protocol::About;

use super::jobs::parse_job_ids;
use crate::http::job_events::unabridged_scene;
use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::fields::FieldType::{Flag, Text, Time};
use crate::slurmrestd::fields::values::words;
use crate::slurmrestd::fields::{Field, field};
use crate::slurmrestd::router::RouteRequest;

const ROOT_UID: u32 = 0;

pub const QUERY: &[Field] = &[
    field("account", Text).option("accounts"),
    field("association", Text).option("associations"),
    field("cluster", Text).option("clusters"),
    field("constraints", Text).option("constraints"),
    field("end_time", Time).option("endtime"),
    field("groups", Text).option("gid"),
    field("job_name", Text).option("name"),
    field("node", Text).option("nodelist"),
    field("partition", Text).option("partition"),
    field("qos", Text).option("qos"),
    field("reason", Text).option("reason"),
    field("reservation", Text).help("Only jobs in these reservations."),
    field("show_duplicates", Flag).option("duplicates"),
    field("skip_steps", Flag).option("allocations"),
    field("start_time", Time).option("starttime"),
    field("state", Text).option("state"),
    field("step", Text).option("jobs"),
    field("users", Text).option("uid"),
    field("wckey", Text).option("wckeys"),
    field("disable_truncate_usage_time", Flag).help("Times are never cut to the window."),
];

pub fn list(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let options = sacct_options(&request)?;
    let clock = unabridged_scene(About::default()).clock;
    // As for root's sacct, it asks for everybody's jobs unless the query names users. The
    // controller applies PrivateData.
    let filter = options.selection.history_filter(&clock, ROOT_UID)?;
    let mut listing = request.client.history(filter.clone())?;
    if let Some(id) = request.path_parameter
        && listing.jobs.is_empty()
    {
        let cause = format!("history has no job {id}");
        return Err(Fault::INVALID_JOB.because(cause).into());
    }
    Ok(ReplyBody::streamed_list("jobs", move |write_item| {
        let view = sacct::view(&options, &filter, unabridged_scene(listing.about));
        let ids = &options.selection.filter.jobs;
        let named = NamedIds::new(ids);
        selection::arrange(&mut listing.jobs, ids);
        for job in &listing.jobs {
            if options
                .selection
                .matches(&Record::of_job(&view, job, &[]), &filter)
            {
                write_item(sacct::describe(&view, &named, job, &listing.steps))?;
            }
        }
        Ok(())
    }))
}

fn sacct_options(request: &RouteRequest) -> Result<sacct::Options, ApiError> {
    let table = sacct::table();
    let mut options = sacct::Options::default();
    for field in QUERY {
        if let Some(option) = field.option_in(&request.query) {
            table
                .apply(&mut options, &[option])
                .map_err(|failure| ApiError::refused_value(field.name, failure))?;
        }
    }
    if let Some(names) = &options.clusters {
        connect::other_clusters(&request.client, names)?;
    }
    options.selection.filter.reservations = words(&request.query["reservation"]);
    if let Some(ids) = &request.path_parameter {
        options.selection.filter.jobs = parse_job_ids(ids)?;
    }
    Ok(options)
}
