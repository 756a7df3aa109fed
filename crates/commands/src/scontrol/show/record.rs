//! The form that `scontrol show` prints things in: `Key=Value` pairs on indented lines, or all on one.

use slalom_console::output::printable;
use slalom_render::cell::Cell;
use slalom_render::page::Page;

use super::Style;

/// A line that gets no pair is left out.
pub struct Record {
    lines: Vec<String>,
}

impl Record {
    pub fn new() -> Self {
        Self {
            lines: vec![String::new()],
        }
    }

    pub fn line(&mut self) -> &mut Self {
        self.lines.push(String::new());
        self
    }

    /// Slurm sets some lines further in, and ends some with a blank.
    pub fn blanks(&mut self, count: usize) -> &mut Self {
        self.push(&" ".repeat(count))
    }

    pub fn pair<'a>(&mut self, key: &str, value: impl Into<Cell<'a>>) -> &mut Self {
        let follows_a_pair = self.lines.last().is_some_and(|line| line.contains('='));
        self.blanks(follows_a_pair.into())
            .push(key)
            .push("=")
            .push(&printable(&value.into().text()))
    }

    pub fn pair_or<'a>(
        &mut self,
        key: &str,
        value: Option<impl Into<Cell<'a>>>,
        missing: &'static str,
    ) -> &mut Self {
        self.pair(key, Cell::or(value, missing))
    }

    /// A pair that is shown only when it has a value.
    pub fn maybe<'a>(&mut self, key: &str, value: Option<impl Into<Cell<'a>>>) -> &mut Self {
        match value {
            Some(value) => self.pair(key, value),
            None => self,
        }
    }

    fn push(&mut self, text: &str) -> &mut Self {
        self.lines
            .last_mut()
            .into_iter()
            .for_each(|line| line.push_str(text));
        self
    }

    pub fn text(&self, one_line: bool) -> String {
        let lines: Vec<_> = self
            .lines
            .iter()
            .map(String::as_str)
            .filter(|line| line.contains('='))
            .collect();
        if one_line {
            lines.join(" ") + "\n"
        } else {
            lines.join("\n   ") + "\n\n"
        }
    }
}

pub fn print(records: impl IntoIterator<Item = Record>, style: &Style) {
    let mut page = Page::default();
    records
        .into_iter()
        .for_each(|record| page.push(record.text(style.one_line)));
}

pub fn yes_or_no(fact: bool) -> &'static str {
    if fact { "YES" } else { "NO" }
}
