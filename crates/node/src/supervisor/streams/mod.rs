//! The supervisor's ends of its tasks' pipes and terminals: output goes on by whole lines, and input to each task.

mod builder;

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::rc::Rc;

use nix::poll::PollFlags;
use slalom_model::Bytes;
use slalom_protocol::step::{
    CHUNK_BYTES, Channel, INPUT_WINDOW_BYTES, Labeller, TaskEvent, ToSrun, WindowSize,
};

pub use self::builder::StreamsBuilder;
use super::diagnostics;
use super::files::describe;
use super::srun_link::SrunLink;

/// The character that ends the input of a terminal.
const END_OF_TRANSMISSION: u8 = 4;

#[derive(Default)]
pub struct Streams {
    outputs: VecDeque<TaskOutput>,
    inputs: Vec<TaskInput>,
    terminal: Option<Rc<File>>,
    /// What some task has yet to take, and how much came before it.
    input: VecDeque<u8>,
    input_taken: u64,
    input_reported: u64,
    input_has_ended: bool,
}

struct TaskOutput {
    rank: u32,
    channel: Channel,
    source: Rc<File>,
    /// The bytes after which output goes on. With none, it all goes at once.
    line_ends: &'static [u8],
    unfinished: Vec<u8>,
    /// In place of srun.
    file: Option<(Rc<File>, Option<Labeller>)>,
}

struct TaskInput {
    rank: u32,
    sink: Rc<File>,
    taken: u64,
    /// From sattach: pieces that the tasks share, and how much of the first this one has taken.
    side: VecDeque<Rc<[u8]>>,
    side_offset: usize,
    side_bytes: u64,
}

impl TaskInput {
    fn new(rank: u32, sink: Rc<File>) -> Self {
        Self {
            rank,
            sink,
            taken: 0,
            side: VecDeque::new(),
            side_offset: 0,
            side_bytes: 0,
        }
    }

    /// False if the task has closed its input.
    fn write_side(&mut self) -> bool {
        let Some(piece) = self.side.front() else {
            return true;
        };
        match (&*self.sink).write(&piece[self.side_offset..]) {
            Ok(written) => {
                (self.side_offset, self.side_bytes) =
                    (self.side_offset + written, self.side_bytes - written as u64);
                if self.side_offset == piece.len() {
                    self.side_offset = 0;
                    self.side.pop_front();
                }
                true
            }
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
        }
    }
}

impl Streams {
    pub fn has_output(&self) -> bool {
        !self.outputs.is_empty()
    }

    pub fn has_output_of(&self, rank: u32) -> bool {
        self.outputs.iter().any(|outlet| outlet.rank == rank)
    }

