//! The routes that cancel or signal jobs. Their fields are read as options of scancel.

use serde_json::{Value, json};
use slalom_client::Client;
use slalom_commands::scancel;
use slalom_model::{Fault, JobFilter, JobRef};
use slalom_protocol::{Acted, calls};
use slalom_render::json;

use super::jobs::{leading_job_id, parse_job_ids};
use crate::http::{ApiError, ReplyBody, error};
use crate::slurmrestd::fields::FieldType::{Number, Text, Words};
use crate::slurmrestd::fields::values::words;
use crate::slurmrestd::fields::{Field, field, given};
use crate::slurmrestd::router::RouteRequest;

const SIGNAL: Field = field("signal", Number).option("signal");
const FLAGS: Field =
    field("flags", Words).help("BATCH_JOB, FULL_JOB and CRON_JOBS are --batch, --full and --cron.");

pub const QUERY: &[Field] = &[SIGNAL, FLAGS];
pub const BODY: &[Field] = &[
    SIGNAL,
    FLAGS,
    field("jobs", Words).help("Ids, as scancel takes them."),
    field("account", Text).option("account"),
    field("job_name", Text).option("jobname"),
    field("job_state", Words).option("state"),
    field("nodes", Words).option("nodelist"),
    field("partition", Text).option("partition"),
    field("qos", Text).option("qos"),
    field("reservation", Text).option("reservation"),
    field("user_id", Number).option("user"),
    field("user_name", Text).option("user"),
    field("wckey", Text).option("wckey"),
];

/// Cancels the job in the path. As in Slurm, one that has ended already draws only a warning.
pub fn by_id(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let ids = parse_job_ids(request.path_parameter.as_deref().unwrap_or_default())?;
    let results = cancel(&request.client, &request.query, ids)?;
    let mut warnings = Vec::new();
    for refusal in results.iter().filter_map(|result| result.refusal.as_ref()) {
        if refusal.fault != Fault::ALREADY_DONE {
            return Err(refusal.clone().into());
        }
        warnings.push(error::cause_of(refusal));
    }
    Ok(reply(&results).with_warnings(warnings))
}

/// Cancels the jobs that match the body. Each has an entry, which says whether that succeeded.
pub fn by_filter(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let listed = &request.body["jobs"];
    let mut ids = Vec::new();
    for word in words(listed) {
        ids.extend(parse_job_ids(&word)?);
    }
    if ids.is_empty() && !listed.is_null() {
        let cause = "the list of jobs is empty; leave it out to go by the other filters";
        return Err(ApiError::unusable("jobs", cause));
    }
    Ok(reply(&cancel(&request.client, &request.body, ids)?))
}

/// `parameters` is the query or the body.
fn cancel(client: &Client, parameters: &Value, ids: Vec<JobRef>) -> Result<Vec<Acted>, ApiError> {
    let options = scancel_options(parameters)?;
    let mut filter = JobFilter {
        jobs: ids,
        ..options.filter.clone()
    };
    if filter == JobFilter::default() {
        let cause = "name jobs by id, or give a filter such as user_name";
        return Err(ApiError::unusable("body", cause));
    }
    filter.cancels_cron_jobs = options.cron;
    Ok(client.call(calls::act(filter, scancel::action(&options)))?)
}

fn scancel_options(parameters: &Value) -> Result<scancel::Options, ApiError> {
    let table = scancel::table();
    let mut options = scancel::Options::default();
    for field in BODY {
        let (Some(long), Some(text)) = (field.option, field.text_in(parameters)) else {
            continue;
        };
        field.refuse_node_file(&text)?;
        // An empty filter is passed on, since it must match no job rather than all. Only an empty
        // signal counts as not given.
        if long == "signal" && text.is_empty() {
            continue;
        }
        table
            .apply(&mut options, &[given(long, &text)])
            .map_err(|failure| ApiError::refused_value(field.name, failure))?;
    }
    for flag in words(&parameters["flags"]) {
        match flag.to_ascii_uppercase().as_str() {
            "BATCH_JOB" => options.batch = true,
            "FULL_JOB" => options.full = true,
            "CRON_JOBS" => options.cron = true,
            "ARRAY_TASK" | "VERBOSE" | "NO_SIBLING_JOBS" => {}
            _ => {
                let cause = format!("the flag {flag:?} is not supported");
                return Err(ApiError::unusable("flags", cause));
            }
        }
    }
    Ok(options)
}

pub fn reply(results: &[Acted]) -> ReplyBody {
    ReplyBody::of("status", results.iter().map(status).collect::<Value>())
}

fn status(result: &Acted) -> Value {
    let error = match &result.refusal {
        Some(refusal) => json!({
            "string": refusal.to_string(),
            "code": error::number_of(&refusal.fault),
            "message": error::cause_of(refusal),
        }),
        None => json!({"string": "", "code": 0, "message": ""}),
    };
    json!({
        "error": error,
        "step_id": result.job,
        "job_id": json::optional(leading_job_id(result)),
    })
}
