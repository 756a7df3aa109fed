//! Submits a job for srun or salloc, and waits until it runs.

pub mod granted_job;

use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use nix::sys::signal::Signal;
use slalom_client::Client;
use slalom_console::{Failure, output};
use slalom_model::{Fault, Job, JobAction, JobFilter, JobId, JobState, PendingReason, Refusal};
use slalom_options::request::{Command, Request};
use slalom_protocol::Submit;
use slalom_protocol::calls::{self, Remarks, Trial};

use crate::allocation::granted_job::{Event, Grant, Signals};
use crate::exit_status::{as_busy, as_error};

/// While the job waits, any of these withdraws it.
pub const ENDING_SIGNALS: [Signal; 6] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// Submits the job and waits until it runs, with Slurm's messages. Call it before starting any thread, so that signals
/// come here. It gives `None` for `--test-only`. Its failures already have the status that SLURM_EXIT_ERROR or
/// SLURM_EXIT_IMMEDIATE asks for.
pub fn allocate(
    client: &Client,
    request: &Request,
    command: Command,
    mut components: Vec<slalom_model::Submission>,
) -> Result<Option<Grant>, Failure> {
    let refused = |refusal: &Refusal| as_error(request.refused(command, refusal));
    let submission = components.remove(0);
    let message = Submit {
        submission,
        followers: components,
        ..Submit::default()
    };
    let show = |remarks: Remarks| {
        if !request.quiet {
            remarks.messages.iter().for_each(output::say);
            remarks.notes.iter().for_each(output::hint);
        }
    };
    if request.test_only {
        let (trial, remarks) = client
            .call(calls::test_submission(message))
            .map_err(|refusal| refused(&refusal))?;
        show(remarks);
        report_trial(&trial);
        return Ok(None);
    }
    let (job, remarks) = client
        .call(calls::submit(message))
        .map_err(|refusal| refused(&refusal))?;
    show(remarks);

    let signals = Signals::catch(ENDING_SIGNALS)?;
    let mut grant = Grant::attend(client.clone(), job)?;
    let mut narrator = Narrator {
        command,
        quiet: request.quiet,
        said_queued: false,
        said_held: false,
    };
    let deadline = request
        .patience_seconds
        .map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
    let id = grant.job.id;
    while grant.job.is_pending() || grant.job.is_being_prepared() {
        let failure =
            match grant.next_event(&signals, deadline.filter(|_| grant.job.is_pending()))? {
                Event::Changed(job) if job.is_pending() && request.patience_seconds == Some(1) => {
                    busy(&job)
                }
                Event::Changed(job) => {
                    narrator.waits(&job);
                    grant.job = job;
                    continue;
                }
                Event::TimeUp => busy(&grant.job),
                Event::Lost(refusal) => refused(&refusal),
                Event::Signal(_) => {
                    narrator.say(format_args!(
                        "Job allocation {id} has been revoked{}",
                        narrator.full_stop()
                    ));
                    as_error(Failure::silent(1))
                }
            };
        // Another signal may end the command while the controller is away: it drops a job that nobody attends.
        drop(signals);
        withdraw(client, id);
        return Err(failure);
    }
    if let Some(outcome) = grant.job.outcome() {
        if command == Command::Salloc {
            narrator.say(format_args!("Job allocation {id} has been revoked."));
        }
        narrator.say("Job has been cancelled");
        let cause = outcome
            .explanation
            .clone()
            .unwrap_or(format!("job {id} ended as {}", outcome.ending.phase()));
        return Err(refused(&Fault::ALREADY_DONE.because(cause)));
    }
    if grant.job.components.is_some() {
        grant.components = client
            .call(calls::jobs(JobFilter::of(id), false))
            .map_err(|refusal| refused(&refusal))?
            .jobs;
    }
    if narrator.said_queued {
        narrator.say(format_args!("job {id} has been allocated resources"));
    }
    Ok(Some(grant))
}

/// Says when the job of a `--test-only` would start.
pub fn report_trial(trial: &Trial) {
    let Trial {
        job,
        starts_at,
        allocation,
    } = trial;
    output::say(format_args!(
        "Job {job} to start at {} using {} processors on nodes {} in partition {}",
        starts_at.iso(&TimeZone::system()),
        allocation.totals().cpus,
        allocation.node_list(),
        allocation.partition,
    ));
}

struct Narrator {
    command: Command,
    quiet: bool,
    said_queued: bool,
    said_held: bool,
}

impl Narrator {
    fn say(&self, text: impl std::fmt::Display) {
        if !self.quiet {
            output::say(text);
        }
    }

    fn full_stop(&self) -> &'static str {
        if self.command == Command::Salloc {
            "."
        } else {
            ""
        }
    }

    fn waits(&mut self, job: &Job) {
        use PendingReason::{
            NodesUnavailable, PartitionConfig, PartitionNodeLimit, PartitionTimeLimit,
        };
        let (JobState::Pending { reason, .. }, id) = (&job.state, job.id) else {
            return;
        };
        let (was_held, was_queued) = (self.said_held, self.said_queued);
        (self.said_held, self.said_queued) = (job.hold.is_some(), true);
        if was_queued {
            if self.said_held && !was_held {
                self.say(format_args!(
                    "hint: job {id} has been put on hold; `scontrol release {id}` lets it go on"
                ));
            }
            return;
        }
        match reason {
            PendingReason::Held(_) => self.say("Job is in held state, pending scheduler release"),
            PendingReason::PartitionDown => self.say(Fault::PARTITION_CONFIGURATION),
            PartitionConfig | PartitionNodeLimit | PartitionTimeLimit => {
                self.say(Fault::PARTITION_CONFIGURATION)
            }
            NodesUnavailable(_) => {
                self.say("Required node not available (down, drained or reserved)")
            }
            _ => {}
        }
        if self.command == Command::Salloc {
            self.say(format_args!("Pending job allocation {id}"));
        }
        self.say(format_args!("job {id} queued and waiting for resources"));
    }
}

fn busy(job: &Job) -> Failure {
    let mut failure = Failure::refused("Unable to allocate resources", &Fault::NODES_BUSY.into());
    if let JobState::Pending { reason, .. } = &job.state {
        failure = failure.hint(format_args!(
            "--immediate gave up on job {}, whose reason was {reason}",
            job.id
        ));
    }
    as_busy(failure)
}

fn withdraw(client: &Client, job: JobId) {
    let filter = JobFilter {
        jobs: vec![job.into()],
        ..JobFilter::default()
    };
    let _ = client.call(calls::act(filter, JobAction::Cancel));
}
