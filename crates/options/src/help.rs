//! `--help`, from the table.

use std::fmt::Write;

use slalom_console::output;

use crate::{Effect, Row, Table, Takes};

const SPELLING_WIDTH: usize = 34;
const NAMES_PER_LINE: usize = 5;

impl<T> Row<T> {
    /// `-J, --job-name=NAME`.
    pub fn spelling(&self) -> String {
        let short = self
            .short
            .map_or("    ".to_owned(), |letter| format!("-{letter}, "));
        match self.takes {
            Takes::Nothing => format!("{short}--{}", self.long),
            Takes::Required(value) => format!("{short}--{}={value}", self.long),
            Takes::Optional(value) => format!("{short}--{}[={value}]", self.long),
        }
    }

    /// Unless the option simply works, its status. Its `help` is then the reason.
    pub fn limit(&self) -> Option<&'static str> {
        match self.effect {
            Effect::Advisory(_) => Some("advisory"),
            Effect::Refused => Some("refused"),
            Effect::Works(_) | Effect::Help | Effect::Version => None,
        }
    }
}

impl<T> Table<T> {
    pub fn help(&self) -> String {
        let mut text = format!(
            "Usage: {} {}\n\n{}\n\nOptions:\n",
            output::name(),
            self.usage,
            self.summary
        );
        let mut advisory = Vec::new();
        let mut refused = Vec::new();
        for row in &self.rows {
            match row.effect {
                Effect::Advisory(_) => advisory.push(format!("--{}", row.long)),
                Effect::Refused => refused.push(format!("--{}", row.long)),
                Effect::Works(_) | Effect::Help | Effect::Version => {
                    let _ = writeln!(text, "  {:SPELLING_WIDTH$} {}", row.spelling(), row.help);
                }
            }
        }
        for (title, names) in [
            ("Accepted without effect", advisory),
            ("Not supported", refused),
        ] {
            if !names.is_empty() {
                let lines: Vec<_> = names
                    .chunks(NAMES_PER_LINE)
                    .map(|names| names.join(" "))
                    .collect();
                let _ = writeln!(text, "\n{title}:\n  {}", lines.join("\n  "));
            }
        }
        let _ = writeln!(text, "\nExamples:\n  {}", self.examples.join("\n  "));
        text
    }
}
