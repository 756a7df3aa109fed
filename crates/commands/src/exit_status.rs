//! The exit statuses that a user may choose for failures, to tell them from those of the job.

use slalom_console::Failure;

pub fn as_error(failure: Failure) -> Failure {
    with_status_from("SLURM_EXIT_ERROR", failure)
}

/// For `--immediate`, when the resources did not come.
pub fn as_busy(failure: Failure) -> Failure {
    with_status_from("SLURM_EXIT_IMMEDIATE", failure)
}

fn with_status_from(variable: &str, failure: Failure) -> Failure {
    match std::env::var(variable)
        .ok()
        .and_then(|text| text.parse().ok())
    {
        Some(status) if status != 0 && failure.status != 0 => failure.status(status),
        _ => failure,
    }
}
