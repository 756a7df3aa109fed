//! Runs a site's job_submit.lua. Internal to Slalom: no stable interface.
//!
//! A [`Script`] keeps one interpreter on a thread of its own, so that the script's globals last from job to job. The
//! script sees a job through the table of fields in `fields.rs`, which speak Slurm's units.

mod codes;
mod datum;
mod fields;
mod interpreter;
mod objects;
mod script;
mod update;

use std::sync::Arc;

pub use codes::ERRORS;
pub use script::Script;
use slalom_model::{Bytes, Job, Owner, Shared, Submission};
use slalom_scheduler::{Caller, Snapshot, Submitter};

/// What the script knows as `job_desc`.
#[derive(Clone, Default)]
pub struct Description {
    pub submission: Submission,
    /// These two are empty unless it is a batch job that is being submitted.
    pub script: Bytes,
    pub environment: Vec<Bytes>,
    pub owner: Shared<Owner>,
    /// Its place in a heterogeneous job.
    pub component: Option<u32>,
    /// The job, once there is one.
    pub job: Option<Shared<Job>>,
}

/// Who is asking, and of what cluster.
pub struct Setting {
    pub caller: Caller,
    /// Whose groups decide which partitions the script is shown.
    pub submitter: Arc<Submitter>,
    pub cluster: Arc<Snapshot>,
}
