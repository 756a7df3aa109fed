//! `sacctmgr load`: what is new in a file is added and what exists is changed, all at once or not
//! at all.
//!
//! The file is a dump, Slalom's or Slurm's. Since older dumps have no QOS, it may also be the table
//! that `sacctmgr -P show qos` prints. This file has the command. Start with [`edits_from_text`] in
//! `loader.rs`, which other code can call too.

mod loader;
mod syntax;

use std::collections::{BTreeMap, BTreeSet};

use slalom_console::{Failure, output};
use slalom_model::accounting::{Directory, Edit, Subject, Verb};
use slalom_options::words::{Word, items, shortens};
use slalom_protocol::About;

pub use self::loader::{LoadError, LoadOptions, Loaded, edits_from_entries, edits_from_text};
use super::session::{Plan, Session};
use crate::sbatch::normalize_text;

const USAGE: &str = "write `load FILE [Cluster=NAME] [clean[=account,qos,user]]`";

/// Lines such as ` Adding 3 account(s)`.
fn summary(edits: &[Edit]) -> Vec<String> {
    let mut subjects: BTreeMap<(&str, &str), BTreeSet<String>> = BTreeMap::new();
    for edit in edits {
        let verb = match edit.verb {
            Verb::Add => "Adding",
            Verb::Change => "Setting",
            Verb::Remove => "Deleting",
        };
        let kind = match edit.subject {
            Subject::Qos(_) => "QOS",
            Subject::Account(_) => "account(s)",
            Subject::Resource(_) => "resource(s)",
            Subject::User(_) => "user(s)",
            Subject::Association(_) => "user association(s)",
        };
        subjects
            .entry((verb, kind))
            .or_default()
            .insert(edit.subject.to_string());
    }
    subjects
        .into_iter()
        .map(|((verb, kind), subjects)| format!(" {verb} {} {kind}", subjects.len()))
        .collect()
}

/// The edits that a dump would make to a new cluster.
pub fn read_into_empty(text: &str) -> Result<Loaded, LoadError> {
    let options = LoadOptions {
        is_renamed: true,
        ..LoadOptions::default()
    };
    edits_from_text(text, &Directory::default(), &About::default(), options)
}

pub(super) fn load(session: &Session, words: &[Word]) -> Result<u8, Failure> {
    let (path, options) = read_words(session, words)?;
    let bytes = std::fs::read(path)
        .map_err(|cause| Failure::bare(format_args!(" Unable to read \"{path}\": {cause}")))?;
    let bytes = normalize_text(bytes);
    let text = String::from_utf8_lossy(&bytes);
    let loaded = edits_from_text(&text, &session.directory, &session.about, options);
    let Loaded { edits, warnings } = loaded.map_err(|error| match error {
        LoadError::BadLine { number, cause } => {
            Failure::bare(format_args!(" Problem with line({number})"))
                .hint(format_args!("{path}:{number}: {cause}"))
        }
        LoadError::Empty => Failure::error(format_args!("{path} has no accounts to load")),
    })?;
    for warning in warnings {
        output::hint(warning);
    }
    let mut lines = vec![format!("For cluster {}", session.about.cluster_name)];
    lines.extend(summary(&edits));
    session.commit_or(
        " Problem with requests",
        &Plan {
            edits,
            summary: lines,
        },
    )
}

/// The file's path, and how to load it.
fn read_words<'a>(
    session: &Session,
    words: &[Word<'a>],
) -> Result<(&'a str, LoadOptions), Failure> {
    let mut options = LoadOptions::default();
    let mut path = None;
    for word in words {
        let unknown = || Failure::bare(format_args!(" Unknown option: {}", word.text)).hint(USAGE);
        if shortens(word.key, "clean", 5) {
            // Accounts and users go with their associations in any case.
            options.is_clean = true;
            for kind in items(word.value.unwrap_or_default()) {
                if !shortens(kind, "accounts qos users", 1) {
                    return Err(unknown());
                }
                options.removes_other_qos |= shortens(kind, "qos", 1);
            }
        } else if let Some(name) = word.of_key("Cluster", 2) {
            session.check_cluster(name, format_args!(" This cluster '{name}' doesn't exist."))?;
            options.is_renamed = true;
        } else if path.is_none() && word.value.is_none() {
            path = Some(word.text);
        } else if path.is_none()
            && let Some(file) = word.of_key("File", 1)
        {
            path = Some(file);
        } else {
            return Err(unknown());
        }
    }
    let path = path.ok_or_else(|| Failure::bare(" No filename given, specify one with file=''"))?;
    Ok((path, options))
}
