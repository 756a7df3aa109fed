//! The routes that show, change and cancel jobs in the queue.

use serde_json::{Value, json};
use slalom_commands::scancel;
use slalom_model::{Fault, JobAction, JobFilter, JobRef, Refusal};
use slalom_protocol::calls;
use slalom_protocol::{About, Acted, Listing};
use slalom_render::job::{JobView, Scene, narrow};
use slalom_render::job_json::{self, Machines};
use slalom_render::json;

use crate::http::error::{self as problem, Problem};
use crate::http::reply::Answer;
use crate::slurmrestd::fields::{self as field, Field, Kind, field};
use crate::slurmrestd::job_description as description;
use crate::slurmrestd::router::Call;

const SIGNAL: Field = field("signal", Kind::Number).option("signal");
const FLAGS: Field = field("flags", Kind::Words)
    .help("BATCH_JOB, FULL_JOB and CRON_JOBS are --batch, --full and --cron.");

pub const STATE_QUERY: &[Field] =
    &[field("job_id", Kind::Text).help("Only these jobs, with commas between.")];
pub const CANCEL_QUERY: &[Field] = &[SIGNAL, FLAGS];
pub const CANCEL_BODY: &[Field] = &[
    SIGNAL,
    FLAGS,
    field("jobs", Kind::Words).help("Ids, as scancel takes them."),
    field("account", Kind::Text).option("account"),
    field("job_name", Kind::Text).option("jobname"),
    field("job_state", Kind::Words).option("state"),
    field("nodes", Kind::Words).option("nodelist"),
    field("partition", Kind::Text).option("partition"),
    field("qos", Kind::Text).option("qos"),
    field("reservation", Kind::Text).option("reservation"),
    field("user_id", Kind::Number).option("user"),
    field("user_name", Kind::Text).option("user"),
    field("wckey", Kind::Text).option("wckey"),
];

/// A program reads a list of array tasks whole.
pub fn scene(about: About) -> Scene {
    Scene {
        task_list_bytes: usize::MAX,
        ..Scene::new(about)
    }
}

/// Never empty, because a filter without jobs means all of them.
pub fn job_ids(text: &str) -> Result<Vec<JobRef>, Problem> {
    let ids =
        JobRef::parse_list(text).map_err(|cause| Fault::INVALID_JOB.because(cause.to_string()))?;
    if ids.is_empty() {
        Err(Fault::INVALID_JOB.because("no job is named").into())
    } else {
        Ok(ids)
    }
}

fn find(call: &Call, ids: Option<&str>) -> Result<Listing, Problem> {
    let wanted = ids.map(job_ids).transpose()?.unwrap_or_default();
    let mut listing = call.client.call(calls::jobs(
        JobFilter {
            jobs: wanted.clone(),
            ..JobFilter::default()
        },
        false,
    ))?;
    narrow(&mut listing.jobs, &wanted);
    Ok(listing)
}

pub fn list(call: Call) -> Result<Answer, Problem> {
    let Listing { jobs, about, .. } = find(&call, call.subject.as_deref())?;
    if let Some(job) = call.subject.as_ref().filter(|_| jobs.is_empty()) {
        return Err(Fault::INVALID_JOB
            .because(format!(
                "there is no job {job} in the queue; /slurmdb has past ones"
            ))
            .into());
    }
    let machines = Machines::for_jobs(&call.client, jobs.iter().map(|job| &**job))?;
    let answer = Answer::listing("jobs", move |sink| {
        let scene = scene(about);
        jobs.iter()
            .try_for_each(|job| sink(job_json::describe(JobView::new(job, &scene), &machines)))
    });
    Ok(answer.with("last_backfill", json::moment(None)).dated())
}

pub fn states(call: Call) -> Result<Answer, Problem> {
    let Listing { jobs, .. } = find(
        &call,
        call.query["job_id"].as_str().filter(|ids| !ids.is_empty()),
    )?;
    Ok(Answer::listing("jobs", move |sink| {
        jobs.iter().try_for_each(|job| sink(job_json::state(job)))
    }))
}

