//! The exit statuses that a user can choose for a command's own failures, to tell them apart from
//! the statuses of the job.

use slalom_console::Failure;

/// Gives the failure the status in `SLURM_EXIT_ERROR`, if that is set.
pub fn with_error_status(failure: Failure) -> Failure {
    with_status_from("SLURM_EXIT_ERROR", failure)
}

/// Gives the failure the status in `SLURM_EXIT_IMMEDIATE`, if that is set. It is for `--immediate`
/// when the resources did not come in time.
pub fn with_immediate_status(failure: Failure) -> Failure {
    with_status_from("SLURM_EXIT_IMMEDIATE", failure)
}

fn with_status_from(variable: &str, failure: Failure) -> Failure {
    let text = std::env::var(variable).unwrap_or_default();
    match text.parse() {
        // `--help` ends a command through a `Failure` with status 0, which must stay 0.
        Ok(status) if status != 0 && failure.status != 0 => failure.status(status),
        _ => failure,
    }
}
