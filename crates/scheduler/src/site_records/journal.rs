//! Begins, changes and ends records, and collects their rows for the batch's commit.

use slalom_model::{
    ClusterSize, Fact, LastSiteIds, Outage, Period, ReservationTerms, SiteRecord, SiteRecordId,
    SiteRecordRow, SiteRecordRows, Timestamp,
};

/// A record that describes the present.
pub(super) struct OpenRecord<F> {
    pub id: SiteRecordId,
    pub period: Period,
    pub fact: F,
}

/// What an [`OpenRecord`] can hold.
pub(super) trait LastingFact {
    fn to_fact(&self) -> Fact;
}

impl LastingFact for ClusterSize {
    fn to_fact(&self) -> Fact {
        Fact::ClusterSize(self.clone())
    }
}

impl LastingFact for Outage {
    fn to_fact(&self) -> Fact {
        Fact::Outage(self.clone())
    }
}

impl LastingFact for ReservationTerms {
    fn to_fact(&self) -> Fact {
        Fact::Reservation(self.clone())
    }
}

#[derive(Default)]
pub(super) struct Journal {
    unsaved: SiteRecordRows,
}

impl Journal {
    pub fn after(last_ids: LastSiteIds) -> Self {
        let mut journal = Self::default();
        journal.unsaved.last_ids = last_ids;
        journal
    }

    pub fn next_reservation_id(&mut self) -> u32 {
        let last = &mut self.unsaved.last_ids.reservation;
        *last = last.wrapping_add(1);
        *last
    }

    fn next_record_id(&mut self) -> SiteRecordId {
        let last = &mut self.unsaved.last_ids.record;
        last.0 += 1;
        *last
    }

    /// Records something that takes no time.
    pub fn add_moment(&mut self, fact: Fact, now: Timestamp) {
        let id = self.next_record_id();
        let period = Period {
            start: now,
            end: now,
        };
        self.put(id, SiteRecord { period, fact }, false);
    }

    pub fn begin<F: LastingFact>(&mut self, period: Period, fact: F) -> OpenRecord<F> {
        let id = self.next_record_id();
        let open = OpenRecord { id, period, fact };
        self.save(&open);
        open
    }

    /// Begins a record whose end is not known.
    pub fn begin_at<F: LastingFact>(&mut self, start: Timestamp, fact: F) -> OpenRecord<F> {
        let end = Timestamp::NEVER;
        self.begin(Period { start, end }, fact)
    }

    /// For a record that has been changed in place.
    pub fn save(&mut self, open: &OpenRecord<impl LastingFact>) {
        let record = SiteRecord {
            period: open.period,
            fact: open.fact.to_fact(),
        };
        self.put(open.id, record, true);
    }

    /// Ends the record now, unless it was to end sooner. It gives the end, which is never before
    /// the start, whatever the clock has done.
    pub fn end(&mut self, open: OpenRecord<impl LastingFact>, now: Timestamp) -> Timestamp {
        let start = open.period.start;
        let end = open.period.end.min(now).max(start);
        let record = SiteRecord {
            period: Period { start, end },
            fact: open.fact.to_fact(),
        };
        self.put(open.id, record, false);
        end
    }

    /// Leaves no trace of a record whose period never began.
    pub fn withdraw<F>(&mut self, open: OpenRecord<F>) {
        self.unsaved.rows.insert(open.id, None);
    }

    fn put(&mut self, id: SiteRecordId, record: SiteRecord, is_open: bool) {
        let row = SiteRecordRow { record, is_open };
        self.unsaved.rows.insert(id, Some(row));
    }

    pub fn take_unsaved(&mut self) -> SiteRecordRows {
        SiteRecordRows {
            rows: std::mem::take(&mut self.unsaved.rows),
            last_ids: self.unsaved.last_ids,
        }
    }
}
