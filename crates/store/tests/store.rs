//! What is committed comes back, and a store that cannot be used is left alone. Every case runs on both backends.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use slalom_model::*;
use slalom_store::{
    Backup, Commit, EnvironmentAges, Error, Expired, Location, MIGRATIONS, Member, Reader, Store,
};
use tempfile::TempDir;

const POSTGRES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/kit/postgres.sh");

const CASES: &[fn(&Place)] = &[
    a_job_moves_from_the_queue_to_history_and_both_survive_reopening,
    an_earlier_attempt_is_not_loaded_even_if_the_clock_was_set_back_after_it,
    history_is_found_by_id_task_user_and_time,
    only_the_holder_of_the_last_epoch_can_commit,
    a_lease_is_claimed_only_as_it_was_seen,
    a_long_commit_that_fails_at_its_end_leaves_nothing,
    an_older_format_is_migrated_whole_or_not_at_all_and_a_newer_is_refused,
    a_damaged_or_vanished_store_is_refused,
    a_backup_goes_to_sqlite_and_back,
    purging_spares_what_is_still_used,
    purging_reaches_the_past_runs_of_a_job_that_is_still_live,
    an_environment_goes_with_its_last_deadline_unless_a_live_job_has_it,
    a_job_that_runs_again_keeps_its_environment_by_its_last_end,
];

#[test]
fn on_sqlite() {
    CASES.iter().for_each(|case| case(&Place::in_folder()));
}

#[test]
fn on_postgresql() {
    if !Command::new(POSTGRES).status().unwrap().success() {
        return eprintln!("skipped: PostgreSQL is not installed");
    }
    let mut server = Server::start();
    CASES.iter().for_each(|case| case(&server.place()));
    a_frozen_leaders_open_transaction_does_not_block_a_takeover(&server.place());
}

struct Server {
    process: Child,
    folder: TempDir,
    places: u32,
}

impl Server {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let process = Command::new(POSTGRES)
            .arg(folder.path())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self {
            process,
            folder,
            places: 0,
        }
    }

    /// A database of its own.
    fn place(&mut self) -> Place {
        self.places += 1;
        let url = |database: &str| {
            format!(
                "postgresql://slalom@/{database}?host={}",
                self.folder.path().display()
            )
        };
        let (name, began) = (format!("case{}", self.places), Instant::now());
        while !psql(&url("postgres"))
            .arg(format!("-cCREATE DATABASE {name}"))
            .output()
            .unwrap()
            .status
            .success()
        {
            assert!(
                began.elapsed() < Duration::from_secs(60),
                "PostgreSQL did not come up"
            );
            std::thread::sleep(Duration::from_millis(100));
        }
        let mut place = Place::in_folder();
        place.location.database.url = Some(url(&name));
        place
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = Command::new("sh")
            .arg("-c")
            .arg(format!("kill -QUIT {}", self.process.id()))
            .status();
        let _ = self.process.wait();
    }
}

fn psql(url: &str) -> Command {
    let mut command = Command::new("psql");
    command.args(["-XqAt", url]);
    command
}

struct Place {
    location: Location,
    _folder: TempDir,
}

impl Place {
    fn in_folder() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            location: folder.path().into(),
            _folder: folder,
        }
    }

    fn open(&self) -> Result<Store, Error> {
        Store::open_unlocked(self.location.clone())
    }

    fn lead(&self) -> Store {
        let mut store = self.open().unwrap();
        store.take_epoch(0).unwrap();
        store
    }

    /// Behind the store's back.
    fn tamper(&self, on_sqlite: &str, on_postgresql: &str) {
        match &self.location.database.url {
            Some(url) => assert!(
                psql(url)
                    .args(["-c", on_postgresql])
                    .output()
                    .unwrap()
                    .status
                    .success()
            ),
            None => {
                let connection =
                    rusqlite::Connection::open(self.location.folder.join("slalom.db")).unwrap();
                connection.execute_batch(on_sqlite).unwrap();
            }
        }
    }
}

