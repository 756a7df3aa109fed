//! The tables of sacct and the other commands of accounting: `--format`, widths, and the parsable
//! styles.

use slalom_console::{Failure, output};
use slalom_options::{Row, flag, set, words};

use crate::page::Page;

/// How `--helpformat` lays out the fields' names.
const LISTED_PER_LINE: usize = 4;
const LISTED_WIDTH: usize = 19;

/// A row in a command's table of fields. `V` says how to get its value.
#[derive(Clone, Copy)]
pub struct Field<V> {
    pub name: &'static str,
    /// Negative for a column that is aligned to the left.
    pub width: i16,
    pub overflow: Overflow,
    pub value: V,
}

/// What becomes of a value that is wider than its column.
#[derive(Clone, Copy)]
pub enum Overflow {
    /// Its last character that fits becomes `+`.
    Marked,
    /// It overflows: numbers and lengths of time would mislead if they were cut.
    Whole,
    /// A date loses its end, so that `Start%10` is the day.
    Cut,
}

/// Names that Slurm's older releases had, and that scripts still use.
const FORMER_NAMES: &[(&str, &str)] = &[
    ("Reserved", "Planned"),
    ("ResvCPU", "PlannedCPU"),
    ("ResvCPURAW", "PlannedCPURAW"),
];

/// Reads `NAME[%[-]WIDTH],...`. A name may be cut short, and then means the first field that starts
/// so.
pub fn choose<V: Copy>(fields: &[Field<V>], format: &str) -> Result<Vec<Field<V>>, Failure> {
    let mut chosen = Vec::new();
    let items = format.split(',').map(str::trim);
    for item in items.filter(|item| !item.is_empty()) {
        let invalid = || Failure::error(format_args!("Invalid field requested: \"{item}\""));
        let (name, width) = match item.split_once('%') {
            None => (item, None),
            Some((name, width)) => {
                let hint = "a width is a number up to 32767, as in JobName%30";
                let width: i16 = width.parse().map_err(|_| invalid().hint(hint))?;
                (name, Some(width))
            }
        };
        let named = if name.eq_ignore_ascii_case("all") {
            fields
        } else {
            let field = find(fields, name).ok_or_else(|| invalid().hint(advice(fields, name)))?;
            std::slice::from_ref(field)
        };
        for field in named {
            let width = width.unwrap_or(field.width);
            chosen.push(Field { width, ..*field });
        }
    }
    Ok(chosen)
}

fn find<'a, V>(fields: &'a [Field<V>], typed: &str) -> Option<&'a Field<V>> {
    if typed.is_empty() {
        return None;
    }
    let name = FORMER_NAMES
        .iter()
        .find(|(former, _)| former.eq_ignore_ascii_case(typed))
        .map_or(typed, |(_, present)| present);
    words::find(name, fields.iter(), |field| field.name)
}

fn advice<V>(fields: &[Field<V>], typed: &str) -> String {
    match words::nearest(typed, fields.iter().map(|field| field.name)) {
        Some(name) => format!("did you mean {name}?"),
        None => format!("`{} --helpformat` lists the fields", output::name()),
    }
}

/// `--helpformat`.
pub fn list<V>(fields: &[Field<V>]) {
    list_in_width(fields, LISTED_WIDTH);
}

pub fn list_in_width<V>(fields: &[Field<V>], width: usize) {
    for line in fields.chunks(LISTED_PER_LINE) {
        let names: Vec<_> = line
            .iter()
            .map(|field| format!("{:width$}", field.name))
            .collect();
        output::line(names.join(" "));
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Separation {
    #[default]
    Aligned,
    /// `-P`: the delimiter between values.
    Between,
    /// `-p`: the delimiter after each value.
    After,
}

/// How the lines of a table are written, whichever its fields.
#[derive(Default)]
pub struct Layout {
    pub separation: Separation,
    pub delimiter: Option<String>,
    pub without_header: bool,
}

/// `-n`, `-p` and `-P`.
#[rustfmt::skip]
pub fn options<T: AsMut<Layout>>() -> [Row<T>; 3] {
    [
        flag("noheader", "no titles",
            |options: &mut T, _| set(&mut options.as_mut().without_header, true))
            .short('n'),
        flag("parsable", "whole values, with | after each",
            |options: &mut T, _| set(&mut options.as_mut().separation, Separation::After))
            .short('p'),
        flag("parsable2", "whole values, with | between them",
            |options: &mut T, _| set(&mut options.as_mut().separation, Separation::Between))
            .short('P'),
    ]
}

impl Layout {
    pub fn header<V>(&self, columns: &[Field<V>], page: &mut Page) {
        self.header_with(columns, |column| column.name.to_owned(), page);
    }

    pub fn header_with<V>(
        &self,
        columns: &[Field<V>],
        title: impl Fn(&Field<V>) -> String,
        page: &mut Page,
    ) {
        if self.without_header {
            return;
        }
        page.push(self.line(columns, |column| (title(column), Overflow::Cut)));
        if self.separation == Separation::Aligned {
            let dashes = |column: &Field<V>| "-".repeat(column.width.unsigned_abs().into());
            page.push(self.line(columns, |column| (dashes(column), Overflow::Cut)));
        }
    }

    pub fn row<V: Copy>(&self, columns: &[Field<V>], value: impl Fn(V) -> String) -> String {
        self.row_of(columns, |column| value(column.value))
    }

    /// The same, where a cell depends on more of its column than the value.
    pub fn row_of<V>(&self, columns: &[Field<V>], cell: impl Fn(&Field<V>) -> String) -> String {
        self.line(columns, |column| (cell(column), column.overflow))
    }

    fn line<V>(
        &self,
        columns: &[Field<V>],
        cell: impl Fn(&Field<V>) -> (String, Overflow),
    ) -> String {
        let delimiter = self.delimiter.as_deref().unwrap_or("|");
        let mut line = String::new();
        for (index, column) in columns.iter().enumerate() {
            let (value, overflow) = cell(column);
            let value = output::printable(&value);
            match self.separation {
                Separation::Aligned => line.extend([&fit(&value, column.width, overflow), " "]),
                Separation::Between if index + 1 == columns.len() => line.push_str(&value),
                Separation::Between | Separation::After => line.extend([&*value, delimiter]),
            }
        }
        line + "\n"
    }
}

/// Pads or cuts a value to its column. A width of zero leaves the value as it is.
fn fit(value: &str, signed_width: i16, overflow: Overflow) -> String {
    let width = usize::from(signed_width.unsigned_abs());
    match overflow {
        _ if width == 0 => value.to_owned(),
        Overflow::Marked if value.chars().nth(width).is_some() => {
            value.chars().take(width - 1).chain(['+']).collect()
        }
        Overflow::Cut if value.chars().nth(width).is_some() => value.chars().take(width).collect(),
        _ if signed_width < 0 => format!("{value:<width$}"),
        _ => format!("{value:>width$}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_value_overflows_in_its_own_way() {
        assert_eq!(fit("éééé", 3, Overflow::Marked), "éé+");
        assert_eq!(fit("ééé", -4, Overflow::Marked), "ééé ");
        assert_eq!(fit("ab", 1, Overflow::Marked), "+");
        assert_eq!(fit("00:00:08", 3, Overflow::Whole), "00:00:08");
        assert_eq!(fit("2099-03-04T05:06:07", 10, Overflow::Cut), "2099-03-04");
        assert_eq!(fit("x", i16::MIN, Overflow::Marked).len(), 32768);
    }
}
