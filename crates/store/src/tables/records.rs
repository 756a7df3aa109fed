//! The table `records`, which holds every value that has only a key and a record.
//!
//! Its rows are told apart by their kind, so a new kind of value needs no migration.

use minicbor::{Decode, Encode};

use super::columns::{decode, decode_at, encode};
use crate::sql::{Connection, values};
use crate::{Error, Reader};

/// A kind of row. Its name is stored, so it never changes.
#[derive(Clone, Copy)]
pub(crate) struct Kind(&'static str);

pub(crate) const NODES: Kind = Kind("node");
/// Accounts, users, associations and QOS, and what each association and QOS has used.
pub(crate) const ACCOUNTING: Kind = Kind("accounting");
/// The hosts that have joined.
pub(crate) const MEMBERS: Kind = Kind("member");
/// Files that every controller must have: the certificate authority and the join file.
pub(crate) const CREDENTIALS: Kind = Kind("credential");
/// By the node's id. A node that is removed keeps its row, and so its id.
pub(crate) const NODE_DESCRIPTIONS: Kind = Kind("node description");
/// The throttles of the arrays that are in the scheduler's memory.
pub(crate) const ARRAYS: Kind = Kind("array");
/// The conditions of waiting jobs that have been met, or have failed, since the job was written.
pub(crate) const CONDITIONS: Kind = Kind("condition");
pub(crate) const TRIGGERS: Kind = Kind("trigger");
pub(crate) const CRONTABS: Kind = Kind("crontab");
/// When each ended job stops keeping its environment.
pub(crate) const ENVIRONMENT_DEADLINES: Kind = Kind("environment deadline");
pub(crate) const FORMER_PARENTS: Kind = Kind("former parent");
/// The exports of Slurm clusters that have been imported, by the cluster's name.
pub(crate) const IMPORTS: Kind = Kind("import");
const SETTINGS: Kind = Kind("setting");

/// A value of which there is only one. Its name is its key, so it never changes either.
#[derive(Clone, Copy)]
pub(crate) struct Setting(&'static str);

pub(crate) const LAST_SITE_IDS: Setting = Setting("last site ids");
pub(crate) const LAST_TRIGGER_ID: Setting = Setting("last trigger id");
pub(crate) const NEXT_JOB_ID: Setting = Setting("next job id");
pub(crate) const PARTITIONS: Setting = Setting("partitions");
pub(crate) const RESERVATIONS: Setting = Setting("reservations");
pub(crate) const SLEPT_SECONDS: Setting = Setting("slept seconds");
pub(crate) const TOKEN_KEY: Setting = Setting("token key");

impl Kind {
    pub fn name(self) -> &'static str {
        self.0
    }

    /// Writes the row with that key, or deletes it if `record` is `None`.
    pub fn save(
        self,
        sql: &Connection,
        key: &impl Encode<()>,
        record: Option<&impl Encode<()>>,
    ) -> Result<(), Error> {
        match record {
            Some(record) => sql.run(
                "INSERT INTO records VALUES (?1, ?2, ?3)
                ON CONFLICT (kind, key) DO UPDATE SET record = excluded.record",
                values![self.0, encode(key), encode(record)],
            ),
            None => sql.run(
                "DELETE FROM records WHERE kind = ?1 AND key = ?2",
                values![self.0, encode(key)],
            ),
        }
    }

    /// All the rows of this kind, in the order of their keys.
    pub fn load<K, R>(self, reader: &Reader) -> Result<Vec<(K, R)>, Error>
    where
        K: for<'b> Decode<'b, ()> + Ord,
        R: for<'b> Decode<'b, ()>,
    {
        let query = "SELECT record, key FROM records WHERE kind = ?1";
        let mut rows: Vec<(K, R)> = reader.rows(query, values![self.0], |row| {
            Ok((decode_at(row, 1)?, decode(row)?))
        })?;
        rows.sort_by(|(left, _), (right, _)| left.cmp(right));
        Ok(rows)
    }
}

impl Setting {
    pub fn save(self, sql: &Connection, value: &impl Encode<()>) -> Result<(), Error> {
        SETTINGS.save(sql, &self.0, Some(value))
    }

    pub fn load<T: for<'b> Decode<'b, ()>>(self, reader: &Reader) -> Result<Option<T>, Error> {
        let query = "SELECT record FROM records WHERE kind = ?1 AND key = ?2";
        reader.row(query, values![SETTINGS.0, encode(&self.0)], decode)
    }
}
