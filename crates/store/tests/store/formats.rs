//! Migrations, backups and restores.

use std::fs::File;

use rusqlite::types::ValueRef;
use slalom_model::*;
use slalom_store::{Backup, Error, MIGRATIONS, Migration};

use crate::support::*;

pub fn an_older_format_is_migrated_whole_or_not_at_all_and_a_newer_is_refused(target: &TestStore) {
    let (mut store, mut standby) = (target.lead(), target.open().unwrap());
    store.commit(&queue([1])).unwrap();
    let next = Migration::of_sql(
        "CREATE TABLE later (id INTEGER PRIMARY KEY, record BLOB); DELETE FROM jobs",
    );
    assert!(
        store
            .migrate(&[MIGRATIONS, &[next, Migration::of_sql("nonsense")]].concat())
            .is_err()
    );
    assert!(matches!(
        standby.migrate(&[MIGRATIONS, &[next]].concat()),
        Err(Error::Superseded)
    ));
    assert_eq!(ids(&target.open().unwrap()), [1]);

    store.migrate(&[MIGRATIONS, &[next]].concat()).unwrap();
    let lease = store.reader.lease().unwrap();
    assert!(matches!(target.open(), Err(Error::Newer { found, known }) if found == known + 1));
    assert!(matches!(standby.take_epoch(0), Err(Error::Newer { .. })));
    assert_eq!(
        (ids(&store), store.reader.lease().unwrap()),
        (vec![], lease)
    );
}

pub fn a_backup_goes_to_sqlite_and_back(target: &TestStore) {
    let (mut store, elsewhere) = (target.lead(), TestStore::in_folder());
    let mut first = queue(1..=3000);
    first.changes.finished = vec![job(3001, 0, Some(100))];
    (first.contents, first.credentials) = (
        vec![(Digest::default(), vec![0; 9])],
        vec![("key".into(), "secret".into())],
    );
    store.commit(&first).unwrap();
    let (before, epoch) = (ids(&store), store.reader.lease().unwrap().epoch);
    restore(
        Backup::of(&target.location).unwrap().open().unwrap(),
        &elsewhere,
        false,
    )
    .unwrap();
    store.commit(&queue([4000])).unwrap();
    drop(store);

    let backup = Backup::of(&elsewhere.location).unwrap();
    if target.location.is_shared() {
        assert!(matches!(
            restore(backup.open().unwrap(), target, false),
            Err(Error::NotEmpty)
        ));
    }
    restore(backup.open().unwrap(), target, true).unwrap();
    let mut store = target.open().unwrap();
    assert_eq!(
        (ids(&store), store.credentials().unwrap()),
        (before, first.credentials)
    );
    assert_eq!(store.reader.content(Digest::default()).unwrap(), [0; 9]);
    assert!(store.take_epoch(0).unwrap() > epoch);
}

const FORMAT_1: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../tests/stores/format-1.db"
);
/// More than fit in one page of the migration.
const MORE_TASKS: u32 = 600;

