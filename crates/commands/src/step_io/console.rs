//! Writes the tasks' output and the command's own messages, in the order in which they came.
//!
//! A thread does the writing, so that a slow reader of the output never delays a signal.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use slalom_console::output;
use slalom_protocol::step::{Channel, Labeller};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::{Event, EventSender};

/// How much output may wait to be written. Beyond that, the nodes' connections are not read.
const QUEUE_LIMIT_BYTES: u32 = 4 << 20;
/// What a queued entry counts for besides its bytes.
const ENTRY_OVERHEAD_BYTES: usize = 128;

pub struct ConsoleSettings {
    /// Where the tasks' standard output goes. `None` discards it.
    pub output: Option<File>,
    /// The same for their standard error.
    pub error: Option<File>,
    /// Whether each line starts with its task's rank.
    pub has_labels: bool,
    /// It sets the width of a label.
    pub task_count: u32,
    /// In raw mode a terminal needs a carriage return before each line feed.
    pub is_terminal_raw: bool,
}

enum Entry {
    TaskOutput {
        rank: u32,
        channel: Channel,
        bytes: Vec<u8>,
        /// Frees the entry's share of the queue when it is dropped.
        permit: OwnedSemaphorePermit,
    },
    EndOfTaskOutput(u32),
    SupervisorLine(String, OwnedSemaphorePermit),
    CommandLine(String),
    Flush(oneshot::Sender<()>),
}

/// A handle on the writing thread.
#[derive(Clone)]
pub struct Console {
    entries: mpsc::Sender<Entry>,
    free_bytes: Arc<Semaphore>,
}

impl Console {
    /// A write that fails is reported as an [`Event::OutputFailed`].
    pub fn start(settings: ConsoleSettings, events: EventSender) -> io::Result<Self> {
        let (entries, queue) = mpsc::channel();
        let writer = Writer {
            settings,
            labellers: HashMap::new(),
            events,
        };
        std::thread::Builder::new()
            .name("output".into())
            .spawn(move || writer.run(queue))?;
        Ok(Self {
            entries,
            free_bytes: Arc::new(Semaphore::new(QUEUE_LIMIT_BYTES as usize)),
        })
    }

    /// Waits until the queue has room.
    pub(super) async fn task_output(&self, rank: u32, channel: Channel, bytes: Vec<u8>) {
        if let Some(permit) = self.room_for(bytes.len()).await {
            self.queue(Entry::TaskOutput {
                rank,
                channel,
                bytes,
                permit,
            });
        }
    }

    pub(super) fn end_of_task_output(&self, rank: u32) {
        self.queue(Entry::EndOfTaskOutput(rank));
    }

    /// A supervisor's own message, which goes where the tasks' standard error does.
    pub(super) async fn supervisor_line(&self, line: String) {
        if let Some(permit) = self.room_for(line.len()).await {
            self.queue(Entry::SupervisorLine(line, permit));
        }
    }

    /// Prints `COMMAND: text` on the command's standard error, after the output so far.
    pub fn say(&self, text: &str) {
        let line = format!("{}: {}\n", output::name(), output::printable(text));
        self.queue(Entry::CommandLine(line));
    }

    /// Returns once all that was queued before its first poll has been written.
    pub async fn flush(&self) {
        let (sender, flushed) = oneshot::channel();
        self.queue(Entry::Flush(sender));
        let _ = flushed.await;
    }

    async fn room_for(&self, byte_count: usize) -> Option<OwnedSemaphorePermit> {
        let cost = (byte_count + ENTRY_OVERHEAD_BYTES).min(QUEUE_LIMIT_BYTES as usize) as u32;
        self.free_bytes.clone().acquire_many_owned(cost).await.ok()
    }

    fn queue(&self, entry: Entry) {
        let _ = self.entries.send(entry);
    }
}

/// The state of the writing thread.
struct Writer {
    settings: ConsoleSettings,
    labellers: HashMap<(u32, Channel), Labeller>,
    events: EventSender,
}

impl Writer {
    fn run(mut self, queue: mpsc::Receiver<Entry>) {
        for entry in queue {
            match entry {
                Entry::TaskOutput {
                    rank,
                    channel,
                    bytes,
                    permit,
                } => {
                    self.write_task_output(rank, channel, &bytes);
                    drop(permit);
                }
                Entry::EndOfTaskOutput(rank) => self.finish_lines_of(rank),
                Entry::SupervisorLine(line, permit) => {
                    self.write(Channel::Error, self.for_terminal(line).as_bytes());
                    drop(permit);
                }
                Entry::CommandLine(line) => {
                    let _ = io::stderr().write_all(self.for_terminal(line).as_bytes());
                }
                Entry::Flush(flushed) => {
                    let _ = flushed.send(());
                }
            }
        }
    }

    fn write_task_output(&mut self, rank: u32, channel: Channel, bytes: &[u8]) {
        if !self.settings.has_labels {
            return self.write(channel, bytes);
        }
        let labeller = self
            .labellers
            .entry((rank, channel))
            .or_insert_with(|| Labeller::new(rank, self.settings.task_count));
        let labelled = labeller.label(bytes);
        self.write(channel, &labelled);
    }

    /// Ends a task's unfinished last lines, so that another task's label does not land in them.
    fn finish_lines_of(&mut self, rank: u32) {
        for channel in [Channel::Output, Channel::Error] {
            if let Some(mut labeller) = self.labellers.remove(&(rank, channel)) {
                self.write(channel, labeller.finish());
            }
        }
    }

    fn for_terminal(&self, line: String) -> String {
        if self.settings.is_terminal_raw {
            line.replace('\n', "\r\n")
        } else {
            line
        }
    }

    /// After a failure the file is closed, and its later output is discarded.
    fn write(&mut self, channel: Channel, bytes: &[u8]) {
        let destination = match channel {
            Channel::Output => &mut self.settings.output,
            Channel::Error => &mut self.settings.error,
        };
        if let Some(file) = destination
            && let Err(error) = write_all(file, bytes)
        {
            *destination = None;
            let _ = self.events.blocking_send(Event::OutputFailed(error));
        }
    }
}

fn write_all(file: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let written = retry_until_ready(file, PollFlags::POLLOUT, |mut file| file.write(bytes))?;
        bytes = &bytes[written..];
    }
    Ok(())
}

/// Reads or writes as if the file were blocking. A stream that the command inherited may not be.
pub(super) fn retry_until_ready(
    file: &File,
    readiness: PollFlags,
    mut attempt: impl FnMut(&File) -> io::Result<usize>,
) -> io::Result<usize> {
    loop {
        match attempt(file) {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                let _ = poll(
                    &mut [PollFd::new(file.as_fd(), readiness)],
                    PollTimeout::NONE,
                );
            }
            result => return result,
        }
    }
}

/// One of the command's standard streams as a file, which has neither a buffer nor a lock.
pub fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}
