//! Host lists: `n[1-3,08-11]`, `rack[1-2]node[1-4]-ib,login`.

use std::cmp::Ordering;
use std::fmt::Write;

use super::SyntaxError;
use super::number::{digits, split_digits};

/// The most names that one list may stand for.
pub const MAX_HOSTS: usize = 1 << 20;
/// The longest name, as in DNS.
pub const MAX_NAME_BYTES: usize = 255;

struct Range {
    first: u64,
    last: u64,
    width: usize,
}

/// A name as literal texts, each followed by a bracket group, and a last literal text.
struct Pattern<'a> {
    groups: Vec<(&'a str, Vec<Range>)>,
    suffix: &'a str,
}

/// The names that a list stands for, in the order written. Commas and white space separate names.
pub fn expand(list: &str) -> Result<Vec<String>, SyntaxError> {
    let patterns = split(list)
        .map(Pattern::parse)
        .collect::<Result<Vec<_>, _>>()?;
    let count = patterns
        .iter()
        .map(Pattern::count)
        .fold(0, u64::saturating_add);
    if count > MAX_HOSTS as u64 {
        return Err(SyntaxError::not(
            list,
            format_args!("a usable host list: it names more than {MAX_HOSTS} hosts"),
        ));
    }
    let mut names = Vec::with_capacity(count as usize);
    for pattern in &patterns {
        pattern.expand(0, &mut String::new(), &mut names);
    }
    Ok(names)
}

/// The items of a list whose items may hold commas inside brackets.
pub fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    let separates = move |character: char| {
        in_brackets = (in_brackets || character == '[') && character != ']';
        !in_brackets && (character == ',' || character.is_whitespace())
    };
    list.split(separates).filter(|item| !item.is_empty())
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a str) -> Result<Self, SyntaxError> {
        let wrong = |cause: &str| {
            SyntaxError::not(text, format_args!("a host list such as n[1-4,7]: {cause}"))
        };
        let mut pattern = Pattern {
            groups: Vec::new(),
            suffix: text,
        };
        while let Some((literal, rest)) = pattern.suffix.split_once('[') {
            let (inside, rest) = rest
                .split_once(']')
                .ok_or_else(|| wrong("a [ is never closed"))?;
            let ranges = inside
                .split(',')
                .map(Range::parse)
                .collect::<Result<_, _>>()
                .map_err(wrong)?;
            pattern.groups.push((literal, ranges));
            pattern.suffix = rest;
        }
        let literals = || {
            pattern
                .groups
                .iter()
                .map(|(literal, _)| *literal)
                .chain([pattern.suffix])
        };
        if literals().any(|literal| literal.contains(']')) {
            return Err(wrong("a ] has no ["));
        }
        let widest = |ranges: &[Range]| {
            ranges
                .iter()
                .map(|range| range.width.max(width(range.last)))
                .max()
        };
        let number_bytes: usize = pattern
            .groups
            .iter()
            .filter_map(|(_, ranges)| widest(ranges))
            .sum();
        if literals().map(str::len).sum::<usize>() + number_bytes > MAX_NAME_BYTES {
            return Err(wrong(&format!("a name has at most {MAX_NAME_BYTES} bytes")));
        }
        Ok(pattern)
    }

    fn count(&self) -> u64 {
        let size = |range: &Range| (range.last - range.first).saturating_add(1);
        let choices = |ranges: &[Range]| ranges.iter().map(size).fold(0, u64::saturating_add);
        self.groups
            .iter()
            .map(|(_, ranges)| choices(ranges))
            .fold(1, u64::saturating_mul)
    }

    /// Recursion is as deep as there are groups, which the limit on a name's length bounds.
    fn expand(&self, group: usize, name: &mut String, names: &mut Vec<String>) {
        let Some((literal, ranges)) = self.groups.get(group) else {
            return names.push([name, self.suffix].concat());
        };
        let start = name.len();
        for range in ranges {
            for number in range.first..=range.last {
                let _ = write!(name, "{literal}{number:0width$}", width = range.width);
                self.expand(group + 1, name, names);
                name.truncate(start);
            }
        }
    }
}

impl Range {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let number =
            |text: &str| digits::<u64>(text.trim()).ok_or("brackets hold only numbers and ranges");
        let range = Range {
            first: number(first)?,
            last: number(last)?,
            width: first.trim().len(),
        };
        if range.first > range.last {
            Err("a range runs backwards")
        } else {
            Ok(range)
        }
    }

    /// Takes in a number, `written` digits wide, if expanding the longer range would spell it the same way.
    fn extend(&mut self, number: u64, written: usize) -> bool {
        let follows =
            self.last.checked_add(1) == Some(number) && written == self.width.max(width(number));
        self.last += u64::from(follows);
        follows
    }
}

fn width(number: u64) -> usize {
    number.checked_ilog10().map_or(1, |log| log as usize + 1)
}

/// Folds neighbours that differ only in their last number. The order is kept.
pub fn fold<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let mut groups: Vec<(String, Vec<Range>)> = Vec::new();
    for name in names {
        let name = name.as_ref();
        let prefix = name.trim_end_matches(|character: char| character.is_ascii_digit());
        let written = &name[prefix.len()..];
        let Ok(number) = written.parse() else {
            groups.push((name.to_owned(), Vec::new()));
            continue;
        };
        let range = Range {
            first: number,
            last: number,
            width: written.len(),
        };
        match groups.last_mut() {
            Some((open, ranges)) if open == prefix && !ranges.is_empty() => {
                if !ranges
                    .last_mut()
                    .is_some_and(|last| last.extend(number, written.len()))
                {
                    ranges.push(range);
                }
            }
            _ => groups.push((prefix.to_owned(), vec![range])),
        }
    }
    let spell = |&Range { first, last, width }: &Range| match first == last {
        true => format!("{first:0width$}"),
        false => format!("{first:0width$}-{last:0width$}"),
    };
    let folded = groups
        .into_iter()
        .map(|(prefix, ranges)| match ranges.as_slice() {
            [] => prefix,
            [only] if only.first == only.last => prefix + &spell(only),
            ranges => format!(
                "{prefix}[{}]",
                ranges.iter().map(spell).collect::<Vec<_>>().join(",")
            ),
        });
    folded.collect::<Vec<_>>().join(",")
}

/// Orders names with numbers compared as numbers: `n2` before `n10`. Names padded alike stay together.
pub fn natural_order(left: &str, right: &str) -> Ordering {
    /// Each piece is a text and the digits after it. Comparing widths first spares parsing, which could overflow.
    fn pieces(mut name: &str) -> impl Iterator<Item = (&str, usize, &str)> {
        std::iter::from_fn(move || {
            let (text, rest) = name.split_at(
                name.bytes()
                    .take_while(|byte| !byte.is_ascii_digit())
                    .count(),
            );
            let (number, rest) = split_digits(rest);
            (!std::mem::replace(&mut name, rest).is_empty()).then_some((text, number.len(), number))
        })
    }
    pieces(left).cmp(pieces(right))
}