/// Every row of the released fixture, as INSERT statements.
fn rows_of_format_1(blob: fn(String) -> String) -> String {
    let uri = format!("file:{FORMAT_1}?immutable=1");
    let fixture = rusqlite::Connection::open(uri).unwrap();
    let mut script = String::new();
    for table in [
        "records",
        "jobs",
        "job_history",
        "steps",
        "step_history",
        "contents",
    ] {
        let mut query = fixture.prepare(&format!("SELECT * FROM {table}")).unwrap();
        let columns = query.column_count();
        let mut rows = query.query([]).unwrap();
        while let Some(row) = rows.next().unwrap() {
            let literal = |column| match row.get_ref_unwrap(column) {
                ValueRef::Integer(number) => number.to_string(),
                ValueRef::Text(text) => format!("'{}'", String::from_utf8_lossy(text)),
                ValueRef::Blob(bytes) => blob(hex(bytes)),
                _ => "NULL".into(),
            };
            let values = Vec::from_iter((0..columns).map(literal)).join(", ");
            script += &format!("INSERT INTO {table} VALUES ({values});\n");
        }
    }
    script
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Writes the released fixture and one long array, as format 1 has them.
fn write_format_1(target: &TestStore) -> Vec<Shared<Job>> {
    let is_postgres = target.location.is_shared();
    let blob: fn(String) -> String = if is_postgres {
        |hex| format!("'\\x{hex}'")
    } else {
        |hex| format!("x'{hex}'")
    };
    let mut script = include_str!("../../migrations/001_first.sql").to_owned();
    if is_postgres {
        script = script
            .replace("INTEGER", "BIGINT")
            .replace("BLOB", "BYTEA")
            .replace(" WITHOUT ROWID", "");
        script += "CREATE TABLE format (version BIGINT NOT NULL); INSERT INTO format VALUES (1);";
    } else {
        script += "PRAGMA user_version = 1;";
    }
    script += &rows_of_format_1(blob);
    let mut tasks = Vec::new();
    for number in 0..MORE_TASKS {
        let id = 1000 + number;
        let mut task = task(id, 1000, ArrayTasks::One(number));
        task.edit().admitted.edit().account = Some("Geology".into());
        task.edit().request.edit().submit_line = "x".repeat(2000).into();
        let key = i64::from(id) << 31;
        let record = blob(hex(&minicbor::to_vec(&task).unwrap()));
        script += &format!(
            "INSERT INTO job_history VALUES ({key}, 1000, {number}, 0, 90000, 100000, {record});\n"
        );
        tasks.push(task);
    }
    let script = format!("BEGIN; {script} COMMIT;");
    target.tamper(&script, &script);
    tasks
}

/// The fixture's jobs, decoded straight from its rows.
fn jobs_of_format_1(table: &str) -> Vec<Shared<Job>> {
    let uri = format!("file:{FORMAT_1}?immutable=1");
    let fixture = rusqlite::Connection::open(uri).unwrap();
    let query = format!("SELECT record FROM {table} ORDER BY rowid");
    let mut query = fixture.prepare(&query).unwrap();
    let records = query.query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap();
    records
        .map(|record| minicbor::decode(&record.unwrap()).unwrap())
        .collect()
}

fn assert_is_migrated(target: &TestStore, tasks: &[Shared<Job>]) {
    let store = target.lead();
    let finished = [&jobs_of_format_1("job_history"), tasks].concat();
    assert!(history(&store.reader, HistoryFilter::default()) == finished);
    let saved = store.load(Timestamp(i64::MAX), Digest::default()).unwrap();
    assert_eq!(saved.jobs, jobs_of_format_1("jobs"));

    let find = |jobs| {
        history(
            &store.reader,
            HistoryFilter {
                jobs,
                ..HistoryFilter::default()
            },
        )
    };
    let by_account = JobFilter {
        accounts: vec!["geology".into()],
        ..JobFilter::default()
    };
    assert!(find(by_account) == tasks);
    let by_partition = JobFilter {
        partitions: finished[0].partitions().to_vec(),
        ..JobFilter::default()
    };
    assert_eq!(find(by_partition), jobs_of_format_1("job_history"));

    // The fixture's finished array, its waiting one, and the long one.
    assert_eq!(target.number("SELECT count(*) FROM requests"), 3);
    assert!(target.number("SELECT max(length(record)) FROM job_history") < 2000);
}

pub fn format_1_is_migrated_in_place_and_by_a_restore(target: &TestStore) {
    let tasks = write_format_1(target);
    let backup = Backup::of(&target.location).unwrap().open().unwrap();
    assert_is_migrated(target, &tasks);

    let elsewhere = TestStore::in_folder();
    restore(backup, &elsewhere, false).unwrap();
    assert_is_migrated(&elsewhere, &tasks);
    let migrated = Backup::of(&elsewhere.location).unwrap().open().unwrap();
    restore(migrated, target, true).unwrap();
    assert_is_migrated(target, &tasks);
}

pub fn a_backup_replaces_a_store_of_format_1_that_cannot_be_migrated(target: &TestStore) {
    write_format_1(target);
    target.tamper(
        "UPDATE job_history SET record = x'00' WHERE array_task = 599",
        "UPDATE job_history SET record = '\\x00' WHERE array_task = 599",
    );
    let migrated = target.open().unwrap().take_epoch(0);
    assert!(matches!(migrated, Err(Error::Damaged(_))));
    assert!(target.number("SELECT max(length(record)) FROM job_history") > 2000);

    restore(File::open(FORMAT_1).unwrap(), target, true).unwrap();
    let finished = history(&target.lead().reader, HistoryFilter::default());
    assert_eq!(finished, jobs_of_format_1("job_history"));
}
