//! Finds out what can stand at the cursor: a command, an option, an option's value or an operand.

use std::ffi::OsString;

use slalom_options::{Given, Origin, Row, Table, Takes};

use super::candidates::Candidates;
use crate::catalog::{Command, SLALOM_COMMANDS, SLURM_COMMANDS};

/// An option that every command has. It is put in the cursor's place, and how the lexer reads it
/// there shows what is expected: an option, the value of the option before it, or an operand.
const PROBE: &str = "--help";

pub struct Completion<'a> {
    pub candidates: Candidates,
    /// The end of the current word, which a candidate would replace: `de` of `--partition=a,de`.
    pub replaces: &'a str,
}

impl<'a> Completion<'a> {
    fn new(candidates: Candidates, replaces: &'a str) -> Self {
        Self {
            candidates,
            replaces,
        }
    }
}

/// Completes `current`, the word under the cursor. `earlier` starts with the program's name.
pub fn complete<'a>(earlier: &[String], current: &'a str) -> Completion<'a> {
    let mut commands = SLALOM_COMMANDS.iter().chain(SLURM_COMMANDS);
    let earlier = match earlier {
        [program, rest @ ..] if base_name(program) == "slalom" => rest,
        _ => earlier,
    };
    let Some((name, arguments)) = earlier.split_first() else {
        let names = commands.map(|command| (command.name, command.summary));
        return Completion::new(Candidates::words(names), current);
    };
    commands
        .find(|command| command.name == base_name(name))
        .and_then(|command| complete_argument(command, arguments, current))
        .unwrap_or(Completion::new(Candidates::NONE, current))
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn complete_argument<'a>(
    command: &Command,
    arguments: &[String],
    current: &'a str,
) -> Option<Completion<'a>> {
    let table = (command.table)();
    let (options, operands) = lex(&table, arguments, PROBE)?;
    let complete_operand =
        |index| Completion::new(operand_candidates(command, &table, index), current);

    // The probe was read as an operand, so the options have ended.
    if operands.last().is_some_and(|last| last == PROBE) {
        return Some(complete_operand(operands.len() - 1));
    }
    // The probe was read as the value of the option before it.
    let last_option = options.last()?;
    if last_option.value.is_some() {
        return complete_value(&table, last_option.long, current);
    }
    if !current.starts_with('-') {
        return Some(complete_operand(operands.len()));
    }
    if let Some(option) = option_with_attached_value(&table, arguments, current) {
        let typed_value = &current[current.len() - option.text().len()..];
        return complete_value(&table, option.long, typed_value);
    }
    let spellings = table.rows.iter().flat_map(|row| spellings(row, current));
    Some(Completion::new(Candidates::words(spellings), current))
}

/// The options and the operands of the command line, if it ended with `last`.
fn lex(table: &Table<()>, arguments: &[String], last: &str) -> Option<(Vec<Given>, Vec<OsString>)> {
    let mut words: Vec<OsString> = arguments.iter().map(OsString::from).collect();
    words.push(last.into());
    table.lex(words, Origin::CommandLine).ok()
}

/// The option that `current` gives, if it also has the start of its value: `-pde` or `--output=`.
fn option_with_attached_value(
    table: &Table<()>,
    arguments: &[String],
    current: &str,
) -> Option<Given> {
    if current == "-" || current == "--" {
        return None;
    }
    let (mut options, _) = lex(table, arguments, current)?;
    options
        .pop()
        .filter(|option| option.value.is_some() && current.ends_with(&option.text()))
}

/// How a working option can be written, each with its help. Its letter is offered only once it has
/// been typed, to say what it means.
fn spellings(row: &Row<()>, current: &str) -> Vec<(String, &'static str)> {
    let mut spellings = Vec::new();
    if row.limit().is_some() {
        return spellings;
    }
    if let Some(letter) = row.short
        && current == format!("-{letter}")
    {
        spellings.push((current.to_owned(), row.help));
    }
    let long = match row.takes {
        Takes::Required(_) => format!("--{}=", row.long),
        Takes::Optional(_) | Takes::Nothing => format!("--{}", row.long),
    };
    spellings.push((long, row.help));
    spellings
}

/// Completes the value of the option `--long`. In a list of words, only the last is replaced.
fn complete_value<'a>(table: &Table<()>, long: &str, typed: &'a str) -> Option<Completion<'a>> {
    let row = table.rows.iter().find(|row| row.long == long)?;
    let placeholder = match row.takes {
        Takes::Nothing => return None,
        _ if long == "partition" => "PARTITION",
        Takes::Required(placeholder) | Takes::Optional(placeholder) => placeholder,
    };
    let candidates = Candidates::for_placeholder(placeholder);
    let replaces = match candidates {
        Candidates::Words(_) => typed.rsplit(',').next()?,
        Candidates::Files | Candidates::Folders | Candidates::Programs => typed,
    };
    Some(Completion::new(candidates, replaces))
}

/// What the operand at `index` can be: a verb, or else whatever the usage line has in that place.
fn operand_candidates(command: &Command, table: &Table<()>, index: usize) -> Candidates {
    let verbs = command.verbs();
    if index == 0 && !verbs.is_empty() {
        let names = verbs
            .iter()
            .filter_map(|(usage, help)| Some((usage.split(' ').next()?, help)));
        return Candidates::words(names);
    }
    let usage = table.usage;
    let placeholders = operand_placeholders(usage.strip_prefix(command.name).unwrap_or(usage));
    let repeated = placeholders
        .last()
        .filter(|last| last.contains("...") || last.contains("ARGUMENTS"));
    match placeholders.get(index).or(repeated) {
        Some(placeholder) => Candidates::for_placeholder(placeholder),
        None => Candidates::NONE,
    }
}

/// The words of a usage line that are neither options nor their values.
fn operand_placeholders(usage: &str) -> Vec<&str> {
    let mut placeholders = Vec::new();
    let mut is_option_value = false;
    for word in usage.split_whitespace() {
        let is_option = word.trim_start_matches('[').starts_with('-');
        if !is_option && !is_option_value && !word.starts_with("[OPTION") && word != "|" {
            placeholders.push(word);
        }
        // A value follows `[--nodes`, but not `[--force]`, `--` or `-v...`.
        is_option_value = is_option && !word.ends_with([']', '-', '.']);
    }
    placeholders
}
