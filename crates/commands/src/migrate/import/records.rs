//! Reads the events, transactions and past reservations, and where removed accounts were.

use std::collections::{BTreeMap, HashMap};

use slalom_console::Failure;
use slalom_model::accounting::{Amounts, AssociationKey, MEMORY};
use slalom_model::{
    ClusterSize, Fact, Megabytes, NamedAssociation, Outage, Period, ReservationTerms, SiteRecord,
    Transaction,
};
use slalom_protocol::PastRecords;

use super::Import;
use super::cluster::user_with_id;
use super::ended_job::required_time;
use super::upload::Upload;
use crate::migrate::folder::{ASSOCIATIONS, EVENTS, PAST_RESERVATIONS, Row, TRANSACTIONS};

const PAGE_RECORDS: usize = 256;

/// Every association that the cluster has had, by Slurm's id.
type Associations = HashMap<u32, AssociationKey>;

impl Import {
    /// It gives the parent of each account that the cluster has had.
    pub(super) fn send_records(
        &self,
        upload: &mut Upload,
    ) -> Result<BTreeMap<String, String>, Failure> {
        let mut associations = Associations::new();
        let mut parents = BTreeMap::new();
        for row in self.folder.read_all(ASSOCIATIONS)? {
            if !self.is_of_cluster(&row) {
                continue;
            }
            let [account, user, partition] =
                ["Account", "User", "Partition"].map(|column| row.text(column));
            if let (Some(parent), true) = (row.given("ParentName"), user.is_empty()) {
                parents.insert(account.to_string(), parent);
            }
            associations.insert(
                row.parse("ID")?,
                AssociationKey::of_user(&account, &user, &partition),
            );
        }
        self.send_table(EVENTS, upload, event)?;
        self.send_table(TRANSACTIONS, upload, |row| transaction(row, &associations))?;
        self.send_table(PAST_RESERVATIONS, upload, |row| {
            reservation(row, &associations)
        })?;
        Ok(parents)
    }

    /// One slurmdbd may serve several clusters. Its transactions name none.
    pub(super) fn is_of_cluster(&self, row: &Row) -> bool {
        row.given("Cluster")
            .is_none_or(|name| name == self.export.cluster)
    }

    fn send_table(
        &self,
        table: &str,
        upload: &mut Upload,
        fact_of: impl Fn(&Row) -> Result<Fact, Failure>,
    ) -> Result<(), Failure> {
        let mut table = self.folder.read(table)?;
        let mut page = Vec::new();
        while let Some(row) = table.next_row()? {
            let fact = fact_of(&row)?;
            let period = self.period(&row, &fact)?;
            if self.is_of_cluster(&row) && period.start <= period.end {
                page.push(SiteRecord { period, fact });
            }
            if page.len() == PAGE_RECORDS {
                upload.send_past(&PastRecords::Site(std::mem::take(&mut page)))?;
            }
        }
        upload.send_past(&PastRecords::Site(page))
    }

    /// What lasted beyond the export ends with it, since this cluster keeps its own record from the
    /// import on. A reservation that had not begun so ends before its start.
    fn period(&self, row: &Row, fact: &Fact) -> Result<Period, Failure> {
        if let Fact::Transaction(_) = fact {
            let at = required_time(row, "TimeStamp")?;
            return Ok(Period { start: at, end: at });
        }
        let exported_at = self.export.made_at;
        Ok(Period {
            start: required_time(row, "Start")?,
            end: row
                .time("End")?
                .map_or(exported_at, |end| end.min(exported_at)),
        })
    }
}

fn event(row: &Row) -> Result<Fact, Failure> {
    let resources = amounts(row)?;
    let Some(node) = row.given("NodeName") else {
        let nodes = row.text("ClusterNodes").into_owned();
        return Ok(Fact::ClusterSize(ClusterSize { nodes, resources }));
    };
    let state = row.text("State").into_owned();
    let state_number: u32 = row.parse("StateRaw")?;
    let by = row.given("User").map(|user| user_with_id(&user));
    Ok(Fact::Outage(Outage {
        node,
        // A `~` marks a node that is powered down.
        is_planned: state_number & Outage::BASE_BITS == Outage::FUTURE || state.ends_with('~'),
        state,
        state_number,
        reason: row.text("Reason").into_owned(),
        uid: by.as_ref().map(|by| by.uid),
        user: by.map(|by| by.user).unwrap_or_default(),
        resources,
    }))
}

fn transaction(row: &Row, associations: &Associations) -> Result<Fact, Failure> {
    let target = row.text("Where").into_owned();
    // As in `(id_assoc=4 || id_assoc=7)`.
    let after_keys = target.split("id_assoc=").skip(1);
    let ids =
        after_keys.filter_map(|rest| rest.split(|letter: char| !letter.is_ascii_digit()).next());
    Ok(Fact::Transaction(Transaction {
        action: row.text("Action").into_owned(),
        actor: row.text("Actor").into_owned(),
        info: row.text("Info").into_owned(),
        associations: named(ids, associations),
        target,
        ..Transaction::default()
    }))
}

fn reservation(row: &Row, associations: &Associations) -> Result<Fact, Failure> {
    Ok(Fact::Reservation(ReservationTerms {
        id: row.parse("ID")?,
        name: row.text("Name").into_owned(),
        nodes: row.text("Nodenames").into_owned(),
        resources: amounts(row)?,
        flags: row
            .text("Flags")
            .split_terminator(',')
            .map(String::from)
            .collect(),
        associations: named(row.text("Associations").split(','), associations),
    }))
}

fn named<'a>(ids: impl Iterator<Item = &'a str>, all: &Associations) -> Vec<NamedAssociation> {
    let mut found = Vec::new();
    for id in ids.filter_map(|id| id.parse().ok()) {
        found.extend(all.get(&id).map(|key| NamedAssociation {
            id,
            key: key.clone(),
        }));
    }
    found
}

/// From `cpu=32,mem=62.50G`. What there is none of, or is not counted in whole units, is left out.
fn amounts(row: &Row) -> Result<Amounts, Failure> {
    let mut amounts = Amounts::default();
    for item in row.text("TRES").split_terminator(',') {
        let (resource, count) = item
            .split_once('=')
            .ok_or_else(|| row.invalid_cell("TRES"))?;
        let count = match resource {
            MEMORY => count.parse().map_or(0, |Megabytes(count)| count),
            _ => count.parse().unwrap_or(0),
        };
        if count > 0 {
            amounts.add(resource, count);
        }
    }
    Ok(amounts)
}
