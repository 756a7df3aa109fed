//! Everything that is only a key and a record shares one table, so a new kind needs no migration.

use minicbor::{Decode, Encode};

use crate::sql::{Connection, values};
use crate::tables::columns::{decode, decode_at, encode};
use crate::{Error, Reader};

/// Its name is stored, so it never changes.
#[derive(Clone, Copy)]
pub(crate) struct Kind(&'static str);

/// By the setting's name.
pub(crate) const SETTINGS: Kind = Kind("setting");
pub(crate) const NODES: Kind = Kind("node");
/// Accounts, users, associations and QOS, and what each association and QOS has used.
pub(crate) const ACCOUNTING: Kind = Kind("accounting");
/// The hosts that have joined.
pub(crate) const MEMBERS: Kind = Kind("member");
/// Files that every controller must have: the certificate authority and the join file.
pub(crate) const CREDENTIALS: Kind = Kind("credential");
pub(crate) const TRIGGERS: Kind = Kind("trigger");
pub(crate) const CRONTABS: Kind = Kind("crontab");
/// When each ended job stops keeping its environment.
pub(crate) const ENVIRONMENT_DEADLINES: Kind = Kind("environment deadline");
pub(crate) const FORMER_PARENTS: Kind = Kind("former parent");

impl Kind {
    pub fn name(self) -> &'static str {
        self.0
    }

    /// `None` deletes.
    pub fn save(
        self,
        sql: &Connection,
        key: &impl Encode<()>,
        record: Option<&impl Encode<()>>,
    ) -> Result<(), Error> {
        match record {
            Some(record) => sql.run(
                "INSERT INTO records VALUES (?1, ?2, ?3) ON CONFLICT (kind, key) DO UPDATE SET record = excluded.record",
                values![self.0, encode(key), encode(record)],
            ),
            None => sql.run("DELETE FROM records WHERE kind = ?1 AND key = ?2", values![self.0, encode(key)]),
        }
    }

    /// In order of their keys.
    pub fn load<K, R>(self, reader: &Reader) -> Result<Vec<(K, R)>, Error>
    where
        K: for<'b> Decode<'b, ()> + Ord,
        R: for<'b> Decode<'b, ()>,
    {
        let query = "SELECT record, key FROM records WHERE kind = ?1";
        let mut all: Vec<(K, R)> = reader.rows(query, values![self.0], |row| {
            Ok((decode_at(row, 1)?, decode(row)?))
        })?;
        all.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(all)
    }
}

pub(crate) fn set(sql: &Connection, name: &str, value: &impl Encode<()>) -> Result<(), Error> {
    SETTINGS.save(sql, &name, Some(value))
}

impl Reader {
    pub(crate) fn setting<T: for<'b> Decode<'b, ()>>(
        &self,
        name: &str,
    ) -> Result<Option<T>, Error> {
        let query = "SELECT record FROM records WHERE kind = ?1 AND key = ?2";
        Ok(self
            .rows(query, values![SETTINGS.0, encode(&name)], decode)?
            .pop())
    }
}
