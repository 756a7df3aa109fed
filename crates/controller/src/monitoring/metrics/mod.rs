//! Metrics for Prometheus, worked out from the latest snapshot when they are asked for.

mod daemon;
mod jobs;
mod nodes;
mod page;

use slalom_model::Refusal;
use slalom_scheduler::Snapshot;
use tokio::sync::Semaphore;

use self::page::Page;
use crate::controller::Controller;

/// After `/metrics`.
pub(super) const PATHS: [&str; 6] = [
    "/jobs",
    "/jobs-users-accts",
    "/nodes",
    "/partitions",
    "/scheduler",
    "/slalom",
];

/// Scrapes may need no token, so they take turns rather than fill the pool.
static SURVEYS: Semaphore = Semaphore::const_new(2);

impl Controller {
    /// `None` if there is no such path.
    pub(super) async fn metrics(&self, path: &str) -> Option<Result<String, Refusal>> {
        if path == "/slalom" {
            return Some(Ok(Page::of(|page| {
                daemon::own(page, &self.monitor, self.connected.receiver_count())
            })));
        }
        let turn = SURVEYS.acquire().await;
        let write: fn(&mut Page, &Snapshot) = match path {
            "/jobs" => jobs::all,
            "/jobs-users-accts" => jobs::by_user_and_account,
            "/nodes" => nodes::all,
            "/partitions" => |page, snapshot| {
                jobs::by_partition(page, snapshot);
                nodes::by_partition(page, snapshot);
            },
            "/scheduler" => {
                return Some(
                    self.diagnostics()
                        .await
                        .map(|seen| Page::of(|page| daemon::scheduler(page, &seen))),
                );
            }
            _ => return None,
        };
        let written = self.survey(move |snapshot| {
            let _turn = turn;
            Page::of(|page| write(page, snapshot))
        });
        Some(written.await)
    }
}
