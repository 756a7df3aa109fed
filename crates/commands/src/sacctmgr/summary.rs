//! The lines that say what a command is about to change.

use slalom_model::accounting::{AssociationKey, ListChange};
use slalom_options::words::Word;

use super::Session;

/// Nothing at all, if there are no names.
pub fn listed<'a>(heading: &str, names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let names: Vec<_> = names.into_iter().map(|name| format!("  {name}")).collect();
    if names.is_empty() {
        names
    } else {
        [heading.to_owned()].into_iter().chain(names).collect()
    }
}

pub(super) fn association_line(
    session: &Session,
    AssociationKey {
        account,
        user,
        partition,
    }: &AssociationKey,
) -> String {
    let parts = [
        ("C", &session.about.cluster_name, 10),
        ("A", account, 20),
        ("U", user, 9),
        ("P", partition, 0),
    ];
    let parts = parts.into_iter().filter(|(_, name, _)| !name.is_empty());
    parts.fold(" ".to_owned(), |line, (letter, name, width)| {
        format!("{line} {letter} = {name:width$}")
    })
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
