//! One record of the queue, by its own id: what `slalom why`, `seff` and `sstat` say of it, and what can be done to it.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::{Value, json};
use slalom_client::Client;
use slalom_commands::sacct::record::{Record, View, steps_of};
use slalom_commands::sacct::usage::{Measure, Statistic};
use slalom_commands::{seff, why};
use slalom_model::{Fault, HistoryFilter, Job, JobAction, JobFilter, JobId, Shared, Step};
use slalom_protocol::calls;
use slalom_protocol::{About, Listing};
use slalom_render::job::{JobView, Scene};

use super::{job_output, queue, reply};
use crate::slurmrestd::{Authenticated, Problem};

const STEPS_SHOWN: usize = 50;

/// From the queue, or else from the history.
pub fn find(client: &Client, id: &str) -> Result<(Shared<Job>, About), Problem> {
    let id = id
        .parse::<JobId>()
        .map_err(|cause| Fault::INVALID_JOB.because(cause.to_string()))?;
    let pick =
        |Listing { jobs, about, .. }| Some((jobs.into_iter().find(|job| job.id == id)?, about));
    let found = match pick(client.call(calls::jobs(JobFilter::of(id), false))?) {
        None => pick(client.history(HistoryFilter {
            jobs: JobFilter::of(id),
            ..HistoryFilter::default()
        })?),
        live => live,
    };
    Ok(found.ok_or_else(|| Fault::INVALID_JOB.because(format!("there is no job {id}")))?)
}

pub async fn show(
    Authenticated(client): Authenticated,
    Path(id): Path<String>,
) -> Result<Response, Problem> {
    reply(move || {
        let (job, about) = find(&client, &id)?;
        let past = HistoryFilter {
            jobs: JobFilter::of(job.reference()),
            with_steps: true,
            ..HistoryFilter::default()
        };
        let steps = if job.run().is_some() {
            client.history(past)?.steps
        } else {
            Vec::new()
        };
        let view = View::new(Scene::new(about));
        let record = Record::of_job(&view, &job, steps_of(&job, &steps));
        let first_shown = record.steps.len().saturating_sub(STEPS_SHOWN);
        let readings = record.steps.iter().enumerate();
        let readings: Vec<_> = readings
            .map(|(at, step)| read(&client, record, step, at >= first_shown))
            .collect();
        let steps = record.steps.iter().zip(&readings).skip(first_shown);
        Ok(json!({
            "now": view.clock.now.seconds(),
            "row": queue::row(record.as_queued()),
            "is_held": job.hold.is_some(),
            "why": why::sentences(&client, &job)?,
            "facts": facts(record.as_queued()),
            "steps": steps.map(|(own, reading)| step(record, own, *reading)).collect::<Value>(),
            "step_count": record.steps.len(),
            "use": efficiency(&record, &readings),
            "streams": job_output::streams(&job),
        }))
    })
    .await
}

#[derive(Clone, Copy)]
struct Reading {
    cpu_seconds: f64,
    peak_bytes: u64,
}

/// `None` for a running step that was not measured, as when it is not the caller's.
fn read(client: &Client, job: Record, step: &Shared<Step>, may_measure: bool) -> Option<Reading> {
    let measured = match step.outcome {
        Some(_) => Vec::new(),
        None if may_measure => client.call_once(calls::measure(step.key)).ok()?,
        None => return None,
    };
    let tally = Record {
        measured: &measured,
        ..job.of_step(step)
    }
    .tally();
    let peak_bytes = tally
        .read(Measure::Resident, Statistic::Total)
        .map_or(0, |reading| reading.value);
    Some(Reading {
        cpu_seconds: tally.cpu_microseconds() as f64 / 1e6,
        peak_bytes,
    })
}

fn step(job: Record, step: &Shared<Step>, reading: Option<Reading>) -> Value {
    let record = job.of_step(step);
    json!({
        "id": step.key.step.to_string(), "name": step.name(), "state": record.phase().name(),
        "elapsed": record.elapsed_seconds(),
        "cpu_seconds": reading.map(|reading| reading.cpu_seconds), "bytes": reading.map(|reading| reading.peak_bytes),
    })
}

/// As seff has it, but with the running steps too. Nothing is said if one of them is missing.
fn efficiency(record: &Record, readings: &[Option<Reading>]) -> Option<Value> {
    let (held, readings) = (
        record.allocated()?,
        readings.iter().copied().collect::<Option<Vec<_>>>()?,
    );
    let cpu_seconds: f64 = readings.iter().map(|reading| reading.cpu_seconds).sum();
    Some(json!({
        "cpu_seconds": [cpu_seconds, record.elapsed_seconds().saturating_mul(held.cpus.into())],
        "bytes": [readings.iter().map(|reading| reading.peak_bytes).max()?, held.memory.bytes()],
        "advice": seff::advice(record),
    }))
}

fn facts(view: JobView) -> Vec<(&'static str, String)> {
    let spec = &view.job.spec;
    let facts = [
        (
            "Resources",
            Some(
                view.allocated_tres()
                    .unwrap_or_else(|| view.requested_tres())
                    .replace(',', ", "),
            ),
        ),
        ("QOS", view.job.admitted.qos.clone()),
        ("Reservation", view.job.admitted.reservation.clone()),
        ("Depends on", view.dependency()),
        ("Features", view.features()),
        ("Comment", spec.comment.clone()),
        ("Folder", Some(spec.work_dir.to_string())),
        ("Command", Some(spec.submit_line.to_string())),
    ];
    facts
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
}

/// Only the record's own tasks are touched, though its id may also be that of the whole array.
pub async fn act(
    Authenticated(client): Authenticated,
    Path((id, action)): Path<(String, String)>,
) -> Result<Response, Problem> {
    let action = match action.as_str() {
        "cancel" => JobAction::Cancel,
        "hold" => JobAction::Hold { as_user: false },
        "release" => JobAction::Release,
        _ => {
            return Err(Problem::new(
                StatusCode::NOT_FOUND,
                "the actions are cancel, hold and release",
            ));
        }
    };
    reply(move || {
        let results = client.call(calls::act(
            JobFilter::of(find(&client, &id)?.0.reference()),
            action,
        ))?;
        results
            .into_iter()
            .find_map(|result| result.refusal)
            .map_or(Ok(json!({})), |refusal| Err(refusal.into()))
    })
    .await
}
