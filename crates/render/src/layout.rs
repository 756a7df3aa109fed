//! The column formats of squeue and sinfo: `-o '%.18i %j'` and `-O jobid:.18,name`.
//!
//! A command has a table of [`Fields`]. A [`Format`] is read against it to give a [`Layout`], which
//! writes the header and each line.

use std::io::Write;

use slalom_console::{Failure, output};
use slalom_options::{Given, Origin, words};

use super::cell::{Cell, NULL};

/// Of a column of `-O` that gives no width.
const NAMED_WIDTH: usize = 20;
/// Of a `%#` column.
const MIN_FITTED_WIDTH: usize = 9;
const MAX_WIDTH: usize = 1 << 16;
/// A shorter word is within a slip of too many names for a guess to help.
const MIN_GUESSED_LENGTH: usize = 3;

/// These overflow a right-aligned column, as lists of hosts do.
const TITLES_OF_HOSTS: &[&str] = &[
    "NODELIST",
    "NODELIST(REASON)",
    "SCHEDNODES",
    "HOSTNAMES",
    "NODE_ADDR",
];

/// A row in a command's table of fields. `V` says how to get its value.
pub struct Field<V> {
    /// For `-o` and `-S`; empty if it has none.
    pub letter: &'static str,
    /// For `-O` and `-S`, with blanks between them.
    pub names: &'static str,
    pub title: &'static str,
    pub value: V,
}

pub struct Fields<V: 'static> {
    pub rows: &'static [Field<V>],
    /// Slurm's words before a letter or a name that is not in the table.
    pub unknown: &'static str,
    /// Slurm's words before an unknown letter, where they differ.
    pub unknown_letter: Option<&'static str>,
    pub all_style: AllStyle,
}

/// How `%all` sets its fields apart. Scripts split these lines, so each is as in Slurm.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AllStyle {
    BarBetween,
    BarAfter,
    /// Also a blank after each field that has a capital letter.
    BlankAfterCapitals,
}

impl<V> Fields<V> {
    pub fn lettered(&self, letter: char) -> Option<&'static Field<V>> {
        self.rows
            .iter()
            .find(|field| field.letter.starts_with(letter))
    }

    pub fn named(&self, name: &str) -> Option<&'static Field<V>> {
        self.rows.iter().find(|field| {
            field
                .names
                .split_whitespace()
                .any(|known| known.eq_ignore_ascii_case(name))
        })
    }

    /// Like Slurm, the command complains and goes on with the other fields.
    fn complain(&self, name: &str) {
        let names = self
            .rows
            .iter()
            .flat_map(|field| field.names.split_whitespace());
        if name.len() >= MIN_GUESSED_LENGTH
            && let Some(near) = words::nearest(name, names)
        {
            output::hint(format_args!("did you mean {near}?"));
        }
        output::error(format_args!("{}: {name}", self.unknown));
    }
}

/// The value of `-o` or of `-O`, not yet read: which fields there are depends on other options.
#[derive(Clone, Debug)]
pub struct Format {
    text: String,
    /// `-O`, rather than `-o`.
    pub by_name: bool,
    /// On the command line, rather than in a variable.
    pub typed: bool,
}

impl Format {
    pub fn letters(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            by_name: false,
            typed: false,
        }
    }

    /// Takes `-o` or `-O`. Either replaces a variable's format, but they cannot both be typed.
    pub fn choose(chosen: &mut Option<Self>, given: &Given) -> Result<(), Failure> {
        let format = Self {
            text: given.text(),
            by_name: given.long == "Format",
            typed: given.origin == Origin::CommandLine,
        };
        if let Some(earlier) = chosen
            && earlier.by_name != format.by_name
        {
            if earlier.typed {
                return Err(Failure::error(
                    "-O (--Format) is incompatible with -o (--format)",
                ));
            }
            // Of two variables, the first counts.
            if !format.typed {
                return Ok(());
            }
        }
        *chosen = Some(format);
        Ok(())
    }
}

/// The columns of a format that has been read.
pub struct Layout<V: 'static> {
    columns: Vec<Column<V>>,
}

struct Column<V: 'static> {
    /// `None` for text alone.
    field: Option<&'static Field<V>>,
    /// Zero takes what the value needs. Any other width pads or cuts.
    width: usize,
    /// `%#P`: as wide as the widest value.
    is_fitted: bool,
    aligns_right: bool,
    /// The text up to the next field.
    suffix: String,
}

impl<V> Column<V> {
    fn text(text: String) -> Self {
        Self {
            field: None,
            width: 0,
            is_fitted: false,
            aligns_right: false,
            suffix: text,
        }
    }

