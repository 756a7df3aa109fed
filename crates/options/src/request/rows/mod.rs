//! The option rows that sbatch, srun and salloc share, by topic. No setter reads a file, so each can be run twice.

mod binding;
mod devices;
mod job;
mod process;
mod shape;
mod unsupported;

use std::fmt::Display;
use std::sync::LazyLock;

use slalom_console::Failure;
use slalom_model::Fault;

pub(super) use self::binding::plane;
use super::{Command, Request, variables};
use crate::{Effect, Given, Origin, Row, set};

static ROWS: LazyLock<Vec<Row<Request>>> = LazyLock::new(|| {
    let topics = [
        job::rows,
        shape::rows,
        devices::rows,
        binding::rows,
        process::rows,
        unsupported::rows,
    ];
    topics.iter().flat_map(|rows| rows()).collect()
});

fn offers(command: Command, long: &str) -> bool {
    match long {
        "array" | "batch" | "export-file" | "get-user-env" | "kill-on-invalid-dep" => {
            command == Command::Sbatch
        }
        "input" | "output" | "error" | "open-mode" | "export" | "propagate" | "test-only" => {
            command != Command::Salloc
        }
        "immediate" | "x11" => command != Command::Sbatch,
        "wait-all-nodes" | "cpu-bind" => command != Command::Srun,
        _ => true,
    }
}

/// The shared rows of one command, with its variables.
pub fn rows<T: AsMut<Request>>(command: Command) -> Vec<Row<T>> {
    let adapt = |row: &Row<Request>| Row {
        long: row.long,
        aliases: row.aliases,
        short: row.short,
        takes: row.takes,
        variables: variables::standing_for(row.long, command),
        help: row.help,
        effect: match row.effect {
            Effect::Works(_) => Effect::Works(|target: &mut T, given| target.as_mut().take(given)),
            Effect::Advisory => Effect::Advisory,
            Effect::Refused => Effect::Refused,
            Effect::Help => Effect::Help,
            Effect::Version => Effect::Version,
        },
    };
    ROWS.iter()
        .filter(|row| offers(command, row.long))
        .map(adapt)
        .collect()
}

impl Request {
    fn take(&mut self, given: &Given) -> Result<(), Failure> {
        self.rejections.remove(given.long);
        if let Some(Row {
            effect: Effect::Works(apply),
            ..
        }) = ROWS.iter().find(|row| row.long == given.long)
        {
            apply(self, given)?;
        }
        self.given.retain(|earlier| earlier.long != given.long);
        self.given.push(given.clone());
        Ok(())
    }

    /// A wrong value counts only if no later use of the option replaces it.
    fn or_reject<V>(
        &mut self,
        given: &Given,
        fault: Fault,
        value: Result<V, impl Display>,
    ) -> Option<V> {
        value
            .map_err(|cause| {
                self.rejections
                    .insert(given.long, fault.because(given.locate(cause)))
            })
            .ok()
    }

    /// Keeps the value as typed, for `scontrol show` and the job's variables.
    fn note(&mut self, given: &Given) -> Result<(), Failure> {
        match text(given) {
            Some(value) => self.spec.notes.insert(given.long.to_owned(), value),
            None => self.spec.notes.remove(given.long),
        };
        Ok(())
    }
}

/// Templates leave values empty, which says nothing.
fn text(given: &Given) -> Option<String> {
    Some(given.text()).filter(|text| !text.is_empty())
}

/// Slurm ends with status 255 for most values that it cannot read.
fn invalid(given: &Given, cause: impl Display) -> Failure {
    given.invalid(cause).status(255)
}

fn parsed<V: std::str::FromStr<Err: Display>>(given: &Given) -> Result<V, Failure> {
    given.text().parse().map_err(|cause| invalid(given, cause))
}

/// One of some words, in any letter case.
fn choice<V: Copy>(given: &Given, choices: &[(&str, V)]) -> Result<V, Failure> {
    let typed = given.text();
    choices
        .iter()
        .find(|(word, _)| word.eq_ignore_ascii_case(&typed))
        .map(|(_, value)| *value)
        .ok_or_else(|| {
            let words: Vec<_> = choices
                .iter()
                .map(|(word, _)| *word)
                .filter(|word| !word.is_empty())
                .collect();
            invalid(
                given,
                format_args!("{typed:?} is not one of: {}", words.join(", ")),
            )
        })
}

/// A variable that stands for an option with an optional value may just switch it on or off.
fn switched(given: &Given) -> Option<bool> {
    match (given.origin, &*given.text().to_ascii_lowercase()) {
        (Origin::Variable(_), "1" | "yes" | "true") => Some(true),
        (Origin::Variable(_), "0" | "no" | "false") => Some(false),
        _ => None,
    }
}

/// A whole number above zero, in which `k` stands for 1024 and `m` for 1024 of those.
fn scaled(text: &str) -> Option<u32> {
    let text = text.trim();
    let (digits, scale) = match (text.strip_suffix(['k', 'K']), text.strip_suffix(['m', 'M'])) {
        (Some(digits), _) => (digits, 1 << 10),
        (_, Some(digits)) => (digits, 1 << 20),
        _ => (text, 1),
    };
    digits
        .parse::<i32>()
        .ok()?
        .checked_mul(scale)?
        .try_into()
        .ok()
        .filter(|count| *count > 0)
}

fn count(given: &Given) -> Result<Option<u32>, Failure> {
    scaled(&given.text())
        .map(Some)
        .ok_or_else(|| not_numeric(given))
}

fn not_numeric(given: &Given) -> Failure {
    Failure::error(format_args!(
        "Invalid numeric value \"{}\" for --{}.",
        given.text(),
        given.long
    ))
    .hint(given.locate("it takes a whole number from 1 to 2147483647"))
}
