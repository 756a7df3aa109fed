//! How the controller is doing, for the page: its health probes, and sdiag's histograms.

use std::time::Instant;

use axum::response::Response;
use serde_json::{Value, json};
use slalom_client::Client;
use slalom_model::duration;
use slalom_os::clock::now;
use slalom_protocol::health::{Part, State};
use slalom_protocol::{BOUNDS_MICROSECONDS, Histogram, calls};

use super::respond_with;
use crate::http::{ApiError, Authenticated};

/// What the caller may not see is left out or marked as not shown, and the rest is shown.
pub async fn show(Authenticated(client): Authenticated) -> Result<Response, ApiError> {
    respond_with(move || {
        let mut checks = controller_checks(&client)?;
        checks.extend(part_checks(&client));
        let mut timings = Vec::new();
        if let Ok(diagnostics) = client.call(calls::diagnostics()) {
            for (_, name, histogram) in diagnostics.histograms() {
                timings.push(timing(name, histogram));
            }
        }
        Ok(json!({"checks": checks, "timings": timings, "bounds": BOUNDS_MICROSECONDS}))
    })
    .await
}

/// One row of the page's list. `tone` chooses its colour: see `page/theme.css`.
fn check(name: &str, state: &str, tone: &str, detail: &str) -> Value {
    json!({"name": name, "state": state, "tone": tone, "detail": detail})
}

/// A row for the controller that answers, and one for each standby.
fn controller_checks(client: &Client) -> Result<Vec<Value>, ApiError> {
    let began = Instant::now();
    let pong = client.call(calls::ping())?;
    let uptime = duration::short(now().seconds() - pong.started_at.seconds());
    let latency_ms = began.elapsed().as_secs_f64() * 1e3;
    let detail = format!("for {uptime}; it answered in {latency_ms:.1} ms");
    let mut checks = vec![check("controller", "up", "good", &detail)];
    for host in &pong.standbys {
        checks.push(check("standby", "up", "good", host));
    }
    Ok(checks)
}

fn part_checks(client: &Client) -> Vec<Value> {
    match client.call(calls::health()) {
        Ok(parts) => parts.iter().map(part_check).collect(),
        Err(refusal) => {
            let cause = refusal.hint.unwrap_or(refusal.fault.to_string());
            vec![check("its parts", "not shown", "over", &cause)]
        }
    }
}

fn part_check(part: &Part) -> Value {
    let tone = match part.state {
        State::Unknown => "bad",
        State::Online | State::Busy => "wait",
        State::Ready => "good",
    };
    check(&part.name, part.state.name(), tone, &part.detail)
}

/// Its times are in microseconds.
fn timing(name: &str, histogram: &Histogram) -> Value {
    json!({
        "name": name,
        "count": histogram.count(),
        "mean": histogram.mean_microseconds(),
        "max": histogram.longest_microseconds,
        "buckets": histogram.buckets,
    })
}
