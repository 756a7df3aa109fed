//! What each rank runs: the command line, or a line of a `--multi-prog` file.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use slalom_console::Failure;
use slalom_console::input::read_bounded;
use slalom_model::{Bytes, IndexSet};
use slalom_protocol::step::{Piece, Program};

const FILE_LIMIT_BYTES: u64 = 8 << 20;

/// One word of a command line: text, with the places of `%t` and `%o` marked.
type Word = Vec<Piece>;

/// Words in which `%` means nothing.
fn literal_words(words: &[OsString]) -> impl Iterator<Item = Word> {
    words
        .iter()
        .map(|word| vec![Piece::Text(word.clone().into())])
}

/// Every rank runs this command line.
pub fn same_for_all(words: &[OsString]) -> Vec<Program> {
    vec![Program {
        ranks: None,
        words: literal_words(words).collect(),
    }]
}

/// The first word names the file. The others are added to each of its lines.
pub fn read_multi_prog(words: &[OsString]) -> Result<Vec<Program>, Failure> {
    let path = Path::new(&words[0]);
    let name = path.display();
    let text = read_bounded(path, FILE_LIMIT_BYTES).map_err(|error| {
        Failure::error(format_args!("Could not open multi_prog config file {name}")).hint(error)
    })?;
    let mut programs = parse(&text).map_err(|BadLine { number, cause }| {
        let line = format!("Line {number} of configuration file {name} invalid");
        Failure::error(line).hint(cause)
    })?;
    for program in &mut programs {
        program.words.extend(literal_words(&words[1..]));
    }
    Ok(programs)
}

/// One more than the highest rank that is named. `None` if a program is for all other ranks.
pub fn task_count(programs: &[Program]) -> Option<u32> {
    let mut count = None;
    for program in programs {
        let last_range = program.ranks.as_ref()?.ranges().last()?;
        count = count.max(Some(last_range.end));
    }
    count
}

/// Fails unless the `--multi-prog` file has a line for each of so many ranks.
pub fn check_all_ranks_run(
    programs: &[Program],
    task_count: u32,
    file: &OsStr,
) -> Result<(), Failure> {
    let missing = ranks_without_program(programs, task_count);
    let Some(first) = missing.iter().next() else {
        return Ok(());
    };
    let file = file.display();
    let line = format!("Configuration file {file} invalid, no record for task id {first}");
    Err(Failure::error(line).hint(format_args!(
        "the file has no line for rank {missing}; a line that starts with * is for all others"
    )))
}

/// Finds the program on srun's own host. A name without a slash is looked for on PATH, and then in
/// the current folder.
pub fn find_executable(name: &OsStr) -> Result<PathBuf, Failure> {
    let mut candidates = Vec::new();
    if !name.as_encoded_bytes().contains(&b'/') {
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        candidates.extend(std::env::split_paths(&search_path).map(|folder| folder.join(name)));
    }
    candidates.push(name.into());
    candidates
        .into_iter()
        .find(|path| path.is_file() && access(path, AccessFlags::X_OK).is_ok())
        .ok_or_else(|| Failure::fatal(format_args!("Can not execute {}", name.display())))
}

pub fn ranks_without_program(programs: &[Program], task_count: u32) -> IndexSet {
    let mut uncovered = IndexSet::below(task_count);
    for program in programs {
        match &program.ranks {
            Some(ranks) => uncovered = uncovered.difference(ranks),
            None => return IndexSet::default(),
        }
    }
    uncovered
}

#[derive(Debug, PartialEq, Eq)]
pub struct BadLine {
    number: usize,
    cause: String,
}

/// Parses a `--multi-prog` file. The program of its `*` line comes last, wherever that line is.
pub fn parse(text: &[u8]) -> Result<Vec<Program>, BadLine> {
    let mut programs = Vec::new();
    let mut for_other_ranks = None;
    let mut named_ranks = IndexSet::default();
    let text = crate::sbatch::normalize_text(text.to_vec());
    for (number, line) in logical_lines(&text) {
        let program = parse_line(&line).map_err(|cause| BadLine { number, cause })?;
        let Some(ranks) = &program.ranks else {
            if for_other_ranks.is_some() {
                let cause = "only one line can be for all other ranks".into();
                return Err(BadLine { number, cause });
            }
            for_other_ranks = Some(program);
            continue;
        };
        let named_twice = named_ranks.intersection(ranks);
        if !named_twice.is_empty() {
            let cause = format!("an earlier line also names rank {named_twice}");
            return Err(BadLine { number, cause });
        }
        named_ranks = named_ranks.union(ranks);
        programs.push(program);
    }
    programs.extend(for_other_ranks);
    Ok(programs)
}

