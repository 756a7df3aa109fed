//! `--input`, `--output` and `--error`: which streams come through srun, and which files srun opens itself.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use slalom_console::Failure;
use slalom_model::file_pattern::{self, Scope};
use slalom_model::{Bytes, PatternValues};
use slalom_protocol::step::{Route, Stdio};

use super::options::Options;

pub struct Routes {
    pub stdio: Stdio,
    /// For input, output and error: the one file of the whole step, which srun opens in place of its own stream.
    files: [Option<Bytes>; 3],
    source: Option<PathBuf>,
    /// The tasks of another part of the step take srun's input.
    feeds_others: bool,
}

/// srun's ends of the three streams.
pub struct Ends {
    /// `None` if no task reads from srun.
    pub input: Option<File>,
    pub output: File,
    pub error: File,
}

fn route(typed: Option<&Bytes>) -> (Route, Option<Bytes>) {
    let Some(name) = typed.filter(|name| !name.eq_ignore_ascii_case(b"all")) else {
        return (Route::Srun, None);
    };
    match name.to_string().parse() {
        Ok(rank) => (Route::Rank(rank), None),
        _ if name.eq_ignore_ascii_case(b"none") || &name[..] == b"/dev/null" => {
            (Route::Nowhere, None)
        }
        _ if file_pattern::scope(name) == Scope::Step => (Route::Srun, Some(name.clone())),
        _ => (Route::Files(name.clone()), None),
    }
}

impl Routes {
    pub fn choose(options: &mut Options) -> Result<Self, Failure> {
        let request = &mut options.request;
        let names = [
            request.stdin.as_ref(),
            request.stdout.as_ref(),
            request.stderr.as_ref().or(request.stdout.as_ref()),
        ];
        let terminal = options
            .pty
            .then(|| slalom_os::terminal::window_size(io::stdin()))
            .flatten();
        if terminal.is_some() && names.iter().any(Option::is_some) {
            return Err(Failure::error(
                "--input, --output and --error are incompatible with --pty",
            ));
        }
        let [
            (input, input_file),
            (output, output_file),
            (error, error_file),
        ] = names.map(route);
        if options.pty && terminal.is_none() {
            request
                .hints
                .push("--pty: it has no effect, because the input is not a terminal".into());
        }
        let (label, unbuffered) = (options.label && terminal.is_none(), options.unbuffered);
        let stdio = Stdio {
            input,
            output,
            error,
            append: request.append,
            label,
            unbuffered,
            terminal,
        };
        Ok(Self {
            stdio,
            files: [input_file, output_file, error_file],
            source: None,
            feeds_others: false,
        })
    }

    /// Every task reads this file. Its name is no pattern.
    pub fn reading(file: &Path) -> Self {
        Self {
            stdio: Stdio::default(),
            files: Default::default(),
            source: Some(file.to_owned()),
            feeds_others: false,
        }
    }

    /// srun has one end of each stream for all the parts of a step, so where their files differ the nodes open them.
    pub fn reconcile(mut parts: Vec<&mut Self>) {
        for stream in 0..3 {
            let differs = parts
                .iter()
                .any(|part| part.files[stream] != parts[0].files[stream]);
            for Self { stdio, files, .. } in
                parts.iter_mut().map(|part| &mut **part).filter(|_| differs)
            {
                let Some(name) = files[stream].take() else {
                    continue;
                };
                *[&mut stdio.input, &mut stdio.output, &mut stdio.error][stream] =
                    Route::Files(name);
                stdio.append.get_or_insert(true);
            }
        }
        parts[0].feeds_others = parts.iter().skip(1).any(|part| part.takes_input());
    }

    fn takes_input(&self) -> bool {
        matches!(self.stdio.input, Route::Srun | Route::Rank(_))
    }

    pub fn open(&self, values: &PatternValues, task_count: u32) -> Result<Ends, Failure> {
        for route in [&self.stdio.input, &self.stdio.output, &self.stdio.error] {
            if let Route::Rank(rank) = route
                && *rank >= task_count
            {
                return Err(Failure::error(format_args!(
                    "Invalid task id {rank} for input or output"
                ))
                .hint(format_args!(
                    "the step has {task_count} tasks; for a file of that name write ./{rank}"
                )));
            }
        }
        let [input, output, error] = self.files.each_ref().map(|name| {
            name.as_ref()
                .map(|name| Bytes(file_pattern::expand(name, values)))
        });
        let input = input.or(self.source.clone().map(Bytes::from));
        let open = |stream,
                    name: &Option<Bytes>,
                    own: BorrowedFd,
                    how: &dyn Fn(&Bytes) -> io::Result<File>| {
            let opened = name
                .as_ref()
                .map_or_else(|| own.try_clone_to_owned().map(File::from), how);
            opened.map_err(|cause| {
                let failure = Failure::error(format_args!("Could not open {stream} file: {cause}"));
                name.iter().fold(failure, |failure, name| {
                    failure.hint(format_args!("the file is {name}"))
                })
            })
        };
        let reads = self.takes_input() || self.feeds_others;
        let create = |name: &Bytes| create(name, self.stdio.append == Some(true));
        Ok(Ends {
            input: reads
                .then(|| {
                    open("stdin", &input, io::stdin().as_fd(), &|name| {
                        File::open(name.as_path())
                    })
                })
                .transpose()?,
            output: open("stdout", &output, io::stdout().as_fd(), &create)?,
            error: open("stderr", &error, io::stderr().as_fd(), &create)?,
        })
    }
}

/// Every write goes to the end, so that both streams can share a file.
fn create(name: &Bytes, append: bool) -> io::Result<File> {
    name.as_path().parent().map_or(Ok(()), fs::create_dir_all)?;
    File::options()
        .write(true)
        .create(true)
        .truncate(!append)
        .custom_flags(libc::O_APPEND)
        .open(name.as_path())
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
