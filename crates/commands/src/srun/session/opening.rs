//! Before a step has nodes: srun listens for signals, asks the controller, and waits its turn.

use std::io;
use std::ops::ControlFlow;
use std::time::Duration;

use slalom_client::Client;
use slalom_console::{Failure, output};
use slalom_model::{Fault, Job, JobId, Shared, Signal, Step};
use slalom_options::request::Request;
use slalom_protocol::calls::{Call, StepNews};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, timeout_at};

use super::Event;
use crate::exit_status::{with_error_status, with_immediate_status};

/// The signals that the tasks get when srun does. TERM also ends the step.
pub const PASSED_ON: [i32; 5] = [
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGXCPU,
];
/// Those that srun acts on in its own way.
const INTERPRETED: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGWINCH];

/// Whether srun was started under nohup.
fn ignores_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (libc::SIGHUP - 1) & 1 == 1)
}

pub fn catch_signals(ignored: &[Signal], events: &UnboundedSender<Event>) -> io::Result<()> {
    // A signal that has once been caught stays so, and is then heard by nobody.
    for Signal(number) in ignored
        .iter()
        .filter(|ignored| ![Signal::KILL, Signal::STOP].contains(ignored))
    {
        drop(signal(SignalKind::from_raw(*number))?);
    }
    let is_wanted = |number: &i32| {
        !(ignored.contains(&Signal(*number)) || *number == libc::SIGHUP && ignores_hangups())
    };
    for number in PASSED_ON.into_iter().chain(INTERPRETED).filter(is_wanted) {
        let (mut arrivals, events) = (signal(SignalKind::from_raw(number))?, events.clone());
        tokio::spawn(async move {
            while arrivals.recv().await.is_some()
                && events.send(Event::Signal(Signal(number))).is_ok()
            {}
        });
    }
    Ok(())
}

/// Asks for the step, and passes on what the controller says of it up to its end.
pub fn follow(
    client: Client,
    call: Call<StepNews>,
    events: UnboundedSender<Event>,
) -> io::Result<()> {
    let follow = move || {
        let ended = client.follow(call, |reply| {
            let is_last =
                matches!(&reply, StepNews::Changed { step, .. } if step.outcome.is_some());
            match events.send(Event::Controller(Ok(reply))) {
                Ok(()) if !is_last => ControlFlow::Continue(()),
                _ => ControlFlow::Break(()),
            }
        });
        let _ = ended.map_err(|refusal| events.send(Event::Controller(Err(refusal))).is_ok());
    };
    std::thread::Builder::new()
        .name("controller".into())
        .spawn(follow)
        .map(drop)
}

pub async fn await_step(
    request: &Request,
    id: JobId,
    events: &mut UnboundedReceiver<Event>,
) -> Result<(Shared<Job>, Shared<Step>), Failure> {
    let refused =
        |refusal| Failure::refused(format_args!("Unable to create step for job {id}"), &refusal);
    // A bare --immediate is one second, and does not wait at all.
    let patience = request
        .patience_seconds
        .map(|seconds| Duration::from_secs(if seconds > 1 { seconds.into() } else { 0 }));
    let (give_up_at, mut obstacle) = (patience.map(|patience| Instant::now() + patience), None);
    loop {
        let event = match (give_up_at, &obstacle) {
            (Some(deadline), Some(obstacle)) => {
                let busy = |_| with_immediate_status(refused(Fault::NODES_BUSY.because(obstacle)));
                timeout_at(deadline, events.recv()).await.map_err(busy)?
            }
            _ => events.recv().await,
        };
        match event {
            Some(Event::Controller(Ok(StepNews::Changed { job, step }))) => {
                if obstacle.is_some() && !request.quiet {
                    output::say(format_args!("Step created for StepId={}", step.key));
                }
                return Ok((job, step));
            }
            Some(Event::Controller(Ok(StepNews::Waits(sentence)))) => {
                if obstacle.is_none() && !request.quiet && patience != Some(Duration::ZERO) {
                    output::hint(&sentence);
                    output::say(format_args!(
                        "Job {id} step creation temporarily disabled, retrying ({})",
                        Fault::NODES_BUSY
                    ));
                }
                obstacle = Some(sentence);
            }
            Some(Event::Controller(Err(refusal))) => {
                return Err(with_error_status(refused(refusal)));
            }
            Some(Event::Signal(Signal(
                number @ (libc::SIGHUP | libc::SIGINT | libc::SIGQUIT | libc::SIGTERM),
            ))) => {
                let line = format!(
                    "{}: Cancelled pending job step with signal {number}",
                    output::name()
                );
                return Err(Failure::bare(line).status(128 + number as u8));
            }
            _ => {}
        }
    }
}