/// The lines that are neither blank nor comments, with their numbers. A `\` joins on the next line.
fn logical_lines(text: &[u8]) -> impl Iterator<Item = (usize, Vec<u8>)> {
    let mut lines = (1..).zip(text.split(|byte| *byte == b'\n'));
    std::iter::from_fn(move || {
        let (number, first) =
            lines.find(|(_, line)| !matches!(line.trim_ascii(), [] | [b'#', ..]))?;
        let mut line = first.trim_ascii().to_vec();
        while line.ends_with(b"\\") {
            line.pop();
            if let Some((_, next)) = lines.next() {
                line.extend(next.trim_ascii_end());
            }
        }
        Some((number, line))
    })
}

/// Reads `RANKS PROGRAM ARGUMENTS`.
fn parse_line(line: &[u8]) -> Result<Program, String> {
    let ranks_length = line.iter().position(u8::is_ascii_whitespace);
    let (ranks, command) = line.split_at(ranks_length.unwrap_or(line.len()));
    let words = split_words(command).ok_or("a quote is not closed")?;
    if words.is_empty() {
        return Err("a line has ranks, a program and its arguments, as in: 0-3 ./worker %t".into());
    }
    if ranks == b"*" {
        return Ok(Program { ranks: None, words });
    }
    let ranks = String::from_utf8_lossy(ranks).parse::<IndexSet>();
    let ranks = Some(ranks.map_err(|cause| cause.to_string())?);
    Ok(Program { ranks, words })
}

/// Splits much as a shell would, and finds `%t` and `%o` outside single quotes. It returns `None`
/// if a quote is left open.
fn split_words(mut rest: &[u8]) -> Option<Vec<Word>> {
    let mut words = Vec::new();
    // `None` between words. A word can be empty, as `''` is.
    let mut word: Option<Word> = None;
    let mut open_quote = None;
    loop {
        rest = match (open_quote, rest) {
            (Some(_), []) => return None,
            (None, []) => break,
            (None, [b'#', ..]) if word.is_none() => break,
            (None, [b' ' | b'\t', tail @ ..]) => {
                words.extend(word.take());
                tail
            }
            (None, [quote @ (b'\'' | b'"'), tail @ ..]) => {
                open_quote = Some(*quote);
                word.get_or_insert_default();
                tail
            }
            (Some(quote), [byte, tail @ ..]) if *byte == quote => {
                open_quote = None;
                tail
            }
            (None | Some(b'"'), [b'%', b't', tail @ ..]) => {
                word.get_or_insert_default().push(Piece::Rank);
                tail
            }
            (None | Some(b'"'), [b'%', b'o', tail @ ..]) => {
                word.get_or_insert_default().push(Piece::Offset);
                tail
            }
            (None | Some(b'"'), [b'\\', byte, tail @ ..]) | (_, [byte, tail @ ..]) => {
                push_byte(word.get_or_insert_default(), *byte);
                tail
            }
        };
    }
    words.extend(word);
    Some(words)
}

fn push_byte(word: &mut Word, byte: u8) {
    match word.last_mut() {
        Some(Piece::Text(text)) => text.0.push(byte),
        _ => word.push(Piece::Text(Bytes(vec![byte]))),
    }
}

#[cfg(test)]
mod tests {
    use slalom_protocol::step::words_for;

    use super::*;

    fn line_of(text: &str, rank: u32) -> String {
        let words = words_for(&parse(text.as_bytes()).unwrap(), rank).unwrap();
        words
            .iter()
            .map(Bytes::to_string)
            .collect::<Vec<_>>()
            .join("|")
    }

    #[test]
    fn ranks_get_their_lines_with_rank_and_offset_filled_in() {
        let text = "# plan\n* spare %t\n1-2,4 work %t:%o '%t' \"a %o\" '' b\\ c # why\n";
        assert_eq!(line_of(text, 4), "work|4:2|%t|a 2||b c");
        assert_eq!(line_of(text, 3), "spare|3");
    }

    #[test]
    fn a_file_from_windows_reads_the_same() {
        assert_eq!(
            parse(b"\xef\xbb\xbf0\ta \\\r\n b\r\n\r\n1 c\r\n"),
            parse(b"0 a b\n1 c")
        );
    }

    #[test]
    fn a_wrong_line_is_named() {
        for text in [
            "0 a\n1",
            "0 a\n0-1 b",
            "0 a\nx b",
            "0 a\n1 'b",
            "* a\n* b",
            "0 a\n3-1 b",
        ] {
            assert_eq!(parse(text.as_bytes()).unwrap_err().number, 2, "{text}");
        }
    }

    #[test]
    fn a_file_implies_its_task_count_and_shows_its_gaps() {
        let programs = parse(b"0 a\n2-3 b").unwrap();
        assert_eq!(task_count(&programs), Some(4));
        assert_eq!(ranks_without_program(&programs, 5).to_string(), "1,4");
        assert_eq!(task_count(&parse(b"0 a\n* b").unwrap()), None);
    }
}
