//! Copies jobs' files to standard output and standard error, and remembers how far it has got.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::time::Duration;

use slalom_client::Client;
use slalom_console::{Failure, output};
use slalom_model::paths::Stream;
use slalom_model::{Bytes, Job, JobRef};

use super::files::{self, files};
use crate::progress_watcher::ProgressWatcher;
use crate::sacct::lookup;

/// A followed file is polled, since nothing announces another host's write to a shared file system.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Printer {
    /// By path, because an array's tasks may share a file.
    bytes_printed: HashMap<Bytes, u64>,
    /// Whether each file's name is printed before it.
    prints_titles: bool,
    has_failed: bool,
}

impl Printer {
    pub fn new(prints_titles: bool) -> Self {
        Self {
            bytes_printed: HashMap::new(),
            prints_titles,
            has_failed: false,
        }
    }

    pub fn has_tried_a_file(&self) -> bool {
        !self.bytes_printed.is_empty()
    }

    pub fn exit_status(&self) -> u8 {
        self.has_failed.into()
    }

    /// Prints the files of one job or array task as they grow, until it has ended.
    pub fn follow(&mut self, client: &Client, name: &JobRef) -> Result<(), Failure> {
        let watcher = ProgressWatcher::start(client, name.clone());
        let mut job = None;
        loop {
            if let Some(progress) = watcher.next(POLL_INTERVAL)? {
                // Load the job again, because its files' names are known only once it starts.
                job = lookup::find(client, name, false)?.jobs.pop();
                if progress.is_over() {
                    break;
                }
            }
            if let Some(job) = &job {
                self.print_so_far(job);
            }
        }
        if let Some(job) = &job {
            self.print_rest(job);
        }
        Ok(())
    }

    /// A file that cannot be read yet is passed over. `print_rest` reports it if that lasts.
    fn print_so_far(&mut self, job: &Job) {
        for (stream, path) in files(job) {
            if files::has_changed_since_start(job, path.as_path()) {
                let _ = self.print_file(job, stream, &path);
            }
        }
    }

    /// Prints what has not been printed of the job's files, and reports any that cannot be read.
    pub fn print_rest(&mut self, job: &Job) {
        for (stream, path) in files(job) {
            let Err(cause) = self.print_file(job, stream, &path) else {
                continue;
            };
            if let Some(outcome) = job.outcome()
                && let Some(explanation) = &outcome.explanation
            {
                output::hint(explanation);
            }
            output::error(format_args!("cannot read {path}: {cause}"));
            self.has_failed = true;
        }
    }

    /// Prints what the file has gained since the last call.
    fn print_file(&mut self, job: &Job, stream: Stream, path: &Bytes) -> io::Result<()> {
        if self.prints_titles && !self.bytes_printed.contains_key(path) {
            let title = format!("==> {} <==\n", output::printable(&path.to_string()));
            write(stream, title.as_bytes());
        }
        let offset = self.bytes_printed.entry(path.clone()).or_default();
        let mut file = files::open(job, path.as_path())?;
        let length = file.metadata()?.len();
        if length < *offset {
            // The job was requeued, and its new attempt has emptied the file.
            *offset = 0;
        }
        file.seek(SeekFrom::Start(*offset))?;

        // Another user's output must not be able to control the reader's terminal.
        let escapes_controls = !files::belongs_to_caller(job)
            && (io::stdout().is_terminal() || io::stderr().is_terminal());
        let mut unread = file.take(length - *offset);
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            let count = unread.read(&mut buffer)?;
            if count == 0 {
                return Ok(());
            }
            *offset += count as u64;
            if escapes_controls {
                write(stream, printable_lines(&buffer[..count]).as_bytes());
            } else {
                write(stream, &buffer[..count]);
            }
        }
    }
}

fn printable_lines(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let lines: Vec<_> = text.split('\n').map(output::printable_line).collect();
    lines.join("\n")
}

fn write(stream: Stream, bytes: &[u8]) {
    if stream == Stream::Error {
        let _ = io::stderr().write_all(bytes);
    } else {
        output::print(bytes);
    }
}
