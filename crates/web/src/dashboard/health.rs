//! How the controller is doing: its probes, and sdiag's histograms.

use std::time::Instant;

use axum::response::Response;
use serde_json::{Value, json};
use slalom_model::duration;
use slalom_os::clock::now;
use slalom_protocol::calls::{self, Pong};
use slalom_protocol::health::{Part, State};
use slalom_protocol::{BOUNDS_MICROSECONDS, Histogram};

use super::reply;
use crate::slurmrestd::{Authenticated, Problem};

fn check(name: &str, state: &str, tone: &str, detail: &str) -> Value {
    json!({"name": name, "state": state, "tone": tone, "detail": detail})
}

fn probed(part: &Part) -> Value {
    let tone = match part.state {
        State::Unknown => "bad",
        State::Online | State::Busy => "wait",
        State::Ready => "good",
    };
    check(&part.name, part.state.name(), tone, &part.detail)
}

fn timing((_, name, times): (&str, &str, &Histogram)) -> Value {
    json!({
        "name": name, "count": times.count(), "mean": times.mean_microseconds(), "max": times.longest_microseconds,
        "buckets": times.buckets,
    })
}

/// What the caller may not see is named as such, and the rest is shown.
pub async fn show(Authenticated(client): Authenticated) -> Result<Response, Problem> {
    reply(move || {
        let began = Instant::now();
        let Pong {
            started_at,
            standbys,
            ..
        } = client.call(calls::ping())?;
        let up_for = duration::short(now().seconds() - started_at.seconds());
        let detail = format!(
            "for {up_for}; it answered in {:.1} ms",
            began.elapsed().as_secs_f64() * 1e3
        );
        let mut checks = vec![check("controller", "up", "good", &detail)];
        checks.extend(
            standbys
                .iter()
                .map(|host| check("standby", "up", "good", host)),
        );
        match client.call(calls::health()) {
            Ok(parts) => checks.extend(parts.iter().map(probed)),
            Err(refusal) => checks.push(check(
                "its parts",
                "not shown",
                "over",
                &refusal.hint.unwrap_or(refusal.fault.to_string()),
            )),
        }
        let timings = match client.call(calls::diagnostics()) {
            Ok(figures) => figures.histograms().map(timing).to_vec(),
            Err(_) => Vec::new(),
        };
        Ok(json!({"checks": checks, "timings": timings, "bounds": BOUNDS_MICROSECONDS}))
    })
    .await
}
