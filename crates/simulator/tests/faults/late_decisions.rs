//! History is read before a command is queued, so the engine may have forgotten more by the time
//! that it decides. Few seeds make that gap long enough to matter.

use fastrand::Rng;
use slalom_controller::engine::{Command, Engine};
use slalom_model::{Batch, JobAction, JobId, JobKind, RetryKey, Submission, Timestamp};
use slalom_store::Store;
use tempfile::TempDir;

use crate::configuration::SlurmConf;
use crate::disk::{Disk, SimulatedSurroundings};
use crate::requests::{Answer, Progress, Request, RequestTask};

/// An engine with no agents, whose batches the test runs.
struct Bench {
    engine: Engine,
    now: Timestamp,
    _folder: TempDir,
}

impl Bench {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = SlurmConf::choose(&mut Rng::with_seed(0)).original;
        let now = Timestamp::from_seconds(1_000_000);
        let store = Store::open_unlocked(folder.path()).unwrap();
        Self {
            engine: Engine::new(store, config, now).unwrap(),
            now,
            _folder: folder,
        }
    }

    fn run_batch(&mut self, command: Option<Command>) {
        let mut disk = Disk::default();
        let mut random = Rng::with_seed(0);
        let mut around = SimulatedSurroundings::new(self.now, &mut disk, &mut random);
        self.engine.run_batch(command, &mut around).unwrap();
    }

    fn serve(&mut self, request: Request) -> Answer {
        let (mut task, command) = RequestTask::begin(request, &self.engine);
        self.run_batch(Some(command));
        match task.poll() {
            Progress::Answered(answer) => answer.unwrap(),
            _ => panic!("there is no answer"),
        }
    }
}

fn submission(retry_key: u8, dependency: Option<&str>) -> Request {
    let mut submission = Submission {
        retry_key: RetryKey([retry_key; _]),
        ..Submission::default()
    };
    submission.request.kind = JobKind::Batch(Batch::default());
    if let Some(dependency) = dependency {
        submission.dependency = dependency.parse().unwrap();
    }
    Request::Submit(vec![submission])
}

#[test]
fn a_parent_that_leaves_memory_before_the_decision_is_read_from_history() {
    let mut bench = Bench::new();
    bench.serve(submission(1, None));
    bench.serve(Request::Act(JobId(1).into(), JobAction::Cancel));

    let child = submission(2, Some("afternotok:1"));
    let (mut task, command) = RequestTask::begin(child, &bench.engine);
    bench.now = bench.now.plus_seconds(3600);
    bench.run_batch(None);
    assert!(bench.engine.scheduler().view().job(JobId(1)).is_none());
    bench.run_batch(Some(command));

    let Progress::HistoryOutdated(child) = task.poll() else {
        panic!("it was decided without its parent");
    };
    assert!(matches!(bench.serve(child), Answer::Submitted(JobId(2))));
}
