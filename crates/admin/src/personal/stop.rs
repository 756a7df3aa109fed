//! `slalom stop`: stops a personal cluster until the user's next command.
//!
//! Running jobs need a daemon for their time limits and their steps. So while there are any, the
//! cluster is only *stopping*: its daemon is replaced by one that serves them, starts no other job,
//! and exits after the last. A file in the state folder tells the new daemon so.

use std::ffi::OsString;
use std::fs::File;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Context;
use slalom_client::Client;
use slalom_client::personal::stopped::{STOPPING_FILE, note_stopped};
use slalom_client::personal::{launch, lock, starter};
use slalom_config::{Contact, Site, has_daemon};
use slalom_console::{Failure, output};
use slalom_options::Table;
use slalom_os::visible_gpus::VisibleGpus;
use slalom_protocol::calls;

use super::has_running_steps;
use crate::job_counts::JobCounts;

/// How often a stopping daemon checks whether its jobs have ended.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

const JOBS_ARE_UNATTENDED: &str =
    "its running jobs have no time limits and no srun until the next command";

pub fn table() -> Table<()> {
    let summary = "Stops your personal cluster until your next command. Running jobs go on, with \
        their time limits and\n\
        their srun, and no other job starts. The queue and the history are kept.";
    let examples = &["slalom stop", "scancel --me && slalom stop"];
    Table::plain("stop", summary, examples)
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    table().parse_without_operands(arguments)?;
    let contact = Contact::read(&Site::find(None)?)?;
    let contact = running_hidden_cluster(&contact.site).unwrap_or(contact);
    if !contact.mode.commands_start_daemon {
        return Err(Failure::error("this is not a personal cluster")
            .hint("an administrator stops a cluster with `scontrol shutdown`"));
    }
    let Some(JobCounts { running, pending }) = stop_cluster(&contact)? else {
        output::line("Your personal cluster is not running.");
        return Ok(0);
    };
    output::line("Stopped your personal cluster.");
    if running > 0 {
        output::hint(format_args!(
            "{running} running jobs go on, and its daemon stays for them until they end"
        ));
    }
    if pending > 0 {
        output::hint(format_args!(
            "{pending} pending jobs wait until the next command starts the cluster again"
        ));
    }
    Ok(0)
}

/// A personal cluster that still runs, though commands go to a slurm.conf that has appeared since.
fn running_hidden_cluster(site: &Site) -> Option<Contact> {
    let contact = Contact::read(&site.hidden_personal()?).ok()?;
    Client::new(contact.clone()).call_once(calls::ping()).ok()?;
    Some(contact)
}

/// Returns the jobs that the cluster still has, or `None` if it was not running.
pub(super) fn stop_cluster(contact: &Contact) -> Result<Option<JobCounts>, Failure> {
    let folder = &contact.state_dir;
    if lock::holders(folder).is_empty() && !has_daemon(folder) && !has_running_steps(folder) {
        return Ok(None);
    }
    match stop_running_cluster(contact) {
        Ok(counts) => Ok(Some(counts)),
        Err(error) => Err(Failure::error(format_args!(
            "stopping the personal cluster: {error:#}"
        ))),
    }
}

fn stop_running_cluster(contact: &Contact) -> anyhow::Result<JobCounts> {
    let folder = &contact.state_dir;
    let client = Client::new(contact.clone());
    let answer = JobCounts::fetch(&client).ok();
    let counts = answer.unwrap_or_default();
    if has_running_steps(folder)
        && let Some(cause) = launch::lack_of_space(folder)
    {
        anyhow::bail!(
            "it goes on, since its running jobs need a daemon and no other could start: {cause}"
        );
    }
    // No job is left that was promised the recorded GPUs. So the cluster will have those that the
    // next command sees, even if that is all of them.
    let has_no_jobs = answer.is_some() && counts.running + counts.pending == 0;
    if has_no_jobs && !has_running_steps(folder) {
        VisibleGpus::forget(folder);
    }

    // The daemon is ended even if the disk has no room for this file.
    let stopping_file = File::create(folder.join(STOPPING_FILE)).map(drop);
    lock::end_daemon(contact)?;
    if (counts.running == 0 && !has_running_steps(folder)) || !folder.exists() {
        note_stopped(folder);
        return Ok(counts);
    }

    stopping_file.with_context(|| {
        let folder = folder.display();
        format!("{JOBS_ARE_UNATTENDED}: cannot write in {folder}")
    })?;
    // A daemon that is started inside a job would die with it. There the fork server starts one.
    if !starter::is_inside_job(folder) {
        launch::start(contact)
            .map_err(anyhow::Error::msg)
            .context(JOBS_ARE_UNATTENDED)?;
    }
    Ok(JobCounts::fetch(&client).unwrap_or(counts))
}

/// Blocks a stopping daemon's thread until no job runs, or until the state folder is gone.
pub(super) fn await_last_job(contact: &Contact) {
    let client = Client::new(contact.clone());
    loop {
        let running = JobCounts::fetch_running(&client);
        // It sleeps after the last job too, so that the commands that wait for it get its end.
        sleep(POLL_INTERVAL);
        if matches!(running, Ok(0)) || !contact.state_dir.exists() {
            note_stopped(&contact.state_dir);
            return;
        }
    }
}
