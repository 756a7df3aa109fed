//! The script's file, and the thread that runs it.
//!
//! Lua code is stopped from within. A call that hangs outside it, as in `io.popen`, cannot be, so its thread is given
//! up and the next call gets another.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use slalom_model::{Job, JobChange, Refusal, Shared};

use crate::interpreter::{Answer, Interpreter, PATIENCE, broken};
use crate::{Description, Setting, update};

const SOURCE_LIMIT_BYTES: u64 = 8 << 20;
const HUNG_THREADS_LIMIT: usize = 4;
/// Lua's own bound on nested calls is for a main thread's stack.
const STACK_BYTES: usize = 16 << 20;

pub struct Script {
    path: PathBuf,
    cluster_name: String,
    /// When the file was changed and its size, as of the last look.
    stamp: Option<(SystemTime, u64)>,
    /// The last version that loaded.
    source: Arc<[u8]>,
    worker: Option<Worker>,
    hung: Vec<JoinHandle<()>>,
}

struct Worker {
    calls: Sender<(Description, Setting)>,
    /// The first is `None`, for the loading.
    answers: Receiver<Result<Option<Answer>, String>>,
    thread: JoinHandle<()>,
}

fn stamp_of(path: &Path) -> Option<(SystemTime, u64)> {
    path.metadata()
        .and_then(|file| Ok((file.modified()?, file.len())))
        .ok()
}

impl Script {
    /// It fails with the file, the line and the cause.
    pub fn load(path: &Path, cluster_name: &str) -> Result<Self, String> {
        let (path, cluster_name) = (path.to_owned(), cluster_name.to_owned());
        let mut script = Self {
            path,
            cluster_name,
            stamp: None,
            source: Arc::default(),
            worker: None,
            hung: Vec::new(),
        };
        script.read().map(|()| script)
    }

    /// `slurm_job_submit`. Also gives what the script says to the user.
    pub fn submit(
        &mut self,
        job: Description,
        setting: Setting,
    ) -> Result<(Description, Vec<String>), Refusal> {
        if stamp_of(&self.path) != self.stamp
            && let Err(cause) = self.read()
        {
            tracing::error!("{cause}; the version before it stays in use");
        }
        let worker = self
            .worker
            .take()
            .map_or_else(|| self.start(self.source.clone()), Ok);
        let worker = worker.map_err(|cause| broken(&cause))?;
        let _ = worker.calls.send((job, setting));
        let (worker, answer) = self.await_answer(worker).map_err(|cause| broken(&cause))?;
        self.worker = Some(worker);
        answer.unwrap_or_else(|| Err(broken("it gave no answer")))
    }

    /// `slurm_job_modify`.
    pub fn modify(
        &mut self,
        job: Shared<Job>,
        changes: Vec<JobChange>,
        setting: Setting,
    ) -> Result<(Vec<JobChange>, Vec<String>), Refusal> {
        let before = update::describe(&job, &changes);
        let (after, messages) = self.submit(before.clone(), setting)?;
        Ok((
            update::amend(changes, &before.submission, &after.submission),
            messages,
        ))
    }

    fn read(&mut self) -> Result<(), String> {
        self.stamp = stamp_of(&self.path);
        let (mut source, path) = (Vec::new(), self.path.display().to_string());
        let file = std::fs::File::open(&self.path);
        let size = file.and_then(|file| file.take(SOURCE_LIMIT_BYTES + 1).read_to_end(&mut source));
        if size.map_err(|error| format!("{path}: {error}"))? as u64 > SOURCE_LIMIT_BYTES {
            return Err(format!(
                "{path}: it is over {} MB",
                SOURCE_LIMIT_BYTES >> 20
            ));
        }
        let source: Arc<[u8]> = source.into();
        let worker = self.start(source.clone()).map_err(|cause| {
            match cause.strip_prefix("job_submit.lua") {
                Some(rest) => format!("{path}{rest}"),
                None => format!("{path}: {cause}"),
            }
        })?;
        (self.worker, self.source) = (Some(worker), source);
        Ok(())
    }

    fn start(&mut self, source: Arc<[u8]>) -> Result<Worker, String> {
        self.hung.retain(|thread| !thread.is_finished());
        if self.hung.len() >= HUNG_THREADS_LIMIT {
            return Err(format!(
                "{HUNG_THREADS_LIMIT} earlier calls of it still hang"
            ));
        }
        let ((calls, asked), (answer, answers)) = (mpsc::channel(), mpsc::channel());
        let cluster_name = self.cluster_name.clone();
        let serve = move || {
            let served = Interpreter::load(&source, &cluster_name).and_then(|interpreter| {
                let _ = answer.send(Ok(None));
                asked.iter().try_for_each(|(job, setting)| {
                    interpreter
                        .call(job, setting)
                        .map(|result| drop(answer.send(Ok(Some(result)))))
                })
            });
            let _ = answer.send(served.map(|()| None));
        };
        let thread = std::thread::Builder::new()
            .name("lua".into())
            .stack_size(STACK_BYTES)
            .spawn(serve);
        let thread = thread.map_err(|error| error.to_string())?;
        self.await_answer(Worker {
            calls,
            answers,
            thread,
        })
        .map(|(worker, _)| worker)
    }

    /// A worker that has failed is not given back.
    fn await_answer(&mut self, worker: Worker) -> Result<(Worker, Option<Answer>), String> {
        match worker
            .answers
            .recv_timeout(PATIENCE + Duration::from_secs(1))
        {
            Ok(answer) => answer.map(|answer| (worker, answer)),
            Err(_) => {
                self.hung.push(worker.thread);
                Err(format!(
                    "it ran for more than {} seconds",
                    PATIENCE.as_secs()
                ))
            }
        }
    }
}
