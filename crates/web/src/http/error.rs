//! Why a request failed: an HTTP status, and one entry of `errors` with Slurm's words and the cause.

use std::fmt::Display;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use slalom_console::{Failure, output};
use slalom_model::{Fault, Refusal};

const NO_NUMBER: i64 = -1;
const AUTHENTICATION_NUMBER: i64 = 1007;

/// Any other fault is in what was asked for.
#[rustfmt::skip]
static STATUSES: &[(StatusCode, &[Fault])] = &[
    (StatusCode::UNAUTHORIZED, &[Fault::AUTHENTICATION]),
    (StatusCode::FORBIDDEN,
        &[Fault::ACCESS_DENIED, Fault::INVALID_USER, Fault::GROUP_NOT_PERMITTED, Fault::RESERVATION_DENIED]),
    (StatusCode::NOT_FOUND, &[Fault::INVALID_JOB]),
    (StatusCode::CONFLICT, &[
        Fault::ALREADY_DONE, Fault::JOB_FINISHED, Fault::JOB_NOT_PENDING, Fault::JOB_NOT_RUNNING, Fault::JOB_PENDING,
        Fault::INVALID_NODE_STATE, Fault::RESERVATION_IN_USE, Fault::RESERVATION_OVERLAP, Fault::NODES_BUSY,
    ]),
    (StatusCode::PAYLOAD_TOO_LARGE, &[Fault::TOO_LONG]),
    (StatusCode::TOO_MANY_REQUESTS, &[Fault::QUEUE_FULL]),
    (StatusCode::SERVICE_UNAVAILABLE, &[Fault::UNREACHABLE, Fault::NOT_SAVED]),
    (StatusCode::GATEWAY_TIMEOUT, &[Fault::TIMED_OUT]),
];

#[derive(Debug)]
pub struct Problem {
    pub status: StatusCode,
    number: i64,
    error: String,
    description: String,
    /// The field that is at fault, if one is.
    source: String,
}

impl Problem {
    pub fn new(status: StatusCode, description: impl Display) -> Self {
        let error = status.canonical_reason().unwrap_or_default().to_owned();
        Self {
            status,
            number: NO_NUMBER,
            error,
            description: description.to_string(),
            source: String::new(),
        }
    }

    /// The request does not have the shape that the OpenAPI document gives.
    pub fn malformed(source: &str, cause: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause).at(source)
    }

    /// It has the shape, but a value cannot be used.
    pub fn unusable(source: &str, cause: impl Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, cause).at(source)
    }

    pub fn missing(fault: Fault, cause: impl Into<String>) -> Self {
        Self {
            status: StatusCode::NOT_FOUND,
            ..fault.because(cause).into()
        }
    }

    pub fn at(self, source: &str) -> Self {
        Self {
            source: source.to_owned(),
            ..self
        }
    }

    pub fn entry(&self) -> Value {
        json!({"description": self.description, "error_number": self.number, "error": self.error, "source": self.source})
    }
}

/// Slurm's number for an error, by which clients tell them apart.
pub fn number(fault: &Fault) -> i64 {
    let known = slalom_lua::ERRORS
        .iter()
        .find(|(.., other)| other == fault)
        .map(|(_, number, _)| *number);
    known.unwrap_or(if *fault == Fault::AUTHENTICATION {
        AUTHENTICATION_NUMBER
    } else {
        NO_NUMBER
    })
}

pub fn cause(refusal: &Refusal) -> String {
    let parts: Vec<_> = refusal
        .messages
        .iter()
        .chain(&refusal.preface)
        .chain(&refusal.hint)
        .cloned()
        .collect();
    if parts.is_empty() {
        refusal.to_string()
    } else {
        parts.join("; ")
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let listed = STATUSES
            .iter()
            .find(|(_, faults)| faults.contains(&refusal.fault));
        let status = listed.map_or(StatusCode::UNPROCESSABLE_ENTITY, |(status, _)| *status);
        Self {
            number: number(&refusal.fault),
            error: refusal.to_string(),
            ..Self::new(status, cause(&refusal))
        }
    }
}

/// The commands' own code has read a value, and refused it.
impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        let bare = |line: &String| {
            let line = line.strip_prefix(output::name()).unwrap_or(line);
            line.trim_start_matches(": error: ")
                .trim_start_matches(": fatal: ")
                .to_owned()
        };
        let error = failure.lines.iter().map(bare).collect::<Vec<_>>().join(" ");
        let description = if failure.hints.is_empty() {
            error.clone()
        } else {
            failure.hints.join("; ")
        };
        Self {
            error,
            ..Self::unusable("", description)
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        let body = json!({"errors": [self.entry()], "warnings": []});
        (
            self.status,
            challenge,
            crate::http::reply::HEADERS,
            format!("{body}\n"),
        )
            .into_response()
    }
}
