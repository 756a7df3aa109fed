//! Steps: what runs inside a job's allocation.
//!
//! In come srun's requests and the nodes' reports. Out go steps' records, and orders to launch,
//! signal or end them. An srun's step passes through the files in this order:
//!
//! | file | its job |
//! |---|---|
//! | `start.rs` | takes the request, and starts the step or has it wait |
//! | `draft.rs` | makes the records of its parts, and numbers them |
//! | `layout/` | chooses its nodes, GPUs, CPUs and memory out of the job's |
//! | `waiting.rs` | the queue of steps that wait for other steps to end |
//! | `running.rs` | launches it, and tells it to end |
//! | `table.rs` | keeps its record while it runs |
//! | `signals.rs` | signals it |
//! | `ended.rs` | takes each node's report of its end |
//!
//! A batch script and the site's hooks are steps too. They begin at `running.rs`.

mod draft;
mod ended;
mod layout;
mod running;
mod signals;
mod start;
mod table;
mod waiting;

use slalom_model::{Digest, JobId, Refusal, StepKey, StepSpec};

pub(crate) use self::table::RunningSteps;
pub(crate) use self::waiting::WaitingSteps;

/// What srun asks for: a whole step, or one part of a heterogeneous step.
#[derive(Clone)]
pub struct StepRequest {
    pub job: JobId,
    pub spec: StepSpec,
    /// srun's instructions to the supervisors, which the driver stores.
    pub instructions: Digest,
}

pub enum StepStart {
    /// With the first part.
    Started(StepKey),
    /// With a sentence that names what is in the way. The step is queued, and a later
    /// [`crate::Conclusion::decided_steps`] says what became of it.
    Waits(String),
}

/// Why a step does not start.
enum Obstacle {
    /// It could later. The sentence names what is in the way.
    Busy(String),
    Refused(Refusal),
}

impl From<Refusal> for Obstacle {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}
