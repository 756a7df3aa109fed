//! Waits for the controller to create the step, which it puts off while other steps are in the way.

use std::time::{Duration, Instant};

use slalom_console::{Failure, output};
use slalom_model::{Fault, Job, JobId, Shared, Step};
use slalom_options::request::Request;
use slalom_protocol::calls::StepNews;

use crate::exit_status::{with_error_status, with_immediate_status};
use crate::step_io::{self, Event, EventReceiver};

/// Returns the step and its job. A refusal, a signal or `--immediate` ends the wait.
pub async fn wait_for_step(
    request: &Request,
    job_id: JobId,
    events: &mut EventReceiver,
) -> Result<(Shared<Job>, Shared<Step>), Failure> {
    let refused = |refusal| {
        let doing = format!("Unable to create step for job {job_id}");
        Failure::refused(doing, &refusal)
    };
    let time_allowed = immediate_timeout(request);
    let give_up_at = time_allowed.map(|time| Instant::now() + time);
    // Why the step waits, once the controller has said that it does.
    let mut obstacle: Option<String> = None;
    loop {
        // `--immediate` never gives up before the controller's first answer.
        let event = if let Some(deadline) = give_up_at
            && let Some(obstacle) = &obstacle
        {
            tokio::time::timeout_at(deadline.into(), events.recv())
                .await
                .map_err(|_| with_immediate_status(refused(Fault::NODES_BUSY.because(obstacle))))?
        } else {
            events.recv().await
        };
        match event {
            Some(Event::Controller(Ok(StepNews::Changed { job, step }))) => {
                if obstacle.is_some() && !request.quiet {
                    output::say(format_args!("Step created for StepId={}", step.key));
                }
                return Ok((job, step));
            }
            Some(Event::Controller(Ok(StepNews::Waits(reason)))) => {
                let will_wait = time_allowed != Some(Duration::ZERO);
                if obstacle.is_none() && will_wait && !request.quiet {
                    output::hint(&reason);
                    output::say(format_args!(
                        "Job {job_id} step creation temporarily disabled, retrying ({})",
                        Fault::NODES_BUSY
                    ));
                }
                obstacle = Some(reason);
            }
            Some(Event::Controller(Err(refusal))) => {
                return Err(with_error_status(refused(refusal)));
            }
            Some(Event::Signal(signal)) => {
                if let Some(status) = step_io::status_if_fatal(signal) {
                    let command = output::name();
                    let number = signal.0;
                    let line =
                        format!("{command}: Cancelled pending job step with signal {number}");
                    return Err(Failure::bare(line).status(status));
                }
            }
            _ => {}
        }
    }
}

/// `--immediate` without a value is stored as one second, and does not wait at all.
fn immediate_timeout(request: &Request) -> Option<Duration> {
    match request.immediate_seconds? {
        0 | 1 => Some(Duration::ZERO),
        seconds => Some(Duration::from_secs(seconds.into())),
    }
}
