//! Events, reservations and transactions, and the jobs that JobCompType has yet to log.

use slalom_model::*;
use slalom_store::{Backup, Commit, Expired, Reader, Store};

use crate::support::*;

fn outage(node: &str, start: i64, end: i64) -> SiteRecord {
    SiteRecord {
        period: Period {
            start: Timestamp(start),
            end: Timestamp(end),
        },
        fact: Fact::Outage(Outage {
            node: node.to_owned(),
            ..Outage::default()
        }),
    }
}

fn nodes_out(reader: &Reader, from: i64, until: i64) -> Vec<String> {
    let mut query = SiteRecordQuery::new(&[FactKind::Outage], Timestamp(from), Timestamp(until));
    let mut nodes = Vec::new();
    loop {
        let page = reader.site_records(&query).unwrap();
        if page.is_empty() {
            return nodes;
        }
        query.pass(&page);
        for (_, record) in page {
            let Fact::Outage(outage) = record.fact else {
                panic!("only outages were asked for");
            };
            nodes.push(outage.node);
        }
    }
}

/// One that ended at 20, one that is open, and a transaction.
fn commit_own_records(store: &mut Store) {
    let transaction = SiteRecord {
        fact: Fact::Transaction(Transaction::default()),
        ..outage("", 15, 15)
    };
    let mut changes = Changes::default();
    let records = [
        outage("ended", 10, 20),
        outage("open", 12, i64::MAX),
        transaction,
    ];
    for (id, record) in (1..).zip(records) {
        let is_open = record.period.end == Timestamp::NEVER;
        let row = SiteRecordRow { record, is_open };
        changes
            .site_records
            .rows
            .insert(SiteRecordId(id), Some(row));
        changes.site_records.last_ids.record = SiteRecordId(id);
    }
    commit(store, changes);
}

pub fn records_are_found_by_period_in_the_order_in_which_they_came(target: &TestStore) {
    let mut store = target.lead();
    commit_own_records(&mut store);
    // More than two pages of one moment, in two commits.
    let names: Vec<String> = (0..600).map(|number| format!("s{number}")).collect();
    for half in names.chunks(300) {
        let foreign = Commit {
            foreign_site_records: half.iter().map(|name| outage(name, 1, 5)).collect(),
            ..Commit::default()
        };
        store.commit(&foreign).unwrap();
    }
    assert_eq!(nodes_out(&store.reader, 0, 9), names);
    assert_eq!(nodes_out(&store.reader, 6, 100), ["ended", "open"]);
    assert_eq!(nodes_out(&store.reader, 21, 100), ["open"]);

    let elsewhere = TestStore::in_folder();
    let backup = Backup::of(&target.location).unwrap();
    restore(backup.open().unwrap(), &elsewhere, false).unwrap();
    for store in [store, elsewhere.open().unwrap()] {
        assert_eq!(nodes_out(&store.reader, 0, 100).len(), 602);
        let saved = store.load(Timestamp(0), Digest::default()).unwrap();
        let open = saved.site_records;
        assert_eq!(Vec::from_iter(open.rows.into_keys()), [SiteRecordId(2)]);
        assert_eq!(open.last_ids.record, SiteRecordId(3));
    }
}

pub fn a_purge_takes_only_ended_records_of_its_kind(target: &TestStore) {
    let mut store = target.lead();
    commit_own_records(&mut store);
    for (before, rows_left) in [(20, 3), (1000, 2)] {
        let reader = &store.reader;
        let expired = reader.expired_site_records(FactKind::Outage, Timestamp(before), 10);
        let purge = Commit {
            expired: expired.unwrap(),
            ..Commit::default()
        };
        store.commit(&purge).unwrap();
        assert_eq!(
            target.number("SELECT count(*) FROM site_records"),
            rows_left
        );
    }
    assert_eq!(nodes_out(&store.reader, 0, 100), ["open"]);
}

pub fn an_ended_job_waits_to_be_logged_once(target: &TestStore) {
    let mut store = target.lead();
    commit_finished(&mut store, vec![job(1, 0, Some(50))]);
    let mut ends = Commit {
        logs_completions: true,
        ..Commit::default()
    };
    ends.changes.finished = vec![job(2, 0, Some(200)), job(3, 0, Some(100))];
    store.commit(&ends).unwrap();
    let unlogged = store.reader.unlogged_completions().unwrap();
    assert_eq!(Vec::from_iter(unlogged.iter().map(|job| job.id.0)), [3, 2]);

    let logged = Commit {
        expired: Expired::of_logged_completions(&unlogged),
        ..Commit::default()
    };
    store.commit(&logged).unwrap();
    // Their rows of history are written again.
    store.commit(&ends).unwrap();
    assert!(store.reader.unlogged_completions().unwrap().is_empty());
}
