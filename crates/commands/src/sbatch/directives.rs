//! `#SBATCH` lines: split into words with quotes and comments as in a shell, but with nothing expanded.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use slalom_console::Failure;
use slalom_options::request::components;
use slalom_options::{Given, Origin, Table};

use super::options::Options;
use super::script::{self, Script};

const SEPARATORS: [&str; 3] = ["hetjob", "packjob", ":"];
/// What word processors and web pages make of `-` and `--`.
const TYPOGRAPHIC_DASHES: [char; 6] = ['‐', '‑', '‒', '–', '—', '−'];
pub const TYPOGRAPHIC_QUOTES: [char; 5] = ['“', '”', '„', '‘', '’'];

pub struct Header {
    pub options: Vec<Given>,
    /// Where in `options` each later component of a heterogeneous job starts.
    pub separators: Vec<usize>,
    /// How many lines come before the first command.
    pub length: usize,
}

pub fn read(table: &Table<Options>, script: &Script) -> Result<Header, Failure> {
    let mut header = Header {
        options: Vec::new(),
        separators: Vec::new(),
        length: 0,
    };
    for (number, line) in script::header_lines(&script.text) {
        header.length = number;
        let Some(rest) = directive(line) else {
            continue;
        };
        let mut words = words(rest).map_err(|quote| {
            let (name, rest) = (&script.job_name, String::from_utf8_lossy(rest));
            Failure::fatal(format_args!(
                "{name}: line {number}: Unmatched `{quote}` in [{rest}]"
            ))
            .hint(format_args!(
                "line {number}: a quote is opened and never closed"
            ))
        })?;
        while !words.is_empty() {
            let (options, operands) = table.lex(words, Origin::Line(number))?;
            let is_separator = |word: &OsString| {
                SEPARATORS
                    .iter()
                    .any(|known| word.eq_ignore_ascii_case(known))
            };
            if let Some(stray) = operands.first().filter(|word| !is_separator(word)) {
                return Err(stray_word(number, &stray.to_string_lossy(), options.last()));
            }
            header.options.extend(options);
            header
                .separators
                .extend(operands.first().map(|_| header.options.len()));
            components::check_count(header.separators.len() + 1)?;
            words = operands.into_iter().skip(1).collect();
        }
    }
    Ok(header)
}

impl Header {
    /// The options of each component. An ordinary job has one.
    pub fn components(&self) -> Vec<Vec<Given>> {
        let bounds: Vec<usize> = [&[0], &self.separators[..], &[self.options.len()]].concat();
        bounds
            .windows(2)
            .map(|pair| self.options[pair[0]..pair[1]].to_vec())
            .collect()
    }
}

/// What follows the marker, of which `#SLURM` is the old one.
pub fn directive(line: &[u8]) -> Option<&[u8]> {
    let old = || {
        line.strip_prefix(b"#SLURM")
            .filter(|rest| rest.trim_ascii_start().starts_with(b"--"))
    };
    line.strip_prefix(b"#SBATCH").or_else(old)
}

/// Fails with the quote that is left open.
pub fn words(mut rest: &[u8]) -> Result<Vec<OsString>, char> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    loop {
        rest = match (quote, rest) {
            (Some(open), []) => return Err(char::from(open)),
            (None, [] | [b'#', ..] | [b'\\']) => break,
            (_, [b'\\', byte, tail @ ..]) => {
                word.get_or_insert_default().push(*byte);
                tail
            }
            (Some(open), [byte, tail @ ..]) if *byte == open => {
                quote = None;
                tail
            }
            (None, [byte @ (b'"' | b'\''), tail @ ..]) => {
                quote = Some(*byte);
                word.get_or_insert_default();
                tail
            }
            // The two bytes are a no-break space, which comes with text pasted from a web page.
            (None, [b' ' | b'\t' | b'\r' | 0x0b | 0x0c, tail @ ..] | [0xc2, 0xa0, tail @ ..]) => {
                words.extend(word.take());
                tail
            }
            (_, [byte, tail @ ..]) => {
                word.get_or_insert_default().push(*byte);
                tail
            }
        };
    }
    Ok(words
        .into_iter()
        .chain(word)
        .map(OsString::from_vec)
        .collect())
}

fn stray_word(number: usize, word: &str, before: Option<&Given>) -> Failure {
    let cause = match before {
        _ if word.starts_with(TYPOGRAPHIC_DASHES) => {
            "it starts with a typographic dash; type - or -- there".to_owned()
        }
        _ if word.contains(TYPOGRAPHIC_QUOTES) => {
            "typographic quotes hold nothing together; type \" there".to_owned()
        }
        Some(given) if given.raw() == "=" || given.value == Some(OsString::new()) => {
            format!("write --{}=VALUE with no space round the =", given.long)
        }
        Some(given) if given.value.is_some() => {
            format!(
                "if it is part of the value of --{}, put that value in quotes",
                given.long
            )
        }
        Some(given) => format!("if --{} can have a value, join it on with =", given.long),
        None => "an option starts with - or --".to_owned(),
    };
    Failure::error(format_args!(
        "Invalid directive found in batch script: {word}"
    ))
    .hint(format_args!(
        "line {number}: {word:?} is not an option: {cause}"
    ))
    .status(255)
}

#[cfg(test)]
mod tests {
    fn words(line: &str) -> Result<String, char> {
        super::words(line.as_bytes()).map(|words| {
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
