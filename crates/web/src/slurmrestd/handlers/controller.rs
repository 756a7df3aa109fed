//! The routes about the controller itself: `scontrol ping`, `scontrol reconfigure` and `sdiag`.

use std::time::Instant;

use serde_json::Value;
use slalom_commands::{scontrol, sdiag};
use slalom_model::Fault;
use slalom_protocol::calls;

use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::router::RouteRequest;

/// A controller that does not answer is reported as down, in a successful reply.
pub fn ping(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let began = Instant::now();
    let pong = match request.client.call_once(calls::ping()) {
        Ok(pong) => Some(pong),
        Err(refusal) if [Fault::UNREACHABLE, Fault::TIMED_OUT].contains(&refusal.fault) => None,
        Err(refusal) => return Err(refusal.into()),
    };
    let controllers = scontrol::ControllerStatus::of(request.client.contact(), pong.as_ref());
    let latency = began.elapsed();
    let pings: Value = controllers
        .iter()
        .map(|controller| controller.json(latency))
        .collect();
    Ok(ReplyBody::of("pings", pings))
}

pub fn statistics(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let diagnostics = request.client.call(calls::diagnostics())?;
    let statistics = sdiag::json::statistics(&diagnostics);
    Ok(ReplyBody::of("statistics", statistics))
}

pub fn reconfigure(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    request.client.call(calls::reconfigure())?;
    Ok(ReplyBody::default())
}