    pub fn interests(&self, srun: &SrunLink) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let (has_room, input_end) = (srun.has_room(), self.input_taken + self.input.len() as u64);
        let outputs = self
            .outputs
            .iter()
            .filter(move |_| has_room)
            .map(|outlet| (outlet.source.as_fd(), PollFlags::POLLIN));
        let behind = self
            .inputs
            .iter()
            .filter(move |inlet| inlet.taken < input_end || inlet.side_bytes > 0);
        outputs.chain(behind.map(|inlet| (inlet.sink.as_fd(), PollFlags::POLLOUT)))
    }

    /// The input ends, and a terminal is hung up.
    pub fn hang_up(&mut self) {
        self.inputs.clear();
        if self.terminal.take().is_some() {
            self.outputs.clear();
        }
    }

    pub fn resize(&self, size: WindowSize) {
        self.terminal
            .iter()
            .for_each(|terminal| slalom_os::terminal::set_window_size(terminal, size));
    }

    pub fn read_ready(&mut self, ready: &HashSet<RawFd>, srun: &mut SrunLink, buffer: &mut [u8]) {
        self.read_where(
            |outlet| ready.contains(&outlet.source.as_raw_fd()),
            false,
            srun,
            buffer,
        );
    }

    /// A task's last words go before the news of its exit.
    pub fn read_rank(&mut self, rank: u32, srun: &mut SrunLink, buffer: &mut [u8]) {
        self.read_where(|outlet| outlet.rank == rank, false, srun, buffer);
    }

    /// For when the step has no process left. A pipe that some outsider holds open is not waited for.
    pub fn read_remains(&mut self, srun: &mut SrunLink, buffer: &mut [u8]) {
        while self.has_output() && srun.has_room() {
            self.read_where(|_| true, true, srun, buffer);
        }
    }

    /// Outlets take turns, so that a slow reader starves none.
    fn read_where(
        &mut self,
        chosen: impl Fn(&TaskOutput) -> bool,
        is_last: bool,
        srun: &mut SrunLink,
        buffer: &mut [u8],
    ) {
        for _ in 0..self.outputs.len() {
            let Some(mut outlet) = srun.has_room().then(|| self.outputs.pop_front()).flatten()
            else {
                return;
            };
            if !chosen(&outlet) || outlet.read(is_last, srun, buffer) {
                self.outputs.push_back(outlet);
            } else if !self.has_output_of(outlet.rank) {
                srun.note(outlet.rank, TaskEvent::Drained);
            }
        }
    }

    /// An srun that overruns the window is not believed: its input ends there.
    pub fn add_input(&mut self, bytes: &[u8]) {
        if self.input_has_ended {
            return;
        }
        self.input_has_ended = bytes.is_empty() || self.input.len() as u64 > 2 * INPUT_WINDOW_BYTES;
        self.input.extend(bytes);
        if self.input_has_ended && self.terminal.is_some() {
            self.input.push_back(END_OF_TRANSMISSION);
        }
    }

    /// For the tasks that still read srun's input. False if too much is waiting already.
    pub fn add_side_input(&mut self, rank: Option<u32>, bytes: &[u8]) -> bool {
        let piece = Rc::<[u8]>::from(bytes);
        let is_meant = |inlet: &&mut TaskInput| {
            !bytes.is_empty() && rank.is_none_or(|rank| rank == inlet.rank)
        };
        self.inputs.iter_mut().filter(is_meant).all(|inlet| {
            let has_room = inlet.side_bytes <= 2 * INPUT_WINDOW_BYTES;
            if has_room {
                inlet.side_bytes += bytes.len() as u64;
                inlet.side.push_back(piece.clone());
            }
            has_room
        })
    }

    pub fn has_side_input(&self) -> bool {
        self.inputs.iter().any(|inlet| inlet.side_bytes > 0)
    }

    /// A task that has closed its input holds nobody up.
    pub fn write_input(&mut self, srun: &mut SrunLink) {
        let (start, input_end) = (self.input_taken, self.input_taken + self.input.len() as u64);
        let (front, back) = self.input.as_slices();
        self.inputs.retain_mut(|inlet| {
            let offset = (inlet.taken - start) as usize;
            let next = if offset < front.len() {
                &front[offset..]
            } else {
                &back[offset - front.len()..]
            };
            match (!next.is_empty()).then(|| (&*inlet.sink).write(next)) {
                Some(Ok(written)) => inlet.taken += written as u64,
                Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => return false,
                Some(Err(_)) | None => {}
            }
            inlet.write_side()
                && (!self.input_has_ended || inlet.taken < input_end || inlet.side_bytes > 0)
        });
        self.input_taken = self
            .inputs
            .iter()
            .map(|inlet| inlet.taken)
            .min()
            .unwrap_or(input_end);
        self.input.drain(..(self.input_taken - start) as usize);
        // With no reader here at all, this node stops counting.
        let taken = if self.inputs.is_empty() {
            u64::MAX
        } else {
            self.input_taken
        };
        if taken - self.input_reported >= CHUNK_BYTES as u64 {
            self.input_reported = taken;
            srun.send(&ToSrun::InputTaken(taken));
        }
    }
}

impl TaskOutput {
    /// False at the end of the stream, which a terminal shows as an error.
    fn read(&mut self, is_last: bool, srun: &mut SrunLink, buffer: &mut [u8]) -> bool {
        let count = match (&*self.source).read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && !is_last => return true,
            read => read.unwrap_or(0),
        };
        let bytes = &buffer[..count];
        // `contains` is much the faster way through data without lines.
        let has_line = self.line_ends.iter().any(|end| bytes.contains(end));
        let whole = match has_line
            .then(|| bytes.iter().rposition(|byte| self.line_ends.contains(byte)))
            .flatten()
        {
            Some(last) => last + 1,
            None if count == 0
                || self.line_ends.is_empty()
                || self.unfinished.len() + count > CHUNK_BYTES =>
            {
                count
            }
            None => {
                self.unfinished.extend_from_slice(bytes);
                return true;
            }
        };
        let mut lines = std::mem::replace(&mut self.unfinished, bytes[whole..].to_vec());
        lines.extend_from_slice(&bytes[..whole]);
        self.pass_on(lines, count == 0, srun) && count > 0
    }

    /// False if the file takes no more, which the task then learns as it would from a pipe.
    fn pass_on(&mut self, mut bytes: Vec<u8>, is_end: bool, srun: &mut SrunLink) -> bool {
        let Some((file, labeller)) = &mut self.file else {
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
            bytes.extend(if is_end { labeller.finish() } else { b"" });
        }
        let written = (&**file)
            .write_all(&bytes)
            .map_err(|error| describe(&error));
        let complain = |cause| {
            diagnostics::error(format_args!(
                "cannot write the output of task {}: {cause}",
                self.rank
            ))
        };
        written
            .map_err(|cause| srun.send(&ToSrun::Notice(complain(cause))))
            .is_ok()
    }
}
