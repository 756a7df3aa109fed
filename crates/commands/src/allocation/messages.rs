//! What salloc and srun print while their job waits, in Slurm's words.

use std::fmt::Display;

use slalom_console::output;
use slalom_model::{Fault, Job, JobId, JobState, PendingReason};
use slalom_options::request::Command;
use slalom_protocol::calls::Trial;

/// Says when and where the job of a `--test-only` would start.
pub fn report_test_only(trial: &Trial) {
    output::say(format_args!(
        "Job {} to start at {} using {} processors on nodes {} in partition {}",
        trial.job,
        trial.starts_at.iso(&slalom_model::local_zone()),
        trial.allocation.totals().cpus,
        trial.allocation.node_list(),
        trial.allocation.partition,
    ));
}

/// Remembers what has been said about one job, so that nothing is said twice.
pub(super) struct WaitMessages {
    command: Command,
    quiet: bool,
    id: JobId,
    has_said_queued: bool,
    /// Whether the job was held when it was last seen.
    was_held: bool,
}

impl WaitMessages {
    pub fn new(command: Command, quiet: bool, id: JobId) -> Self {
        Self {
            command,
            quiet,
            id,
            has_said_queued: false,
            was_held: false,
        }
    }

    pub fn on_change(&mut self, job: &Job) {
        let JobState::Pending { reason, .. } = &job.state else {
            return;
        };
        let id = self.id;
        let is_held = job.hold.is_some();
        if !self.has_said_queued {
            self.say_queued(reason);
            self.has_said_queued = true;
        } else if is_held && !self.was_held {
            self.say(format_args!(
                "hint: job {id} has been put on hold; `scontrol release {id}` lets it go on"
            ));
        }
        self.was_held = is_held;
    }

    /// Slurm always queues a heterogeneous job, so its users always get this line with the job's id.
    pub fn on_start(&self, job: &Job) {
        if self.has_said_queued || job.components.is_some() {
            self.say(format_args!("job {} has been allocated resources", self.id));
        }
    }

    pub fn on_signal(&self) {
        self.say_revoked();
        if self.command == Command::Salloc {
            self.say("Job aborted due to signal");
        }
    }

    pub fn on_end_before_start(&self) {
        if self.command == Command::Salloc {
            self.say_revoked();
        }
        self.say("Job has been cancelled");
    }

    fn say_queued(&self, reason: &PendingReason) {
        let id = self.id;
        match reason {
            PendingReason::Held(_) => self.say("Job is in held state, pending scheduler release"),
            PendingReason::PartitionDown => self.say("Partition in DOWN state"),
            PendingReason::PartitionConfig
            | PendingReason::PartitionNodeLimit
            | PendingReason::PartitionTimeLimit => self.say(Fault::PARTITION_CONFIGURATION),
            PendingReason::NodesUnavailable(_) => {
                self.say("Required node not available (down, drained or reserved)");
            }
            _ => {}
        }
        if self.command == Command::Salloc {
            self.say(format_args!("Pending job allocation {id}"));
        }
        self.say(format_args!("job {id} queued and waiting for resources"));
    }

    /// Slurm's salloc ends this line with a full stop, and its srun does not.
    fn say_revoked(&self) {
        let id = self.id;
        if self.command == Command::Salloc {
            self.say(format_args!("Job allocation {id} has been revoked."));
        } else {
            self.say(format_args!("Job allocation {id} has been revoked"));
        }
    }

    fn say(&self, text: impl Display) {
        if !self.quiet {
            output::say(text);
        }
    }
}
