//! What can stand at the cursor: a command, an option, an option's value or an operand.

use slalom_options::{Origin, Row, Table, Takes};

use super::candidates::Values;
use crate::catalog::{COMMANDS, Command, SLURM_COMMANDS};

/// Gives the end of `current` that the values would replace, too.
pub fn after<'a>(before: &[String], current: &'a str) -> (Values, &'a str) {
    let commands = || COMMANDS.iter().chain(SLURM_COMMANDS);
    let name = |word: &String| word.rsplit('/').next().unwrap_or_default().to_owned();
    let before = if before.first().is_some_and(|word| name(word) == "slalom") {
        &before[1..]
    } else {
        before
    };
    let Some((program, arguments)) = before.split_first() else {
        return (
            Values::words(commands().map(|command| (command.name, command.summary))),
            current,
        );
    };
    let command = commands().find(|command| command.name == name(program));
    command
        .and_then(|command| within(command, arguments, current))
        .unwrap_or((Values::NONE, current))
}

fn within<'a>(
    command: &Command,
    arguments: &[String],
    current: &'a str,
) -> Option<(Values, &'a str)> {
    let table = (command.table)();
    // Where the lexer puts one more option shows what it expects next.
    let lex = |last: &str| {
        table
            .lex(
                arguments
                    .iter()
                    .map(Into::into)
                    .chain([last.into()])
                    .collect(),
                Origin::CommandLine,
            )
            .ok()
    };
    let (options, mut operands) = lex("--help")?;
    if operands.last().is_some_and(|last| last == "--help") {
        operands.pop();
        return Some((operand(command, &table, operands.len()), current));
    }
    let awaiting = options.last()?;
    if awaiting.value.is_some() {
        return value(&table, awaiting.long, current);
    }
    if !current.starts_with('-') {
        return Some((operand(command, &table, operands.len()), current));
    }
    let attached = lex(current)
        .and_then(|(mut options, _)| options.pop())
        .filter(|given| given.value.is_some());
    match attached
        .filter(|given| current != "-" && current != "--" && current.ends_with(&given.text()))
    {
        Some(given) => value(
            &table,
            given.long,
            &current[current.len() - given.text().len()..],
        ),
        None => Some((
            Values::words(table.rows.iter().flat_map(|row| spellings(row, current))),
            current,
        )),
    }
}

/// A letter is offered only once it has been typed, to say what it means.
fn spellings(row: &Row<()>, current: &str) -> Vec<(String, &'static str)> {
    let long = format!(
        "--{}{}",
        row.long,
        if matches!(row.takes, Takes::Required(_)) {
            "="
        } else {
            ""
        }
    );
    let short = row
        .short
        .map(|letter| format!("-{letter}"))
        .filter(|short| short == current);
    short
        .into_iter()
        .chain([long])
        .filter(|_| row.limit().is_none())
        .map(|word| (word, row.help))
        .collect()
}

fn value<'a>(table: &Table<()>, long: &str, typed: &'a str) -> Option<(Values, &'a str)> {
    let row = table.rows.iter().find(|row| row.long == long)?;
    let (Takes::Required(name) | Takes::Optional(name)) = row.takes else {
        return None;
    };
    Some(
        match Values::named(if long == "partition" {
            "PARTITION"
        } else {
            name
        }) {
            words @ Values::Words(_) => (words, typed.rsplit(',').next()?),
            paths => (paths, typed),
        },
    )
}

fn operand(command: &Command, table: &Table<()>, index: usize) -> Values {
    let verbs = command.verbs();
    if index == 0 && !verbs.is_empty() {
        return Values::words(
            verbs
                .iter()
                .filter_map(|(usage, help)| Some((usage.split(' ').next()?, help))),
        );
    }
    let names = operand_names(
        table
            .usage
            .strip_prefix(command.name)
            .unwrap_or(table.usage),
    );
    let repeated = names
        .last()
        .filter(|name| name.contains("...") || name.contains("ARGUMENTS"));
    names
        .get(index)
        .or(repeated)
        .map_or(Values::NONE, |name| Values::named(name))
}

/// The words of a usage line that are neither options nor their values.
fn operand_names(usage: &str) -> Vec<&str> {
    let is_option = |word: &str| word.trim_start_matches('[').starts_with('-');
    let takes_next = |word: &str| is_option(word) && !word.ends_with([']', '-', '.']);
    let words = usage.split_whitespace();
    let with_previous = [""].into_iter().chain(words.clone()).zip(words);
    let free = with_previous
        .filter(|(previous, _)| !takes_next(previous))
        .map(|(_, word)| word);
    free.filter(|word| !is_option(word) && !word.starts_with("[OPTION") && *word != "|")
        .collect()
}
