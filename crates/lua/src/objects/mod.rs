//! The objects that a script is handed, under the names that Slurm's scripts know them by.
//!
//! Each wraps a value of Slalom's, and computes a field when the script reads it. Only `job_desc`
//! can be written to. Start reading at `job_desc.rs`.

mod environment;
pub(crate) mod job_desc;
pub(crate) mod job_rec;
pub(crate) mod partition;
pub(crate) mod reservation;

pub(crate) use job_desc::JobDesc;
pub(crate) use job_rec::JobRec;
pub(crate) use partition::part_list;
pub(crate) use reservation::ResvRec;
