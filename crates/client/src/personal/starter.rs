//! What a command does for a personal cluster's daemon: it starts one, replaces one that would hold
//! its jobs back, and while it waits for a job, brings back one that has died.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::unistd::{Pid, getppid};
use slalom_config::{CLUSTER_VARIABLE, Contact, MachineIdentity, folder_served_by, has_daemon};
use slalom_console::output;
use slalom_model::GPU;
use slalom_os::inheritance::Restrictions;
use slalom_os::processes::Process;
use slalom_os::visible_gpus::VisibleGpus;
use slalom_protocol::Request;

use super::launch::{self, lack_of_space};
use super::lock;
use crate::Starter;
use crate::personal::stopped;
use crate::personal::unit::Unit;

/// How long a waiting command leaves it to whoever ended the daemon to start the next.
const RESTART_AFTER: Duration = Duration::from_secs(1);
/// How long it waits before it says that it cannot start one, and between tries on a full disk.
const COMPLAIN_AFTER: Duration = Duration::from_secs(5);

/// Only a process's first request counts as the user's next command, which ends a stop.
static HAS_ASKED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct PersonalStarter(Mutex<Waiting>);

/// The state of a command that waits for a job.
#[derive(Default)]
struct Waiting {
    /// Held open, so that a new folder of the same name cannot get its inode.
    folder: Option<File>,
    /// When to try next to start a daemon.
    restart_at: Option<Instant>,
    /// When the daemon was found gone.
    lost_at: Option<Instant>,
    last_hint: String,
}

/// Whether this command is one of a job's processes. A daemon that a job started would be among
/// that job's processes, and be killed with them.
pub fn is_inside_job(folder: &Path) -> bool {
    if std::env::var_os(CLUSTER_VARIABLE).is_some() {
        return true;
    }
    // Some tools clear the environment.
    let mut ancestor = getppid();
    while let Some(process) = Process::read(ancestor) {
        if folder_served_by(ancestor.as_raw()).is_some_and(|served| served == folder) {
            return true;
        }
        ancestor = process.parent;
    }
    false
}

/// Inside a job, it is for systemd or the fork server to start a daemon, once the last has gone.
fn ask_for_restart(folder: &Path) {
    let _ = lock::end_daemon_without_socket(folder);
    if !stopped::is_stopped(folder)
        && let Some(unit) = Unit::find(folder)
    {
        unit.start(|| true);
    }
}

/// A daemon cannot shed the nice value and the hard limits of the command that started it, and its
/// jobs inherit them. So it gives way to one that a freer command starts.
fn replace_restricted_daemon(contact: &Contact, makes_job: bool) {
    let folder = &contact.state_dir;
    let Some(daemon) = lock::last_holder(folder) else {
        return;
    };
    let (Some(of_command), Some(of_daemon)) =
        (Restrictions::of(Pid::this()), Restrictions::of(daemon))
    else {
        return;
    };
    let would_gain = of_command.are_looser_than(&of_daemon)
        || (makes_job && of_command.would_be_tightened_by(&of_daemon));
    // Under systemd it has inherited from no command.
    if would_gain
        && Unit::find(folder).is_none()
        && !is_inside_job(folder)
        && lock::holders(folder).contains(&daemon)
    {
        let _ = lock::end(daemon);
    }
}

/// A running cluster keeps the GPUs that it started with, whatever a later command's variables
/// show.
fn mention_other_gpus(folder: &Path) {
    let visible = VisibleGpus::of_this_process();
    if !visible.is_empty() && visible != VisibleGpus::load(folder) && has_daemon(folder) {
        output::hint(format_args!(
            "the personal cluster was not started with {visible}, so the job may get other GPUs; \
             run `slalom stop`, and then any command with that setting"
        ));
    }
}

impl Starter for PersonalStarter {
    fn before_request(&self, contact: &Contact, request: &Request) {
        let folder = &contact.state_dir;
        let is_first = !HAS_ASKED.swap(true, Ordering::Relaxed);
        let makes_job = matches!(request, Request::Submit(_) | Request::SetCrontab { .. });
        if std::env::var_os(CLUSTER_VARIABLE).is_some() || !(is_first || makes_job) {
            return;
        }
        if is_first {
            let _ = MachineIdentity::of_this_machine().update_host_name(folder);
        }
        if is_first
            && stopped::is_stopping(folder)
            && !is_inside_job(folder)
            && let Err(error) = stopped::resume(contact)
        {
            output::hint(format_args!(
                "the personal cluster starts no jobs: {error:#}"
            ));
        }
        replace_restricted_daemon(contact, makes_job);
        if let Request::Submit(submit) = request
            && submit
                .submission
                .request
                .resources
                .all_gres()
                .any(|gres| gres.name == GPU)
        {
            mention_other_gpus(folder);
        }
    }

    fn start(&self, contact: &Contact) -> Result<(), String> {
        if is_inside_job(&contact.state_dir) {
            ask_for_restart(&contact.state_dir);
            return Ok(());
        }
        launch::start(contact)
    }

    fn while_waiting(&self, contact: &Contact, is_connected: bool) -> Result<(), String> {
        let folder = &contact.state_dir;
        let mut waiting = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if waiting.has_lost(folder) {
            return Err(format!(
                "the personal cluster's folder {} was deleted, with its jobs",
                folder.display()
            ));
        }
        if !is_connected {
            return waiting.restart(contact);
        }
        waiting.restart_at = None;
        waiting.lost_at = None;
        Ok(())
    }

    fn after_silence(&self, contact: &Contact) {
        if let Some(cause) = lack_of_space(&contact.state_dir) {
            let folder = contact.state_dir.display();
            self.0.lock().unwrap_or_else(PoisonError::into_inner).hint(format!(
                "the personal cluster in {folder} can start no job and record no end, since {cause}; waiting for room"
            ));
        }
    }
}

impl Waiting {
    /// Whether the state folder is no longer the one that the wait began with.
    fn has_lost(&mut self, folder: &Path) -> bool {
        if self.folder.is_none() {
            self.folder = File::open(folder).ok();
        }
        let first = self.folder.as_ref().and_then(|first| first.metadata().ok());
        first
            .zip(folder.metadata().ok())
            .is_none_or(|(first, present)| first.ino() != present.ino())
    }

    fn restart(&mut self, contact: &Contact) -> Result<(), String> {
        let folder = &contact.state_dir;
        let now = Instant::now();
        let lost_at = *self.lost_at.get_or_insert(now);
        if now < *self.restart_at.get_or_insert(now + RESTART_AFTER) {
            return Ok(());
        }
        self.restart_at = Some(now + COMPLAIN_AFTER);
        if stopped::is_stopped(folder) {
            self.hint(
                "the personal cluster was stopped; waiting until another command starts it"
                    .to_owned(),
            );
        } else if is_inside_job(folder) {
            ask_for_restart(folder);
            if now > lost_at + COMPLAIN_AFTER {
                self.hint(
                    "the personal cluster is down; waiting until a command outside a job starts it"
                        .to_owned(),
                );
            }
        } else if let Err(cause) = launch::start(contact) {
            if lack_of_space(folder).is_none() {
                return Err(cause);
            }
            self.hint(format!("{cause}; waiting for room"));
        }
        Ok(())
    }

    /// Says it once.
    fn hint(&mut self, text: String) {
        if self.last_hint != text {
            output::hint(&text);
            self.last_hint = text;
        }
    }
}
