//! The table `contents`: scripts, environments and steps' instructions, each once under its digest.
//!
//! Environments hold secrets, so no byte of a deleted one may stay in SQLite's files. That takes
//! three things:
//!
//! - `secure_delete` zeroes a deleted row, and the pages that it overflowed into.
//! - The start of a row lies in a page that it shares, and SQLite leaves stale copies of it behind
//!   when it moves rows between such pages. So a secret is stored behind a page's worth of padding,
//!   which puts all of it in overflow pages.
//! - The write-ahead log has older copies of pages, until [`Store::clear_log`].

use std::collections::HashSet;

use slalom_model::{Changes, Digest};

use crate::purge::environments::expiring_environment;
use crate::sql::{Connection, values};
use crate::{Commit, Error, Reader, Store};

const SQLITE_PAGE_BYTES: usize = 4096;
static PADDING: [u8; SQLITE_PAGE_BYTES] = [0; _];

pub(crate) fn save(sql: &Connection, commit: &Commit) -> Result<(), Error> {
    if commit.contents.is_empty() {
        return Ok(());
    }
    let to_pad = match sql {
        Connection::Sqlite(_) => secrets_in(&commit.changes),
        Connection::Postgres(_) => HashSet::new(),
    };
    let insert = "INSERT INTO contents VALUES (?1, ?2) ON CONFLICT DO NOTHING";
    for (digest, content) in &commit.contents {
        // A content that only looks padded is padded too, so that it is read back as it is.
        if to_pad.contains(digest) || content.starts_with(&PADDING) {
            let padded = [&PADDING[..], content].concat();
            sql.run(insert, values![digest, padded])?;
        } else {
            sql.run(insert, values![digest, content])?;
        }
    }
    Ok(())
}

/// The environments that will be deleted after their jobs, and the instructions of steps.
fn secrets_in(changes: &Changes) -> HashSet<Digest> {
    let mut secrets = HashSet::new();
    for job in changes.live.iter().chain(&changes.finished) {
        secrets.extend(expiring_environment(job));
    }
    for step in &changes.steps {
        secrets.extend(step.instructions);
    }
    secrets
}

pub(crate) fn delete(sql: &Connection, digest: Digest) -> Result<(), Error> {
    sql.run("DELETE FROM contents WHERE digest = ?1", values![digest])
}

impl Reader {
    pub fn content(&self, digest: Digest) -> Result<Vec<u8>, Error> {
        self.content_if_kept(digest)?
            .ok_or_else(|| Error::Sql("the script or environment is no longer kept".into()))
    }

    pub fn content_if_kept(&self, digest: Digest) -> Result<Option<Vec<u8>>, Error> {
        let query = "SELECT content FROM contents WHERE digest = ?1";
        self.row(query, values![digest], |row| {
            let stored: &[u8] = row.get(0)?;
            Ok(stored.strip_prefix(&PADDING).unwrap_or(stored).to_vec())
        })
    }

    pub fn has_content(&self, digest: Digest) -> Result<bool, Error> {
        let query = "SELECT digest FROM contents WHERE digest = ?1";
        self.has_row(query, values![digest])
    }
}

impl Store {
    /// Empties SQLite's write-ahead log into the database.
    ///
    /// It does not wait for a reader that is in the way, but returns false.
    pub fn clear_log(&mut self) -> Result<bool, Error> {
        self.with_files_checked(|store| store.sql().clear_log())
    }
}
