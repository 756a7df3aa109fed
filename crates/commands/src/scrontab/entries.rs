//! From the text of a crontab to its jobs.

use std::path::Path;

use slalom_console::Failure;
use slalom_model::environment::Environment;
use slalom_model::{Bytes, Context, CronSchedule, Crontab, JobKind};
use slalom_options::request::{Command, Invocation};
use slalom_options::{Given, Origin, Table};
use slalom_protocol::CrontabJob;

use crate::sbatch::{self, Options};

const BY_VARIABLES: &str =
    "a job gets its owner's login environment and the table's NAME=VALUE lines";

/// sbatch's options that make no sense here.
const MISFITS: [(&[&str], &str); 5] = [
    (&["begin", "deadline"], "the entry says when its job runs"),
    (
        &["array"],
        "an entry is one job; let its command submit the array",
    ),
    (&["export", "export-file", "propagate"], BY_VARIABLES),
    (&["uid", "gid"], "the table's owner owns its jobs"),
    (
        &[
            "wrap",
            "wait",
            "parsable",
            "test-only",
            "immediate",
            "clusters",
            "help",
            "usage",
            "version",
        ],
        "it is for the sbatch command, not for a job",
    ),
];

fn bad_line(number: usize, cause: impl std::fmt::Display) -> Failure {
    Failure::error("There are errors in your crontab.").hint(format_args!("line {number}: {cause}"))
}

/// What the lines so far have said.
struct Reading<'a> {
    table: Table<Options>,
    home: &'a Path,
    variables: Environment,
    /// For the next entry.
    options: Vec<Given>,
    lines: Vec<u32>,
    jobs: Vec<CrontabJob>,
}

/// It fails with all the lines that are wrong.
pub fn read(text: &str, home: &Path) -> Result<Vec<CrontabJob>, Failure> {
    const MISTAKES_SHOWN: usize = 20;
    let (variables, options, lines, jobs) = Default::default();
    let mut reading = Reading {
        table: sbatch::table(),
        home,
        variables,
        options,
        lines,
        jobs,
    };
    let mistakes = (1..).zip(text.lines()).filter_map(|(number, line)| {
        let failure = reading.take(number, line.trim()).err()?;
        // sbatch's own failures name the line of an option, but not always.
        let is_located = failure.hints.iter().any(|hint| hint.starts_with("line "));
        Some(if is_located {
            failure
        } else {
            failure.hint(format_args!(
                "line {number}: the error is here or in its #SCRON lines"
            ))
        })
    });
    let all = mistakes.take(MISTAKES_SHOWN).reduce(|mut all, next| {
        all.hints.extend(next.hints);
        all.lines.extend(next.lines);
        all.lines.dedup();
        all
    });
    if let (None, Some(number)) = (&all, reading.lines.first()) {
        slalom_console::output::hint(format_args!(
            "line {number}: these options have no effect, since no entry follows them"
        ));
    }
    all.map_or(Ok(reading.jobs), |failure| Err(failure.status(1)))
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line
        .split_once('=')
        .map(|(name, value)| (name.trim_end(), value.trim_start()))?;
    let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
        && name
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    let unquoted = ['"', '\'']
        .iter()
        .find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
    is_name.then_some((name, unquoted.unwrap_or(value)))
}

impl Reading<'_> {
    fn take(&mut self, number: usize, line: &str) -> Result<(), Failure> {
        if line.contains('\0') {
            return Err(bad_line(number, "it has a NUL character"));
        }
        if let Some(rest) = line
            .strip_prefix("#SCRON")
            .filter(|rest| rest.starts_with([' ', '\t', '-']))
        {
            return self.take_options(number, rest);
        }
        match assignment(line) {
            _ if line.is_empty() || line.starts_with('#') => {}
            Some((name, value)) => self.variables.set(name, value),
            None => self.take_entry(number, line)?,
        }
        Ok(())
    }

    fn take_options(&mut self, number: usize, text: &str) -> Result<(), Failure> {
        let words = sbatch::words(text.as_bytes())
            .map_err(|_| bad_line(number, "a quote is opened and never closed"))?;
        let (options, operands) = self.table.lex(words, Origin::Line(number))?;
        if let Some(stray) = operands.first() {
            return Err(bad_line(number, format_args!("{stray:?} is not an option")));
        }
        for given in &options {
            if let Some((_, why)) = MISFITS
                .iter()
                .find(|(names, _)| names.contains(&given.long))
            {
                return Err(bad_line(
                    number,
                    format_args!("--{} is not supported in a crontab: {why}", given.long),
                ));
            }
        }
        self.options.extend(options);
        self.lines.push(number as u32);
        Ok(())
    }

    fn take_entry(&mut self, number: usize, line: &str) -> Result<(), Failure> {
        let (given, mut lines) = (
            std::mem::take(&mut self.options),
            std::mem::take(&mut self.lines),
        );
        lines.push(number as u32);
        let mut command = line;
        for _ in 0..if line.starts_with('@') { 1 } else { 5 } {
            command = command
                .trim_start_matches(|letter: char| !letter.is_whitespace())
                .trim_start();
        }
        let schedule: CronSchedule = line[..line.len() - command.len()]
            .parse()
            .map_err(|cause| bad_line(number, cause))?;
        if command.is_empty() {
            return Err(bad_line(number, "no command follows the time"));
        }
        if self.jobs.len() == Crontab::ENTRIES_LIMIT {
            return Err(bad_line(
                number,
                format_args!("a table has at most {} entries", Crontab::ENTRIES_LIMIT),
            ));
        }
        let mut options = Options::default();
        let advisory = self.table.apply(&mut options, &given)?;
        let request = &mut options.request;
        request.hints.extend(advisory);
        request.settle(Command::Sbatch, &Invocation::ThisProcess)?;
        request.warn();
        request.directory = Some(
            request
                .directory
                .as_ref()
                .map_or(self.home.to_owned(), |own| self.home.join(own)),
        );
        let kind = JobKind::Batch(sbatch::batch(request, Vec::new()));
        let mut submission = request.submission(
            &Invocation::ThisProcess,
            kind,
            command,
            Some(command.into()),
        )?;
        // Nothing may depend on where scrontab was run, or the entry would seem to have changed.
        let spec = &mut submission.spec;
        (spec.submit_dir, spec.submit_session, spec.submit_line) =
            (self.home.to_owned().into(), 0, line.into());
        spec.cron = Some(schedule.into());
        let environment = self
            .variables
            .iter()
            .map(|(name, value)| Bytes([name, value].join(&b'=')))
            .collect();
        let context = Context {
            environment,
            on_login_environment: true,
            umask: 0o022,
            ..Context::default()
        };
        let script =
            format!("#!/bin/sh\n# This script was created by scrontab.\n\n{command}\n").into();
        self.jobs.push(CrontabJob {
            lines,
            submission,
            script,
            context,
        });
        Ok(())
    }
}
