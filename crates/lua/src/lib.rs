//! Runs a site's Lua scripts: job_submit.lua in the controller, which may change or refuse each
//! submission and each update, and cli_filter.lua in sbatch, salloc and srun.
//!
//! The controller hands a [`Script`] a [`JobDescription`] or a `JobPatch`, with a [`CallContext`].
//! It gets back the changed one and the script's messages to the user, or a refusal. A command
//! hands a [`CliFilter`] its options. Either script sees the names, units and constants that it
//! would see in Slurm.
//!
//! ```text
//! script.rs        job_submit.lua: loading and reloading it. Start reading here.
//! worker.rs        the thread that owns the interpreter, so that a hung call can be abandoned
//! interpreter.rs   one Lua state, and with `limits.lua` its limits on time and memory
//! objects/         `job_desc`, `job_rec`, `part_list` and reservations
//! fields/          a row for each field of `job_desc`
//! update.rs        how an update is shown as a `job_desc`
//! check/           what `slalom check` says of the fields and modules that it uses
//!
//! cli_filter.rs    cli_filter.lua
//!
//! state.rs         for both: a new Lua state, and where it finds modules
//! slurm_table.rs   the global `slurm`: `constants.rs`, `errors.rs`, `documents.rs`, `prelude.lua`
//! ```
//!
//! The crate is internal to Slalom, and has no stable interface.

mod check;
mod cli_filter;
mod constants;
mod documents;
mod errors;
mod fields;
mod interpreter;
mod objects;
mod script;
mod slurm_table;
mod state;
mod update;
mod value;
mod worker;

pub use check::{Remark, check_modules, check_submit_script};
pub use cli_filter::{CliFilter, CliOptions, Printer};
pub use errors::ERRORS;
pub use fields::UnkeptFields;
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
    pub unkept: UnkeptFields,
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
    /// The CPUs of all the partition's nodes.
    fn total_cpus(&self, partition: &Partition) -> u64;
    /// AccountingStorageTRES.
    fn tracked_resources(&self) -> &[String];
    /// A batch job's script, from the store. It blocks.
    fn script_of(&self, job: &Job) -> Option<Bytes>;
}
