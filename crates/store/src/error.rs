//! What can go wrong with a store, in the kinds that a controller treats differently.

use std::io;
use std::path::{Path, PathBuf};

use crate::location::DATABASE_FILE;

const RESTORE: &str = "put a backup in its place with `slalom restore FILE`";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another controller is using {0}")]
    InUse(String),
    #[error(
        "it has format {found}, and this version of Slalom knows only up to {known}; it was left untouched"
    )]
    Newer { found: usize, known: usize },
    #[error("it is damaged ({0}), and was not emptied; {RESTORE}")]
    Damaged(String),
    #[error(
        "it is missing or empty, though this controller has had a store; {RESTORE} (which also moves a {DATABASE_FILE} into \
         PostgreSQL), or to start with no jobs and no history, move {DATABASE_FILE}* out of {0}"
    )]
    Vanished(PathBuf),
    #[error(
        "{log} was deleted, and it held the latest commits; put it back, or {RESTORE}, or to go on without those \
         commits, delete {index}"
    )]
    LogLost { log: PathBuf, index: PathBuf },
    #[error("it belongs to the cluster {0:?}; give each cluster a database of its own")]
    Foreign(String),
    #[error("it holds a cluster's jobs and history already; --force replaces them")]
    NotEmpty,
    #[error("another controller has taken over")]
    Superseded,
    /// The files that this controller has open are no longer the store.
    #[error("{0}; this controller stops, since nothing that it saved would last")]
    Displaced(String),
    /// A commit that may have taken effect, or may yet: see [`crate::Commit::barrier`].
    #[error("{0}")]
    InDoubt(String),
    /// This connection is of no more use. Once the next epoch has been taken, what it was
    /// committing either can be read or is gone for good.
    #[error("no connection to the database: {0}")]
    Disconnected(String),
    /// Trying again will not help: a setting is wrong.
    #[error("{0}")]
    Misconfigured(String),
    #[error(
        "the server has fsync=off, so a power cut could lose accepted jobs; set fsync=on in postgresql.conf"
    )]
    NotDurable,
    #[error(
        "it is on a network file system ({kind}), where SQLite can lose or damage it; nothing was changed. Move {} to \
         a local disk, and name that as StateSaveLocation (a personal cluster's goes into /var/tmp/slalom-UID); or set \
         StoreUrl, and move a {DATABASE_FILE} that is there into PostgreSQL with `slalom restore FILE`",
        folder.display()
    )]
    OnNetwork { folder: PathBuf, kind: String },
    #[error("{path}: {cause}")]
    File { path: PathBuf, cause: io::Error },
    /// Nothing was changed.
    #[error("{0}")]
    Sql(String),
}

impl Error {
    /// Whether the controller can no longer tell that it leads, so that it must say and do nothing
    /// more.
    pub fn ends_term(&self) -> bool {
        matches!(
            self,
            Self::Superseded | Self::Disconnected(_) | Self::Displaced(_) | Self::NotDurable
        )
    }
}

/// For `map_err`: adds the path to an error of the file system.
pub(crate) fn about(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::File {
        path: path.to_owned(),
        cause,
    }
}
