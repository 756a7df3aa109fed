//! Ends the job of an srun or salloc that has gone without giving it back.
//!
//! The command holds a connection for as long as it lives. When that breaks, the job is cancelled:
//! at once if the connection came straight from this host, and otherwise after time enough for an
//! agent or the controller to restart.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use slalom_daemon::lock;
use slalom_model::{Job, JobId, JobKind};
use tokio::task::AbortHandle;
use tokio::time::sleep;

use crate::controller::Controller;
use crate::engine::Command;

/// How long a command has to connect again, unless InactiveLimit is set.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// How long it has to connect for the first time, after its job was accepted.
const FIRST_CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// The pause before a cancellation that could not be saved is tried again.
const RETRY_PAUSE: Duration = Duration::from_secs(20);

/// Whether the command of each live srun or salloc job is connected.
#[derive(Default)]
pub(crate) struct InteractiveJobs(Mutex<HashMap<JobId, CommandState>>);

enum CommandState {
    Connected {
        connections: u32,
    },
    /// With the task that will cancel the job.
    Awaited(AbortHandle),
}

/// The job's command counts as connected until this is dropped.
pub(super) struct ConnectedCommand {
    controller: Arc<Controller>,
    job: JobId,
    /// How long the job then outlives the connection.
    grace: Duration,
}

fn is_interactive(job: &Job) -> bool {
    job.request.kind == JobKind::Attended
}

impl Controller {
    /// After a restart, gives every job's command its time to connect again.
    pub(crate) fn await_all_interactive_commands(self: &Arc<Self>) {
        for job in self.snapshot().records() {
            if is_interactive(job) && !job.is_ended() && !job.is_follower() {
                let awaited = self.cancel_after(job.id, self.reconnect_timeout());
                lock(&self.interactive_jobs.0).insert(job.id, awaited);
            }
        }
    }

    /// For a job that has just been accepted.
    pub(super) fn await_interactive_command(self: &Arc<Self>, job: &Job) {
        if is_interactive(job) {
            lock(&self.interactive_jobs.0)
                .entry(job.id)
                .or_insert_with(|| self.cancel_after(job.id, FIRST_CONNECT_TIMEOUT));
        }
    }

    /// `None` for a job that does not end with its command.
    pub(super) fn interactive_command_connected(
        self: &Arc<Self>,
        job: &Job,
        relayed_by: Option<&str>,
    ) -> Option<ConnectedCommand> {
        if !is_interactive(job) {
            return None;
        }
        let mut jobs = lock(&self.interactive_jobs.0);
        let mut connections = 1;
        match jobs.remove(&job.id) {
            Some(CommandState::Connected {
                connections: others,
            }) => connections += others,
            Some(CommandState::Awaited(cancellation)) => cancellation.abort(),
            None => {}
        }
        jobs.insert(job.id, CommandState::Connected { connections });
        Some(ConnectedCommand {
            controller: self.clone(),
            job: job.id,
            grace: match relayed_by {
                Some(_) => self.reconnect_timeout(),
                None => Duration::ZERO,
            },
        })
    }

    fn reconnect_timeout(&self) -> Duration {
        match self.config().policy.launching.inactive_limit_seconds {
            0 => RECONNECT_TIMEOUT,
            seconds => Duration::from_secs(seconds.into()),
        }
    }

    fn cancel_after(self: &Arc<Self>, job: JobId, delay: Duration) -> CommandState {
        let controller = self.clone();
        let cancellation = tokio::spawn(async move {
            sleep(delay).await;
            let abandon = |reply| Command::AbandonJob { job, reply };
            while controller.ask(abandon).await.is_err() {
                sleep(RETRY_PAUSE).await;
            }
            lock(&controller.interactive_jobs.0).remove(&job);
        });
        CommandState::Awaited(cancellation.abort_handle())
    }
}

impl Drop for ConnectedCommand {
    fn drop(&mut self) {
        let controller = &self.controller;
        let record = controller.snapshot().job(self.job);
        let mut jobs = lock(&controller.interactive_jobs.0);
        if let Some(CommandState::Connected { connections }) = jobs.get_mut(&self.job)
            && *connections > 1
        {
            *connections -= 1;
        } else if record.is_some_and(|job| !job.is_ended()) {
            jobs.insert(self.job, controller.cancel_after(self.job, self.grace));
        } else {
            jobs.remove(&self.job);
        }
    }
}
