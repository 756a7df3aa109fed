//! Which controller leads, and which stand by.
//!
//! The lease has no time in it, so no two clocks need agree. Its holder goes on raising the beat, and a standby that
//! has seen the same beat for long enough by its own clock takes the next epoch.

use crate::open::{MIGRATIONS, unapplied};
use crate::sql::{Row, values};
use crate::{Error, Reader, Store};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub epoch: u64,
    /// A host's name, or empty.
    pub holder: String,
    pub beat: u64,
    /// Whose store it is, or empty.
    pub cluster: String,
}

impl Reader {
    pub fn lease(&self) -> Result<Lease, Error> {
        let lease = |row: &Row| {
            Ok(Lease {
                epoch: row.get(0)?,
                holder: row.get(1)?,
                beat: row.get(2)?,
                cluster: row.get(3)?,
            })
        };
        let found = self
            .rows("SELECT epoch, holder, beat, cluster FROM lease", &[], lease)?
            .pop();
        found.ok_or_else(|| Error::Damaged("it has no lease".into()))
    }

    /// Those that have seen one of the last `beats`.
    pub fn standbys(&self, beats: u32) -> Result<Vec<String>, Error> {
        let query =
            "SELECT name FROM standbys, lease WHERE lease.beat - standbys.beat <= ?1 ORDER BY name";
        self.rows(query, values![beats], |row| row.get(0))
    }

    fn changes_a_row(&self, statement: &str, values: &[crate::sql::Value]) -> Result<bool, Error> {
        Ok(!self.rows(statement, values, |_| Ok(()))?.is_empty())
    }
}

impl Store {
    /// Claims the lease whoever holds it, and migrates.
    pub fn take_epoch(&mut self, floor: u64) -> Result<u64, Error> {
        let epoch = self
            .claim(&self.reader.lease()?, "", "", floor)?
            .ok_or(Error::Superseded)?;
        self.migrate(MIGRATIONS).map(|()| epoch)
    }

    /// Takes the next epoch, unless the lease has changed since it was `seen`. Whatever its last holder was committing
    /// is then either in the store or gone for good. With the time as the `floor`, a store that was made anew still
    /// outranks the one before it.
    pub fn claim(
        &mut self,
        seen: &Lease,
        holder: &str,
        cluster: &str,
        floor: u64,
    ) -> Result<Option<u64>, Error> {
        let epoch = floor.max(seen.epoch + 1);
        let claim = "UPDATE lease SET epoch = ?1, holder = ?2, cluster = ?3, beat = beat + 1
            WHERE epoch = ?4 AND beat = ?5 RETURNING epoch";
        let values = values![epoch, holder, cluster, seen.epoch, seen.beat];
        let is_won = self.with_files_checked(|store| {
            store.sql().write_past_holder(|| {
                let is_won = store.reader.changes_a_row(claim, values)?;
                // A newer version may have migrated the store while this one stood by.
                unapplied(store.sql(), MIGRATIONS).map(|_| is_won)
            })
        })?;
        if !is_won {
            return Ok(None);
        }
        self.epoch = epoch;
        Ok(Some(epoch))
    }

    /// For the holder of `epoch`, on a connection other than the one that commits, so that neither waits for the other.
    pub fn beat(&self, epoch: u64) -> Result<(), Error> {
        self.sql().check_fsync()?;
        let beat = "UPDATE lease SET beat = beat + 1 WHERE epoch = ?1 RETURNING beat";
        if self.reader.changes_a_row(beat, values![epoch])? {
            Ok(())
        } else {
            Err(Error::Superseded)
        }
    }

    /// Like [`Self::beat`], but standbys see no sign of life.
    pub fn check_epoch(&self, epoch: u64) -> Result<(), Error> {
        self.sql().check_epoch(epoch)
    }

    /// For a connection that only beats or stands by: a slow disk must not look like a dead controller.
    /// So it waits for no sync, and its statements are quick. A server that leaves one unanswered is given up.
    pub fn use_for_lease(&self) -> Result<(), Error> {
        self.sql().use_for_lease()
    }

    /// Ends this epoch, and leaves the lease for `successor` to claim at once.
    pub fn hand_over(&self, successor: &str) -> Result<(), Error> {
        let statement =
            "UPDATE lease SET epoch = epoch + 1, holder = ?1 WHERE epoch = ?2 RETURNING epoch";
        let was_held = self
            .reader
            .changes_a_row(statement, values![successor, self.epoch])?;
        if was_held {
            Ok(())
        } else {
            Err(Error::Superseded)
        }
    }

    pub fn enlist(&self, standby: &str) -> Result<(), Error> {
        let statement = "INSERT INTO standbys SELECT ?1, beat FROM lease WHERE true
            ON CONFLICT (name) DO UPDATE SET beat = excluded.beat";
        self.reader
            .changes_a_row(statement, values![standby])
            .map(drop)
    }

    /// Shows that a standby is alive. False if it has been dismissed since it enlisted.
    pub fn report(&self, standby: &str, seen: &Lease) -> Result<bool, Error> {
        let statement = "UPDATE standbys SET beat = ?1 WHERE name = ?2 RETURNING beat";
        self.reader
            .changes_a_row(statement, values![seen.beat, standby])
    }

    /// Tells one standby to stop, or all.
    pub fn dismiss(&self, standby: Option<&str>) -> Result<(), Error> {
        self.reader
            .changes_a_row(
                "DELETE FROM standbys WHERE name = coalesce(?1, name)",
                values![standby],
            )
            .map(drop)
    }
}
