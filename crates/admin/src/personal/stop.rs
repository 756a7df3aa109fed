//! Stopping a personal cluster until the user's next command.
//!
//! Running jobs need a daemon for their time limits and their steps. So while there are any, the cluster is only
//! *stopping*: a daemon serves them, starts no other job, and exits after the last.

use std::fs::File;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Context;
use slalom_client::Client;
use slalom_client::personal::stopped::{STOPPING_FILE, note_stopped};
use slalom_client::personal::{launch, lock, starter};
use slalom_config::{Contact, has_daemon};
use slalom_console::Failure;
use slalom_model::{JobFilter, Phase, Refusal};
use slalom_protocol::calls;

/// How often a stopping daemon looks whether its jobs have ended.
const LOOK_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Default)]
pub struct JobCounts {
    pub running: u64,
    pub pending: u64,
}

impl JobCounts {
    pub fn of(client: &Client) -> Result<Self, Refusal> {
        Self::in_phases(client, Phase::LIVE.to_vec())
    }

    fn in_phases(client: &Client, phases: Vec<Phase>) -> Result<Self, Refusal> {
        let filter = JobFilter {
            phases,
            ..JobFilter::default()
        };
        let listing = client.call_once(calls::jobs(filter, false))?;
        let mut counts = Self::default();
        for job in listing.jobs {
            let count = if job.is_pending() {
                &mut counts.pending
            } else {
                &mut counts.running
            };
            *count += u64::from(job.count());
        }
        Ok(counts)
    }
}

/// Gives the jobs that the cluster has, or `None` if it was not running.
pub fn stop(contact: &Contact) -> Result<Option<JobCounts>, Failure> {
    try_to_stop(contact)
        .map_err(|error| Failure::error(format_args!("stopping the personal cluster: {error:#}")))
}

fn try_to_stop(contact: &Contact) -> anyhow::Result<Option<JobCounts>> {
    let folder = &contact.state_dir;
    let client = Client::new(contact.clone());
    let has_steps = || slalom_node::has_running_steps(&super::daemon::spool_folder(folder));
    if lock::holders(folder).is_empty() && !has_daemon(folder) && !has_steps() {
        return Ok(None);
    }
    let listed = JobCounts::of(&client);
    let counts = listed.clone().unwrap_or_default();
    if has_steps()
        && let Some(cause) = launch::lack_of_room(folder)
    {
        anyhow::bail!(
            "it goes on, since its running jobs need a daemon and no other could start: {cause}"
        );
    }
    // With no job left to keep to them, the next command's GPUs count, also if that is all of them.
    if !has_steps() && listed.is_ok_and(|counts| counts.running + counts.pending == 0) {
        slalom_os::visible_gpus::VisibleGpus::forget(folder);
    }
    // On a disk with no room even for that, the daemon is ended all the same.
    let noted = File::create(folder.join(STOPPING_FILE)).map(drop);
    lock::end_daemon(contact)?;
    if (counts.running == 0 && !has_steps()) || !folder.exists() {
        note_stopped(folder);
        return Ok(Some(counts));
    }
    let unattended = "its running jobs have no time limits and no srun until the next command";
    noted.with_context(|| format!("{unattended}: cannot write in {}", folder.display()))?;
    // Inside a job, the fork server starts the daemon.
    if !starter::is_inside_job(folder) {
        launch::start(contact)
            .map_err(anyhow::Error::msg)
            .context(unattended)?;
    }
    Ok(Some(JobCounts::of(&client).unwrap_or(counts)))
}

/// For a stopping daemon. Returns when no job runs any more.
pub(super) fn await_last_job(contact: &Contact) {
    let client = Client::new(contact.clone());
    let phases: Vec<Phase> = Phase::LIVE
        .iter()
        .copied()
        .filter(|phase| *phase != Phase::Pending)
        .collect();
    loop {
        let counts = JobCounts::in_phases(&client, phases.clone());
        // Also after the last job, so that the commands that wait for it hear how it ended.
        sleep(LOOK_EVERY);
        if counts.is_ok_and(|counts| counts.running == 0) || !contact.state_dir.exists() {
            return note_stopped(&contact.state_dir);
        }
    }
}
