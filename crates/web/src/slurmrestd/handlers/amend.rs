//! The routes that change the records of jobs in the history, as `sacctmgr modify job` does.

use serde_json::Value;
use slalom_client::Client;
use slalom_commands::sacctmgr::check_tasks_have_own_records;
use slalom_model::accounting::{AMENDED_AT_A_TIME, Amendment, BILLING};
use slalom_model::{ExitStatus, Fault, HistoryFilter, JobId};
use slalom_protocol::calls;

use super::jobs::{filter_by_ids, parse_job_ids};
use super::{nothing_to_change, required_words};
use crate::http::job_events::unabridged_scene;
use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::fields::FieldType::{List, Number, Object, Text, Words};
use crate::slurmrestd::fields::values::{RESOURCE, resource_counts, text};
use crate::slurmrestd::fields::{Field, field, shown_only};
use crate::slurmrestd::router::RouteRequest;

const COMMENTS: &[Field] = &[
    field("administrator", Text),
    field("job", Text),
    field("system", Text),
];

const EXIT_CODE: &[Field] = &[
    field("return_code", Number),
    field("signal", Object(&[field("id", Number), shown_only("name")])),
    shown_only("status"),
];

pub const BODY: &[Field] = &[
    field("comment", Object(COMMENTS)),
    field("derived_exit_code", Object(EXIT_CODE)),
    field("extra", Text),
    field("tres", Object(&[field("allocated", List(RESOURCE))])).help("Only billing can be set."),
    field("wckey", Text),
];

pub const SEVERAL_BODY: &[Field] = &[field("job_id_list", Words), field("job_rec", Object(BODY))];

pub fn one(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let ids = request.path_parameter.unwrap_or_default();
    amend(&request.client, &ids, &request.body)
}

pub fn several(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let ids = required_words(&request.body, "job_id_list")?.join(",");
    amend(&request.client, &ids, &request.body["job_rec"])
}

fn amend(client: &Client, named: &str, record: &Value) -> Result<ReplyBody, ApiError> {
    let wanted = parse_job_ids(named)?;
    let amendments = amendments_in(record)?;
    let listing = client.history(HistoryFilter {
        jobs: filter_by_ids(&wanted),
        ..HistoryFilter::default()
    })?;
    if listing.jobs.is_empty() {
        let cause = format!("history has no job {named:.60}");
        return Err(Fault::INVALID_JOB.because(cause).into());
    }
    check_tasks_have_own_records(&wanted, &listing.jobs)?;

    let ids: Vec<JobId> = listing.jobs.iter().map(|job| job.id).collect();
    // The trial comes first, so that a refusal of a late job does not leave the early ones changed.
    for is_trial in [true, false] {
        for some in ids.chunks(AMENDED_AT_A_TIME) {
            client.call(calls::amend_jobs(
                some.to_vec(),
                amendments.clone(),
                is_trial,
            ))?;
        }
    }
    let clock = unabridged_scene(listing.about).clock;
    let mut results = Vec::new();
    for job in &listing.jobs {
        results.push(format!(
            "{} submitted at {}",
            job.id,
            clock.show(job.submitted_at)
        ));
    }
    Ok(ReplyBody::of("results", results))
}

fn amendments_in(record: &Value) -> Result<Vec<Amendment>, ApiError> {
    let comments = &record["comment"];
    let mut amendments = Vec::new();
    amendments.extend(text(&comments["administrator"]).map(Amendment::AdminComment));
    amendments.extend(text(&comments["job"]).map(Amendment::Comment));
    amendments.extend(text(&comments["system"]).map(Amendment::SystemComment));
    amendments.extend(text(&record["extra"]).map(Amendment::Extra));
    amendments.extend(text(&record["wckey"]).map(|name| Amendment::Wckey(name.to_lowercase())));
    amendments.extend(exit_status(&record["derived_exit_code"])?.map(Amendment::DerivedExit));
    for (resource, count) in resource_counts(&record["tres"]["allocated"]) {
        match count.parse() {
            Ok(count) if resource == BILLING => amendments.push(Amendment::Billing(count)),
            _ => {
                let cause = "only a count of billing can be set; the others are what the job held";
                return Err(ApiError::unusable("tres", cause));
            }
        }
    }
    if amendments.is_empty() {
        return Err(nothing_to_change());
    }
    Ok(amendments)
}

fn exit_status(exit_code: &Value) -> Result<Option<ExitStatus>, ApiError> {
    let byte = |value: &Value| {
        let parsed = text(value).map(|text| text.parse::<u8>()).transpose();
        parsed.map_err(|_| ApiError::unusable("derived_exit_code", "it takes 0 to 255"))
    };
    let code = byte(&exit_code["return_code"])?;
    let signal = byte(&exit_code["signal"]["id"])?;
    if code.is_none() && signal.is_none() {
        return Ok(None);
    }
    Ok(Some(ExitStatus {
        code: code.unwrap_or(0),
        signal: signal.unwrap_or(0),
    }))
}
