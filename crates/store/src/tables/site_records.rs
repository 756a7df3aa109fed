//! The table `site_records`: events, reservations' history and transactions.
//!
//! A row is *open* while it describes the present. A restart loads only those. All rows are read by
//! their period, a page at a time.

use std::ops::ControlFlow;

use slalom_model::{
    FactKind, SiteRecord, SiteRecordId, SiteRecordPage, SiteRecordQuery, SiteRecordRow,
    SiteRecordRows, Timestamp,
};

use super::columns::{decode, encode};
use super::jobs::{PAGE_BYTES, PAGE_ROWS};
use super::records::LAST_SITE_IDS;
use crate::sql::{Connection, values};
use crate::{Error, Reader};

/// The records of other origins count up from here, so that they keep the order in which they came.
const FIRST_FOREIGN_ID: i64 = -(1 << 62);

pub(crate) fn save(sql: &Connection, changed: &SiteRecordRows) -> Result<(), Error> {
    if changed.rows.is_empty() {
        return Ok(());
    }
    for (id, row) in &changed.rows {
        match row {
            Some(row) => put(sql, *id, &row.record, row.is_open)?,
            None => delete(sql, *id)?,
        }
    }
    LAST_SITE_IDS.save(sql, &changed.last_ids)
}

/// Adds records of another origin, such as a Slurm cluster. Nothing will change them, so none
/// should be left to last for ever.
pub(crate) fn add_foreign(sql: &Connection, records: &[SiteRecord]) -> Result<(), Error> {
    if records.is_empty() {
        return Ok(());
    }
    let mut first_id = FIRST_FOREIGN_ID;
    let last = "SELECT id FROM site_records WHERE id < 0 ORDER BY id DESC LIMIT 1";
    sql.each(last, &[], |row| {
        first_id = row.get::<i64>(0)? + 1;
        Ok(())
    })?;
    for (id, record) in (first_id..).zip(records) {
        put(sql, SiteRecordId(id), record, false)?;
    }
    Ok(())
}

fn put(
    sql: &Connection,
    id: SiteRecordId,
    record: &SiteRecord,
    is_open: bool,
) -> Result<(), Error> {
    sql.run(
        "INSERT INTO site_records VALUES (?1, ?2, ?3, ?4, ?5, ?6)
        ON CONFLICT (id) DO UPDATE SET started_at = ?3, ended_at = ?4, is_open = ?5, record = ?6",
        values![
            id.0,
            record.fact.kind() as i64,
            record.period.start.0,
            record.period.end.0,
            i64::from(is_open),
            encode(record)
        ],
    )
}

pub(crate) fn delete(sql: &Connection, id: SiteRecordId) -> Result<(), Error> {
    sql.run("DELETE FROM site_records WHERE id = ?1", values![id.0])
}

impl Reader {
    pub(crate) fn open_site_records(&self) -> Result<SiteRecordRows, Error> {
        let query = "SELECT record, id FROM site_records WHERE is_open = 1";
        let rows = self.rows(query, &[], |row| {
            let open = SiteRecordRow {
                record: decode(row)?,
                is_open: true,
            };
            Ok((SiteRecordId(row.get(1)?), Some(open)))
        })?;
        Ok(SiteRecordRows {
            rows: rows.into_iter().collect(),
            last_ids: LAST_SITE_IDS.load(self)?.unwrap_or_default(),
        })
    }

    /// The query's next page. [`SiteRecordQuery::pass`] moves it on.
    pub fn site_records(&self, query: &SiteRecordQuery) -> Result<SiteRecordPage, Error> {
        let mut kind_bits = 0_i64;
        for kind in &query.kinds {
            kind_bits |= 1 << *kind as i64;
        }
        let before_all = (Timestamp(i64::MIN), SiteRecordId(i64::MIN));
        let (last_start, last_id) = query.after.unwrap_or(before_all);
        // Both databases shift only by a 32-bit number, which `CAST(kind AS INT)` is.
        let select = format!(
            "SELECT record, id FROM site_records
            WHERE (started_at, id) > (?1, ?2) AND started_at <= ?3 AND ended_at >= ?4
                AND (CAST(?5 AS BIGINT) >> CAST(kind AS INT)) & 1 = 1
            ORDER BY started_at, id LIMIT {PAGE_ROWS}"
        );
        let mut page = Vec::new();
        let mut bytes = 0;
        self.connection.each_until(
            &select,
            values![
                last_start.0,
                last_id.0,
                query.until.0,
                query.from.0,
                kind_bits
            ],
            |row| {
                page.push((SiteRecordId(row.get(1)?), decode(row)?));
                bytes += row.get::<&[u8]>(0)?.len();
                if bytes >= PAGE_BYTES {
                    return Ok(ControlFlow::Break(()));
                }
                Ok(ControlFlow::Continue(()))
            },
        )?;
        Ok(page)
    }

    /// The earliest record of its kind.
    pub fn first_site_record(&self, kind: FactKind) -> Result<Option<SiteRecord>, Error> {
        let query =
            "SELECT record FROM site_records WHERE kind = ?1 ORDER BY started_at, id LIMIT 1";
        self.row(query, values![kind as i64], decode)
    }

    /// At most `limit` of the closed records of that kind that ended before the time.
    pub(crate) fn site_records_ended_before(
        &self,
        kind: FactKind,
        before: Timestamp,
        limit: usize,
    ) -> Result<Vec<SiteRecordId>, Error> {
        let query = format!(
            "SELECT id FROM site_records
            WHERE started_at < ?1 AND ended_at < ?1 AND kind = ?2 AND is_open = 0 LIMIT {limit}"
        );
        self.rows(&query, values![before.0, kind as i64], |row| {
            row.get(0).map(SiteRecordId)
        })
    }
}
