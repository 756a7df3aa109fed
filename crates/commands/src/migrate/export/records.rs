//! Saves slurmdbd's other tables: what a dump leaves out of accounts and licenses, removed
//! associations, events, transactions and past reservations.

use slalom_console::Failure;

use super::Export;
use crate::migrate::folder::{
    ACCOUNT_DETAILS, ASSOCIATIONS, EVENTS, LICENSES, PAST_RESERVATIONS, TRANSACTIONS,
};
use crate::migrate::progress::Progress;

/// sacctmgr lists only today's records unless it is given a start.
const SINCE_EVER: &str = "Start=1970-01-02";

/// A table's name, what follows `sacctmgr show`, and its fields.
#[rustfmt::skip]
const TABLES: &[(&str, &[&str], &[&str])] = &[
    (ACCOUNT_DETAILS, &["account"],
        &["Account", "Description", "Organization", "Flags"]),
    (LICENSES, &["resource", "WithClusters"],
        &["Name", "Server", "ServerType", "Description", "Count", "Cluster", "Allowed", "Flags"]),
    (ASSOCIATIONS, &["association", "WithDeleted", "WOPLimits"],
        &["Cluster", "ID", "Account", "User", "Partition", "ParentName", "Comment"]),
    (EVENTS, &["event", SINCE_EVER],
        &["Cluster", "NodeName", "ClusterNodes", "Start", "End", "State", "StateRaw", "Reason",
            "User", "TRES"]),
    (TRANSACTIONS, &["transaction"],
        &["TimeStamp", "Action", "Actor", "Where", "Info"]),
    (PAST_RESERVATIONS, &["reservation", SINCE_EVER],
        &["Cluster", "ID", "Name", "Start", "End", "Nodenames", "TRES", "Flags", "Associations"]),
];

/// The fields that not every version has, each with its table and the year of the first that does.
const LATER_FIELDS: &[(&str, &str, u32)] = &[
    (ASSOCIATIONS, "Comment", 23),
    (ACCOUNT_DETAILS, "Flags", 24),
];

impl Export {
    pub(super) fn save_records(&mut self) -> Result<(), Failure> {
        let mut progress = Progress::begin("Saving events and other records");
        for (table, words, fields) in TABLES {
            let mut fields = fields.to_vec();
            for (of_table, later, year) in LATER_FIELDS {
                if of_table == table && self.slurm.year() < *year {
                    fields.retain(|field| field != later);
                }
            }
            let mut rows = Vec::new();
            if self.slurm.has_database() {
                rows = self.slurm.sacctmgr(&fields, words)?;
            }
            progress.set(progress.count() + rows.len() as u64);
            self.folder.write_all(table, &fields, rows)?;
        }
        Ok(())
    }
}
