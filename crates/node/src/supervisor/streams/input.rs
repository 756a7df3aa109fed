//! Gives each task a copy of the input from srun and from sattach.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::rc::Rc;

use slalom_protocol::step::{CHUNK_BYTES, INPUT_WINDOW_BYTES, ToSrun};

use super::Streams;
use crate::supervisor::srun_link::SrunLink;

/// The character that ends the input of a terminal.
const END_OF_TRANSMISSION: u8 = 4;
/// With more than this waiting for the tasks, the sender has ignored its window and is not read
/// further.
const WAITING_LIMIT_BYTES: u64 = 2 * INPUT_WINDOW_BYTES;

/// The input from srun, which is kept once for all tasks. Offsets count from its first byte.
#[derive(Default)]
pub struct SrunInput {
    /// What some task has yet to take.
    waiting: VecDeque<u8>,
    /// The offset of the first byte of `waiting`.
    start: u64,
    /// The offset that srun was last told of.
    confirmed: u64,
    has_ended: bool,
}

impl SrunInput {
    pub fn end(&self) -> u64 {
        self.start + self.waiting.len() as u64
    }

    /// The bytes from `offset` on, as far as they are contiguous in memory.
    fn bytes_at(&self, offset: u64) -> &[u8] {
        let (front, back) = self.waiting.as_slices();
        let index = (offset - self.start) as usize;
        if index < front.len() {
            &front[index..]
        } else {
            &back[index - front.len()..]
        }
    }
}

/// Our end of one task's standard input.
pub struct TaskInput {
    rank: u32,
    pub sink: Rc<File>,
    /// How much of srun's input this task has taken.
    offset: u64,
    /// Input from sattach, in pieces that the tasks share.
    attached: VecDeque<Rc<[u8]>>,
    /// How much of the first piece this task has taken.
    attached_offset: usize,
    /// How much of all the pieces it has yet to take.
    attached_bytes: u64,
}

impl TaskInput {
    pub fn new(rank: u32, sink: Rc<File>) -> Self {
        Self {
            rank,
            sink,
            offset: 0,
            attached: VecDeque::new(),
            attached_offset: 0,
            attached_bytes: 0,
        }
    }

    pub fn is_behind(&self, srun_input_end: u64) -> bool {
        self.offset < srun_input_end || self.attached_bytes > 0
    }

    /// Writes as much as the task takes without blocking. Fails if the task has closed its input.
    fn write(&mut self, srun_input: &SrunInput) -> io::Result<()> {
        let next = srun_input.bytes_at(self.offset);
        if !next.is_empty() {
            self.offset += write_some(&self.sink, next)? as u64;
        }
        if let Some(piece) = self.attached.front() {
            let written = write_some(&self.sink, &piece[self.attached_offset..])?;
            self.attached_offset += written;
            self.attached_bytes -= written as u64;
            if self.attached_offset == piece.len() {
                self.attached_offset = 0;
                self.attached.pop_front();
            }
        }
        Ok(())
    }
}

fn write_some(mut sink: &File, bytes: &[u8]) -> io::Result<usize> {
    match sink.write(bytes) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
        written => written,
    }
}

impl Streams {
    /// Takes input from srun. It ends with an empty piece, or when srun has overrun its window.
    pub fn add_input(&mut self, bytes: &[u8]) {
        let input = &mut self.srun_input;
        if input.has_ended {
            return;
        }
        input.has_ended = bytes.is_empty() || input.waiting.len() as u64 > WAITING_LIMIT_BYTES;
        input.waiting.extend(bytes);
        if input.has_ended && self.terminal.is_some() {
            input.waiting.push_back(END_OF_TRANSMISSION);
        }
    }

    /// Takes input from sattach, for one rank or for all that still read srun's. Returns false if
    /// too much is waiting already.
    pub fn add_attached_input(&mut self, rank: Option<u32>, bytes: &[u8]) -> bool {
        if bytes.is_empty() {
            return true;
        }
        let piece = Rc::<[u8]>::from(bytes);
        for input in &mut self.inputs {
            if rank.is_some_and(|rank| rank != input.rank) {
                continue;
            }
            if input.attached_bytes > WAITING_LIMIT_BYTES {
                return false;
            }
            input.attached_bytes += bytes.len() as u64;
            input.attached.push_back(piece.clone());
        }
        true
    }

    pub fn has_attached_input(&self) -> bool {
        self.inputs.iter().any(|input| input.attached_bytes > 0)
    }

    /// Writes waiting input to the tasks, and tells srun how much all of them have taken.
    ///
    /// A task's input is closed once it has had everything. A task that has closed it holds nobody
    /// up.
    pub fn write_input(&mut self, srun: &mut SrunLink) {
        let srun_input = &mut self.srun_input;
        let end = srun_input.end();
        self.inputs.retain_mut(|input| {
            input.write(srun_input).is_ok() && (!srun_input.has_ended || input.is_behind(end))
        });
        let slowest = self.inputs.iter().map(|input| input.offset).min();
        let new_start = slowest.unwrap_or(end);
        srun_input
            .waiting
            .drain(..(new_start - srun_input.start) as usize);
        srun_input.start = new_start;

        // With no reader here at all, this node no longer holds srun back.
        let taken = slowest.unwrap_or(u64::MAX);
        if taken - srun_input.confirmed >= CHUNK_BYTES as u64 {
            srun_input.confirmed = taken;
            srun.send(&ToSrun::InputTaken(taken));
        }
    }
}
