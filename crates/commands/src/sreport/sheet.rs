//! A report's banner and table, and the units of its figures.

use slalom_console::Failure;
use slalom_options::words::{self, shortens};
use slalom_render::columns::{Field, Overflow, Separation};
use slalom_render::page::Page;

use super::question::Question;

#[derive(Clone, Copy)]
pub struct Unit {
    /// With its length in seconds.
    time: Option<(&'static str, u64)>,
    has_percent: bool,
}

const TIMES: [(&str, u64); 3] = [("Seconds", 1), ("Minutes", 60), ("Hours", 3600)];

impl Default for Unit {
    fn default() -> Self {
        Self {
            time: Some(TIMES[1]),
            has_percent: false,
        }
    }
}

impl Unit {
    pub fn named(typed: &str) -> Result<Self, Failure> {
        let plain = TIMES.into_iter().find(|(name, _)| shortens(typed, name, 1));
        let both = ["SecPer", "MinPer", "HourPer"]
            .into_iter()
            .zip(TIMES)
            .find(|(name, _)| shortens(typed, name, 4));
        match (plain, both) {
            (Some(_), _) => Ok(Self {
                time: plain,
                has_percent: false,
            }),
            (_, Some((_, time))) => Ok(Self {
                time: Some(time),
                has_percent: true,
            }),
            _ if shortens(typed, "Percent", 1) => Ok(Self {
                time: None,
                has_percent: true,
            }),
            _ => Err(Failure::bare(format_args!("unknown time format {typed}"))
                .hint("it is Seconds, Minutes, Hours, Percent, SecPer, MinPer or HourPer")),
        }
    }

    /// `of` goes before a unit of time.
    pub fn describe(self, of: &str) -> String {
        let time = self.time.map(|(name, _)| format!("{of}{name}"));
        time.into_iter()
            .chain(self.has_percent.then(|| "Percentage of Total".to_owned()))
            .collect::<Vec<_>>()
            .join("/")
    }

    pub fn width(self) -> i16 {
        if self.has_percent && self.time.is_some() {
            17
        } else {
            8
        }
    }

    pub fn show(self, seconds: u64, total: u64) -> String {
        match self
            .time
            .map(|(_, length)| seconds.saturating_add(length / 2) / length)
        {
            Some(time) if self.has_percent => format!("{time}({})", percent(seconds, total)),
            Some(time) => time.to_string(),
            None => percent(seconds, total),
        }
    }
}

pub fn percent(part: u64, total: u64) -> String {
    format!(
        "{:.2}%",
        if total == 0 {
            0.0
        } else {
            part as f64 * 100.0 / total as f64
        }
    )
}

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
    pub states_length: bool,
    pub units: String,
    /// Those without names are always there, after the others.
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
    pub hint: Option<&'static str>,
}

impl Sheet {
    /// Each chosen column's place, and its width if that was given.
    fn chosen(&self, format: &[String]) -> Result<Vec<(usize, Option<i16>)>, Failure> {
        let all = self.columns.iter().enumerate();
        let named = format.iter().map(|item| {
            let (name, width) = item
                .split_once('%')
                .map_or((item.as_str(), None), |(name, width)| (name, Some(width)));
            let found = words::find(
                name,
                all.clone().filter(|(_, own)| !own.names.is_empty()),
                |(_, own)| own.names,
            );
            let found = found
                .map(|(at, _)| at)
                .zip(width.map(str::parse).transpose().ok());
            found.ok_or_else(|| Failure::bare(format_args!(" Unknown field '{item}'")))
        });
        let rest = all
            .clone()
            .filter(|(_, own)| own.is_default && (format.is_empty() || own.names.is_empty()));
        named.chain(rest.map(|(at, _)| Ok((at, None)))).collect()
    }

    pub fn print(&self, question: &Question) -> Result<u8, Failure> {
        let field = |(at, width): (usize, Option<i16>)| {
            let column = &self.columns[at];
            let longest = self
                .rows
                .iter()
                .filter(|_| column.is_figures)
                .map(|row| row[at].len() as i16)
                .max();
            let width =
                width.unwrap_or(longest.map_or(column.width, |longest| longest.max(column.width)));
            Field {
                name: "",
                width,
                overflow: if column.is_figures {
                    Overflow::Whole
                } else {
                    Overflow::Marked
                },
                value: at,
            }
        };
        let fields: Vec<_> = self
            .chosen(&question.format)?
            .into_iter()
            .map(field)
            .collect();
        let (layout, mut page) = (&question.options.layout, Page::default());
        if !layout.without_header {
            let (from, until, rule) = (question.from, question.until, "-".repeat(80));
            let length = if self.states_length {
                format!(" ({} secs)", until.seconds() - from.seconds())
            } else {
                String::new()
            };
            let (first, last) = (
                from.iso(&question.zone),
                until.plus_seconds(-1).iso(&question.zone),
            );
            page.push(format!(
                "{rule}\n{} {first} - {last}{length}\n{}\n{rule}\n",
                self.title, self.units
            ));
        }
        layout.header_with(
            &fields,
            |field| self.columns[field.value].title.clone(),
            &mut page,
        );
        self.rows
            .iter()
            .for_each(|row| page.push(layout.row(&fields, |at| row[at].clone())));
        drop(page);
        let is_for_people = layout.separation == Separation::Aligned && !question.options.is_quiet;
        self.hint
            .filter(|_| is_for_people && !self.rows.is_empty())
            .into_iter()
            .for_each(slalom_console::output::hint);
        Ok(0)
    }
}
