//! Why a request failed: an HTTP status, and one entry of the reply's `errors`, with Slurm's words
//! and the cause.

use std::fmt::Display;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use slalom_console::{Failure, output};
use slalom_model::{Fault, Refusal};

use super::JSON_HEADERS;

// Values of `error_number`, beyond those that job_submit.lua knows too.
const NO_ERROR_NUMBER: i64 = -1;
const AUTHENTICATION_ERROR_NUMBER: i64 = 1007;

/// The HTTP status of each fault. Any other is a fault of what was asked for, and gets 422.
#[rustfmt::skip]
static STATUSES: &[(StatusCode, &[Fault])] = &[
    (StatusCode::UNAUTHORIZED, &[Fault::AUTHENTICATION]),
    (StatusCode::FORBIDDEN, &[
        Fault::ACCESS_DENIED, Fault::INVALID_USER, Fault::GROUP_NOT_PERMITTED,
        Fault::RESERVATION_DENIED,
    ]),
    (StatusCode::NOT_FOUND, &[Fault::INVALID_JOB]),
    (StatusCode::CONFLICT, &[
        Fault::ALREADY_DONE, Fault::JOB_FINISHED, Fault::JOB_NOT_PENDING, Fault::JOB_NOT_RUNNING,
        Fault::JOB_HELD, Fault::JOB_PENDING, Fault::INVALID_NODE_STATE, Fault::RESERVATION_IN_USE,
        Fault::RESERVATION_OVERLAP, Fault::NODES_BUSY,
    ]),
    (StatusCode::PAYLOAD_TOO_LARGE, &[Fault::TOO_LONG]),
    (StatusCode::TOO_MANY_REQUESTS, &[Fault::QUEUE_FULL]),
    (StatusCode::SERVICE_UNAVAILABLE, &[Fault::UNREACHABLE, Fault::NOT_SAVED]),
    (StatusCode::GATEWAY_TIMEOUT, &[Fault::TIMED_OUT]),
];

/// But for the status, its fields are those of an entry of `errors`.
#[derive(Debug)]
pub struct ApiError {
    status: StatusCode,
    error_number: i64,
    /// Slurm's words for this kind of error.
    error: String,
    /// The cause in this case.
    description: String,
    /// The field of the request that is at fault, or empty.
    source: String,
}

impl ApiError {
    pub fn new(status: StatusCode, description: impl Display) -> Self {
        Self {
            status,
            error_number: NO_ERROR_NUMBER,
            error: status.canonical_reason().unwrap_or_default().to_owned(),
            description: description.to_string(),
            source: String::new(),
        }
    }

    /// 400: the request does not have the form that the OpenAPI document gives.
    pub fn malformed(field: &str, cause: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause).in_field(field)
    }

    /// 422: it has that form, but a value cannot be used.
    pub fn unusable(field: &str, cause: impl Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, cause).in_field(field)
    }

    /// 422: the commands' own code has read the field's value, and refused it.
    pub fn refused_value(field: &str, failure: Failure) -> Self {
        Self::from(failure).in_field(field)
    }

    /// 404: the path names something that does not exist.
    pub fn not_found(fault: Fault, cause: impl Into<String>) -> Self {
        Self {
            status: StatusCode::NOT_FOUND,
            ..fault.because(cause).into()
        }
    }

    fn in_field(mut self, field: &str) -> Self {
        self.source = field.to_owned();
        self
    }

    /// Its entry in `errors`.
    pub fn to_json(&self) -> Value {
        json!({
            "description": self.description,
            "error_number": self.error_number,
            "error": self.error,
            "source": self.source,
        })
    }
}

/// Slurm's number for an error, by which clients tell errors apart.
pub fn number_of(fault: &Fault) -> i64 {
    for (_, number, listed_fault) in slalom_lua::ERRORS.iter() {
        if listed_fault == fault {
            return *number;
        }
    }
    if *fault == Fault::AUTHENTICATION {
        AUTHENTICATION_ERROR_NUMBER
    } else {
        NO_ERROR_NUMBER
    }
}

/// All that the controller said beside the fault, or else the fault's own words.
pub fn cause_of(refusal: &Refusal) -> String {
    let mut parts = refusal.messages.clone();
    parts.extend(refusal.preface.clone());
    parts.extend(refusal.hint.clone());
    if parts.is_empty() {
        refusal.to_string()
    } else {
        parts.join("; ")
    }
}

fn status_of(fault: &Fault) -> StatusCode {
    for (status, faults) in STATUSES {
        if faults.contains(fault) {
            return *status;
        }
    }
    StatusCode::UNPROCESSABLE_ENTITY
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        Self {
            status: status_of(&refusal.fault),
            error_number: number_of(&refusal.fault),
            error: refusal.to_string(),
            description: cause_of(&refusal),
            source: String::new(),
        }
    }
}

/// A command's error lines become `error`, and its hints `description`.
impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        let lines: Vec<&str> = failure
            .lines
            .iter()
            .map(|line| without_command_prefix(line))
            .collect();
        let error = lines.join(" ");
        let description = if failure.hints.is_empty() {
            error.clone()
        } else {
            failure.hints.join("; ")
        };
        Self {
            error,
            ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, description)
        }
    }
}

/// The line without `COMMAND: error: ` or `COMMAND: fatal: `.
fn without_command_prefix(line: &str) -> &str {
    line.strip_prefix(output::name())
        .unwrap_or(line)
        .trim_start_matches(": error: ")
        .trim_start_matches(": fatal: ")
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let needs_token = self.status == StatusCode::UNAUTHORIZED;
        let challenge = needs_token.then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        let body = json!({"errors": [self.to_json()], "warnings": []});
        (self.status, challenge, JSON_HEADERS, format!("{body}\n")).into_response()
    }
}
