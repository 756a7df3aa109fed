//! Options for what a job's processes start with: their folder, files, variables and limits.

use slalom_console::Failure;
use slalom_model::Bytes;

use super::{Request, choice, invalid, set, switched};
use crate::request::context;
use crate::{Given, Origin, Row, optional, valued};

pub fn rows() -> Vec<Row<Request>> {
    type R = Request;
    vec![
        valued(
            "chdir",
            "FOLDER",
            "run in this folder",
            |job: &mut R, given| {
                set(
                    &mut job.directory,
                    Some(given.raw())
                        .filter(|path| !path.is_empty())
                        .map(Into::into),
                )
            },
        )
        .short('D')
        .aliases(&["workdir"]),
        valued(
            "output",
            "FILE",
            "where output goes; %j is the job id, %x its name",
            |job: &mut R, given| set(&mut job.stdout, pattern(given)),
        )
        .short('o'),
        valued(
            "error",
            "FILE",
            "where error output goes",
            |job: &mut R, given| set(&mut job.stderr, pattern(given)),
        )
        .short('e'),
        valued(
            "input",
            "FILE",
            "where input comes from",
            |job: &mut R, given| set(&mut job.stdin, pattern(given)),
        )
        .short('i'),
        valued(
            "open-mode",
            "append|truncate",
            "what happens to output files that exist",
            |job, given| {
                let words = [
                    ("append", true),
                    ("truncate", false),
                    ("a", true),
                    ("t", false),
                ];
                set(&mut job.append, Some(choice(given, &words)?))
            },
        ),
        valued(
            "export",
            "ALL|NONE|NIL|NAME[=VALUE],...",
            "which of your variables to pass on",
            export,
        ),
        valued(
            "export-file",
            "FILE|FD",
            "take variables from a file, with NUL between them",
            |_, _| Ok(()),
        ),
        optional(
            "get-user-env",
            "[SECONDS][S|L]",
            "start from the variables of a login shell",
            |_, given| {
                let typed = given.text();
                let mode = typed.trim_start_matches(|digit: char| digit.is_ascii_digit());
                match switched(given).is_some() || matches!(mode, "" | "s" | "S" | "l" | "L") {
                    true => Ok(()),
                    false => Err(invalid(given, "it needs no value")),
                }
            },
        ),
        valued(
            "acctg-freq",
            "task=SECONDS",
            "how often to sample the tasks' usage",
            usage_frequency,
        ),
        optional(
            "propagate",
            "LIMITS",
            "which of your ulimits to pass on: ALL, NONE, STACK, ...",
            |_, given| context::chosen_limits(given).map(drop),
        ),
    ]
}

fn pattern(given: &Given) -> Option<Bytes> {
    given
        .value
        .clone()
        .filter(|value| !value.is_empty())
        .map(Bytes::from)
}

fn usage_frequency(job: &mut Request, given: &Given) -> Result<(), Failure> {
    for item in given.list() {
        let (kind, seconds) = item.split_once('=').unwrap_or(("task", &item));
        seconds
            .parse::<u32>()
            .map_err(|_| invalid(given, format_args!("{item:?} is not like task=30")))?;
        if !kind.eq_ignore_ascii_case("task") {
            job.hints
                .push(given.locate(format_args!("{item} has no effect: only tasks are sampled")));
        }
    }
    job.note(given)
}

fn export(job: &mut Request, given: &Given) -> Result<(), Failure> {
    let same_place = |earlier: &&Given| match (earlier.origin, given.origin) {
        (Origin::Line(_), Origin::Line(_)) | (Origin::CommandLine, Origin::CommandLine) => {
            earlier.value != given.value
        }
        _ => false,
    };
    if let Some(earlier) = job.given("export").filter(same_place) {
        let lost = format!(
            "it replaces the earlier --export={}; join them with a comma to keep both",
            earlier.text()
        );
        job.hints.push(given.locate(lost));
    }
    Ok(())
}
