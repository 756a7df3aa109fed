//! `--input`, `--output` and `--error`: where each of the tasks' three streams leads.
//!
//! A stream goes through srun, to files that the nodes open, or nowhere. If its file is the same
//! for the whole step, the stream goes through srun, which opens that file in place of its own
//! stream.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::unistd::{dup2_stdin, dup2_stdout};
use slalom_console::{Failure, output};
use slalom_model::file_pattern::{self, Scope};
use slalom_model::paths::Stream;
use slalom_model::{Bytes, PatternValues, StepFiles};
use slalom_os::terminal::window_size;
use slalom_protocol::step::{Route, Stdio, WindowSize};

use super::options::Options;
use crate::step_io::duplicate;

#[derive(Default)]
pub struct Routes {
    /// What the supervisors are told.
    pub stdio: Stdio,
    /// The pattern for the file that srun opens in place of its standard input, if any.
    input_pattern: Option<Bytes>,
    output_pattern: Option<Bytes>,
    error_pattern: Option<Bytes>,
    /// For a broadcast, the input. Its name is no pattern.
    source: Option<PathBuf>,
    /// Whether the tasks of a later part of the step read srun's input.
    later_parts_read_input: bool,
}

/// srun's ends of the three streams.
pub struct LocalFiles {
    /// `None` if no task reads from srun.
    pub input: Option<File>,
    pub output: File,
    pub error: File,
}

impl Routes {
    pub fn choose(options: &Options) -> Self {
        let terminal = if options.pty {
            find_terminal(options.terminal_descriptor)
        } else {
            None
        };
        let request = &options.request;
        let (input, input_pattern) = route(request.stdin.as_ref());
        let (output, output_pattern) = route(request.stdout.as_ref());
        let (error, error_pattern) = route(request.stderr.as_ref().or(request.stdout.as_ref()));
        let stdio = Stdio {
            input,
            output,
            error,
            append: request.append,
            label: options.label && terminal.is_none(),
            unbuffered: options.unbuffered,
            terminal,
        };
        Self {
            stdio,
            input_pattern,
            output_pattern,
            error_pattern,
            ..Self::default()
        }
    }

    /// Routes by which every task reads this file.
    pub fn reading(file: &Path) -> Self {
        Self {
            source: Some(file.to_owned()),
            ..Self::default()
        }
    }

    /// Fits the routes of a step's parts together. srun has only one end of each stream, which is
    /// the first part's. So where the parts name different files, the nodes open them.
    pub fn combine(mut parts: Vec<&mut Self>) {
        for stream in [Stream::Input, Stream::Output, Stream::Error] {
            let first = parts[0].pattern(stream);
            if parts.iter().any(|part| part.pattern(stream) != first) {
                for part in &mut parts {
                    part.leave_file_to_nodes(stream);
                }
            }
        }
        parts[0].later_parts_read_input = parts[1..].iter().any(|part| part.reads_input());
    }

    fn pattern(&self, stream: Stream) -> Option<&Bytes> {
        match stream {
            Stream::Input => self.input_pattern.as_ref(),
            Stream::Output => self.output_pattern.as_ref(),
            Stream::Error => self.error_pattern.as_ref(),
        }
    }

    fn leave_file_to_nodes(&mut self, stream: Stream) {
        let (pattern, route) = match stream {
            Stream::Input => (&mut self.input_pattern, &mut self.stdio.input),
            Stream::Output => (&mut self.output_pattern, &mut self.stdio.output),
            Stream::Error => (&mut self.error_pattern, &mut self.stdio.error),
        };
        if let Some(pattern) = pattern.take() {
            *route = Route::Files(pattern);
            // Several nodes write the one file, and none may empty it after another has begun.
            self.stdio.append.get_or_insert(true);
        }
    }

    fn reads_input(&self) -> bool {
        matches!(self.stdio.input, Route::Srun | Route::Rank(_))
    }

    /// Opens srun's ends, once the step has its number and its size.
    pub fn open(&self, values: &PatternValues, task_count: u32) -> Result<LocalFiles, Failure> {
        self.check_ranks(task_count)?;
        let name_of = |stream| Some(Bytes(file_pattern::expand(self.pattern(stream)?, values)));
        let mut input = None;
        if self.reads_input() || self.later_parts_read_input {
            let name = name_of(Stream::Input).or(self.source.clone().map(Bytes::from));
            input = Some(self.open_stream(Stream::Input, name)?);
        }
        Ok(LocalFiles {
            input,
            output: self.open_stream(Stream::Output, name_of(Stream::Output))?,
            error: self.open_stream(Stream::Error, name_of(Stream::Error))?,
        })
    }

