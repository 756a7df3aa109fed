//! Which controller leads, and which stand by.
//!
//! The *lease* is one row. It holds the *epoch*, which every new leader raises and every commit
//! checks, and the *beat*, a counter that the leader keeps raising to show that it is alive. A
//! standby that has seen the same beat for long enough, by its own clock, takes the next epoch. The
//! row has no time in it, so no two clocks need agree.

use crate::migration::{MIGRATIONS, known_format};
use crate::sql::{Value, values};
use crate::{Error, Reader, Store};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub epoch: u64,
    /// The leader's host, or empty.
    pub holder: String,
    pub beat: u64,
    /// The cluster whose store this is, or empty.
    pub cluster: String,
}

impl Reader {
    pub fn lease(&self) -> Result<Lease, Error> {
        let query = "SELECT epoch, holder, beat, cluster FROM lease";
        let lease = self.row(query, &[], |row| {
            Ok(Lease {
                epoch: row.get(0)?,
                holder: row.get(1)?,
                beat: row.get(2)?,
                cluster: row.get(3)?,
            })
        })?;
        lease.ok_or_else(|| Error::Damaged("it has no lease".into()))
    }

    /// The standbys that have seen one of the last `beats`.
    pub fn standbys(&self, beats: u32) -> Result<Vec<String>, Error> {
        let query =
            "SELECT name FROM standbys, lease WHERE lease.beat - standbys.beat <= ?1 ORDER BY name";
        self.rows(query, values![beats], |row| row.get(0))
    }
}

impl Store {
    /// Claims the lease whoever holds it, and migrates the store. See [`Self::claim`] for `floor`.
    pub fn take_epoch(&mut self, floor: u64) -> Result<u64, Error> {
        let lease = self.reader.lease()?;
        let Some(epoch) = self.claim(&lease, "", "", floor)? else {
            return Err(Error::Superseded);
        };
        self.migrate(MIGRATIONS)?;
        Ok(epoch)
    }

    /// Takes the next epoch, or gives `None` if the lease has changed since it was `seen`.
    ///
    /// Whatever the last leader was committing is then either in the store or gone for good. The
    /// epoch is at least `floor`. Controllers pass the time, so that a store that was made anew
    /// still has a higher epoch than the one that it replaces.
    pub fn claim(
        &mut self,
        seen: &Lease,
        holder: &str,
        cluster: &str,
        floor: u64,
    ) -> Result<Option<u64>, Error> {
        let epoch = floor.max(seen.epoch + 1);
        let statement = "UPDATE lease SET epoch = ?1, holder = ?2, cluster = ?3, beat = beat + 1
            WHERE epoch = ?4 AND beat = ?5 RETURNING epoch";
        let values = values![epoch, holder, cluster, seen.epoch, seen.beat];
        let is_claimed = self.with_files_checked(|store| {
            store.sql().write_past_frozen_leader(|| {
                let is_claimed = store.run_now(statement, values)?;
                // A newer version may have migrated the store while this one stood by.
                known_format(store.sql(), MIGRATIONS)?;
                Ok(is_claimed)
            })
        })?;
        if !is_claimed {
            return Ok(None);
        }
        self.epoch = epoch;
        Ok(Some(epoch))
    }

    /// Shows the standbys that the holder of `epoch` is alive.
    ///
    /// Call it on a connection other than the one that commits, so that neither waits for the
    /// other.
    pub fn beat(&self, epoch: u64) -> Result<(), Error> {
        self.sql().check_fsync()?;
        let statement = "UPDATE lease SET beat = beat + 1 WHERE epoch = ?1 RETURNING beat";
        if !self.run_now(statement, values![epoch])? {
            return Err(Error::Superseded);
        }
        Ok(())
    }

    /// Fails like [`Self::beat`] if the epoch has moved, but gives the standbys no sign of life.
    pub fn check_epoch(&self, epoch: u64) -> Result<(), Error> {
        self.sql().check_epoch(epoch)
    }

    /// Prepares a connection that only beats or stands by.
    ///
    /// A slow disk must not look like a dead controller, so the connection waits for no sync. Its
    /// statements are then quick, and a server that leaves one unanswered is given up.
    pub fn use_for_lease(&self) -> Result<(), Error> {
        self.sql().use_for_lease()
    }

    /// Ends this epoch, and leaves the lease for `successor` to claim at once.
    pub fn hand_over(&self, successor: &str) -> Result<(), Error> {
        let statement =
            "UPDATE lease SET epoch = epoch + 1, holder = ?1 WHERE epoch = ?2 RETURNING epoch";
        if !self.run_now(statement, values![successor, self.epoch])? {
            return Err(Error::Superseded);
        }
        Ok(())
    }

    pub fn register_standby(&self, name: &str) -> Result<(), Error> {
        let statement = "INSERT INTO standbys SELECT ?1, beat FROM lease WHERE true
            ON CONFLICT (name) DO UPDATE SET beat = excluded.beat";
        self.run_now(statement, values![name])?;
        Ok(())
    }

    /// Shows that a standby is alive. False if it has been dismissed since it registered.
    pub fn report_standby_alive(&self, name: &str, seen: &Lease) -> Result<bool, Error> {
        let statement = "UPDATE standbys SET beat = ?1 WHERE name = ?2 RETURNING beat";
        self.run_now(statement, values![seen.beat, name])
    }

    /// Tells one standby to stop, or with `None` all of them.
    pub fn dismiss_standbys(&self, name: Option<&str>) -> Result<(), Error> {
        let statement = "DELETE FROM standbys WHERE name = coalesce(?1, name)";
        self.run_now(statement, values![name])?;
        Ok(())
    }

    /// Runs a statement without queueing it, and says whether it returned a row.
    fn run_now(&self, statement: &str, values: &[Value]) -> Result<bool, Error> {
        self.reader.has_row(statement, values)
    }
}
