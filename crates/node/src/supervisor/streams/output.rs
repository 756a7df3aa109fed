//! Reads what tasks write, and passes it on to srun or to a file by whole lines.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;

use slalom_model::Bytes;
use slalom_protocol::step::{CHUNK_BYTES, Channel, Labeller, TaskEvent, ToSrun};

use super::Streams;
use crate::supervisor::diagnostics;
use crate::supervisor::files::describe;
use crate::supervisor::srun_link::SrunLink;

/// Our end of one task's standard output or error.
pub struct TaskOutput {
    pub rank: u32,
    pub channel: Channel,
    pub source: Rc<File>,
    /// The bytes that end a line. With none, output is passed on as it comes.
    pub line_ends: &'static [u8],
    /// The start of a line, held back until its end comes or it is longer than [`CHUNK_BYTES`].
    pub unfinished: Vec<u8>,
    pub destination: Destination,
}

pub enum Destination {
    Srun,
    File(Rc<File>, Option<Labeller>),
}

/// What to make of a pipe that is empty but still open.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WhenEmpty {
    KeepOpen,
    Close,
}

impl Streams {
    pub fn has_output(&self) -> bool {
        !self.outputs.is_empty()
    }

    pub fn has_output_of(&self, rank: u32) -> bool {
        self.outputs.iter().any(|outlet| outlet.rank == rank)
    }

    pub fn read_ready(&mut self, ready: &HashSet<RawFd>, srun: &mut SrunLink, buffer: &mut [u8]) {
        let is_ready = |output: &TaskOutput| ready.contains(&output.source.as_raw_fd());
        self.read_where(is_ready, WhenEmpty::KeepOpen, srun, buffer);
    }

    pub fn read_rank(&mut self, rank: u32, srun: &mut SrunLink, buffer: &mut [u8]) {
        self.read_where(
            |output| output.rank == rank,
            WhenEmpty::KeepOpen,
            srun,
            buffer,
        );
    }

    /// Reads all that is left, as far as srun has room. It is for when the step has no process
    /// left, so a pipe that some outsider holds open is not waited for.
    pub fn read_to_end(&mut self, srun: &mut SrunLink, buffer: &mut [u8]) {
        while self.has_output() && srun.has_room() {
            self.read_where(|_| true, WhenEmpty::Close, srun, buffer);
        }
    }

    /// Reads each chosen output once. The queue rotates, so that a slow srun starves no task.
    fn read_where(
        &mut self,
        is_chosen: impl Fn(&TaskOutput) -> bool,
        when_empty: WhenEmpty,
        srun: &mut SrunLink,
        buffer: &mut [u8],
    ) {
        for _ in 0..self.outputs.len() {
            if !srun.has_room() {
                return;
            }
            let Some(mut output) = self.outputs.pop_front() else {
                return;
            };
            if !is_chosen(&output) || output.read(when_empty, srun, buffer) {
                self.outputs.push_back(output);
            } else if !self.has_output_of(output.rank) {
                srun.queue_event(output.rank, TaskEvent::Drained);
            }
        }
    }
}

impl TaskOutput {
    /// Reads once. Returns false at the end of the stream, which a terminal shows as an error.
    fn read(&mut self, when_empty: WhenEmpty, srun: &mut SrunLink, buffer: &mut [u8]) -> bool {
        let count = match (&*self.source).read(buffer) {
            Err(error)
                if error.kind() == io::ErrorKind::WouldBlock
                    && when_empty == WhenEmpty::KeepOpen =>
            {
                return true;
            }
            read => read.unwrap_or(0),
        };
        let bytes = &buffer[..count];
        let is_end = count == 0;
        let must_pass_all =
            is_end || self.line_ends.is_empty() || self.unfinished.len() + count > CHUNK_BYTES;
        let passed = match self.last_line_end(bytes) {
            Some(last) => last + 1,
            None if must_pass_all => count,
            None => {
                self.unfinished.extend_from_slice(bytes);
                return true;
            }
        };
        let mut lines = std::mem::replace(&mut self.unfinished, bytes[passed..].to_vec());
        lines.extend_from_slice(&bytes[..passed]);
        self.pass_on(lines, is_end, srun) && !is_end
    }

    fn last_line_end(&self, bytes: &[u8]) -> Option<usize> {
        // `contains` is much the faster way through data without lines.
        if !self.line_ends.iter().any(|end| bytes.contains(end)) {
            return None;
        }
        bytes.iter().rposition(|byte| self.line_ends.contains(byte))
    }

    /// Returns false if the file takes no more. The task then learns that as it would from a pipe.
    fn pass_on(&mut self, mut bytes: Vec<u8>, is_end: bool, srun: &mut SrunLink) -> bool {
        let Destination::File(file, labeller) = &mut self.destination else {
            if !bytes.is_empty() {
                srun.send(&ToSrun::Output {
                    rank: self.rank,
                    channel: self.channel,
                    bytes: Bytes(bytes),
                });
            }
            return true;
        };
        if let Some(labeller) = labeller {
            bytes = labeller.label(&bytes);
            if is_end {
                bytes.extend(labeller.finish());
            }
        }
        if let Err(error) = (&**file).write_all(&bytes) {
            srun.send(&ToSrun::Diagnostic(diagnostics::error(format_args!(
                "cannot write the output of task {}: {}",
                self.rank,
                describe(&error)
            ))));
            return false;
        }
        true
    }
}
