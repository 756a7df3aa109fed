//! The rows of triggers and crontabs.

use rusqlite::{Connection, params};
use slalom_scheduler::StandingOrders;

use crate::commit::{run, set};
use crate::row::{decode, encode};
use crate::{Error, Reader};

const LAST_TRIGGER_ID: &str = "last trigger id";

pub(crate) fn save(sql: &Connection, orders: &StandingOrders) -> rusqlite::Result<()> {
    for (id, trigger) in &orders.triggers {
        match trigger {
            Some(trigger) => run(sql, "INSERT OR REPLACE INTO triggers VALUES (?, ?)", params![id, encode(trigger)])?,
            None => run(sql, "DELETE FROM triggers WHERE id = ?", params![id])?,
        }
    }
    for (uid, table) in &orders.crontabs {
        match table {
            Some(table) => run(sql, "INSERT OR REPLACE INTO crontabs VALUES (?, ?)", params![uid, encode(table)])?,
            None => run(sql, "DELETE FROM crontabs WHERE uid = ?", params![uid])?,
        }
    }
    orders.last_trigger_id.iter().try_for_each(|id| set(sql, LAST_TRIGGER_ID, id))
}

pub(crate) fn load(reader: &Reader) -> Result<StandingOrders, Error> {
    let triggers = reader.rows("SELECT record, id FROM triggers", [], |row| Ok((row.get(1)?, Some(decode(row)?))))?;
    let crontabs = reader.rows("SELECT record, uid FROM crontabs", [], |row| Ok((row.get(1)?, Some(decode(row)?))))?;
    Ok(StandingOrders {
        triggers: triggers.into_iter().collect(),
        crontabs: crontabs.into_iter().collect(),
        last_trigger_id: reader.setting(LAST_TRIGGER_ID)?,
    })
}
