//! The routes that put jobs back in the queue, as `scontrol requeue` and `requeuehold` do.

use serde_json::json;
use slalom_client::Client;
use slalom_model::{JobAction, Phase};
use slalom_protocol::calls;

use super::jobs::{filter_by_ids, parse_job_ids};
use super::required_words;
use crate::http::{ApiError, ReplyBody, error};
use crate::slurmrestd::fields::FieldType::{Flag, Words};
use crate::slurmrestd::fields::values::words;
use crate::slurmrestd::fields::{Field, field};
use crate::slurmrestd::router::RouteRequest;

const INCOMPLETE: &str = "Incomplete";
const HOLD: &str = "Hold";
const SPECIAL_EXIT: &str = "SpecialExit";

pub const QUERY: &[Field] = &[
    field(INCOMPLETE, Flag).help("Only jobs that have not ended."),
    field(HOLD, Flag).help("Hold it too."),
    field(SPECIAL_EXIT, Flag).help("Hold it, in the state SPECIAL_EXIT."),
];

pub const BODY: &[Field] = &[
    field("jobs", Words),
    field("flags", Words).help("Any of Incomplete, Hold and SpecialExit."),
];

pub fn one(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let ids = request.path_parameter.unwrap_or_default();
    requeue(&request.client, &ids, |flag| request.query[flag] == true)
}

pub fn several(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let ids = required_words(&request.body, "jobs")?.join(",");
    let flags = words(&request.body["flags"]);
    for flag in &flags {
        if !QUERY
            .iter()
            .any(|known| known.name.eq_ignore_ascii_case(flag))
        {
            let cause = format!("the flag {flag:.60?} is not supported");
            return Err(ApiError::unusable("flags", cause));
        }
    }
    let has_flag = |name: &str| flags.iter().any(|flag| flag.eq_ignore_ascii_case(name));
    requeue(&request.client, &ids, has_flag)
}

/// A job that cannot be requeued does not stop the others. The error names the first such job.
fn requeue(
    client: &Client,
    ids: &str,
    has_flag: impl Fn(&str) -> bool,
) -> Result<ReplyBody, ApiError> {
    let mut filter = filter_by_ids(&parse_job_ids(ids)?);
    if has_flag(INCOMPLETE) {
        filter.phases = vec![Phase::Running, Phase::Suspended];
    }
    let special_exit = has_flag(SPECIAL_EXIT);
    let hold = special_exit || has_flag(HOLD);
    let results = client.call(calls::act(
        filter,
        JobAction::Requeue { hold, special_exit },
    ))?;
    for result in results {
        if let Some(refusal) = result.refusal {
            let cause = format!("job {}: {}", result.job, error::cause_of(&refusal));
            return Err(refusal.fault.because(cause).into());
        }
    }
    Ok(reply())
}

/// As in Slurm, the list is empty when all went well.
pub fn reply() -> ReplyBody {
    ReplyBody::of("status", json!([]))
}
