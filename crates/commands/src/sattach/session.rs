//! sattach while it is attached. The supervisors call it as they call srun, so the connections and console are srun's.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use slalom_client::Client;
use slalom_console::{Failure, output};
use slalom_model::{Bytes, ExitStatus, Signal, Step, Trouble};
use slalom_protocol::calls::{self, StepNews};
use slalom_protocol::frame;
use slalom_protocol::step::{FromSrun, Invitation, Party, Secret, TaskEvent};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{Instant, sleep_until};

use super::Options;
use crate::srun::console::{self, Console, RawTerminal, Writer};
use crate::srun::hosts::{HostEvent, Listener};
use crate::srun::session::outbound::Outbound;
use crate::srun::session::{Event, opening};
use crate::srun::wording;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Host {
    Invited,
    Connected,
    /// The connection is gone, so only the controller can say how its tasks end.
    CutOff,
    Done,
}

fn cannot_attach(error: io::Error) -> Failure {
    Failure::error(format_args!("cannot attach: {error}"))
}

pub fn run(
    client: &Client,
    options: &Options,
    step: &Step,
    task_count: u32,
) -> Result<u8, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(cannot_attach)?;
    runtime.block_on(watch(client, options, step, task_count))
}

async fn watch(
    client: &Client,
    options: &Options,
    step: &Step,
    task_count: u32,
) -> Result<u8, Failure> {
    let ((sender, mut events), secret) = (unbounded_channel(), Secret::random());
    let (listener, rendezvous) = Listener::bind(client.contact())?;
    listener
        .admit(secret.clone(), sender.clone())
        .map_err(cannot_attach)?;
    opening::catch_signals(&[], &sender).map_err(cannot_attach)?;
    let Options {
        input_rank,
        output_rank,
        error_rank,
        ..
    } = *options;
    let invitation = Invitation {
        rendezvous,
        secret: secret.clone(),
        input_rank,
        output_rank,
        error_rank,
    };
    let request = calls::attach(step.key, Bytes(frame::to_bytes(&invitation)));
    opening::follow(client.clone(), request, sender.clone()).map_err(cannot_attach)?;

    let raw = (options.pty && io::stdin().is_terminal())
        .then(RawTerminal::enter)
        .transpose()
        .map_err(cannot_attach)?;
    if options.pty && raw.is_none() && !options.quiet {
        output::hint("--pty: it has no effect, because the input is not a terminal");
    }
    let (own, failures) = (
        |stream: BorrowedFd| stream.try_clone_to_owned().map(File::from).ok(),
        sender.clone(),
    );
    let writer = Writer {
        sinks: [own(io::stdout().as_fd()), own(io::stderr().as_fd())],
        labels_for: (options.label && raw.is_none()).then_some(task_count),
        is_raw: raw.is_some(),
        on_failure: move |error| drop(failures.send(Event::OutputFailed(error))),
    };
    let console = Console::start(writer).map_err(cannot_attach)?;
    let input = own(io::stdin().as_fd())
        .map(console::read_input)
        .transpose()
        .map_err(cannot_attach)?;
    let names: Vec<&str> = step
        .nodes
        .iter()
        .map(|node| node.share.node.as_str())
        .collect();
    let mut outbound = Outbound::new(
        names
            .iter()
            .map(|name| FromSrun::Welcome(secret.proof(Party::Srun, name))),
        input,
    );

    let (mut hosts, mut ends) = (vec![Host::Invited; names.len()], vec![None; names.len()]);
    let (mut exit, mut is_flushed) = (ExitStatus::default(), false);
    let patience = Duration::from_secs(client.contact().message_timeout_seconds.max(1).into());
    let mut give_up_at = Some(Instant::now() + patience);
    let mut flushed = std::pin::pin!(console.flush());
    while !is_flushed {
        let event = tokio::select! {
            biased;
            Some(event) = events.recv() => event,
            () = &mut flushed, if hosts.iter().all(|host| *host == Host::Done) => {
                is_flushed = true;
                continue;
            }
            () = outbound.forward_input() => continue,
            () = sleep_until(give_up_at.unwrap_or_else(Instant::now)), if give_up_at.is_some() => {
                give_up_at = None;
                for (index, host) in hosts.iter_mut().enumerate().filter(|(_, host)| **host == Host::Invited) {
                    console.say(&format!("error: {}: the node did not answer in {} s", names[index], patience.as_secs()));
                    drop(outbound.take_queue(index));
                    (*host, exit) = (Host::Done, exit.worst(ExitStatus::code(1)));
                }
                continue;
            }
        };
        match event {
            Event::Controller(Ok(StepNews::Changed { step, .. })) => {
                ends = step.nodes.iter().map(|node| node.end.clone()).collect();
            }
            Event::Controller(Err(refusal)) if !hosts.contains(&Host::Connected) => {
                return Err(Failure::refused(
                    format_args!("Unable to attach to step {}", step.key),
                    &refusal,
                ));
            }
            Event::Signal(Signal(
                number @ (libc::SIGHUP | libc::SIGINT | libc::SIGQUIT | libc::SIGTERM),
            )) => {
                return Ok(128 + number as u8);
            }
            Event::OutputFailed(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                return Ok(1);
            }
            Event::OutputFailed(error) => {
                return Err(Failure::error(format_args!(
                    "cannot write the output: {error}"
                )));
            }
            Event::Arrived(arrival) => {
                let index = names.iter().position(|name| *name == arrival.node);
                if let Some((index, frames)) =
                    index.and_then(|index| Some((index, outbound.take_queue(index)?)))
                {
                    hosts[index] = Host::Connected;
                    tokio::spawn(arrival.serve(index, frames, console.clone(), sender.clone()));
                }
            }
            Event::Host(
                index,
                HostEvent::Tasks(ranks, TaskEvent::Exited(status) | TaskEvent::NotStarted(status)),
            ) => {
                if !status.is_success() {
                    console.say(&format!(
                        "error: {}: {}: {}",
                        names[index],
                        wording::tasks(&ranks),
                        wording::end(status)
                    ));
                }
                exit = exit.worst(status);
            }
            Event::Host(index, HostEvent::InputTaken(count)) => outbound.input_taken(index, count),
            Event::Host(index, HostEvent::Finished) => hosts[index] = Host::Done,
            Event::Host(index, HostEvent::Broken) => {
                console.say(&format!(
                    "error: {}: the connection was closed, and output may be missing",
                    names[index]
                ));
                hosts[index] = Host::CutOff;
            }
            _ => {}
        }
        for (index, end) in ends
            .iter()
            .enumerate()
            .filter_map(|(index, end)| Some((index, end.as_ref()?)))
        {
            let is_lost = matches!(end.trouble, Some(Trouble::Lost(_)));
            if hosts[index] != Host::Done && (hosts[index] != Host::Connected || is_lost) {
                drop(outbound.take_queue(index));
                hosts[index] = Host::Done;
                exit = exit.worst(end.exit).worst(ExitStatus::code(is_lost.into()));
            }
        }
    }
    Ok(exit.shell_status())
}
