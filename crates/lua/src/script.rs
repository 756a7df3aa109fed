//! The script's file: loads it, reloads it when it changes, and passes calls to a [`Worker`].

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::SystemTime;

use slalom_model::{Job, JobPatch, Refusal, Shared};

use crate::errors::UNSPECIFIED;
use crate::interpreter::{SCRIPT_NAME, Verdict, timeout_cause};
use crate::state::read_source;
use crate::worker::{Failure, Worker};
use crate::{CallContext, JobDescription, update};

/// While this many threads hang, no other is started, and every job is refused.
const MAX_HUNG_THREADS: usize = 4;

/// A loaded job_submit.lua. Its globals last from call to call, until it fails or is reloaded.
pub struct Script {
    path: PathBuf,
    cluster_name: String,
    /// The file's version when it was last read, whether or not that version loaded.
    version: Option<FileVersion>,
    /// The last text that loaded.
    source: Arc<[u8]>,
    /// `None` after a failure. The next call starts another.
    worker: Option<Worker>,
    hung_threads: Vec<JoinHandle<()>>,
}

#[derive(PartialEq)]
struct FileVersion {
    modified_at: SystemTime,
    bytes: u64,
}

impl FileVersion {
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        Some(Self {
            modified_at: metadata.modified().ok()?,
            bytes: metadata.len(),
        })
    }
}

impl Script {
    /// The error names the file, the line and the cause.
    pub fn load(path: &Path, cluster_name: &str) -> Result<Self, String> {
        let mut script = Self {
            path: path.to_owned(),
            cluster_name: cluster_name.to_owned(),
            version: None,
            source: Arc::default(),
            worker: None,
            hung_threads: Vec::new(),
        };
        script.reload()?;
        Ok(script)
    }

    /// Calls `slurm_job_submit`. Returns the job as the script left it, and its messages to the
    /// user.
    pub fn submit(
        &mut self,
        job: JobDescription,
        context: CallContext,
    ) -> Result<(JobDescription, Vec<String>), Refusal> {
        self.call(job, context)
    }

    /// Calls `slurm_job_modify`. Returns the patch as the script left it, and its messages to the
    /// user.
    pub fn modify(
        &mut self,
        job: Shared<Job>,
        patch: JobPatch,
        context: CallContext,
    ) -> Result<(JobPatch, Vec<String>), Refusal> {
        let before = update::describe(&job, &patch);
        let (after, messages) = self.call(before.clone(), context)?;
        let patch = update::amend(&patch, &before.submission, &after.submission);
        Ok((patch, messages))
    }

    fn call(&mut self, job: JobDescription, context: CallContext) -> Verdict {
        if FileVersion::of(&self.path) != self.version
            && let Err(cause) = self.reload()
        {
            tracing::error!("{cause}; the version before it stays in use");
        }
        match self.call_worker(job, context) {
            Ok(verdict) => verdict,
            Err(cause) => {
                tracing::error!("the submit hook failed: {cause}");
                Err(UNSPECIFIED.because(format!(
                    "the site's job_submit.lua failed, so tell an administrator: {cause}"
                )))
            }
        }
    }

    fn call_worker(
        &mut self,
        job: JobDescription,
        context: CallContext,
    ) -> Result<Verdict, String> {
        let worker = match self.worker.take() {
            Some(worker) => worker,
            None => self.start_worker(self.source.clone())?,
        };
        let (worker, verdict) = worker
            .call(job, context)
            .map_err(|failure| self.note_failure(failure))?;
        self.worker = Some(worker);
        Ok(verdict)
    }

    /// Reads the file and loads it in a new worker. After an error the old worker stays.
    fn reload(&mut self) -> Result<(), String> {
        self.version = FileVersion::of(&self.path);
        let path = self.path.display().to_string();
        let source = read_source(&self.path).map_err(|error| format!("{path}: {error}"))?;
        match self.start_worker(source.clone()) {
            Ok(worker) => {
                self.worker = Some(worker);
                self.source = source;
                Ok(())
            }
            // Lua's own errors begin with the script's short name and a line number.
            Err(cause) => match cause.strip_prefix(SCRIPT_NAME) {
                Some(rest) => Err(format!("{path}{rest}")),
                None => Err(format!("{path}: {cause}")),
            },
        }
    }

    fn start_worker(&mut self, source: Arc<[u8]>) -> Result<Worker, String> {
        self.hung_threads.retain(|thread| !thread.is_finished());
        if self.hung_threads.len() >= MAX_HUNG_THREADS {
            return Err(format!("{MAX_HUNG_THREADS} earlier calls of it still hang"));
        }
        Worker::start(source, self.cluster_name.clone())
            .map_err(|failure| self.note_failure(failure))
    }

    /// Keeps count of a hung thread, and returns the failure's cause.
    fn note_failure(&mut self, failure: Failure) -> String {
        match failure {
            Failure::Error(cause) => cause,
            Failure::Hung(thread) => {
                self.hung_threads.push(thread);
                timeout_cause()
            }
        }
    }
}
