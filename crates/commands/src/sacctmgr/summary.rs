//! The lines that say what a command is about to change.

use slalom_model::accounting::{AssociationKey, ListChange};
use slalom_options::words::Word;

use super::Session;

/// A heading, and a line for each name. Nothing at all, if there are no names.
pub fn listed<'a>(heading: &str, names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let mut lines: Vec<_> = names.into_iter().map(|name| format!("  {name}")).collect();
    if !lines.is_empty() {
        lines.insert(0, heading.to_owned());
    }
    lines
}

/// Such as `C = cluster A = lab U = ada`, in columns.
pub(super) fn association_line(session: &Session, key: &AssociationKey) -> String {
    let mut line = " ".to_owned();
    for (letter, name, width) in [
        ("C", &session.about.cluster_name, 10),
        ("A", &key.account, 20),
        ("U", &key.user, 9),
        ("P", &key.partition, 0),
    ] {
        if !name.is_empty() {
            line += &format!(" {letter} = {name:width$}");
        }
    }
    line
}

pub fn settings_lines(words: &[Word]) -> Vec<String> {
    let sign = |word: &Word| match word.change {
        ListChange::Set => " =",
        ListChange::Add => "+=",
        ListChange::Remove => "-=",
    };
    let lines = words.iter().map(|word| {
        format!(
            "{:14}{} {}",
            word.key,
            sign(word),
            word.value.unwrap_or_default()
        )
    });
    listed(" Settings", &lines.collect::<Vec<_>>())
}