fn job(id: u32, attempt: u32, ended_at: Option<i64>) -> Shared<Job> {
    let ended = |at| JobState::Ended {
        run: None,
        outcome: Outcome::new(Ending::Completed, Timestamp::from_seconds(at)),
    };
    Shared::new(Job {
        id: JobId(id),
        attempt,
        array: None,
        owner: Owner {
            uid: id % 2,
            ..Owner::default()
        }
        .into(),
        spec: JobSpec {
            name: "'); DROP TABLE jobs; --".into(),
            work_dir: Bytes(vec![0xff, 0]).into(),
            ..JobSpec::default()
        }
        .into(),
        state: ended_at.map_or(
            JobState::Pending {
                reason: PendingReason::None,
                expected_start: None,
            },
            ended,
        ),
        submitted_at: Timestamp::from_seconds(ended_at.unwrap_or(0) - 10),
        eligible_at: None,
        time_limit: TimeLimit::Unlimited,
        requested: Totals::default().into(),
        hold: None,
        awaited: Awaited::default(),
        retry_key: None,
        components: None,
        standing: Default::default(),
        follows_lost_run: false,
    })
}

fn task(id: u32, array: u32, tasks: ArrayTasks) -> Shared<Job> {
    let mut job = job(id, 0, Some(100));
    job.edit().array = Some(
        ArrayPart {
            id: JobId(array),
            tasks,
            throttle: None,
            count: 9,
            min: 1,
            max: 9,
            step: 1,
        }
        .into(),
    );
    job
}

fn commit(store: &mut Store, changes: Changes) {
    store
        .commit(&Commit {
            changes,
            ..Commit::default()
        })
        .unwrap();
}

fn queue(jobs: impl IntoIterator<Item = u32>) -> Commit {
    let live = jobs.into_iter().map(|id| job(id, 0, None)).collect();
    Commit {
        changes: Changes {
            live,
            ..Changes::default()
        },
        ..Commit::default()
    }
}

fn ids(store: &Store) -> Vec<u32> {
    store
        .load(Timestamp(0), Digest::default())
        .unwrap()
        .jobs
        .iter()
        .map(|job| job.id.0)
        .collect()
}

fn a_job_moves_from_the_queue_to_history_and_both_survive_reopening(place: &Place) {
    let mut store = place.open().unwrap();
    let members = vec![(
        "odd\0name".to_owned(),
        Member {
            public_key: vec![0],
            certificate: vec![0xff],
        },
    )];
    let mut first = queue([1, 2]);
    first.changes.next_job_id = Some(3);
    first.members = members
        .iter()
        .map(|(name, member)| (name.clone(), Some(member.clone())))
        .collect();
    store.commit(&first).unwrap();
    commit(
        &mut store,
        Changes {
            retired: vec![JobId(1)],
            finished: vec![job(1, 0, Some(100))],
            ..Changes::default()
        },
    );
    let epoch = store.take_epoch(50).unwrap();
    drop(store);

    let mut store = place.open().unwrap();
    let load = |recent| {
        store
            .load(Timestamp::from_seconds(recent), Digest::default())
            .unwrap()
    };
    assert_eq!(
        (load(99).jobs, load(99).next_job_id),
        (vec![job(1, 0, Some(100)), job(2, 0, None)], 3)
    );
    assert_eq!(load(101).jobs, [job(2, 0, None)]);
    assert_eq!(store.members().unwrap(), members);
    assert!(store.take_epoch(0).unwrap() > epoch);
}

fn an_earlier_attempt_is_not_loaded_even_if_the_clock_was_set_back_after_it(place: &Place) {
    let mut store = place.lead();
    let finished = vec![
        job(1, 0, Some(900)),
        job(1, 1, Some(100)),
        job(2, 0, Some(900)),
    ];
    commit(
        &mut store,
        Changes {
            finished,
            ..Changes::default()
        },
    );
    let load = |recent| {
        store
            .load(Timestamp::from_seconds(recent), Digest::default())
            .unwrap()
            .jobs
    };
    assert_eq!(load(500), [job(2, 0, Some(900))]);
    assert_eq!(load(50), [job(1, 1, Some(100)), job(2, 0, Some(900))]);
}

