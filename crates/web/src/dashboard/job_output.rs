//! The end of a job's output file, for the page.
//!
//! This process opens the file with its own rights, so it does that only for the user who runs it.

use std::io::ErrorKind;

use axum::Extension;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Response;
use nix::unistd::geteuid;
use serde_json::{Value, json};
use slalom_commands::logs;
use slalom_model::Job;
use slalom_model::paths::Stream;

use super::link_secret::HasLinkSecret;
use super::{job, respond_with};
use crate::http::{ApiError, Authenticated};

const TAIL_BYTES: u64 = 64 << 10;

fn name_of(stream: Stream) -> &'static str {
    match stream {
        Stream::Error => "stderr",
        _ => "stdout",
    }
}

/// The streams for which the job has a file.
pub fn stream_names(job: &Job) -> Vec<&'static str> {
    let files = logs::files(job);
    files.map(|(stream, _)| name_of(stream)).collect()
}

pub async fn tail(
    Authenticated(client): Authenticated,
    has_secret: Option<Extension<HasLinkSecret>>,
    Path((id, stream_name)): Path<(String, String)>,
) -> Result<Response, ApiError> {
    respond_with(move || {
        let (job, _) = job::find(&client, &id)?;
        if has_secret.is_none() {
            let cause = "output is shown only to the user who started this dashboard";
            return Err(ApiError::new(StatusCode::FORBIDDEN, cause));
        }
        if geteuid().is_root() && job.owner.uid != 0 {
            let cause = "a dashboard that runs as root opens no file that another user has named";
            return Err(ApiError::new(StatusCode::FORBIDDEN, cause));
        }
        read_tail(&job, &stream_name)
    })
    .await
}

fn read_tail(job: &Job, stream_name: &str) -> Result<Value, ApiError> {
    let file = logs::files(job).find(|(stream, _)| name_of(*stream) == stream_name);
    let Some((_, path)) = file else {
        let cause = "the job has no such file";
        return Err(ApiError::new(StatusCode::NOT_FOUND, cause));
    };
    let (text, is_whole) = logs::tail(job, path.as_path(), TAIL_BYTES).map_err(|error| {
        let status = match error.kind() {
            ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
            _ => StatusCode::NOT_FOUND,
        };
        ApiError::new(status, format_args!("{path} cannot be read here: {error}"))
    })?;
    Ok(json!({"path": path.to_string(), "text": text, "is_whole": is_whole}))
}