    /// Reads `[.][WIDTH]`, and gives the rest too.
    fn sized(text: &str) -> Result<(Self, &str), Failure> {
        let mut column = Self::text(String::new());
        column.aligns_right = text.starts_with('.');
        let text = text.strip_prefix('.').unwrap_or(text);
        let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        if !digits.is_empty() {
            column.width = digits.parse().unwrap_or(usize::MAX);
        }
        if column.width > MAX_WIDTH {
            let hint = format!("a column may be at most {MAX_WIDTH} characters wide");
            return Err(Failure::error(format_args!("Invalid field width: {digits}")).hint(hint));
        }
        Ok((column, rest))
    }

    fn write(&self, line: &mut Vec<u8>, cell: &Cell) {
        let text = cell.text();
        let mut text = &*output::printable(&text);
        // Counting bytes first spares most values the count of their characters.
        let may_be_too_wide = text.len() > self.width;
        let overflows = may_be_too_wide && self.aligns_right && cell.overflows();
        if self.width == 0 || overflows {
            line.extend_from_slice(text.as_bytes());
            return;
        }
        let starred;
        if may_be_too_wide && let Some((end, _)) = text.char_indices().nth(self.width) {
            text = match cell {
                // As in Slurm, a left-aligned column has that word whole or not at all.
                _ if text == NULL && !self.aligns_right => "",
                Cell::Starred(_) => {
                    let kept = text.chars().take(self.width - 1);
                    starred = kept.chain(['*']).collect::<String>();
                    &starred
                }
                _ => &text[..end],
            };
        }
        let padding = std::iter::repeat_n(b' ', self.width - text.chars().count());
        if self.aligns_right {
            line.extend(padding);
            line.extend_from_slice(text.as_bytes());
        } else {
            line.extend_from_slice(text.as_bytes());
            line.extend(padding);
        }
    }
}

impl<V> Layout<V> {
    pub fn read(format: &Format, fields: &Fields<V>) -> Result<Self, Failure> {
        let columns = match (format.by_name, format.text.as_str()) {
            (false, all) if all.eq_ignore_ascii_case("%all") => every_letter(fields),
            (true, all) if all.eq_ignore_ascii_case("all") => every_letter(fields),
            (false, text) => by_letter(text, fields)?,
            (true, text) => by_name(text, fields)?,
        };
        Ok(Self { columns })
    }

    pub fn fields(&self) -> impl Iterator<Item = &'static Field<V>> + '_ {
        self.columns.iter().filter_map(|column| column.field)
    }

    /// Sets the width of each `%#` column, given the longest of a field's values.
    pub fn fit(&mut self, longest: impl Fn(&V) -> usize) {
        for column in self.columns.iter_mut().filter(|column| column.is_fitted) {
            column.width = column
                .field
                .map_or(0, |field| longest(&field.value).max(MIN_FITTED_WIDTH));
        }
    }

    pub fn header(&self, out: &mut impl Write) {
        self.line(out, |field| {
            if TITLES_OF_HOSTS.contains(&field.title) {
                Cell::folded_hosts(field.title)
            } else {
                field.title.into()
            }
        });
    }

    /// Values are made printable. The text round them is the reader's known, and passes as it is.
    pub fn line<'a>(&self, out: &mut impl Write, value: impl Fn(&Field<V>) -> Cell<'a>) {
        let mut line = Vec::with_capacity(128);
        for column in &self.columns {
            if let Some(field) = column.field {
                column.write(&mut line, &value(field));
            }
            line.extend_from_slice(column.suffix.as_bytes());
        }
        line.push(b'\n');
        let _ = out.write_all(&line);
    }
}

/// `%all`: every field that has a letter, with `|` between them.
fn every_letter<V>(fields: &Fields<V>) -> Vec<Column<V>> {
    let lettered = ('a'..='z')
        .chain('A'..='Z')
        .filter_map(|letter| fields.lettered(letter));
    let mut columns = Vec::new();
    for field in lettered {
        let has_blank = fields.all_style == AllStyle::BlankAfterCapitals
            && field.letter.starts_with(char::is_uppercase);
        let suffix = if has_blank { " |" } else { "|" };
        columns.push(Column {
            field: Some(field),
            ..Column::text(suffix.into())
        });
    }
    if fields.all_style != AllStyle::BarAfter
        && let Some(last) = columns.last_mut()
    {
        last.suffix.pop();
    }
    columns
}

