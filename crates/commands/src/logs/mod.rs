//! `slalom logs`: a job's output, wherever it went.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use slalom_client::Client;
use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::paths::{self, Stream};
use slalom_model::{Bytes, Job, JobRef, Shared, TaskSet};
use slalom_options::{Operands, Table, flag, set, standard};

use crate::progress_watcher::Watch;
use crate::sacct::lookup;

/// How often a followed file is looked at. Nothing announces a write on another host of a shared file system.
const GLANCE: Duration = Duration::from_millis(100);
/// A file's times come from a coarser clock than a job's.
const CLOCK_SLACK_MILLISECONDS: i64 = 20;

#[derive(Default)]
pub struct Options {
    follow: bool,
}

pub fn table() -> Table<Options> {
    let follow = flag(
        "follow",
        "wait for the job, and keep printing until it ends",
        |options: &mut Options, _| set(&mut options.follow, true),
    );
    Table {
        usage: "logs [-f] JOB",
        summary: "Prints a batch job's output, and its error file, if it has one, to standard error.\n\
                  For an array it prints task after task.",
        examples: &[
            "slalom logs -f $(sbatch --parsable job.sh)",
            "slalom logs 13_4",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows: [follow.short('f')]
            .into_iter()
            .chain(standard(true))
            .collect(),
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    let (name, client) = (lookup::operand(&operands)?, connect::client()?);
    let mut jobs = lookup::find(&client, &name, false)?.jobs;
    jobs.dedup_by_key(|job| job.leader());
    if jobs.iter().any(|job| job.spec.batch().is_none()) {
        return Err(
            Failure::error(format_args!("job {name} has no output file")).hint(
                "it is not a batch job, so its output went to the srun or salloc that made it",
            ),
        );
    }
    let mut printer = Printer {
        titled: jobs.len() > 1 || jobs[0].count() > 1,
        ..Printer::default()
    };
    for job in &jobs {
        match &job.array {
            _ if !options.follow || job.is_ended() => printer.print_rest(job),
            None => printer.follow(&client, &name)?,
            Some(array) => array.tasks.to_set().iter().try_for_each(|task| {
                printer.follow(
                    &client,
                    &JobRef {
                        tasks: Some(TaskSet::single(task)),
                        ..array.id.into()
                    },
                )
            })?,
        }
    }
    if printer.printed.is_empty() {
        let hint = if jobs.iter().any(|job| job.is_pending()) && !options.follow {
            "-f waits for it, and "
        } else {
            ""
        };
        return Err(Failure::error(format_args!("job {name} has not started"))
            .hint(format_args!("{hint}`slalom why {name}` says why")));
    }
    Ok(printer.has_failed.into())
}

/// Opens a job's output. The job's owner chose the path, so it is followed only to a plain file, and for anyone else
/// only to one of the owner's.
fn open(job: &Job, path: &Path) -> io::Result<File> {
    let check = |found: Metadata| match found {
        _ if !found.is_file() => Err(io::Error::other("it is not a plain file")),
        _ if is_callers(job) || found.uid() == job.owner.uid => Ok(()),
        _ => Err(io::Error::other("it does not belong to the job's owner")),
    };
    check(fs::metadata(path)?)?;
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)?;
    check(file.metadata()?).map(|()| file)
}

/// At most the last `bytes` of a job's output, and whether that is all of it.
pub fn tail(job: &Job, path: &Path, bytes: u64) -> io::Result<(String, bool)> {
    let (mut file, mut read) = (open(job, path)?, Vec::new());
    let start = file.seek(SeekFrom::Start(
        file.metadata()?.len().saturating_sub(bytes),
    ))?;
    file.take(bytes).read_to_end(&mut read)?;
    Ok((String::from_utf8_lossy(&read).into_owned(), start == 0))
}

fn is_callers(job: &Job) -> bool {
    job.owner.uid == nix::unistd::getuid().as_raw()
}

#[derive(Default)]
struct Printer {
    /// How much of each file has been printed. An array's tasks may share one.
    printed: HashMap<Bytes, u64>,
    titled: bool,
    has_failed: bool,
}

impl Printer {
    fn follow(&mut self, client: &Client, name: &JobRef) -> Result<(), Failure> {
        let watch = Watch::start(client, name.clone());
        let mut job: Option<Shared<Job>> = None;
        loop {
            // Its files' names are settled only when it starts.
            if let Some(progress) = watch.next(GLANCE)? {
                job = lookup::find(client, name, false)?.jobs.pop();
                if progress.is_over() {
                    job.iter().for_each(|job| self.print_rest(job));
                    return Ok(());
                }
            }
            for (job, (stream, path)) in job
                .iter()
                .flat_map(|job| files(job).map(move |file| (job, file)))
            {
                // What cannot be read yet is reported at the end, if it still cannot.
                if is_of_this_run(job, &path) {
                    let _ = self.copy(job, stream, path);
                }
            }
        }
    }

    fn print_rest(&mut self, job: &Job) {
        for (stream, path) in files(job) {
            if let Err(cause) = self.copy(job, stream, path.clone()) {
                job.outcome()
                    .and_then(|outcome| outcome.explanation.as_ref())
                    .into_iter()
                    .for_each(output::hint);
                output::error(format_args!("cannot read {path}: {cause}"));
                self.has_failed = true;
            }
        }
    }

    /// Prints what the file has gained, or all of it if a new attempt has emptied it.
    fn copy(&mut self, job: &Job, stream: Stream, path: Bytes) -> io::Result<()> {
        if self.titled && !self.printed.contains_key(&path) {
            write(
                stream,
                format!("==> {} <==\n", output::printable(&path.to_string())).as_bytes(),
            );
        }
        let printed = self.printed.entry(path.clone()).or_default();
        let mut file = open(job, path.as_path())?;
        let length = file.metadata()?.len();
        *printed = file.seek(SeekFrom::Start(if length < *printed {
            0
        } else {
            *printed
        }))?;
        let is_guarded =
            !is_callers(job) && (io::stdout().is_terminal() || io::stderr().is_terminal());
        let (mut rest, mut piece) = (file.take(length - *printed), vec![0; 1 << 16]);
        while let count @ 1.. = rest.read(&mut piece)? {
            *printed += count as u64;
            if is_guarded {
                let lines: Vec<_> = String::from_utf8_lossy(&piece[..count])
                    .split('\n')
                    .map(output::printable_line)
                    .collect();
                write(stream, lines.join("\n").as_bytes());
            } else {
                write(stream, &piece[..count]);
            }
        }
        Ok(())
    }
}

/// None for a job that has never started.
pub fn files(job: &Job) -> impl Iterator<Item = (Stream, Bytes)> {
    let out = paths::expanded(job, Stream::Output);
    let errors = paths::expanded(job, Stream::Error).filter(|errors| Some(errors) != out.as_ref());
    let has_run = job.run().is_some() || job.attempt > 0;
    let named = [(Stream::Output, out), (Stream::Error, errors)]
        .into_iter()
        .filter(move |_| has_run);
    named.filter_map(|(stream, path)| Some((stream, path?)))
}

/// For a moment after a job starts, its file may still hold what an earlier job wrote there.
fn is_of_this_run(job: &Job, path: &Bytes) -> bool {
    let changed_at = fs::metadata(path.as_path())
        .map(|found| found.ctime() * 1000 + found.ctime_nsec() / 1_000_000);
    job.run()
        .zip(changed_at.ok())
        .is_some_and(|(run, at)| at + CLOCK_SLACK_MILLISECONDS >= run.started_at.0)
}

fn write(stream: Stream, bytes: &[u8]) {
    if stream == Stream::Error {
        let _ = io::stderr().write_all(bytes);
    } else {
        output::print(bytes);
    }
}
