//! The end of a job's output. This process opens the file, so it does that only for the user whom it runs as.

use axum::Extension;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Response;
use nix::unistd::geteuid;
use serde_json::json;
use slalom_commands::logs;
use slalom_model::Job;
use slalom_model::paths::Stream;

use super::link_secret::ByLink;
use super::{job, reply};
use crate::slurmrestd::{Authenticated, Problem};

const TAIL_BYTES: u64 = 64 << 10;

fn name(stream: Stream) -> &'static str {
    if stream == Stream::Error {
        "stderr"
    } else {
        "stdout"
    }
}

pub fn streams(job: &Job) -> Vec<&'static str> {
    logs::files(job).map(|(stream, _)| name(stream)).collect()
}

pub async fn tail(
    Authenticated(client): Authenticated,
    link: Option<Extension<ByLink>>,
    Path((id, wanted)): Path<(String, String)>,
) -> Result<Response, Problem> {
    let forbidden = |cause: &str| Err(Problem::new(StatusCode::FORBIDDEN, cause));
    reply(move || {
        let (job, _) = job::find(&client, &id)?;
        if link.is_none() {
            return forbidden("output is shown only to the user who started this dashboard");
        }
        if geteuid().is_root() && job.owner.uid != 0 {
            return forbidden(
                "a dashboard that runs as root opens no file that another user has named",
            );
        }
        let (_, path) = logs::files(&job)
            .find(|(stream, _)| name(*stream) == wanted)
            .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "the job has no such file"))?;
        let (text, is_whole) = logs::tail(&job, path.as_path(), TAIL_BYTES).map_err(|cause| {
            let is_denied = cause.kind() == std::io::ErrorKind::PermissionDenied;
            let status = if is_denied {
                StatusCode::FORBIDDEN
            } else {
                StatusCode::NOT_FOUND
            };
            Problem::new(status, format_args!("{path} cannot be read here: {cause}"))
        })?;
        Ok(json!({"path": path.to_string(), "text": text, "is_whole": is_whole}))
    })
    .await
}
