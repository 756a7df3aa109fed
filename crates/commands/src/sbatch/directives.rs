//! Reads the options in a script's `#SBATCH` lines.
//!
//! A line is split into words with quotes and comments as in a shell, but nothing is expanded.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use slalom_console::Failure;
use slalom_options::request::components;
use slalom_options::{Given, Origin, Table};

use super::options::{MISUSE_STATUS, Options};
use super::script::{self, Script};

/// The words that start another component of a heterogeneous job.
const SEPARATORS: [&str; 3] = ["hetjob", "packjob", ":"];
/// What word processors and web pages make of `-` and `--`.
const TYPOGRAPHIC_DASHES: [char; 6] = ['‐', '‑', '‒', '–', '—', '−'];
pub const TYPOGRAPHIC_QUOTES: [char; 5] = ['“', '”', '„', '‘', '’'];

/// What a script says before its first command.
pub struct Header {
    /// The options of each component. An ordinary job has one component.
    pub components: Vec<Vec<Given>>,
    pub line_count: usize,
}

pub fn read(table: &Table<Options>, script: &Script) -> Result<Header, Failure> {
    let mut components = Vec::new();
    let mut current = Vec::new();
    let mut line_count = 0;
    for (number, line) in script::header_lines(&script.text) {
        line_count = number;
        let Some(text) = strip_marker(line) else {
            continue;
        };
        let mut words =
            split_words(text).map_err(|quote| unmatched_quote(script, number, text, quote))?;
        while !words.is_empty() {
            // The lexer stops at the first word that is not an option.
            let (options, mut rest) = table.lex(words, Origin::Line(number))?;
            if rest.is_empty() {
                current.extend(options);
                break;
            }
            let word = rest.remove(0);
            if !is_separator(&word) {
                return Err(stray_word(number, &word.to_string_lossy(), options.last()));
            }
            current.extend(options);
            components.push(std::mem::take(&mut current));
            components::check_count(components.len() + 1)?;
            words = rest;
        }
    }
    components.push(current);
    Ok(Header {
        components,
        line_count,
    })
}

fn is_separator(word: &OsString) -> bool {
    SEPARATORS
        .iter()
        .any(|separator| word.eq_ignore_ascii_case(separator))
}

/// If the line is a directive, the text after `#SBATCH` or after the older `#SLURM`.
pub fn strip_marker(line: &[u8]) -> Option<&[u8]> {
    if let Some(text) = line.strip_prefix(b"#SBATCH") {
        return Some(text);
    }
    line.strip_prefix(b"#SLURM")
        .filter(|text| text.trim_ascii_start().starts_with(b"--"))
}

/// Splits a directive into words. The error is the quote that was opened and never closed.
pub fn split_words(mut rest: &[u8]) -> Result<Vec<OsString>, char> {
    const VERTICAL_TAB: u8 = 0x0b;
    const FORM_FEED: u8 = 0x0c;

    let mut words = Vec::new();
    // `None` between words. A word can be empty, as `''` is.
    let mut word: Option<Vec<u8>> = None;
    let mut open_quote = None;
    loop {
        rest = match (open_quote, rest) {
            (Some(quote), []) => return Err(char::from(quote)),
            (None, [] | [b'#', ..] | [b'\\']) => break,
            (_, [b'\\', escaped, tail @ ..]) => {
                word.get_or_insert_default().push(*escaped);
                tail
            }
            (Some(quote), [byte, tail @ ..]) if *byte == quote => {
                open_quote = None;
                tail
            }
            (None, [quote @ (b'"' | b'\''), tail @ ..]) => {
                open_quote = Some(*quote);
                word.get_or_insert_default();
                tail
            }
            // 0xc2 0xa0 is a no-break space, which comes with text pasted from a web page.
            (None, [b' ' | b'\t' | b'\r' | VERTICAL_TAB | FORM_FEED, tail @ ..])
            | (None, [0xc2, 0xa0, tail @ ..]) => {
                words.extend(word.take());
                tail
            }
            (_, [byte, tail @ ..]) => {
                word.get_or_insert_default().push(*byte);
                tail
            }
        };
    }
    words.extend(word);
    Ok(words.into_iter().map(OsString::from_vec).collect())
}

fn unmatched_quote(script: &Script, number: usize, text: &[u8], quote: char) -> Failure {
    let name = &script.job_name;
    let text = String::from_utf8_lossy(text);
    let line = format!("{name}: line {number}: Unmatched `{quote}` in [{text}]");
    let hint = format!("line {number}: a quote is opened and never closed");
    Failure::fatal(line).hint(hint)
}

/// The failure for a word that is not an option, with a guess at what was meant.
fn stray_word(number: usize, word: &str, previous: Option<&Given>) -> Failure {
    let cause = if word.starts_with(TYPOGRAPHIC_DASHES) {
        "it starts with a typographic dash; type - or -- there".to_owned()
    } else if word.contains(TYPOGRAPHIC_QUOTES) {
        "typographic quotes hold nothing together; type \" there".to_owned()
    } else if let Some(Given { long, value, .. }) = previous {
        match value {
            Some(value) if value.is_empty() || value == "=" => {
                format!("write --{long}=VALUE with no space round the =")
            }
            Some(_) => format!("if it is part of the value of --{long}, put that value in quotes"),
            None => format!("if --{long} can have a value, join it on with ="),
        }
    } else {
        "an option starts with - or --".to_owned()
    };
    let line = format!("Invalid directive found in batch script: {word}");
    let hint = format!("line {number}: {word:?} is not an option: {cause}");
    Failure::error(line).hint(hint).status(MISUSE_STATUS)
}

#[cfg(test)]
mod tests {
    fn words(line: &str) -> Result<String, char> {
        super::split_words(line.as_bytes()).map(|words| {
            words
                .iter()
                .map(|word| format!("<{}>", word.display()))
                .collect()
        })
    }

    #[test]
    fn quotes_and_backslashes_hold_a_word_together() {
        assert_eq!(
            words(r#" -J "a b"c '' x\ y\#z "it's" # it's"#).unwrap(),
            "<-J><a bc><><x y#z><it's>"
        );
        assert_eq!(words("\u{a0}-t\u{a0}5#six").unwrap(), "<-t><5>");
        assert_eq!(words("-J 'open"), Err('\''));
    }
}
