//! A command without a verb: it reads one from each line of standard input.

use std::io::{self, BufRead, IsTerminal};

use crate::{Failure, output};

/// `None` at the end of the input.
pub fn read_line() -> Option<String> {
    let line = io::stdin().lock().split(b'\n').next()?.ok()?;
    Some(String::from_utf8_lossy(&line).into_owned())
}

pub fn is_exit(verb: &str) -> bool {
    ["exit", "quit"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(verb))
}

/// Prompts for lines, and runs each until a verb `is_last`. `!!` repeats the line before. Gives the
/// worst exit status.
pub fn converse(
    is_last: fn(&str) -> bool,
    mut run: impl FnMut(&str, &[String]) -> Result<u8, Failure>,
) -> u8 {
    let mut status = 0;
    let mut previous = String::new();
    loop {
        output::print(format!("{}: ", output::name()));
        let Some(line) = read_line() else {
            output::line("");
            return status;
        };
        let line = line.trim_start_matches('\u{feff}').trim();
        // As a terminal would, so that each answer starts its own line.
        if !io::stdin().is_terminal() {
            output::line(output::printable(line));
        }
        if line != "!!" {
            line.clone_into(&mut previous);
        }
        let result = match split(&previous).as_deref() {
            None => Err(Failure::error("a quotation is not closed")),
            Some([]) => Ok(0),
            Some([verb]) if is_last(verb) => return status,
            Some([verb, rest @ ..]) => run(verb, rest),
        };
        status = status.max(result.unwrap_or_else(Failure::report));
    }
}

/// Blanks separate words, except between quotation marks. `None` if one of those is left open.
fn split(line: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut quote = None;
    for character in line.chars() {
        match (quote, character) {
            (None, '"' | '\'') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None, _) if character.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotation_marks_keep_words_together() {
        assert_eq!(
            split("update\tnode=n1  Reason=\"it's hot\" a=''").unwrap(),
            ["update", "node=n1", "Reason=it's hot", "a="]
        );
        assert_eq!(split("update Reason='open"), None);
    }
}
