//! Keeps the site's records: nodes' outages, the cluster's size, reservations and transactions.
//!
//! At the end of a batch, what it has touched is compared with the *open* records, which describe
//! the present. Where they differ, the open record ends and another begins. Those rows go into the
//! batch's own commit, so a change and its record are stored together or not at all, and no other
//! code needs to know of records. Only sacctmgr's edits are told of as they are made, since their
//! results do not show who made them.
//!
//! | file | its job |
//! |---|---|
//! | `journal.rs` | gives ids, and collects the rows to store. Start here. |
//! | `outages.rs` | when each node is out of service |
//! | `size.rs` | what the cluster has |
//! | `reservations.rs` | what each reservation holds, and for whom |
//! | `transactions.rs` | puts sacctmgr's edits into the words of the audit trail |

mod journal;
mod outages;
mod reservations;
mod size;
mod transactions;

use slalom_model::accounting::{Amendment, Directory, Edit, Subject};
use slalom_model::{Fact, Job, SiteRecordRows, Timestamp, Transaction};

use self::journal::{Journal, OpenRecord};
use self::outages::Outages;
use self::reservations::ReservationRecords;
use self::size::SizeRecord;
use crate::cluster::ClusterView;
use crate::{Caller, Scheduler};

#[derive(Default)]
pub(crate) struct SiteRecords {
    journal: Journal,
    outages: Outages,
    size: SizeRecord,
    reservations: ReservationRecords,
    /// Nodes, partitions, licenses or reservations may have been added, changed or removed.
    is_layout_new: bool,
    /// A reservation's record names those whom it is for.
    are_associations_new: bool,
}

impl SiteRecords {
    pub fn restore(saved: SiteRecordRows) -> Self {
        let mut records = Self {
            journal: Journal::after(saved.last_ids),
            ..Self::default()
        };
        for (id, row) in saved.rows {
            let Some(row) = row else {
                continue;
            };
            let period = row.record.period;
            match row.record.fact {
                Fact::ClusterSize(fact) => records.size.restore(OpenRecord { id, period, fact }),
                Fact::Outage(fact) => records.outages.restore(OpenRecord { id, period, fact }),
                Fact::Reservation(fact) => {
                    records
                        .reservations
                        .restore(OpenRecord { id, period, fact });
                }
                Fact::Transaction(_) => {}
            }
        }
        records
    }

    /// For whenever the scheduler's indexes are built anew.
    pub fn note_new_layout(&mut self) {
        self.is_layout_new = true;
    }

    /// For edits that have turned the `old` directory into the `new`.
    pub fn note_edits(
        &mut self,
        caller: &Caller,
        edits: &[Edit],
        old: &Directory,
        new: &Directory,
        now: Timestamp,
    ) {
        if edits
            .iter()
            .any(|edit| matches!(edit.subject, Subject::Resource(_)))
        {
            self.note_new_layout();
        }
        self.are_associations_new = true;
        for transaction in transactions::of_edits(edits, old, new) {
            self.note_transaction(caller, transaction, now);
        }
    }

    pub fn note_amendments(
        &mut self,
        caller: &Caller,
        job: &Job,
        amendments: &[Amendment],
        now: Timestamp,
    ) {
        self.note_transaction(caller, transactions::of_amendments(job, amendments), now);
    }

    /// Adds a line to the audit trail, with the caller as its actor.
    fn note_transaction(&mut self, caller: &Caller, transaction: Transaction, now: Timestamp) {
        let actor = match &caller.rights {
            Some(rights) => rights.user.clone(),
            None if caller.uid == 0 => "root".to_owned(),
            None => String::new(),
        };
        let signed = Transaction {
            actor,
            actor_uid: Some(caller.uid),
            ..transaction
        };
        self.journal.add_moment(Fact::Transaction(signed), now);
    }

    /// The rows for this batch's commit.
    pub fn take_unsaved(&mut self) -> SiteRecordRows {
        self.journal.take_unsaved()
    }

    fn update(&mut self, cluster: &ClusterView) {
        let is_layout_new = std::mem::take(&mut self.is_layout_new);
        let journal = &mut self.journal;
        self.size.update(cluster, is_layout_new, journal);
        self.outages.update(cluster, is_layout_new, journal);
        if std::mem::take(&mut self.are_associations_new) || is_layout_new {
            self.reservations.update(cluster, journal);
        }
    }
}

impl Scheduler {
    /// At the end of every batch, while the nodes that it has touched are still known.
    pub(crate) fn update_site_records(&mut self) {
        let mut records = std::mem::take(&mut self.site_records);
        records.update(&self.cluster());
        self.site_records = records;
    }
}