fn history_is_found_by_id_task_user_and_time(place: &Place) {
    let mut store = place.lead();
    let folded = ArrayTasks::Folded("5-9".parse().unwrap());
    let finished = vec![
        job(1, 0, Some(100)),
        job(1, 1, Some(200)),
        job(2, 0, Some(300)),
        task(3, 3, folded),
        task(4, 3, ArrayTasks::One(1)),
    ];
    commit(
        &mut store,
        Changes {
            finished,
            ..Changes::default()
        },
    );
    let reader = Reader::open(place.location.clone()).unwrap();
    let find = |jobs: JobFilter, from: Option<i64>| {
        let filter = HistoryFilter {
            jobs,
            from: from.map(Timestamp::from_seconds),
            ..HistoryFilter::default()
        };
        reader
            .history(&filter)
            .unwrap()
            .into_keys()
            .map(|key| format!("{}/{}", key.job, key.number))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let named = |id: &str| find(JobFilter::of(id.parse::<JobRef>().unwrap()), None);
    assert_eq!(
        ["1", "3", "4", "3_1", "3_7", "3_2"].map(named),
        ["1/0 1/1", "3/0 4/0", "4/0", "4/0", "3/0", ""]
    );
    assert_eq!(find(JobFilter::default(), Some(200)), "1/1 2/0");
    assert_eq!(
        find(
            JobFilter {
                users: vec![0],
                ..JobFilter::default()
            },
            Some(200)
        ),
        "2/0"
    );

    let (mut long, later) = (job(6, 0, Some(10_000_000)), job(8, 0, Some(10_000_000)));
    long.edit().submitted_at = Timestamp::from_seconds(50);
    commit(
        &mut store,
        Changes {
            finished: vec![long, later],
            ..Changes::default()
        },
    );
    let [from, until] = [250, 350].map(|seconds| Some(Timestamp::from_seconds(seconds)));
    for (users, wanted) in [
        (vec![], vec![2, 6]),
        (vec![0], vec![2, 6]),
        (vec![1], vec![]),
    ] {
        let jobs = JobFilter {
            users,
            ..JobFilter::default()
        };
        let found = reader
            .history(&HistoryFilter {
                jobs,
                from,
                until,
                ..HistoryFilter::default()
            })
            .unwrap();
        assert_eq!(
            Vec::from_iter(found.into_keys().map(|key| key.job.0)),
            wanted
        );
    }
}

fn only_the_holder_of_the_last_epoch_can_commit(place: &Place) {
    let mut old = place.lead();
    old.commit(&queue([1])).unwrap();
    let mut new = place.lead();
    assert!(matches!(old.commit(&queue([2])), Err(Error::Superseded)));
    assert!(matches!(
        old.commit(&Commit::default()),
        Err(Error::Superseded)
    ));
    new.commit(&queue([3])).unwrap();
    new.hand_over("other").unwrap();
    assert!(matches!(new.commit(&queue([4])), Err(Error::Superseded)));
    assert_eq!(
        (ids(&new), new.reader.lease().unwrap().holder),
        (vec![1, 3], "other".into())
    );
}

fn a_lease_is_claimed_only_as_it_was_seen(place: &Place) {
    let (leader, mut standby) = (place.lead(), place.open().unwrap());
    let seen = standby.reader.lease().unwrap();
    standby.enlist("two").unwrap();
    leader.beat(seen.epoch).unwrap();
    assert_eq!(standby.claim(&seen, "two", "lab", 0).unwrap(), None);
    assert_eq!(
        [0, 1].map(|beats| leader.reader.standbys(beats).unwrap().len()),
        [0, 1]
    );

    let seen = standby.reader.lease().unwrap();
    assert!(standby.report("two", &seen).unwrap());
    leader.dismiss(None).unwrap();
    assert!(!standby.report("two", &seen).unwrap());
    assert_eq!(
        standby.claim(&seen, "two", "lab", 0).unwrap(),
        Some(seen.epoch + 1)
    );
    assert_eq!(
        place
            .open()
            .unwrap()
            .claim(&seen, "three", "lab", 0)
            .unwrap(),
        None
    );
    assert!(matches!(leader.beat(seen.epoch), Err(Error::Superseded)));
}

/// The session stands for a leader that stopped in the middle of sending a commit.
fn a_frozen_leaders_open_transaction_does_not_block_a_takeover(place: &Place) {
    place.lead().commit(&queue([1])).unwrap();
    let mut frozen = psql(place.location.database.url.as_ref().unwrap());
    let mut frozen = frozen
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut input = frozen.stdin.take().unwrap();
    writeln!(
        input,
        "BEGIN; DELETE FROM jobs; SELECT 'held' FROM lease FOR KEY SHARE;"
    )
    .unwrap();
    assert_eq!(
        BufReader::new(frozen.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap(),
        "held"
    );

    let mut new = place.open().unwrap();
    new.beat(new.reader.lease().unwrap().epoch).unwrap();
    new.take_epoch(0).unwrap();
    new.commit(&queue([1, 2])).unwrap();
    writeln!(input, "COMMIT;").unwrap();
    drop(input);
    assert!(!frozen.wait().unwrap().success());
    assert_eq!(ids(&new), [1, 2]);
}

fn a_long_commit_that_fails_at_its_end_leaves_nothing(place: &Place) {
    let mut store = place.lead();
    place.tamper(
        "CREATE TRIGGER full BEFORE INSERT ON jobs WHEN new.id = 5000 BEGIN SELECT raise(ABORT, 'full'); END",
        "ALTER TABLE jobs ADD CHECK (id <> 5000)",
    );
    assert!(matches!(store.commit(&queue(1..=5000)), Err(Error::Sql(_))));
    store.commit(&queue([7])).unwrap();
    assert_eq!(ids(&store), [7]);
}

fn an_older_format_is_migrated_whole_or_not_at_all_and_a_newer_is_refused(place: &Place) {
    let (mut store, mut standby) = (place.lead(), place.open().unwrap());
    store.commit(&queue([1])).unwrap();
    let next = "CREATE TABLE later (id INTEGER PRIMARY KEY, record BLOB); DELETE FROM jobs";
    assert!(
        store
            .migrate(&[MIGRATIONS, &[next, "nonsense"]].concat())
            .is_err()
    );
    assert!(matches!(
        standby.migrate(&[MIGRATIONS, &[next]].concat()),
        Err(Error::Superseded)
    ));
    assert_eq!(ids(&place.open().unwrap()), [1]);

    store.migrate(&[MIGRATIONS, &[next]].concat()).unwrap();
    let lease = store.reader.lease().unwrap();
    assert!(matches!(place.open(), Err(Error::Newer { found, known }) if found == known + 1));
    assert!(matches!(standby.take_epoch(0), Err(Error::Newer { .. })));
    assert_eq!(
        (ids(&store), store.reader.lease().unwrap()),
        (vec![], lease)
    );
}

fn a_damaged_or_vanished_store_is_refused(place: &Place) {
    place.lead().commit(&queue([1])).unwrap();
    place.tamper(
        "UPDATE jobs SET record = x'00'",
        "UPDATE jobs SET record = '\\x00'",
    );
    assert!(matches!(
        place.lead().load(Timestamp(0), Digest::default()),
        Err(Error::Damaged(_))
    ));
    place.tamper("PRAGMA user_version = 0", "DROP TABLE format, lease, jobs");
    assert!(matches!(place.open(), Err(Error::Vanished(_))));
}

fn restore(file: File, place: &Place, force: bool) -> Result<(), Error> {
    Backup::read(&place.location, file, None::<File>)?
        .restore(&place.location, force, Duration::ZERO)
        .map(drop)
}

fn a_backup_goes_to_sqlite_and_back(place: &Place) {
    let (mut store, elsewhere) = (place.lead(), Place::in_folder());
    let mut first = queue(1..=3000);
    first.changes.finished = vec![job(3001, 0, Some(100))];
    (first.contents, first.credentials) = (
        vec![(Digest::default(), vec![0; 9])],
        vec![("key".into(), "secret".into())],
    );
    store.commit(&first).unwrap();
    let (before, epoch) = (ids(&store), store.reader.lease().unwrap().epoch);
    restore(
        Backup::of(&place.location).unwrap().open().unwrap(),
        &elsewhere,
        false,
    )
    .unwrap();
    store.commit(&queue([4000])).unwrap();
    drop(store);

    let backup = Backup::of(&elsewhere.location).unwrap();
    if place.location.is_shared() {
        assert!(matches!(
            restore(backup.open().unwrap(), place, false),
            Err(Error::NotEmpty)
        ));
    }
    restore(backup.open().unwrap(), place, true).unwrap();
    let mut store = place.open().unwrap();
    assert_eq!(
        (ids(&store), store.credentials().unwrap()),
        (before, first.credentials)
    );
    assert_eq!(store.reader.content(Digest::default()).unwrap(), [0; 9]);
    assert!(store.take_epoch(0).unwrap() > epoch);
}

fn purging_spares_what_is_still_used(place: &Place) {
    let digest = |number: u8| Digest([number; _]);
    let running = |mut job: Shared<Job>, script: u8| {
        let batch = Batch {
            script: digest(script),
            context: digest(0),
            ..Batch::default()
        };
        job.edit().spec.edit().kind = JobKind::Batch(batch);
        job
    };
    let contents = |numbers: &[u8]| {
        numbers
            .iter()
            .map(|number| (digest(*number), vec![*number]))
            .collect()
    };
    let mut waiting = task(6, 6, ArrayTasks::One(2));
    waiting.edit().state = job(6, 0, None).state.clone();
    let finished = vec![
        running(job(1, 0, Some(100)), 1),
        running(job(2, 0, Some(100)), 2),
        running(job(3, 0, Some(300)), 2),
        running(job(4, 0, Some(100)), 4),
        running(task(7, 6, ArrayTasks::One(1)), 7),
    ];
    let (mut store, changes) = (
        place.lead(),
        Changes {
            finished,
            live: vec![waiting],
            ..Changes::default()
        },
    );
    store
        .commit(&Commit {
            changes,
            contents: contents(&[0, 1, 2, 4, 7]),
            ..Commit::default()
        })
        .unwrap();

    store.begin_purge();
    let mut expired = store.reader.expired(Timestamp::from_seconds(200)).unwrap();
    let changes = Changes {
        live: vec![running(job(8, 0, None), 4)],
        ..Changes::default()
    };
    store
        .commit(&Commit {
            changes,
            contents: contents(&[4]),
            ..Commit::default()
        })
        .unwrap();
    while !expired.is_empty() {
        store
            .commit(&Commit {
                expired: expired.take(3),
                ..Commit::default()
            })
            .unwrap();
    }
    assert_eq!(ids(&store), [7, 3, 6, 8]);
    let is_kept = |number| store.reader.content(digest(number)).is_ok();
    assert_eq!(
        [0, 1, 2, 4, 7].map(is_kept),
        [true, false, true, true, true]
    );
}

/// With its own environment, if nothing else has that number.
fn with_environment(mut job: Shared<Job>, number: u32) -> Shared<Job> {
    let batch = Batch {
        context: environment(number),
        environment_expires: true,
        ..Batch::default()
    };
    job.edit().spec.edit().kind = JobKind::Batch(batch);
    job
}

fn environment(number: u32) -> Digest {
    let mut digest = Digest([0xee; _]);
    digest.0[..4].copy_from_slice(&number.to_le_bytes());
    digest
}

fn failed(mut job: Shared<Job>) -> Shared<Job> {
    if let JobState::Ended { outcome, .. } = &mut job.edit().state {
        outcome.ending = Ending::Failed;
    }
    job
}

/// Saves the jobs as live or as finished, with these environments.
fn commit_jobs(store: &mut Store, jobs: Vec<Shared<Job>>, environments: &[u32]) {
    let (finished, live): (Vec<_>, _) = jobs.into_iter().partition(|job| job.is_ended());
    let retired = finished.iter().map(|job| job.id).collect();
    let changes = Changes {
        live,
        retired,
        finished,
        ..Changes::default()
    };
    let text = |number: u32| {
        format!("SECRET={number:06};")
            .repeat(1 + number as usize * 37 % 400)
            .into_bytes()
    };
    let contents = environments
        .iter()
        .map(|number| (environment(*number), text(*number)))
        .collect();
    let environment_ages = EnvironmentAges {
        success_seconds: 10,
        failure_seconds: 1000,
    };
    store
        .commit(&Commit {
            changes,
            contents,
            environment_ages,
            ..Commit::default()
        })
        .unwrap();
}

/// `meanwhile` comes between the scan and the deletions.
fn drop_environments(store: &mut Store, now: i64, meanwhile: impl FnOnce(&mut Store)) {
    let passed = store
        .reader
        .passed_deadlines(Timestamp::from_seconds(now), 10_000)
        .unwrap();
    store.begin_purge();
    let live = store
        .load(Timestamp(i64::MAX), Digest::default())
        .unwrap()
        .jobs;
    let in_use: HashSet<_> = live
        .iter()
        .filter_map(|job| Some(job.spec.batch()?.context))
        .collect();
    let mut expired = Expired::of_deadlines(passed, &in_use);
    meanwhile(store);
    while !expired.is_empty() {
        store
            .commit(&Commit {
                expired: expired.take(50),
                ..Commit::default()
            })
            .unwrap();
    }
    store.end_purge();
}

fn kept_environments(store: &Store) -> Vec<u32> {
    (0..10)
        .filter(|number| store.reader.has_content(environment(*number)).unwrap())
        .collect()
}

fn purging_reaches_the_past_runs_of_a_job_that_is_still_live(place: &Place) {
    let mut store = place.lead();
    let runs = [
        job(1, 0, Some(100)),
        job(1, 1, Some(150)),
        job(1, 2, Some(300)),
        job(1, 3, None),
    ];
    commit_jobs(
        &mut store,
        runs.map(|run| with_environment(run, 1)).into(),
        &[1],
    );
    store.begin_purge();
    let expired = store.reader.expired(Timestamp::from_seconds(200)).unwrap();
    store
        .commit(&Commit {
            expired,
            ..Commit::default()
        })
        .unwrap();
    let history = store.reader.history(&HistoryFilter::default()).unwrap();
    assert_eq!(
        Vec::from_iter(history.into_keys().map(|key| key.number)),
        [2]
    );
    assert_eq!(kept_environments(&store), [1]);
}

fn an_environment_goes_with_its_last_deadline_unless_a_live_job_has_it(place: &Place) {
    let mut store = place.lead();
    let ended = |id, number| with_environment(job(id, 0, Some(100)), number);
    let mut of_an_earlier_release = ended(7, 5);
    of_an_earlier_release.edit().spec.edit().kind = JobKind::Batch(Batch {
        context: environment(5),
        ..Batch::default()
    });
    let waiting = with_environment(job(5, 0, None), 3);
    let jobs = vec![
        ended(1, 1),
        ended(2, 2),
        failed(ended(3, 2)),
        ended(4, 3),
        waiting,
        ended(6, 4),
        of_an_earlier_release,
    ];
    commit_jobs(&mut store, jobs, &[1, 2, 3, 4, 5]);
    assert_eq!(
        store.reader.next_deadline().unwrap(),
        Some(Timestamp::from_seconds(110))
    );
    drop_environments(&mut store, 109, |_| ());
    assert_eq!(kept_environments(&store), [1, 2, 3, 4, 5]);

    // Job 6 is requeued, which saves no environment.
    drop_environments(&mut store, 110, |store| {
        commit_jobs(store, vec![with_environment(job(6, 1, None), 4)], &[])
    });
    assert_eq!(kept_environments(&store), [2, 3, 4, 5]);
    let is_shown = |job: Shared<Job>| {
        store
            .reader
            .environment(&job, Timestamp::from_seconds(110))
            .unwrap()
            .is_some()
    };
    assert_eq!(
        [ended(2, 2), ended(3, 2), ended(4, 3)].map(is_shown),
        [false, true, false]
    );

    commit_jobs(&mut store, vec![ended(5, 3)], &[]);
    drop_environments(&mut store, 1100, |_| ());
    assert_eq!(
        (
            kept_environments(&store),
            store.reader.next_deadline().unwrap()
        ),
        (vec![4, 5], None)
    );

    store.begin_purge();
    let expired = store.reader.environments_of_ended_jobs().unwrap();
    store
        .commit(&Commit {
            expired,
            ..Commit::default()
        })
        .unwrap();
    assert_eq!(kept_environments(&store), [4]);
}

fn a_job_that_runs_again_keeps_its_environment_by_its_last_end(place: &Place) {
    let mut store = place.lead();
    let run = |id, attempt, at| with_environment(job(id, attempt, Some(at)), id);
    commit_jobs(
        &mut store,
        vec![failed(run(1, 0, 100)), run(2, 0, 100)],
        &[1, 2],
    );
    commit_jobs(&mut store, vec![run(1, 1, 105)], &[]);
    drop_environments(&mut store, 200, |store| {
        commit_jobs(store, vec![failed(run(2, 1, 150))], &[])
    });
    assert_eq!(kept_environments(&store), [2]);
    drop_environments(&mut store, 1150, |_| ());
    assert_eq!(kept_environments(&store), [0; 0]);
}

#[test]
fn no_byte_of_a_dropped_environment_stays_in_the_files() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = alone_in(folder.path());
    let has_secret = || {
        let files = fs::read_dir(folder.path())
            .unwrap()
            .map(|file| fs::read(file.unwrap().path()).unwrap());
        files
            .into_iter()
            .any(|bytes| bytes.windows(7).any(|window| window == b"SECRET="))
    };
    // They end in another order than they came in, so that rows move between pages.
    let numbers: Vec<u32> = (10..2000).collect();
    let ended = |number: &u32| {
        with_environment(
            job(*number, 0, Some(100 + i64::from(number * 7 % 10))),
            *number,
        )
    };
    commit_jobs(&mut store, numbers.iter().map(ended).collect(), &numbers);
    assert!(has_secret());
    assert!(
        store
            .reader
            .content(environment(10))
            .unwrap()
            .starts_with(b"SECRET=000010;")
    );
    for now in 110..120 {
        drop_environments(&mut store, now, |_| ());
    }
    assert!(store.clear_log().unwrap());
    assert!(!has_secret());
}

#[test]
fn a_file_that_is_newer_garbled_cut_or_emptied_is_refused_untouched() {
    let place = Place::in_folder();
    place.lead().commit(&queue(1..=1000)).unwrap();
    let (folder, path): (&Path, _) = (
        &place.location.folder,
        place.location.folder.join("slalom.db"),
    );
    let whole = fs::read(&path).unwrap();
    place.tamper("PRAGMA user_version = 99", "");
    let newer = fs::read(&path).unwrap();
    for (bytes, words) in [
        (&newer[..], "format 99"),
        (&[b'x'; 4096], "slalom restore"),
        (&whole[..whole.len() / 2], "slalom restore"),
        (&[], "slalom restore"),
    ] {
        fs::write(&path, bytes).unwrap();
        let error = Store::open(folder).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
        assert!(restore(File::open(&path).unwrap(), &place, true).is_err());
        assert!(fs::read(&path).unwrap() == bytes, "{error}");
    }
}

/// A store that is alone in its folder, with job 1 in the database itself and job 2 only in its log.
fn alone_in(folder: &Path) -> Store {
    let lead = |job| {
        let mut store = Store::open(folder).unwrap();
        store.take_epoch(0).unwrap();
        store.commit(&queue([job])).unwrap();
        store
    };
    drop(lead(1));
    lead(2)
}

/// What a controller would find after a crash: the files as they are now, with no checkpoint.
fn ids_after_crash(folder: &Path) -> Vec<u32> {
    let copy = tempfile::tempdir().unwrap();
    for file in fs::read_dir(folder).unwrap().flatten() {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    ids(&Store::open(copy.path()).unwrap())
}

#[test]
fn deleted_files_are_written_anew_before_a_commit_counts() {
    for deleted in [
        &["slalom.db"][..],
        &["slalom.db-wal"],
        &["slalom.db", "slalom.db-wal", "slalom.db-shm"],
    ] {
        let folder = tempfile::tempdir().unwrap();
        let mut store = alone_in(folder.path());
        let reader = Reader::open(folder.path()).unwrap();
        reader.lease().unwrap();
        for name in deleted {
            fs::remove_file(folder.path().join(name)).unwrap();
        }
        store.commit(&queue([3])).unwrap();
        assert!(reader.is_outdated());
        drop(reader);
        store.commit(&queue([4])).unwrap();
        assert_eq!(ids_after_crash(folder.path()), [1, 2, 3, 4], "{deleted:?}");
    }
}

#[test]
fn a_store_that_is_replaced_takes_no_commit_and_spoils_neither_file() {
    let (folder, other) = (tempfile::tempdir().unwrap(), Place::in_folder());
    let mut store = alone_in(folder.path());
    other.lead().commit(&queue([9])).unwrap();
    fs::rename(
        other.location.folder.join("slalom.db"),
        folder.path().join("slalom.db"),
    )
    .unwrap();
    assert!(matches!(
        store.commit(&queue([3])),
        Err(Error::Displaced(_))
    ));
    drop(store);
    assert_eq!(ids_after_crash(folder.path()), [9]);
    restore(
        File::open(folder.path().join("slalom.db.old1")).unwrap(),
        &other,
        false,
    )
    .unwrap();
    assert_eq!(ids(&other.open().unwrap()), [1, 2]);
}

#[test]
fn a_store_that_is_overwritten_or_moved_takes_no_commit_and_one_that_is_touched_does() {
    let changes = [
        ("cp other/slalom.db state", false),
        (": > state/slalom.db-wal", false),
        ("mv state moved", false),
        ("cp -a state copy; rm -r state; mv copy state", false),
        ("touch state/*; chmod 640 state/*", true),
    ];
    for (change, is_harmless) in changes {
        let root = tempfile::tempdir().unwrap();
        let [state, other] = ["state", "other"].map(|name| root.path().join(name));
        fs::create_dir(&state)
            .and_then(|()| fs::create_dir(&other))
            .unwrap();
        alone_in(&other).commit(&queue(10..1000)).unwrap();
        let mut store = alone_in(&state);
        assert!(
            Command::new("sh")
                .args(["-c", change])
                .current_dir(root.path())
                .status()
                .unwrap()
                .success()
        );
        match store.commit(&queue([3])) {
            Ok(()) => assert!(is_harmless, "{change}"),
            Err(error) => assert!(
                !is_harmless && matches!(error, Error::Displaced(_)),
                "{change}: {error}"
            ),
        }
    }
}
