//! The routes under /slurmdb: a query is read as sacct's options, and answered as `sacct --json` would.

use slalom_client::connect;
use slalom_commands::sacct;
use slalom_commands::sacct::record::Record;
use slalom_commands::sacct::selection::{self, Named};
use slalom_model::Fault;
use slalom_protocol::About;

use crate::http::error::Problem;
use crate::http::reply::Answer;
use crate::slurmrestd::fields::{Field, Kind, field};
use crate::slurmrestd::handlers::jobs::{job_ids, scene};
use crate::slurmrestd::router::Call;

pub const QUERY: &[Field] = &[
    field("account", Kind::Text).option("accounts"),
    field("association", Kind::Text).option("associations"),
    field("cluster", Kind::Text).option("clusters"),
    field("constraints", Kind::Text).option("constraints"),
    field("end_time", Kind::Moment).option("endtime"),
    field("groups", Kind::Text).option("gid"),
    field("job_name", Kind::Text).option("name"),
    field("node", Kind::Text).option("nodelist"),
    field("partition", Kind::Text).option("partition"),
    field("qos", Kind::Text).option("qos"),
    field("reason", Kind::Text).option("reason"),
    field("reservation", Kind::Text).help("Only jobs in these reservations."),
    field("show_duplicates", Kind::Flag).option("duplicates"),
    field("skip_steps", Kind::Flag).option("allocations"),
    field("start_time", Kind::Moment).option("starttime"),
    field("state", Kind::Text).option("state"),
    field("step", Kind::Text).option("jobs"),
    field("users", Kind::Text).option("uid"),
    field("wckey", Kind::Text).option("wckeys"),
    field("disable_truncate_usage_time", Kind::Flag).help("Times are never cut to the window."),
];

pub fn list(call: Call) -> Result<Answer, Problem> {
    let (table, mut options) = (sacct::table(), sacct::Options::default());
    for field in QUERY {
        let applied = table.apply(&mut options, field.given(&call.query).as_slice());
        applied.map_err(|failure| Problem::from(failure).at(field.name))?;
    }
    options
        .clusters
        .iter()
        .try_for_each(|names| connect::check_clusters(&call.client, names))?;
    options.selection.filter.reservations =
        crate::slurmrestd::fields::words(&call.query["reservation"]);
    if let Some(job) = &call.subject {
        options.selection.filter.jobs = job_ids(job)?;
    }
    // Everybody's jobs unless the query names users, as for root's sacct. PrivateData is the controller's to apply.
    let question = options
        .selection
        .question(&scene(About::default()).clock, 0)?;
    let mut listing = call.client.history(question.clone())?;
    if let Some(job) = call.subject.filter(|_| listing.jobs.is_empty()) {
        return Err(Fault::INVALID_JOB
            .because(format!("history has no job {job}"))
            .into());
    }
    Ok(Answer::listing("jobs", move |sink| {
        let (view, selection) = (
            sacct::view(&options, &question, scene(listing.about)),
            &options.selection,
        );
        let named = Named::new(&selection.filter.jobs);
        selection::arrange(&mut listing.jobs, &selection.filter.jobs);
        let mut admitted = listing
            .jobs
            .iter()
            .filter(|job| selection.admits(&Record::of_job(&view, job, &[])));
        admitted.try_for_each(|job| sink(sacct::describe(&view, &named, job, &listing.steps)))
    }))
}
