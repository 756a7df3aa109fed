//! `sacctmgr load`: what is new in a file is added and what exists is changed, all at once or not
//! at all.
//!
//! The file is a dump, Slalom's or Slurm's. Since older dumps have no QOS, it may also be the table
//! that `sacctmgr -P show qos` prints. This file has the command. Start with [`edits_from_text`] in
//! `loader.rs`, which other code can call too.

mod changes;
mod loader;
mod syntax;

use slalom_console::{Failure, output};
use slalom_model::accounting::Directory;
use slalom_options::words::{Word, items, shortens};
use slalom_protocol::{About, calls};

pub use self::loader::{LoadError, LoadOptions, Loaded, edits_from_entries, edits_from_text};
use super::session::{Plan, Session};
use crate::sbatch::normalize_text;

const USAGE: &str = "write `load FILE [Cluster=NAME] [clean[=account,qos,user]]`";

const REFUSED: &str = " Problem with requests";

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
    let cluster = &session.about.cluster_name;
    let mut summary = vec![format!("For cluster {cluster}")];
    let preview = session
        .client
        .call(calls::preview_edits(edits.clone()))
        .map_err(|refusal| Failure::refused_bare(REFUSED, &refusal))?;
    let Some(edited) = preview else {
        // Configuration tools tell by this line that their run changed nothing.
        output::line(&summary[0]);
        output::line(" Nothing new added.");
        return Ok(0);
    };
    summary.extend(changes::summary(&session.directory, &edited, cluster));
    session.commit_or(REFUSED, &Plan { edits, summary })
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
