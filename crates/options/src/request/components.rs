//! The components of a heterogeneous job on a command line, and which options each takes from the others.

use std::collections::HashSet;
use std::ffi::OsString;

use slalom_console::Failure;
use slalom_model::COMPONENTS_LIMIT;

use super::Request;
use crate::{Given, Origin, Table};

/// These hold for the components after the one that gives them, until one gives its own.
#[rustfmt::skip]
const PROPAGATED: &[&str] = &[
    "account", "acctg-freq", "begin", "chdir", "cluster-constraint", "comment", "deadline", "delay-boot", "dependency",
    "distribution", "epilog", "error", "exclude", "export", "export-file", "get-user-env", "hold", "input", "job-name",
    "mcs-label", "mem", "nice", "no-kill", "no-requeue", "open-mode", "output", "priority", "profile", "prolog",
    "propagate", "qos", "reboot", "requeue", "reservation", "signal", "slurmd-debug", "task-epilog", "task-prolog",
    "time", "time-min", "unbuffered", "wait-all-nodes", "wckey",
];

/// These are about the command rather than a component, wherever they stand.
#[rustfmt::skip]
const FOR_ALL: &[&str] = &[
    "bell", "clusters", "disable-status", "gid", "help", "ignore-pbs", "ignore-signals", "immediate", "jobid",
    "kill-command", "kill-on-bad-exit", "label", "mpi", "msg-timeout", "no-allocate", "no-bell", "no-shell", "parsable",
    "pty", "quiet", "quit-on-interrupt", "test-only", "uid", "usage", "verbose", "version", "wait", "wrap",
];

pub fn check_count(count: usize) -> Result<(), Failure> {
    match count > COMPONENTS_LIMIT {
        true => Err(Failure::error("Too many components in a heterogeneous job")
            .hint(format_args!("the most is {COMPONENTS_LIMIT}"))),
        false => Ok(()),
    }
}

/// The options of each component, and the operands after the last. A `:` among those operands is theirs.
pub fn lex<T>(
    table: &Table<T>,
    mut arguments: Vec<OsString>,
) -> Result<(Vec<Vec<Given>>, Vec<OsString>), Failure> {
    let mut components = Vec::new();
    loop {
        let (options, operands) = table.lex(arguments, Origin::CommandLine)?;
        components.push(options);
        check_count(components.len())?;
        if operands.first().is_none_or(|first| first != ":") {
            return Ok((components, operands));
        }
        arguments = operands.into_iter().skip(1).collect();
    }
}

/// All that holds for each component, weakest first: what it takes from those before, its directives, the variables,
/// and its part of the command line. There is always one.
pub fn spread(
    directives: &[Vec<Given>],
    variables: &[Given],
    typed: &[Vec<Given>],
) -> Vec<Vec<Given>> {
    let own = |layer: &[Vec<Given>], offset: usize| -> Vec<Given> {
        let all = layer
            .iter()
            .enumerate()
            .flat_map(|(of, options)| options.iter().map(move |given| (of, given)));
        all.filter(|(of, given)| *of == offset || FOR_ALL.contains(&given.long))
            .map(|(_, given)| given.clone())
            .collect()
    };
    let mut inherited: Vec<Given> = Vec::new();
    let component = |offset| {
        let (directives, typed) = (own(directives, offset), own(typed, offset));
        let mine = || directives.iter().chain(&typed);
        let replaces = |earlier: &str, later: &str| {
            earlier == later || (earlier == "mem" && later.starts_with("mem-per-"))
        };
        inherited.retain(|earlier| !mine().any(|given| replaces(earlier.long, given.long)));
        let all = [&inherited, &directives, variables, &typed].concat();
        inherited.extend(
            mine()
                .filter(|given| PROPAGATED.contains(&given.long))
                .cloned(),
        );
        all
    };
    (0..directives.len().max(typed.len()).max(1))
        .map(component)
        .collect()
}

impl Request {
    /// So that what several components would warn of is said once.
    pub fn take_warnings(&mut self, other: &mut Self) {
        for (own, theirs) in [
            (&mut self.hints, &mut other.hints),
            (&mut self.warnings, &mut other.warnings),
        ] {
            let mut seen = HashSet::new();
            own.append(theirs);
            own.retain(|text| seen.insert(text.clone()));
        }
    }
}
