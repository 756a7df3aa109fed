//! Finding finished jobs and their steps.

use slalom_model::*;
use slalom_store::{HistoryScan, Reader, StepScan};

use crate::support::*;

pub fn history_is_found_by_id_task_user_and_time(target: &TestStore) {
    let mut store = target.lead();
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
    let reader = Reader::open(target.location.clone()).unwrap();
    let find = |jobs: JobFilter, from: Option<i64>| {
        let filter = HistoryFilter {
            jobs,
            from: from.map(Timestamp::from_seconds),
            ..HistoryFilter::default()
        };
        history(&reader, filter)
            .iter()
            .map(|job| format!("{}/{}", job.id, job.attempt))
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
        let filter = HistoryFilter {
            jobs,
            from,
            until,
            ..HistoryFilter::default()
        };
        assert_eq!(found_ids(&reader, filter), wanted);
    }
}

fn found_ids(reader: &Reader, filter: HistoryFilter) -> Vec<u32> {
    history(reader, filter).iter().map(|job| job.id.0).collect()
}

fn charged(id: u32, account: &str, partitions: &[&str]) -> Shared<Job> {
    let mut job = job(id, 0, Some(id.into()));
    let admitted = job.edit().admitted.edit();
    admitted.account = Some(account.into());
    admitted.partitions = partitions.iter().map(|name| name.to_string()).collect();
    job
}

pub fn accounts_and_partitions_are_found_through_their_indexes(target: &TestStore) {
    let mut store = target.lead();
    let mut jobs = Vec::from_iter((10..5000).map(|id| charged(id, "common", &["main"])));
    jobs.push(charged(1, "Physics", &["gpu"]));
    jobs.push(charged(2, "physics", &["main", "gpu"]));
    jobs.push(charged(3, "odd\0name", &["main", "big"]));
    commit_finished(&mut store, jobs);
    target.tamper("", "ANALYZE job_history");

    let by_account = JobFilter {
        accounts: vec!["PHYSICS".into(), "odd\0name".into()],
        ..JobFilter::default()
    };
    let by_partition = JobFilter {
        partitions: vec!["gpu".into()],
        ..JobFilter::default()
    };
    for (jobs, index, wanted) in [
        (by_account, "job_history_by_account", &[1, 2, 3][..]),
        (by_partition, "job_history_by_partition", &[1, 2]),
        (JobFilter::of(JobId(7)), "job_history_by_array", &[]),
    ] {
        for from in [None, Some(Timestamp(0))] {
            let filter = HistoryFilter {
                jobs: jobs.clone(),
                from,
                ..HistoryFilter::default()
            };
            let plan = HistoryScan::new(filter.clone()).explain(&store.reader);
            let plan = plan.unwrap().join("\n");
            assert!(plan.contains(index), "{plan}");
            assert!(
                !plan.contains("SCAN job") && !plan.contains("Seq Scan"),
                "{plan}"
            );
            assert_eq!(found_ids(&store.reader, filter), wanted);
        }
    }
}

pub fn a_scan_gives_every_job_once_in_small_pages_and_holds_nothing_between(target: &TestStore) {
    let mut store = target.lead();
    // They end in the opposite order to their ids.
    let mut jobs = Vec::from_iter((1..=1000).map(|id| job(id, 0, Some((2000 - id).into()))));
    for large in &mut jobs[500..510] {
        large.edit().request.edit().comment = Some("x".repeat(600_000));
    }
    commit_finished(&mut store, jobs.clone());

    let filter = HistoryFilter {
        from: Some(Timestamp(0)),
        ..HistoryFilter::default()
    };
    let mut scan = HistoryScan::new(filter).with_keys_at_a_time(300);
    let readers = [(); 2].map(|()| Reader::open(target.location.clone()).unwrap());
    let mut found = Vec::new();
    for reader in readers.iter().cycle() {
        let page = scan.next_page(reader).unwrap();
        assert!(page.len() <= 256);
        assert!(
            page.iter()
                .filter(|job| job.request.comment.is_some())
                .count()
                <= 2
        );
        found.extend(page);
        // This fails while a reader has a transaction open.
        assert!(store.clear_log().unwrap());
        if scan.is_finished() {
            break;
        }
    }
    assert!(found == jobs);
}

pub fn ended_step(job: u32, number: u32) -> Shared<Step> {
    let attempt = Attempt {
        job: JobId(job),
        number: 0,
    };
    Shared::new(Step {
        key: StepKey {
            attempt,
            step: StepId::Numbered(number),
        },
        spec: None,
        nodes: Vec::new(),
        distribution: Distribution::Block,
        started_at: Timestamp(0),
        ending: None,
        outcome: Some(Outcome::new(Ending::Completed, Timestamp(1))),
        instructions: None,
        retry_key: None,
        world: None,
        suspended_since: None,
        suspended_seconds: 0,
        missed_signals: Vec::new(),
        printed: None,
    })
}

pub fn the_steps_of_one_job_can_fill_several_pages(target: &TestStore) {
    let mut store = target.lead();
    let mut steps = Vec::new();
    for (job, count) in [(1, 3), (2, 5000), (3, 1), (4, 2)] {
        steps.extend((0..count).map(|number| ended_step(job, number)));
    }
    let changes = Changes {
        steps: steps.clone(),
        ..Changes::default()
    };
    commit(&mut store, changes);

    let mut scan = StepScan::of([1, 2, 4].map(|job| ended_step(job, 0).key.attempt));
    let mut pages = Vec::new();
    while !scan.is_finished() {
        pages.push(scan.next_page(&store.reader).unwrap());
    }
    steps.retain(|step| step.key.attempt.job != JobId(3));
    // Job 2 reaches into a third page, and has that to itself.
    assert_eq!(pages.len(), 4);
    assert!(pages.concat() == steps);
}
