//! How salloc and srun get a job of their own.
//!
//! [`allocate`] submits the job, tells the user that it waits, and blocks until it runs. It returns
//! a [`GrantedJob`], which follows the job's changes while the command works and gives the
//! resources back at the end. A signal or `--immediate` cancels a job that still waits. Start
//! reading at [`allocate`].

mod granted_job;
mod messages;
mod signals;

use std::time::{Duration, Instant};

use slalom_client::Client;
use slalom_console::{Failure, output};
use slalom_model::{
    Fault, Job, JobAction, JobFilter, JobState, PendingReason, Refusal, Shared, Submission,
};
use slalom_options::request::{Command, Request};
use slalom_protocol::Submit;
use slalom_protocol::calls::{self, Remarks};

pub use self::granted_job::{Event, GrantedJob};
use self::messages::WaitMessages;
pub use self::messages::report_test_only;
pub use self::signals::{ENDING_SIGNALS, Signals};
use crate::exit_status::{with_error_status, with_immediate_status};

/// What salloc says when the seconds of `--immediate` are over.
const TIMED_OUT: Fault = Fault::from_text("Connection timed out");

/// Submits a job and waits until it runs. It returns `None` for `--test-only`.
///
/// `components` has one submission, or one for each component of a heterogeneous job. Call this
/// before starting any thread, so that signals are delivered here. Its failures already have the
/// status that SLURM_EXIT_ERROR or SLURM_EXIT_IMMEDIATE asks for.
pub fn allocate(
    client: &Client,
    request: &Request,
    command: Command,
    mut components: Vec<Submission>,
) -> Result<Option<GrantedJob>, Failure> {
    let leader = components.remove(0);
    let message = Submit {
        submission: leader,
        followers: components,
        ..Submit::default()
    };
    if request.test_only {
        let (trial, remarks) = client
            .call(calls::test_submission(message))
            .map_err(|refusal| refused(request, command, &refusal))?;
        show_remarks(request, &remarks);
        report_test_only(&trial);
        return Ok(None);
    }
    let (job, remarks) = client
        .call(calls::submit(message))
        .map_err(|refusal| refused(request, command, &refusal))?;
    show_remarks(request, &remarks);
    wait_until_running(client, request, command, job).map(Some)
}

fn show_remarks(request: &Request, remarks: &Remarks) {
    if request.quiet {
        return;
    }
    for message in &remarks.messages {
        output::say(message);
    }
    for note in &remarks.notes {
        output::hint(note);
    }
}

fn wait_until_running(
    client: &Client,
    request: &Request,
    command: Command,
    job: Shared<Job>,
) -> Result<GrantedJob, Failure> {
    let id = job.id;
    let signals = Signals::catch(ENDING_SIGNALS)?;
    let mut granted = GrantedJob::attend(client.clone(), job)?;
    let mut messages = WaitMessages::new(command, request.quiet, id);
    // `--immediate` without a value means one second, and gives up as soon as the job has to wait.
    let must_start_at_once = request.immediate_seconds == Some(1);
    let give_up_at = request
        .immediate_seconds
        .map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));

    while granted.job.is_pending() || granted.job.is_being_prepared() {
        // Once the job has its nodes, it may take as long as it needs to prepare them.
        let deadline = if granted.job.is_pending() {
            give_up_at
        } else {
            None
        };
        let failure = match granted.next_event(&signals, deadline)? {
            Event::Changed(job) if job.is_pending() && must_start_at_once => {
                not_at_once(request, command, &job)
            }
            Event::Changed(job) => {
                messages.on_change(&job);
                granted.job = job;
                continue;
            }
            Event::DeadlinePassed if command == Command::Salloc && !must_start_at_once => {
                gave_up(TIMED_OUT, &granted.job)
            }
            Event::DeadlinePassed => gave_up(Fault::NODES_BUSY, &granted.job),
            Event::Lost(refusal) => refused(request, command, &refusal),
            Event::Signal(_) => {
                messages.on_signal();
                with_error_status(Failure::silent(1))
            }
        };
        // Let a second signal end the command if the controller does not answer. That leaves
        // nothing behind, because the controller drops a job that no command attends.
        drop(signals);
        let _ = client.call(calls::act(JobFilter::of(id), JobAction::Cancel));
        return Err(failure);
    }

    if let Some(outcome) = granted.job.outcome() {
        messages.on_end_before_start();
        let cause = match &outcome.explanation {
            Some(explanation) => explanation.clone(),
            None => format!("job {id} ended as {}", outcome.ending.phase()),
        };
        let refusal = Fault::ALREADY_DONE.because(cause);
        return Err(refused(request, command, &refusal));
    }
    if granted.job.components.is_some() {
        let listing = client
            .call(calls::jobs(JobFilter::of(id), false))
            .map_err(|refusal| refused(request, command, &refusal))?;
        granted.components = listing.jobs;
    }
    messages.on_start(&granted.job);
    Ok(granted)
}

fn refused(request: &Request, command: Command, refusal: &Refusal) -> Failure {
    with_error_status(request.refused(command, refusal))
}

/// The failure of a bare `--immediate`. Slurm refuses a job that waits for more than resources.
fn not_at_once(request: &Request, command: Command, job: &Job) -> Failure {
    let JobState::Pending { reason, .. } = &job.state else {
        return gave_up(Fault::NODES_BUSY, job);
    };
    let fault = match reason {
        PendingReason::Held(_) | PendingReason::Dependency | PendingReason::BeginTime => {
            Fault::DEPENDENCY
        }
        PendingReason::PartitionConfig | PendingReason::PartitionNodeLimit => {
            Fault::PARTITION_CONFIGURATION
        }
        _ => return gave_up(Fault::NODES_BUSY, job),
    };
    let refusal = fault.because(format!(
        "--immediate gave up on job {}, whose reason was {reason}",
        job.id
    ));
    with_immediate_status(request.refused(command, &refusal))
}

/// The failure of `--immediate` when resources do not come in time.
fn gave_up(fault: Fault, job: &Job) -> Failure {
    let mut failure = Failure::refused("Unable to allocate resources", &fault.into());
    if let JobState::Pending { reason, .. } = &job.state {
        failure = failure.hint(format_args!(
            "--immediate gave up on job {}, whose reason was {reason}",
            job.id
        ));
    }
    with_immediate_status(failure)
}

fn cannot_wait(error: impl std::fmt::Display) -> Failure {
    Failure::error(format_args!("cannot wait for the job: {error}"))
}