/// A hold comes before the other changes and a release after them, so that the job cannot start between the two.
pub fn update(call: Call) -> Result<Answer, Problem> {
    let jobs = job_ids(call.subject.as_deref().unwrap_or_default())?;
    let (changes, hold) = description::changes(&call.body)?;
    let actions = [
        (hold == Some(true)).then_some(JobAction::Hold { as_user: false }),
        (!changes.is_empty()).then_some(JobAction::Update(changes)),
        (hold == Some(false)).then_some(JobAction::Release),
    ];
    let (mut results, mut messages) = (Vec::new(), Vec::new());
    for action in actions.into_iter().flatten() {
        results = call.client.call(calls::act(
            JobFilter {
                jobs: jobs.clone(),
                ..JobFilter::default()
            },
            action,
        ))?;
        if let Some(refusal) = results.iter().find_map(|result| result.refusal.clone()) {
            return Err(refusal.into());
        }
        messages.extend(results.iter().flat_map(|result| result.messages.clone()));
    }
    if results.is_empty() {
        return Err(Problem::unusable("body", "it names nothing to change"));
    }
    Ok(Answer::default()
        .with("results", results.iter().map(updated).collect::<Value>())
        .warn(messages))
}

fn id_in(result: &Acted) -> Option<u32> {
    result
        .job
        .split(|letter: char| !letter.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

pub fn updated(result: &Acted) -> Value {
    json!({"job_id": id_in(result).unwrap_or(0), "step_id": result.job, "error": "", "error_code": 0, "why": ""})
}

pub fn cancelled(result: &Acted) -> Value {
    let error = match &result.refusal {
        Some(refusal) => json!({
            "string": refusal.to_string(), "code": problem::number(&refusal.fault), "message": problem::cause(refusal),
        }),
        None => json!({"string": "", "code": 0, "message": ""}),
    };
    json!({"error": error, "step_id": result.job, "job_id": json::optional(id_in(result))})
}

/// As in Slurm, a job that has ended already is only a warning.
pub fn cancel(call: Call) -> Result<Answer, Problem> {
    let results = send_cancel(
        &call,
        &call.query,
        job_ids(call.subject.as_deref().unwrap_or_default())?,
    )?;
    let refusals: Vec<Refusal> = results
        .iter()
        .filter_map(|result| result.refusal.clone())
        .collect();
    if let Some(refusal) = refusals
        .iter()
        .find(|refusal| refusal.fault != Fault::ALREADY_DONE)
    {
        return Err(refusal.clone().into());
    }
    Ok(statuses(&results).warn(refusals.iter().map(problem::cause)))
}

/// Each job has its own entry, which says whether it could be cancelled.
pub fn cancel_matching(call: Call) -> Result<Answer, Problem> {
    let ids = field::words(&call.body["jobs"])
        .iter()
        .map(|id| job_ids(id))
        .collect::<Result<Vec<_>, _>>()?;
    if ids.is_empty() && !call.body["jobs"].is_null() {
        return Err(Problem::unusable(
            "jobs",
            "the list of jobs is empty; leave it out to go by the other filters",
        ));
    }
    send_cancel(&call, &call.body, ids.concat()).map(|results| statuses(&results))
}

fn statuses(results: &[Acted]) -> Answer {
    Answer::default().with("status", results.iter().map(cancelled).collect::<Value>())
}

/// An empty filter is passed on as it is: it must match no job, rather than all.
fn send_cancel(call: &Call, fields: &Value, jobs: Vec<JobRef>) -> Result<Vec<Acted>, Problem> {
    let (table, mut options) = (scancel::table(), scancel::Options::default());
    for field in CANCEL_BODY {
        let Some((long, text)) = field.option.zip(field.text(fields)) else {
            continue;
        };
        description::check_names_no_file(field, &text)?;
        if long != "signal" || !text.is_empty() {
            let applied = table.apply(&mut options, &[field::given(long, &text)]);
            applied.map_err(|failure| Problem::from(failure).at(field.name))?;
        }
    }
    for flag in field::words(&fields["flags"]) {
        match flag.to_ascii_uppercase().as_str() {
            "BATCH_JOB" => options.batch = true,
            "FULL_JOB" => options.full = true,
            "CRON_JOBS" => options.cron = true,
            "ARRAY_TASK" | "VERBOSE" | "NO_SIBLING_JOBS" => {}
            _ => {
                return Err(Problem::unusable(
                    "flags",
                    format_args!("the flag {flag:?} is not supported"),
                ));
            }
        }
    }
    let filter = JobFilter {
        jobs,
        ..options.filter.clone()
    };
    if filter == JobFilter::default() {
        return Err(Problem::unusable(
            "body",
            "name jobs by id, or give a filter such as user_name",
        ));
    }
    Ok(call.client.call(calls::act(
        JobFilter {
            cancels_cron_jobs: options.cron,
            ..filter
        },
        scancel::action(&options),
    ))?)
}
