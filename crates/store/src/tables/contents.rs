//! Scripts, environments and steps' instructions, each stored once under its digest.
//!
//! What is deleted must leave a SQLite file, since environments hold secrets. That takes three things:
//!
//! - `secure_delete` zeroes a deleted row, and the pages that it overflowed into.
//! - The start of a row lies in a page that it shares, and SQLite leaves stale copies of it behind when it moves rows
//!   between such pages. So a secret is stored behind a page's worth of padding, which puts all of it in overflow pages.
//! - The write-ahead log has older copies of pages, until [`Store::clear_log`].

use std::collections::HashSet;

use slalom_model::Digest;

use crate::purge::environments::expiring_environment;
use crate::sql::{Connection, values};
use crate::{Commit, Error, Reader, Store};

/// As long as one of SQLite's pages.
static PADDING: [u8; 4096] = [0; _];

pub(crate) fn save(sql: &Connection, commit: &Commit) -> Result<(), Error> {
    let mut secrets = HashSet::new();
    if !commit.contents.is_empty() && matches!(sql, Connection::Sqlite(_)) {
        let changes = &commit.changes;
        secrets.extend(
            changes
                .live
                .iter()
                .chain(&changes.finished)
                .filter_map(|job| expiring_environment(job)),
        );
        secrets.extend(changes.steps.iter().filter_map(|step| step.instructions));
    }
    let statement = "INSERT INTO contents VALUES (?1, ?2) ON CONFLICT DO NOTHING";
    for (digest, content) in &commit.contents {
        // A content that looks padded is padded too, so that it is read back as it is.
        if secrets.contains(digest) || content.starts_with(&PADDING) {
            sql.run(
                statement,
                values![digest.0, [&PADDING[..], content].concat()],
            )?;
        } else {
            sql.run(statement, values![digest.0, content])?;
        }
    }
    Ok(())
}

impl Reader {
    pub fn content(&self, digest: Digest) -> Result<Vec<u8>, Error> {
        self.content_if_kept(digest)?
            .ok_or_else(|| Error::Sql("the script or environment is no longer kept".into()))
    }

    pub fn content_if_kept(&self, digest: Digest) -> Result<Option<Vec<u8>>, Error> {
        let mut found = self.rows(
            "SELECT content FROM contents WHERE digest = ?1",
            values![digest.0],
            |row| {
                let stored: &[u8] = row.get(0)?;
                Ok(stored.strip_prefix(&PADDING).unwrap_or(stored).to_vec())
            },
        )?;
        Ok(found.pop())
    }

    pub fn has_content(&self, digest: Digest) -> Result<bool, Error> {
        Ok(!self
            .rows(
                "SELECT digest FROM contents WHERE digest = ?1",
                values![digest.0],
                |_| Ok(()),
            )?
            .is_empty())
    }
}

impl Store {
    /// Empties SQLite's write-ahead log into the database. False if a reader is in the way: it waits for none.
    pub fn clear_log(&mut self) -> Result<bool, Error> {
        self.with_files_checked(|store| store.sql().clear_log())
    }
}