    fn check_ranks(&self, task_count: u32) -> Result<(), Failure> {
        for route in [&self.stdio.input, &self.stdio.output, &self.stdio.error] {
            if let Route::Rank(rank) = route
                && *rank >= task_count
            {
                let line = format!("Invalid task id {rank} for input or output");
                let hint = format!(
                    "the step has {task_count} tasks; for a file of that name write ./{rank}"
                );
                return Err(Failure::error(line).hint(hint));
            }
        }
        Ok(())
    }

    /// Opens the named file, or else srun's own stream.
    fn open_stream(&self, stream: Stream, name: Option<Bytes>) -> Result<File, Failure> {
        let result = match (stream, &name) {
            (Stream::Input, Some(name)) => File::open(name.as_path()),
            (_, Some(name)) => create(name.as_path(), self.stdio.append == Some(true)),
            (Stream::Input, None) => duplicate(io::stdin()),
            (Stream::Output, None) => duplicate(io::stdout()),
            (Stream::Error, None) => duplicate(io::stderr()),
        };
        result.map_err(|cause| {
            let stream = match stream {
                Stream::Input => "stdin",
                Stream::Output => "stdout",
                Stream::Error => "stderr",
            };
            let failure = Failure::error(format_args!("Could not open {stream} file: {cause}"));
            match name {
                Some(name) => failure.hint(format_args!("the file is {name}")),
                None => failure,
            }
        })
    }
}

/// The size of the terminal for `--pty`. One that is named by its descriptor takes the place of
/// srun's own input and output.
fn find_terminal(descriptor: Option<u32>) -> Option<WindowSize> {
    let size = match descriptor {
        Some(descriptor) => use_as_standard_streams(descriptor),
        None => window_size(io::stdin()),
    };
    if size.is_none() {
        let value = descriptor
            .map(|descriptor| format!("={descriptor}"))
            .unwrap_or_default();
        output::error("ioctl(TIOCGWINSZ): Inappropriate ioctl for device");
        output::error(format_args!(
            "Not using a pseudo-terminal, disregarding --pty{value} option"
        ));
    }
    size
}

/// `None`, and no change, unless the descriptor is a terminal's.
fn use_as_standard_streams(descriptor: u32) -> Option<WindowSize> {
    let terminal = File::options()
        .read(true)
        .write(true)
        .custom_flags(libc::O_NOCTTY)
        .open(format!("/proc/self/fd/{descriptor}"))
        .ok()?;
    let size = window_size(&terminal)?;
    dup2_stdin(&terminal).and(dup2_stdout(&terminal)).ok()?;
    Some(size)
}

/// The route that an option's value asks for, and the pattern of the file if srun is to open it.
fn route(value: Option<&Bytes>) -> (Route, Option<Bytes>) {
    let Some(value) = value else {
        return (Route::Srun, None);
    };
    if value.eq_ignore_ascii_case(b"all") {
        (Route::Srun, None)
    } else if value.eq_ignore_ascii_case(b"none") || &value[..] == b"/dev/null" {
        (Route::Nowhere, None)
    } else if let Ok(rank) = value.to_string().parse() {
        (Route::Rank(rank), None)
    } else if file_pattern::scope(value) == Scope::Step {
        (Route::Srun, Some(value.clone()))
    } else {
        (Route::Files(value.clone()), None)
    }
}

/// What the step's record keeps of the three options. `None` if none of them names a file.
pub fn named_files(options: &Options, work_dir: &Bytes) -> Option<StepFiles> {
    let file = |value: &Option<Bytes>| match route(value.as_ref()) {
        (Route::Nowhere, _) => Some("/dev/null".into()),
        (Route::Files(pattern), _) => Some(pattern),
        (_, opened_by_srun) => opened_by_srun,
    };
    let input = file(&options.request.stdin);
    let output = file(&options.request.stdout);
    let error = file(&options.request.stderr);
    if input.is_none() && output.is_none() && error.is_none() {
        return None;
    }
    Some(StepFiles {
        work_dir: work_dir.clone(),
        input,
        output,
        error,
    })
}

/// Every write goes to the end of the file, so that output and errors can share one.
fn create(path: &Path, append: bool) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    File::options()
        .write(true)
        .create(true)
        .truncate(!append)
        .custom_flags(libc::O_APPEND)
        .open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_says_who_opens_the_file() {
        let of = |name: &str| route(Some(&name.into()));
        assert_eq!(
            [of("ALL"), of("none"), of("2")],
            [Route::Srun, Route::Nowhere, Route::Rank(2)].map(|route| (route, None))
        );
        assert_eq!(of("out-%J"), (Route::Srun, Some("out-%J".into())));
        assert_eq!(of("out-%2t"), (Route::Files("out-%2t".into()), None));
    }
}
