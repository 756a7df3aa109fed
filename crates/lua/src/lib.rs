//! Runs a site's job_submit.lua, which may change or refuse each submission and each update.
//!
//! The controller hands a [`Script`] a [`JobDescription`] or a `JobPatch`, with a [`CallContext`].
//! It gets back the changed one and the script's messages to the user, or a refusal. The script
//! sees the names, units and constants that it would see in Slurm.
//!
//! ```text
//! script.rs        the file: loading and reloading it. Start reading here.
//! worker.rs        the thread that owns the interpreter, so that a hung call can be abandoned
//! interpreter.rs   one Lua state, and its limits on time and memory
//! slurm_table.rs   the global `slurm`, with `constants.rs` and `prelude.lua`
//! objects/         `job_desc`, `job_rec`, `part_list` and reservations
//! fields/          a row for each field of `job_desc`
//! update.rs        how an update is shown as a `job_desc`
//! ```
//!
//! The crate is internal to Slalom, and has no stable interface.

mod constants;
mod fields;
mod interpreter;
mod objects;
mod script;
mod slurm_table;
mod update;
mod value;
mod worker;

pub use constants::ERRORS;
pub use script::Script;
use slalom_model::accounting::Directory;
use slalom_model::{Bytes, Job, Owner, Partition, Reservation, Shared, Submission};

/// What the script knows as `job_desc`.
#[derive(Clone, Default)]
pub struct JobDescription {
    pub submission: Submission,
    /// Empty unless a batch job is being submitted.
    pub script: Bytes,
    /// `NAME=VALUE` entries. Empty unless a batch job is being submitted.
    pub environment: Vec<Bytes>,
    pub owner: Shared<Owner>,
    /// Its offset in a heterogeneous job.
    pub component: Option<u32>,
    /// In an update, the job that is being changed.
    pub existing_job: Option<Shared<Job>>,
}

/// Who is asking, and of which cluster.
pub struct CallContext {
    pub caller_uid: u32,
    pub caller_is_admin: bool,
    /// The groups that decide which partitions the script is shown.
    pub groups: Vec<String>,
    pub cluster: Box<dyn Cluster>,
}

/// What a script can read of the cluster. It does not change during a call.
pub trait Cluster: Send {
    fn partitions(&self) -> &[Shared<Partition>];
    fn reservations(&self) -> &[Shared<Reservation>];
    fn directory(&self) -> &Directory;
    /// The jobs that have not ended. This is called only if the script reads `slurm.jobs`.
    fn live_jobs(&self) -> Vec<Shared<Job>>;
}
