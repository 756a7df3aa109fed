//! Makes each task's three descriptors, from pipes, terminals and files, and keeps the other ends.

use std::fs::File;
use std::io;
use std::rc::Rc;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};
use slalom_model::PatternValues;
use slalom_model::file_pattern::{self, Scope};
use slalom_os::terminal;
use slalom_protocol::step::{Channel, Labeller, Route, Stdio, WindowSize};

use super::Streams;
use super::input::TaskInput;
use super::output::{Destination, TaskOutput};
use crate::supervisor::files::{JobFiles, describe};

pub struct StreamsBuilder<'a> {
    stdio: &'a Stdio,
    files: JobFiles<'a>,
    task_count: u32,
    streams: Streams,
}

fn nonblocking(file: File) -> io::Result<Rc<File>> {
    fcntl(&file, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(Rc::new(file))
}

/// The reading end, then the writing one.
fn pipe() -> io::Result<(File, File)> {
    let (reader, writer) = nix::unistd::pipe2(OFlag::O_CLOEXEC)?;
    Ok((reader.into(), writer.into()))
}

/// Like a pipe, except that the C library does not hold back what is written to it.
fn raw_terminal() -> io::Result<(File, File)> {
    let (ours, theirs) = terminal::open()?;
    let mut modes = tcgetattr(&theirs)?;
    cfmakeraw(&mut modes);
    tcsetattr(&theirs, SetArg::TCSANOW, &modes)?;
    Ok((ours, theirs))
}

fn cannot_connect(error: io::Error) -> String {
    format!(
        "cannot connect a task's input and output: {}",
        describe(&error)
    )
}

impl<'a> StreamsBuilder<'a> {
    pub fn new(stdio: &'a Stdio, files: JobFiles<'a>, task_count: u32) -> Self {
        Self {
            stdio,
            files,
            task_count,
            streams: Streams::default(),
        }
    }

    pub fn finish(self) -> Streams {
        self.streams
    }

    /// Returns the input, output and error for the task of this rank.
    pub fn connect(&mut self, rank: u32, values: &PatternValues) -> Result<[Rc<File>; 3], String> {
        let stdio = self.stdio;
        if let Some(size) = stdio.terminal {
            let file = if rank == 0 {
                self.terminal(size).map_err(cannot_connect)?
            } else {
                self.files.null_device()?
            };
            return Ok([file.clone(), file.clone(), file]);
        }
        let output = self.output(&stdio.output, rank, Channel::Output, values)?;
        let error = match &stdio.error {
            Route::Files(_) if stdio.error == stdio.output => output.clone(),
            route => self.output(route, rank, Channel::Error, values)?,
        };
        Ok([self.input(rank, values)?, output, error])
    }

    fn terminal(&mut self, size: WindowSize) -> io::Result<Rc<File>> {
        let (ours, theirs) = terminal::open()?;
        terminal::set_window_size(&ours, size);
        let source = nonblocking(ours)?;
        self.streams.inputs.push(TaskInput::new(0, source.clone()));
        self.streams.terminal = Some(source.clone());
        self.streams.outputs.push_back(TaskOutput {
            rank: 0,
            channel: Channel::Output,
            source,
            line_ends: b"",
            unfinished: Vec::new(),
            destination: Destination::Srun,
        });
        Ok(Rc::new(theirs))
    }

    fn input(&mut self, rank: u32, values: &PatternValues) -> Result<Rc<File>, String> {
        match &self.stdio.input {
            Route::Files(pattern) => return self.files.input(pattern, values),
            Route::Nowhere => return self.files.null_device(),
            Route::Rank(chosen) if *chosen != rank => return self.files.null_device(),
            Route::Srun | Route::Rank(_) => {}
        }
        let (theirs, ours) = pipe().map_err(cannot_connect)?;
        let sink = nonblocking(ours).map_err(cannot_connect)?;
        self.streams.inputs.push(TaskInput::new(rank, sink));
        Ok(Rc::new(theirs))
    }

    fn output(
        &mut self,
        route: &Route,
        rank: u32,
        channel: Channel,
        values: &PatternValues,
    ) -> Result<Rc<File>, String> {
        let Stdio {
            label, unbuffered, ..
        } = *self.stdio;
        let destination = match route {
            // A task that has a file to itself writes there directly.
            Route::Files(pattern)
                if !label && !unbuffered && file_pattern::scope(pattern) == Scope::Task =>
            {
                return self.files.output(pattern, values);
            }
            Route::Files(pattern) => Destination::File(
                self.files.output(pattern, values)?,
                label.then(|| Labeller::new(rank, self.task_count)),
            ),
            Route::Nowhere => return self.files.null_device(),
            Route::Rank(chosen) if *chosen != rank => return self.files.null_device(),
            Route::Srun | Route::Rank(_) => Destination::Srun,
        };
        let ends = if unbuffered && channel == Channel::Output {
            raw_terminal().or_else(|_| pipe())
        } else {
            pipe()
        };
        let (ours, theirs) = ends.map_err(cannot_connect)?;
        let line_ends: &[u8] = match self.task_count {
            _ if unbuffered => b"",
            // A lone task's progress bar cannot tear another's line.
            1 => b"\n\r",
            _ => b"\n",
        };
        let source = nonblocking(ours).map_err(cannot_connect)?;
        self.streams.outputs.push_back(TaskOutput {
            rank,
            channel,
            source,
            line_ends,
            unfinished: Vec::new(),
            destination,
        });
        Ok(Rc::new(theirs))
    }
}
