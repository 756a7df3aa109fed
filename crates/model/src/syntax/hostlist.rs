//! Host lists: `n[1-3,08-11]`, `rack[1-2]node[1-4]-ib,login`.
//!
//! [`expand`] and [`fold`] convert between such a list and its names. [`HostList`] keeps one
//! folded.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt::{self, Write};
use std::str::FromStr;

use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use super::SyntaxError;
use super::number::{digits, split_digits};

/// The most names that one list may stand for.
pub const MAX_HOSTS: usize = 1 << 20;
/// The longest name, as in DNS.
pub const MAX_NAME_BYTES: usize = 255;

/// A list of host names, kept folded: `n[1-10000]` costs a few bytes in memory and in the store.
///
/// The order is kept, and so are repeats.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HostList {
    /// A valid host list, or `None` for an empty one. Nearly every job's lists are empty, and on
    /// some processors glibc takes far longer to compare two empty strings than two short ones.
    folded: Option<Box<str>>,
    len: usize,
}

impl HostList {
    fn new(folded: String, len: usize) -> Self {
        let folded = (len > 0).then(|| folded.into());
        Self { folded, len }
    }

    fn folded(&self) -> &str {
        self.folded.as_deref().unwrap_or_default()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Spells out the names one at a time, so a search that ends early costs little.
    pub fn iter(&self) -> impl Iterator<Item = String> + '_ {
        let patterns = split(self.folded()).filter_map(|text| Pattern::parse(text).ok());
        patterns.flat_map(Pattern::into_names)
    }

    /// For looking up many names.
    pub fn to_set(&self) -> HashSet<String> {
        self.iter().collect()
    }

    /// Keeps only the names that pass the test.
    pub fn retain(&mut self, test: impl FnMut(&String) -> bool) {
        *self = self.iter().filter(test).collect();
    }
}

impl<S: AsRef<str>> FromIterator<S> for HostList {
    /// The names are those of hosts, as [`expand`] gives them: none has a bracket, comma or blank.
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut len = 0;
        let folded = fold(names.into_iter().inspect(|_| len += 1));
        Self::new(folded, len)
    }
}

impl FromStr for HostList {
    type Err = SyntaxError;

    fn from_str(list: &str) -> Result<Self, SyntaxError> {
        Ok(expand(list)?.into_iter().collect())
    }
}

impl fmt::Display for HostList {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.folded())
    }
}

/// It is encoded as an array of host lists. That has one item, or none for an empty list; release
/// 0.1.0 wrote an item for each name.
impl<C> Encode<C> for HostList {
    fn encode<W: encode::Write>(
        &self,
        out: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        if self.is_empty() {
            out.array(0)?;
        } else {
            out.array(1)?.str(self.folded())?;
        }
        Ok(())
    }
}

impl<'b, C> Decode<'b, C> for HostList {
    fn decode(input: &mut Decoder<'b>, _: &mut C) -> Result<Self, decode::Error> {
        let items: Vec<&str> = input.array_iter()?.collect::<Result<_, _>>()?;
        let folded = match items[..] {
            [] => return Ok(Self::default()),
            [only] => only.to_owned(),
            _ => fold(items),
        };
        let (_, len) = parse(&folded).map_err(decode::Error::message)?;
        Ok(Self::new(folded, len))
    }
}

/// The names that a list stands for, in the order written. Commas and white space separate names.
pub fn expand(list: &str) -> Result<Vec<String>, SyntaxError> {
    let (patterns, count) = parse(list)?;
    let mut names = Vec::with_capacity(count);
    names.extend(patterns.into_iter().flat_map(Pattern::into_names));
    Ok(names)
}

/// The items of a list, and how many names they stand for.
fn parse(list: &str) -> Result<(Vec<Pattern<'_>>, usize), SyntaxError> {
    let patterns: Vec<Pattern> = split(list).map(Pattern::parse).collect::<Result<_, _>>()?;
    let count = patterns
        .iter()
        .map(Pattern::count)
        .fold(0, u64::saturating_add);
    if count > MAX_HOSTS as u64 {
        let expected = format!("a usable host list: it names more than {MAX_HOSTS} hosts");
        return Err(SyntaxError::not(list, expected));
    }
    Ok((patterns, count as usize))
}

/// The items of a list whose items may hold commas inside brackets.
pub fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    let separates = move |character: char| {
        match character {
            '[' => in_brackets = true,
            ']' => in_brackets = false,
            _ => {}
        }
        !in_brackets && (character == ',' || character.is_whitespace())
    };
    list.split(separates).filter(|item| !item.is_empty())
}

/// One item of a list, such as `rack[1-2]node[1-4]-ib`.
struct Pattern<'a> {
    groups: Vec<Group<'a>>,
    /// What follows the last bracket.
    suffix: &'a str,
}

/// A text and the bracket after it: `node[1-4,7]`.
struct Group<'a> {
    prefix: &'a str,
    /// There is at least one.
    ranges: Vec<Range>,
}

/// `08-11`. Its numbers are padded with zeros to `width` digits.
struct Range {
    first: u64,
    last: u64,
    width: usize,
}

