//! Loading the history of another cluster.

use slalom_model::*;
use slalom_store::{Error, Import, StepScan};

use crate::history::ended_step;
use crate::support::*;

fn export() -> ExportName {
    ExportName {
        cluster: "old".into(),
        id: "1".into(),
        made_at: Timestamp::from_seconds(500),
    }
}

/// A job with one step, which had been requeued that often.
fn ended(id: u32, restarts: u32) -> EndedImport {
    EndedImport {
        job: job(id, restarts, Some(100)),
        steps: vec![ended_step(id, 0)],
    }
}

pub fn an_imported_job_is_the_next_attempt_of_its_id(target: &TestStore) {
    let mut store = target.lead();
    commit_finished(&mut store, vec![job(3, 0, Some(900))]);
    let write = |import: &Import| {
        import.add_history(vec![ended(2, 0), ended(3, 0)])?;
        import.add_history(vec![ended(3, 1), ended(3, 0), ended(4, 2)])
    };
    store.import(&export(), write).unwrap();

    let all = HistoryFilter {
        every_attempt: true,
        ..HistoryFilter::default()
    };
    let jobs = history(&store.reader, all);
    let found = jobs
        .iter()
        .map(|job| (job.id.0, job.attempt, job.restart_count()));
    let expected = [
        (2, 0, 0),
        (3, 0, 0),
        (3, 1, 0),
        (3, 2, 1),
        (3, 3, 0),
        (4, 0, 0),
    ];
    assert_eq!(found.collect::<Vec<_>>(), expected);
    assert_eq!(jobs[1], job(3, 0, Some(900)));
    let mut steps = StepScan::of(jobs.iter().map(|job| job.current_attempt()));
    let steps = steps.next_page(&store.reader).unwrap();
    let attempts: Vec<_> = steps.iter().map(|step| step.key.attempt.number).collect();
    assert_eq!(attempts, [0, 1, 2, 3, 0]);
    assert_eq!(store.imported_export("old").unwrap(), Some(export()));
    assert_eq!(store.imported_export("other").unwrap(), None);
}

pub fn an_import_that_is_given_up_leaves_nothing(target: &TestStore) {
    let mut store = target.lead();
    let write = |import: &Import| -> Result<(), Error> {
        import.add_history((1..3000).map(|id| ended(id, 0)).collect())?;
        import.save(&queue([5000]))?;
        Err(Error::Damaged("by the test".into()))
    };
    assert!(matches!(
        store.import(&export(), write),
        Err(Error::Damaged(_))
    ));
    for table in ["jobs", "job_history", "step_history"] {
        assert_eq!(target.number(&format!("SELECT count(*) FROM {table}")), 0);
    }
    assert_eq!(store.imported_export("old").unwrap(), None);
    store.commit(&queue([1])).unwrap();
}
