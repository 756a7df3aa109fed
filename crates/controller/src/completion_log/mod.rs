//! JobCompType: gives each job that has ended to the site's text file or script.
//!
//! The commit that ends a job also notes in the store that it is still to be logged. This task
//! takes such jobs in order, logs them, and only then has their notes deleted. So a restart, a full
//! disk or a missing script delays the log, but loses nothing from it.
//!
//! `file.rs` and `script.rs` are the two kinds of log, and `facts.rs` has what both say of a job.

mod facts;
mod file;
mod script;

use std::sync::Arc;
use std::time::Duration;

use slalom_config::CompletionLogKind;
use slalom_model::Refusal;
use slalom_store::Expired;
use tokio::time::{sleep, timeout};

use crate::controller::{Controller, blocking};
use crate::engine::Command;

/// The least time between two looks at the store, so that a busy cluster logs many jobs in each.
const PAUSE: Duration = Duration::from_millis(200);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);
/// After a crash, the script may be run again for this many jobs.
const SCRIPTS_PER_COMMIT: usize = 16;

pub(crate) async fn log_all(controller: Arc<Controller>) {
    let mut snapshots = controller.engine.snapshots.clone();
    let mut configs = controller.config.subscribe();
    // The last lines may have been written by a round that did not live to say so.
    let mut may_repeat = true;
    loop {
        snapshots.mark_unchanged();
        configs.mark_unchanged();
        if controller.config().completion_log.target().is_none() {
            let _ = configs.changed().await;
            continue;
        }
        let result = log_some(&controller, may_repeat).await;
        may_repeat = result.is_err();
        match result {
            Ok(0) => {
                if snapshots.changed().await.is_err() {
                    return;
                }
                sleep(PAUSE).await;
            }
            Ok(_) => {}
            Err(cause) => {
                tracing::error!("ended jobs are waiting for JobCompLoc: {cause}");
                let _ = timeout(PAUSE_AFTER_FAILURE, configs.changed()).await;
            }
        }
    }
}

/// Gives how many jobs it has logged.
async fn log_some(controller: &Controller, may_repeat: bool) -> Result<usize, String> {
    let config = controller.config();
    let Some((kind, path)) = config.completion_log.target() else {
        return Ok(0);
    };
    let unlogged = controller.read(|reader| reader.unlogged_completions());
    let mut jobs = unlogged.await.map_err(cause_of)?;
    if jobs.is_empty() {
        return Ok(0);
    }
    match kind {
        CompletionLogKind::File => {
            let (config, path, jobs) = (config.clone(), path.to_owned(), jobs.clone());
            let written = blocking(move || file::append(&config, &path, &jobs, may_repeat));
            written.await.map_err(cause_of)??;
        }
        CompletionLogKind::Script => {
            jobs.truncate(SCRIPTS_PER_COMMIT);
            script::run_for_each(&config, path, &jobs).await?;
        }
    }
    let rows = Expired::of_logged_completions(&jobs);
    let deleted = controller.ask(|reply| Command::DeleteExpired { rows, reply });
    deleted.await.map_err(cause_of)?;
    Ok(jobs.len())
}

fn cause_of(refusal: Refusal) -> String {
    refusal.hint.clone().unwrap_or_else(|| refusal.to_string())
}
