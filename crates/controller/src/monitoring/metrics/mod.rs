//! Metrics for Prometheus, worked out from the latest snapshot when they are asked for.
//!
//! A path comes in, and a page of text goes out. `jobs.rs`, `nodes.rs` and `daemon.rs` have a table
//! with a row for each metric, and `page.rs` writes the format. Start with [`Controller::metrics`].

mod daemon;
mod jobs;
mod nodes;
mod page;

use slalom_model::Refusal;
use slalom_scheduler::Snapshot;
use tokio::sync::Semaphore;

use self::page::Page;
use crate::controller::Controller;

/// What can follow `/metrics` in a path.
pub(super) const PATHS: [&str; 6] = [
    "/jobs",
    "/jobs-users-accts",
    "/nodes",
    "/partitions",
    "/scheduler",
    "/slalom",
];

/// Scrapes may need no token, so only two run at once, and they cannot fill the pool.
static SCRAPES: Semaphore = Semaphore::const_new(2);

impl Controller {
    /// `None` if there is no such path.
    pub(super) async fn metrics(&self, path: &str) -> Result<Option<String>, Refusal> {
        if path == "/slalom" {
            let agents = self.connected_agents.receiver_count();
            return Ok(Some(Page::of(|page| {
                daemon::slalom(page, &self.monitor, agents)
            })));
        }
        let permit = SCRAPES.acquire().await;
        let write: fn(&mut Page, &Snapshot) = match path {
            "/jobs" => jobs::all,
            "/jobs-users-accts" => jobs::by_user_and_account,
            "/nodes" => nodes::all,
            "/partitions" => |page, snapshot| {
                jobs::by_partition(page, snapshot);
                nodes::by_partition(page, snapshot);
            },
            "/scheduler" => {
                let diagnostics = self.diagnostics().await?;
                return Ok(Some(Page::of(|page| daemon::scheduler(page, &diagnostics))));
            }
            _ => return Ok(None),
        };
        let page = self.scan_snapshot(move |snapshot| {
            // The permit is held for as long as the thread works, also if the scraper has gone.
            let _permit = permit;
            Page::of(|page| write(page, snapshot))
        });
        page.await.map(Some)
    }
}