/// `-o`: text with `%[.][WIDTH][#]LETTER` in it. An unknown letter stays as it was typed.
fn by_letter<V>(format: &str, fields: &Fields<V>) -> Result<Vec<Column<V>>, Failure> {
    let mut pieces = format.split('%');
    let mut columns = vec![Column::text(pieces.next().unwrap_or_default().to_owned())];
    for piece in pieces.filter(|piece| !piece.is_empty()) {
        let (mut column, rest) = Column::sized(piece)?;
        column.is_fitted = rest.starts_with('#');
        let rest = rest.strip_prefix('#').unwrap_or(rest);
        let (letter, suffix) = rest.split_at(rest.chars().next().map_or(0, char::len_utf8));
        column.field = letter.chars().find_map(|letter| fields.lettered(letter));
        column.suffix = suffix.to_owned();
        if column.field.is_none() {
            match fields.unknown_letter {
                Some(words) => output::complain(format_args!("{words}: {letter}")),
                None => fields.complain(letter),
            }
            column = Column::text(format!("%{piece}"));
        }
        columns.push(column);
    }
    Ok(columns)
}

/// `-O`: `NAME[:[.][WIDTH][SUFFIX]],...`. An unknown name is left out.
fn by_name<V>(format: &str, fields: &Fields<V>) -> Result<Vec<Column<V>>, Failure> {
    let mut columns = Vec::new();
    for item in format.split(',').filter(|item| !item.is_empty()) {
        let (name, mut column) = match item.split_once(':') {
            Some((name, size)) => (name, named_column(Some(size))?),
            None => (item, named_column(None)?),
        };
        column.field = fields.named(name.trim());
        match column.field {
            Some(_) => columns.push(column),
            None => fields.complain(name),
        }
    }
    Ok(columns)
}

/// A column of `-O`, still without its field. `size` is what follows the colon.
fn named_column<V>(size: Option<&str>) -> Result<Column<V>, Failure> {
    let Some(size) = size else {
        return Ok(Column {
            width: NAMED_WIDTH,
            ..Column::text(String::new())
        });
    };
    // A negative width means the whole value and a blank.
    if size.parse::<i64>().is_ok_and(|width| width < 0) {
        return Ok(Column::text(" ".into()));
    }
    let (mut column, suffix) = Column::sized(size)?;
    column.suffix = suffix.to_owned();
    Ok(column)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::order::Order;
    use super::*;

    const FIELDS: Fields<&str> = Fields {
        rows: &[
            Field {
                letter: "j",
                names: "Name JobName",
                title: "NAME",
                value: "潮汐 model",
            },
            Field {
                letter: "k",
                names: "Comment",
                title: "COMMENT",
                value: "a\x1b[2J\nb",
            },
        ],
        unknown: "Invalid job format specification",
        unknown_letter: None,
        all_style: AllStyle::BarBetween,
    };

    fn shown(text: &str, by_name: bool) -> String {
        let mut layout = Layout::read(
            &Format {
                text: text.into(),
                by_name,
                typed: true,
            },
            &FIELDS,
        )
        .unwrap();
        let mut out = Vec::new();
        layout.fit(|value| value.chars().count());
        layout.header(&mut out);
        layout.line(&mut out, |field| field.value.into());
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn widths_count_characters() {
        assert_eq!(
            shown("[%3j][%.9j][%#j]", false),
            "[NAM][     NAME][NAME     ]\n[潮汐 ][ 潮汐 model][潮汐 model ]\n"
        );
    }

    #[test]
    fn the_readers_separators_pass_and_the_owners_control_characters_do_not() {
        assert_eq!(
            shown("comment:\x1f,NAME:.2", true),
            "COMMENT\x1fNA\na\\u{1b}[2J\\nb\x1f潮汐\n"
        );
    }

    #[test]
    fn names_are_twenty_wide_unless_a_colon_follows() {
        assert_eq!(
            shown("jobname,name:-1,nothing,name:", true).lines().next(),
            Some("NAME                NAME NAME")
        );
    }

    #[test]
    fn stray_percent_signs_are_dropped_and_unknown_letters_kept() {
        assert_eq!(
            shown("%%j %é|%5%", false).lines().next(),
            Some("NAME %é|%5")
        );
        assert_eq!(shown("%all", false).lines().next(), Some("NAME|COMMENT"));
    }

    #[test]
    fn a_huge_width_is_refused() {
        assert!(Layout::read(&Format::letters("%99999999999999999999999j"), &FIELDS).is_err());
    }

    fn seeded() -> ProptestConfig {
        ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_format_gives_a_line_a_row(text in "(%|%\\.|[0-9]|[jk#é:, -]|name|comment){0,8}", by_name: bool) {
            if Layout::read(&Format { text: text.clone(), by_name, typed: true }, &FIELDS).is_ok() {
                prop_assert_eq!(shown(&text, by_name).matches('\n').count(), 2);
            }
            let _ = Order::read(&text, &FIELDS);
        }
    }
}