/// Which of a group's numbers comes next.
struct Cursor {
    range: usize,
    number: u64,
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a str) -> Result<Self, SyntaxError> {
        let wrong = |cause: &str| {
            SyntaxError::not(text, format_args!("a host list such as n[1-4,7]: {cause}"))
        };
        let mut groups = Vec::new();
        let mut suffix = text;
        while let Some((prefix, rest)) = suffix.split_once('[') {
            let Some((inside, rest)) = rest.split_once(']') else {
                return Err(wrong("a [ is never closed"));
            };
            let ranges: Result<_, _> = inside.split(',').map(Range::parse).collect();
            let ranges = ranges.map_err(wrong)?;
            groups.push(Group { prefix, ranges });
            suffix = rest;
        }
        if suffix.contains(']') || groups.iter().any(|group| group.prefix.contains(']')) {
            return Err(wrong("a ] has no ["));
        }
        let group_bytes: usize = groups.iter().map(Group::longest_spelling).sum();
        if group_bytes + suffix.len() > MAX_NAME_BYTES {
            return Err(wrong(&format!("a name has at most {MAX_NAME_BYTES} bytes")));
        }
        Ok(Self { groups, suffix })
    }

    fn count(&self) -> u64 {
        let counts = self.groups.iter().map(Group::count);
        counts.fold(1, u64::saturating_mul)
    }

    /// The groups count like the wheels of an odometer. As in Slurm, the last turns fastest, and
    /// the others follow from the first on.
    fn into_names(self) -> impl Iterator<Item = String> {
        let mut cursors: Vec<Cursor> = self.groups.iter().map(Group::start).collect();
        let last = self.groups.len().checked_sub(1);
        let fastest_first = last.into_iter().chain(0..last.unwrap_or(0));
        (0..self.count()).map(move |_| {
            let mut name = String::new();
            for (group, cursor) in self.groups.iter().zip(&cursors) {
                let width = group.ranges[cursor.range].width;
                let _ = write!(name, "{}{:0width$}", group.prefix, cursor.number);
            }
            name.push_str(self.suffix);
            for index in fastest_first.clone() {
                let group = &self.groups[index];
                if group.advance(&mut cursors[index]) {
                    break;
                }
                cursors[index] = group.start();
            }
            name
        })
    }
}

impl Group<'_> {
    fn count(&self) -> u64 {
        let size = |range: &Range| (range.last - range.first).saturating_add(1);
        self.ranges.iter().map(size).fold(0, u64::saturating_add)
    }

    /// In bytes.
    fn longest_spelling(&self) -> usize {
        let widest = |range: &Range| range.width.max(digit_count(range.last));
        self.prefix.len() + self.ranges.iter().map(widest).max().unwrap_or(0)
    }

    fn start(&self) -> Cursor {
        Cursor {
            range: 0,
            number: self.ranges[0].first,
        }
    }

    /// Moves on to the next number. Gives whether there is one.
    fn advance(&self, cursor: &mut Cursor) -> bool {
        if cursor.number < self.ranges[cursor.range].last {
            cursor.number += 1;
        } else if let Some(next) = self.ranges.get(cursor.range + 1) {
            cursor.range += 1;
            cursor.number = next.first;
        } else {
            return false;
        }
        true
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
            return Err("a range runs backwards");
        }
        Ok(range)
    }

    /// Whether `next` comes right after it, and would be spelt the same as a part of it.
    fn is_continued_by(&self, next: &Range) -> bool {
        self.last.checked_add(1) == Some(next.first)
            && next.width == self.width.max(digit_count(next.first))
    }
}

impl fmt::Display for Range {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { first, last, width } = *self;
        write!(out, "{first:0width$}")?;
        if last != first {
            write!(out, "-{last:0width$}")?;
        }
        Ok(())
    }
}

fn digit_count(number: u64) -> usize {
    number.checked_ilog10().map_or(1, |log| log as usize + 1)
}

/// Folds neighbours that differ only in their last number. The order is kept.
pub fn fold<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    // A name that does not end in a number is a prefix with no ranges.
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
        if let Some((last_prefix, ranges)) = groups.last_mut()
            && last_prefix == prefix
            && let Some(last_range) = ranges.last_mut()
        {
            if last_range.is_continued_by(&range) {
                last_range.last = number;
            } else {
                ranges.push(range);
            }
        } else {
            groups.push((prefix.to_owned(), vec![range]));
        }
    }

    let mut items = Vec::new();
    for (prefix, ranges) in groups {
        items.push(match &ranges[..] {
            [] => prefix,
            [only] if only.first == only.last => format!("{prefix}{only}"),
            ranges => {
                let ranges: Vec<String> = ranges.iter().map(Range::to_string).collect();
                format!("{prefix}[{}]", ranges.join(","))
            }
        });
    }
    items.join(",")
}

/// Orders names with numbers compared as numbers: `n2` before `n10`. Names padded alike stay
/// together.
pub fn natural_order(left: &str, right: &str) -> Ordering {
    pieces(left).cmp(pieces(right))
}

/// Cuts a name into pieces, each a text and the digits after it. The number of digits comes between
/// the two, so that numbers compare rightly without being parsed, which could overflow.
fn pieces(mut name: &str) -> impl Iterator<Item = (&str, usize, &str)> {
    std::iter::from_fn(move || {
        if name.is_empty() {
            return None;
        }
        let first_digit = name.find(|character: char| character.is_ascii_digit());
        let (text, rest) = name.split_at(first_digit.unwrap_or(name.len()));
        let (number, rest) = split_digits(rest);
        name = rest;
        Some((text, number.len(), number))
    })
}
