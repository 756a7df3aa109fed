//! The HTTP plumbing that slurmrestd and the dashboard share. It knows no route.
//!
//! `listener` accepts connections and hands their requests to an axum router. A handler gets a
//! client of the controller that bears the caller's token ([`Authenticated`]), calls it inside
//! [`blocking`], and answers with a [`ReplyBody`], an event stream ([`job_events`]) or an
//! [`ApiError`].

pub mod error;
pub mod job_events;
pub mod listener;
pub mod reply;
pub mod token;

use axum::http::StatusCode;

pub use self::error::ApiError;
pub use self::reply::{JSON_HEADERS, ReplyBody};
pub use self::token::Authenticated;

/// Runs `work` on the thread pool. It is for whatever calls the controller, or may take long.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    match slalom_daemon::pool::run(work).await {
        Ok(result) => result,
        Err(error) => Err(ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error)),
    }
}
