//! `slalom compatibility`: what becomes of each of Slurm's options and keys.
//!
//! Its output is docs/compatibility.md: the hand-written differences.md, followed by a table for
//! each command and for each place in the configuration where keys stand.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Write;

use slalom_config::{KeyInfo, Status};
use slalom_console::{Failure, output};
use slalom_options::{Row, Table};

use crate::catalog::SLURM_COMMANDS;

/// An option or a key.
struct Entry {
    name: String,
    /// `None` if it simply works.
    limitation: Option<Limitation>,
}

/// Entries with equal limitations share a row, and the rows are sorted in this type's order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Limitation {
    status: &'static str,
    reason: &'static str,
}

pub fn table() -> Table<()> {
    let summary = "Lists each of Slurm's options and configuration keys, and what Slalom does with \
        it, in Markdown.";
    let examples = &["slalom compatibility | grep -- --container"];
    Table::plain("compatibility", summary, examples)
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    table().parse_without_operands(arguments)?;
    let mut page = include_str!("differences.md").to_owned();

    page += "\n## Options\n\nAn advisory option is accepted with a warning, and has no effect.\n";
    for command in SLURM_COMMANDS {
        let entries = (command.table)().rows.iter().map(option_entry).collect();
        write_section(&mut page, command.name, entries);
    }

    page += "\n## Configuration keys\n\n\
        [Configuration](configuration.md#checking-it) says what each status means.\n";
    for keys in slalom_config::keys().chunk_by(|left, right| left.place == right.place) {
        let entries = keys.iter().flat_map(key_entries).collect();
        write_section(&mut page, &format!("In {}", keys[0].place), entries);
    }

    output::print(page);
    Ok(0)
}

fn option_entry(row: &Row<()>) -> Entry {
    let reason = row.help;
    Entry {
        name: format!("--{}", row.long),
        limitation: row.limit().map(|status| Limitation { status, reason }),
    }
}

/// A key has one entry. If some of its values have another status than the key's, each of those
/// has an entry too, and `Key=...` stands for the rest.
fn key_entries(key: &KeyInfo) -> Vec<Entry> {
    let mut entries = Vec::new();
    for word in &key.words {
        if word.status != key.status {
            entries.push(Entry {
                name: format!("{}={}", key.name, word.name),
                limitation: key_limitation(word),
            });
        }
    }
    let name = if entries.is_empty() {
        key.name.to_owned()
    } else {
        format!("{}=...", key.name)
    };
    let limitation = key_limitation(key);
    entries.push(Entry { name, limitation });
    entries
}

fn key_limitation(key: &KeyInfo) -> Option<Limitation> {
    let status = match key.status {
        Status::Honoured => return None,
        Status::NotNeeded => "not needed",
        Status::Retired => "retired",
        Status::Refused => "refused",
        Status::Unsupported | Status::Doubtful | Status::Wrong => "unsupported",
    };
    let reason = key.note;
    Some(Limitation { status, reason })
}

/// Adds a heading and a table, whose first row has the names that work.
fn write_section(page: &mut String, title: &str, mut entries: Vec<Entry>) {
    entries.sort_by_key(|entry| entry.name.to_lowercase());
    let mut names_by_limitation: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for Entry { name, limitation } in entries {
        let names = names_by_limitation.entry(limitation).or_default();
        names.push(format!("`{name}`"));
    }
    let _ = writeln!(page, "\n### {title}\n");
    *page += "| status | names | why |\n|---|---|---|\n";
    for (limitation, names) in names_by_limitation {
        let (status, reason) = match limitation {
            Some(Limitation { status, reason }) => (status, reason),
            None => ("works", ""),
        };
        let names = names.join(" ");
        let reason = reason.replace('|', "\\|");
        let _ = writeln!(page, "| {status} | {names} | {reason} |");
    }
}
