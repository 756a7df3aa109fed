//! What each rank runs: the command line, or a line of a `--multi-prog` file.

use std::ffi::OsString;
use std::path::Path;

use slalom_console::Failure;
use slalom_console::input::read_bounded;
use slalom_model::{Bytes, IndexSet};
use slalom_protocol::step::{Piece, Program};

const FILE_LIMIT_BYTES: u64 = 8 << 20;

fn plain(words: &[OsString]) -> impl Iterator<Item = Vec<Piece>> {
    words
        .iter()
        .map(|word| vec![Piece::Text(word.clone().into())])
}

pub fn single(words: &[OsString]) -> Vec<Program> {
    vec![Program {
        ranks: None,
        words: plain(words).collect(),
    }]
}

/// The first word is the file, and the others are added to every line.
pub fn read(words: &[OsString]) -> Result<Vec<Program>, Failure> {
    let path = Path::new(&words[0]);
    let text = read_bounded(path, FILE_LIMIT_BYTES).map_err(|error| {
        Failure::error(format_args!(
            "Could not open multi_prog config file {}",
            path.display()
        ))
        .hint(error)
    })?;
    let mut programs = parse(&text).map_err(|(line, cause)| {
        Failure::error(format_args!(
            "Line {line} of configuration file {} invalid",
            path.display()
        ))
        .hint(cause)
    })?;
    programs
        .iter_mut()
        .for_each(|program| program.words.extend(plain(&words[1..])));
    Ok(programs)
}

/// How many tasks a file speaks of, unless it has a line for all others.
pub fn task_count(programs: &[Program]) -> Option<u32> {
    let ends: Option<Vec<u32>> = programs
        .iter()
        .map(|program| Some(program.ranks.as_ref()?.ranges().last()?.end))
        .collect();
    ends?.into_iter().max()
}

pub fn ranks_without_program(programs: &[Program], task_count: u32) -> IndexSet {
    let all = IndexSet::below(task_count);
    programs.iter().fold(all.clone(), |left, program| {
        left.difference(program.ranks.as_ref().unwrap_or(&all))
    })
}

pub fn parse(text: &[u8]) -> Result<Vec<Program>, (usize, String)> {
    let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
    let mut lines = (1..).zip(
        text.split(|byte| *byte == b'\n')
            .map(<[u8]>::trim_ascii_end),
    );
    let (mut programs, mut rest, mut named) = (Vec::new(), None, IndexSet::default());
    while let Some((number, first)) = lines.next() {
        let mut line = first.trim_ascii_start().to_vec();
        if line.is_empty() || line.starts_with(b"#") {
            continue;
        }
        while line.pop_if(|last| *last == b'\\').is_some() {
            line.extend(lines.next().map_or(&[][..], |(_, next)| next));
        }
        let (ranks, command) = line.split_at(
            line.iter()
                .position(u8::is_ascii_whitespace)
                .unwrap_or(line.len()),
        );
        let words = split_words(command).ok_or((number, "a quote is not closed".to_owned()))?;
        if words.is_empty() {
            return Err((
                number,
                "a line has ranks, a program and its arguments, as in: 0-3 ./worker %t".into(),
            ));
        }
        if ranks == b"*" {
            if rest.replace(Program { ranks: None, words }).is_some() {
                return Err((number, "only one line can be for all other ranks".into()));
            }
            continue;
        }
        let ranks: IndexSet = String::from_utf8_lossy(ranks)
            .parse()
            .map_err(|cause| (number, format!("{cause}")))?;
        match named.intersection(&ranks) {
            twice if !twice.is_empty() => {
                return Err((number, format!("an earlier line also names rank {twice}")));
            }
            _ => named = named.union(&ranks),
        }
        programs.push(Program {
            ranks: Some(ranks),
            words,
        });
    }
    Ok(programs.into_iter().chain(rest).collect())
}

/// Much as a shell would. `None` if a quote is left open.
fn split_words(mut rest: &[u8]) -> Option<Vec<Vec<Piece>>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<Piece>>, None);
    while let Some(&byte) = rest.split_off_first() {
        let literal = match (quote, byte, rest.first()) {
            (None, b'#', _) if word.is_none() => break,
            (None, b' ' | b'\t', _) => {
                words.extend(word.take());
                continue;
            }
            (None, b'\'' | b'"', _) => {
                quote = Some(byte);
                None
            }
            (Some(open), _, _) if open == byte => quote.take().and(None),
            (Some(b'\''), _, _) => Some(byte),
            (_, b'\\', Some(_)) => rest.split_off_first().copied(),
            (_, b'%', Some(letter @ (b't' | b'o'))) => {
                word.get_or_insert_default().push(if *letter == b't' {
                    Piece::Rank
                } else {
                    Piece::Offset
                });
                rest.split_off_first().and(None)
            }
            _ => Some(byte),
        };
        let pieces = word.get_or_insert_default();
        match (pieces.last_mut(), literal) {
            (Some(Piece::Text(text)), _) => text.0.extend(literal),
            (_, Some(byte)) => pieces.push(Piece::Text(Bytes(vec![byte]))),
            (_, None) => {}
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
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
            assert_eq!(parse(text.as_bytes()).unwrap_err().0, 2, "{text}");
        }
    }

    #[test]
    fn a_file_implies_its_task_count_and_shows_its_gaps() {
        let programs = parse(b"0 a\n2-3 b").unwrap();
        assert_eq!(
            (
                task_count(&programs),
                ranks_without_program(&programs, 5).to_string()
            ),
            (Some(4), "1,4".into())
        );
        assert_eq!(task_count(&parse(b"0 a\n* b").unwrap()), None);
    }
}
