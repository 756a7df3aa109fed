//! The rows of triggers and crontabs.

use crate::sql::Connection;
use crate::tables::records::{CRONTABS, TRIGGERS, set};
use crate::{Error, Reader};
use slalom_model::TriggersAndCrontabs;

const LAST_TRIGGER_ID: &str = "last trigger id";

pub(crate) fn save(sql: &Connection, orders: &TriggersAndCrontabs) -> Result<(), Error> {
    orders
        .triggers
        .iter()
        .try_for_each(|(id, trigger)| TRIGGERS.save(sql, id, trigger.as_ref()))?;
    orders
        .crontabs
        .iter()
        .try_for_each(|(uid, table)| CRONTABS.save(sql, uid, table.as_ref()))?;
    orders
        .last_trigger_id
        .iter()
        .try_for_each(|id| set(sql, LAST_TRIGGER_ID, id))
}

pub(crate) fn load(reader: &Reader) -> Result<TriggersAndCrontabs, Error> {
    Ok(TriggersAndCrontabs {
        triggers: TRIGGERS.load(reader)?.into_iter().collect(),
        crontabs: CRONTABS.load(reader)?.into_iter().collect(),
        last_trigger_id: reader.setting(LAST_TRIGGER_ID)?,
    })
}
