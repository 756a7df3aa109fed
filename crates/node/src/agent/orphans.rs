//! Kills the processes of steps whose supervisor is gone, so that no job runs again beside its
//! earlier run.

use std::sync::Arc;
use std::time::Duration;

use slalom_config::CLUSTER_VARIABLE;
use slalom_model::{Shared, Signal, StepKey};
use slalom_os::open_files::sees_same_folder;
use slalom_os::processes::{self, Process};
use slalom_protocol::step::STEP_VARIABLE;
use tokio::time::{Instant, sleep_until, timeout};

use crate::assignment::NodeSettings;
use crate::kernel::spawn::send_signal;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Kills the chosen processes and their descendants, and waits for them to go. Returns how many are
/// left after `time_limit`.
pub async fn kill_all(
    time_limit: Duration,
    is_chosen: impl Fn(&Process) -> bool + Send + Sync + 'static,
) -> u32 {
    let is_chosen = Arc::new(is_chosen);
    let give_up_at = Instant::now() + time_limit;
    let mut pause = FIRST_PAUSE;
    loop {
        let is_chosen = is_chosen.clone();
        let is_last_round = Instant::now() >= give_up_at;
        let search = slalom_daemon::pool::run(move || kill_once(&*is_chosen));
        let Ok(searched) = timeout(time_limit.max(LONGEST_PAUSE), search).await else {
            // Reading the environment of a process that is stuck in the kernel can hang too.
            return 1;
        };
        let left = searched.unwrap_or(0);
        if left == 0 || is_last_round {
            return left as u32;
        }
        sleep_until(give_up_at.min(Instant::now() + pause)).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// Sends KILL to the chosen processes and their descendants. Returns how many there were.
fn kill_once(is_chosen: &dyn Fn(&Process) -> bool) -> usize {
    let mut found: Vec<Process> = processes::all().into_iter().filter(is_chosen).collect();
    let is_root = |process: &&Process| !found.iter().any(|other| other.pid == process.parent);
    let below: Vec<Process> = found
        .iter()
        .filter(is_root)
        .flat_map(|root| processes::descendants(root.pid))
        .collect();
    found.extend(below);
    found.retain(|process| !process.is_zombie);
    for process in &found {
        send_signal(process.pid, Signal::KILL);
    }
    found.len()
}

/// After the spool was lost: kills this node's job processes, other than those of the `known`
/// steps. With no record of them, they are known by the variables that every task starts with.
pub async fn kill_unrecorded(node: Shared<NodeSettings>, known: &[StepKey]) {
    let known: Vec<String> = known
        .iter()
        .map(|step| format!("{step} {} ", step.attempt.number))
        .collect();
    let left = kill_all(node.unkillable_timeout(), move |process| {
        let environment = process.environment();
        let Some(tag) = environment.get(STEP_VARIABLE) else {
            return false;
        };
        // Only a cluster of one node renames it.
        let is_on_node = node.mode().node_may_be_renamed
            || environment.get("SLURMD_NODENAME") == Some(node.name.as_bytes());
        is_on_node
            && environment.get(CLUSTER_VARIABLE) == Some(&node.site[..])
            && !known.iter().any(|step| tag.starts_with(step.as_bytes()))
            && sees_same_folder(process.pid, node.spool.as_path())
    })
    .await;
    if left > 0 {
        tracing::error!("{left} processes of earlier jobs cannot be killed");
    }
}
