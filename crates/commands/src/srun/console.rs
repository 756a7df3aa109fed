//! srun's own input and output. Each has a thread, so that a reader who is slow never delays a signal.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use slalom_console::output;
use slalom_protocol::step::{CHUNK_BYTES, Channel, Labeller};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc as tokio_mpsc, oneshot};

/// How much may wait to be written. Beyond it, the nodes' connections are not read.
const QUEUE_LIMIT_BYTES: u32 = 4 << 20;
/// What an entry costs besides its bytes.
const ENTRY_BYTES: usize = 128;
/// How often srun in the background looks whether it may read the terminal.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(250);

enum Entry {
    Output {
        rank: u32,
        channel: Channel,
        bytes: Vec<u8>,
        room: OwnedSemaphorePermit,
    },
    /// That task has no more output.
    End(u32),
    /// A supervisor's line, for the tasks' error output.
    Notice(String),
    /// srun's line, for its own.
    Own(String),
    Flush(oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Console {
    entries: mpsc::Sender<Entry>,
    room: Arc<Semaphore>,
}

pub struct Writer<F> {
    /// For output and error. One that has failed is closed.
    pub sinks: [Option<File>; 2],
    /// The step's task count, if lines get labels.
    pub labels_for: Option<u32>,
    pub is_raw: bool,
    pub on_failure: F,
}

impl Console {
    pub fn start(writer: Writer<impl Fn(io::Error) + Send + 'static>) -> io::Result<Self> {
        let (entries, queue) = mpsc::channel();
        std::thread::Builder::new()
            .name("output".into())
            .spawn(move || writer.run(queue))?;
        Ok(Self {
            entries,
            room: Arc::new(Semaphore::new(QUEUE_LIMIT_BYTES as usize)),
        })
    }

    pub async fn output(&self, rank: u32, channel: Channel, bytes: Vec<u8>) {
        let size = u32::try_from(bytes.len() + ENTRY_BYTES)
            .unwrap_or(u32::MAX)
            .min(QUEUE_LIMIT_BYTES);
        if let Ok(room) = self.room.clone().acquire_many_owned(size).await {
            let _ = self.entries.send(Entry::Output {
                rank,
                channel,
                bytes,
                room,
            });
        }
    }

    pub fn end_of(&self, rank: u32) {
        let _ = self.entries.send(Entry::End(rank));
    }

    pub fn notice(&self, line: String) {
        let _ = self.entries.send(Entry::Notice(line));
    }

    pub fn say(&self, text: &str) {
        let _ = self.entries.send(Entry::Own(format!(
            "{}: {}\n",
            output::name(),
            output::printable(text)
        )));
    }

    /// Returns once all that was queued has been written.
    pub async fn flush(&self) {
        let (done, heard) = oneshot::channel();
        let _ = self.entries.send(Entry::Flush(done));
        let _ = heard.await;
    }
}

impl<F: Fn(io::Error)> Writer<F> {
    fn run(mut self, queue: mpsc::Receiver<Entry>) {
        let mut labellers = HashMap::new();
        for entry in queue {
            match entry {
                Entry::Output {
                    rank,
                    channel,
                    mut bytes,
                    room,
                } => {
                    if let Some(task_count) = self.labels_for {
                        bytes = labellers
                            .entry((rank, channel))
                            .or_insert_with(|| Labeller::new(rank, task_count))
                            .label(&bytes);
                    }
                    self.write(channel, &bytes);
                    drop(room);
                }
                Entry::End(rank) => {
                    for channel in [Channel::Output, Channel::Error] {
                        let ending = labellers
                            .remove(&(rank, channel))
                            .map(|mut labeller| labeller.finish());
                        self.write(channel, ending.unwrap_or_default());
                    }
                }
                Entry::Notice(line) => {
                    self.write(Channel::Error, self.for_terminal(line).as_bytes())
                }
                Entry::Own(line) => {
                    drop(io::stderr().write_all(self.for_terminal(line).as_bytes()))
                }
                Entry::Flush(done) => drop(done.send(())),
            }
        }
    }

    fn for_terminal(&self, line: String) -> String {
        if self.is_raw {
            line.replace('\n', "\r\n")
        } else {
            line
        }
    }

    fn write(&mut self, channel: Channel, mut bytes: &[u8]) {
        let sink = &mut self.sinks[channel as usize];
        while let (Some(mut file), false) = (sink.as_ref(), bytes.is_empty()) {
            match patiently(file, PollFlags::POLLOUT, move || file.write(bytes)) {
                Ok(written) => bytes = &bytes[written..],
                Err(error) => {
                    *sink = None;
                    (self.on_failure)(error);
                }
            }
        }
    }
}

/// A stream that srun inherited may have been left non-blocking.
fn patiently(
    file: &File,
    ready: PollFlags,
    mut attempt: impl FnMut() -> io::Result<usize>,
) -> io::Result<usize> {
    loop {
        match attempt() {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) =>
            {
                let _ = poll(&mut [PollFd::new(file.as_fd(), ready)], PollTimeout::NONE);
            }
            done => return done,
        }
    }
}

/// Pieces of the input, as fast as they are taken. The last is empty.
pub fn read_input(source: File) -> io::Result<tokio_mpsc::Receiver<Vec<u8>>> {
    let (pieces, receiver) = tokio_mpsc::channel(1);
    let read = move || {
        // In the background, reading a terminal then fails, where it would otherwise stop srun.
        let _ = SigSet::from(Signal::SIGTTIN).thread_block();
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let count = match patiently(&source, PollFlags::POLLIN, || (&source).read(&mut buffer))
            {
                Err(error)
                    if error.raw_os_error() == Some(libc::EIO) && tcgetattr(&source).is_ok() =>
                {
                    std::thread::sleep(BACKGROUND_PAUSE);
                    continue;
                }
                read => read.unwrap_or(0),
            };
            if pieces.blocking_send(buffer[..count].to_vec()).is_err() || count == 0 {
                return;
            }
        }
    };
    std::thread::Builder::new()
        .name("input".into())
        .spawn(read)?;
    Ok(receiver)
}

/// While this lives, every key goes to the task's terminal as it is.
pub struct RawTerminal(Termios);

impl RawTerminal {
    pub fn enter() -> io::Result<Self> {
        let earlier = tcgetattr(io::stdin())?;
        let mut raw = earlier.clone();
        cfmakeraw(&mut raw);
        tcsetattr(io::stdin(), SetArg::TCSANOW, &raw)?;
        Ok(Self(earlier))
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &self.0);
    }
}
