//! `slalom compatibility`: what becomes of each of Slurm's options and keys. docs/compatibility.md is its output.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Write;

use slalom_config::{KeyInfo, Status};
use slalom_console::{Failure, output};
use slalom_options::{Row, Table};

use crate::catalog::SLURM_COMMANDS;

/// A name, and unless it simply works its status and the reason.
type Entry = (String, Option<(&'static str, &'static str)>);

pub fn table() -> Table<()> {
    let summary = "Lists each of Slurm's options and configuration keys, and what Slalom does with it, in Markdown.";
    Table::plain(
        "compatibility",
        summary,
        &["slalom compatibility | grep -- --container"],
    )
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    table().parse_without_operands(arguments)?;
    let mut page = include_str!("differences.md").to_owned();
    page.push_str(
        "\n## Options\n\nAn advisory option is accepted with a warning, and has no effect.\n",
    );
    for command in SLURM_COMMANDS {
        let entry = |row: &Row<()>| {
            (
                format!("--{}", row.long),
                row.limit().map(|status| (status, row.help)),
            )
        };
        section(
            &mut page,
            command.name,
            (command.table)().rows.iter().map(entry).collect(),
        );
    }
    page.push_str(
        "\n## Configuration keys\n\n[Configuration](configuration.md#checking-it) says what each status means.\n",
    );
    for keys in slalom_config::keys().chunk_by(|one, other| one.place == other.place) {
        section(
            &mut page,
            &format!("In {}", keys[0].place),
            keys.iter().flat_map(entries).collect(),
        );
    }
    output::print(page);
    Ok(0)
}

fn limit(key: &KeyInfo) -> Option<(&'static str, &'static str)> {
    let status = match key.status {
        Status::Honoured => return None,
        Status::NotNeeded => "not needed",
        Status::Retired => "retired",
        Status::Refused => "refused",
        Status::Unsupported | Status::Doubtful | Status::Wrong => "unsupported",
    };
    Some((status, key.note))
}

/// A key whose words fare differently has an entry for each of those, and one for the rest.
fn entries(key: &KeyInfo) -> Vec<Entry> {
    let exceptions = key.words.iter().filter(|word| word.status != key.status);
    let mut entries: Vec<Entry> = exceptions
        .map(|word| (format!("{}={}", key.name, word.name), limit(word)))
        .collect();
    entries.push((
        if entries.is_empty() {
            key.name.to_owned()
        } else {
            format!("{}=...", key.name)
        },
        limit(key),
    ));
    entries
}

fn section(page: &mut String, title: &str, mut entries: Vec<Entry>) {
    entries.sort_by_key(|(name, _)| name.to_lowercase());
    let mut groups: BTreeMap<_, Vec<String>> = BTreeMap::new();
    entries
        .into_iter()
        .for_each(|(name, limit)| groups.entry(limit).or_default().push(format!("`{name}`")));
    let _ = writeln!(
        page,
        "\n### {title}\n\n| status | names | why |\n|---|---|---|"
    );
    for (limit, names) in groups {
        let (status, why) = limit.unwrap_or(("works", ""));
        let _ = writeln!(
            page,
            "| {status} | {} | {} |",
            names.join(" "),
            why.replace('|', "\\|")
        );
    }
}
