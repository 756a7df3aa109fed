//! A report's banner and table, and how they are printed.

use slalom_console::Failure;
use slalom_options::words;
use slalom_render::columns::{Field, Overflow};
use slalom_render::page::Page;

use super::query::Query;

const RULE_WIDTH: usize = 80;

pub struct Column {
    /// For `Format=`, with blanks between them.
    names: &'static str,
    title: String,
    width: i16,
    /// A column of figures grows to hold them.
    is_figures: bool,
    is_default: bool,
}

pub fn text(names: &'static str, title: &str, width: i16) -> Column {
    Column {
        names,
        title: title.to_owned(),
        width,
        is_figures: false,
        is_default: true,
    }
}

pub fn figures(names: &'static str, title: &str, width: i16) -> Column {
    Column {
        is_figures: true,
        ..text(names, title, width)
    }
}

impl Column {
    /// Otherwise it is there only if `Format=` names it.
    pub fn shown_if(self, is_default: bool) -> Self {
        Self { is_default, ..self }
    }
}

pub struct Sheet {
    pub title: String,
    /// Whether the banner gives the period's length in seconds.
    pub states_length: bool,
    pub units: String,
    /// Those without names are always there, after the others.
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
}

impl Sheet {
    /// The columns to print. Each field's value is its position in a row.
    fn fields(&self, format: &[String]) -> Result<Vec<Field<usize>>, Failure> {
        let mut fields = Vec::new();
        for item in format {
            let unknown = || Failure::bare(format_args!(" Unknown field '{item}'"));
            fields.push(self.named_field(item).ok_or_else(unknown)?);
        }
        for (position, column) in self.columns.iter().enumerate() {
            if column.is_default && (format.is_empty() || column.names.is_empty()) {
                fields.push(self.field(position));
            }
        }
        Ok(fields)
    }

    /// `item` is `NAME` or `NAME%WIDTH`.
    fn named_field(&self, item: &str) -> Option<Field<usize>> {
        let (name, width) = match item.split_once('%') {
            Some((name, width)) => (name, Some(width.parse().ok()?)),
            None => (item, None),
        };
        let columns = self.columns.iter().enumerate();
        let with_names = columns.filter(|(_, column)| !column.names.is_empty());
        let (position, column) = words::find(name, with_names, |(_, column)| column.names)?;
        let mut field = self.field(position);
        // A column of figures is not made narrower than they are.
        match width {
            Some(width) if !(column.is_figures && (0..field.width).contains(&width)) => {
                field.width = width
            }
            _ => {}
        }
        Some(field)
    }

    fn field(&self, position: usize) -> Field<usize> {
        let column = &self.columns[position];
        let mut field = Field {
            name: "",
            width: column.width,
            overflow: Overflow::Marked,
            value: position,
        };
        if column.is_figures {
            field.overflow = Overflow::Whole;
            for row in &self.rows {
                field.width = field.width.max(row[position].len() as i16);
            }
        }
        field
    }

    fn banner(&self, query: &Query) -> String {
        let first = query.clock.show(query.from);
        let last = query.clock.show(query.until.plus_seconds(-1));
        let mut heading = format!("{} {first} - {last}", self.title);
        if self.states_length {
            heading += &format!(" ({} secs)", query.until.seconds() - query.from.seconds());
        }
        let rule = "-".repeat(RULE_WIDTH);
        format!("{rule}\n{heading}\n{}\n{rule}\n", self.units)
    }

    pub fn print(&self, query: &Query) -> Result<u8, Failure> {
        let fields = self.fields(&query.format)?;
        let layout = &query.options.layout;
        let mut page = Page::default();
        if !layout.without_header {
            page.push(self.banner(query));
        }
        layout.header_with(
            &fields,
            |field| self.columns[field.value].title.clone(),
            &mut page,
        );
        for row in &self.rows {
            page.push(layout.row(&fields, |position| row[position].clone()));
        }
        Ok(0)
    }
}
