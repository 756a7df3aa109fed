//! Prologs and epilogs: the site's programs that run before and after a job.
//!
//! Each runs as a step that no listing shows. Their variables are in `environment/hooks.rs`.

use std::fmt;

use minicbor::{Decode, Encode};

use crate::{Job, JobState, Step, StepId};

/// Stands for a node's name where a hook runs on the controller. No node can be called this.
pub const CONTROLLER_NODE_NAME: &str = "";

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum Hook {
    #[n(0)]
    PrologSlurmctld,
    #[n(1)]
    Prolog,
    #[n(2)]
    Epilog,
    #[n(3)]
    EpilogSlurmctld,
}

/// The prologs of a running job that have yet to succeed.
///
/// The three flags are copied from the configuration when the job starts, so that a later change to
/// it cannot leave the job waiting for ever.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct PendingPrologs {
    /// PrologSlurmctld, which runs before everything else.
    #[n(0)]
    pub on_controller: bool,
    /// The nodes whose Prolog has yet to succeed.
    #[n(1)]
    pub nodes: Vec<String>,
    /// Prolog runs everywhere at once, rather than with a node's first step.
    #[n(2)]
    pub at_allocation: bool,
    /// srun and salloc wait for every node.
    #[n(3)]
    pub holds_allocation: bool,
    /// The batch script waits for every node.
    #[n(4)]
    pub defers_batch: bool,
}

impl PendingPrologs {
    /// Whether the step must wait before it starts on that node.
    pub fn holds_back(&self, step: StepId, node: &str) -> bool {
        let is_deferred = self.defers_batch && step == StepId::Batch;
        self.on_controller || is_deferred || self.nodes.iter().any(|name| name == node)
    }
}

impl Job {
    pub fn preparation(&self) -> Option<&PendingPrologs> {
        let JobState::Running { run } = &self.state else {
            return None;
        };
        run.preparation.as_deref()
    }

    /// Whether a prolog keeps the step from one of its nodes.
    pub fn holds_back(&self, step: &Step) -> bool {
        let is_held = |preparation: &PendingPrologs| {
            step.nodes
                .iter()
                .any(|node| preparation.holds_back(step.key.step, &node.share.node))
        };
        self.preparation().is_some_and(is_held)
    }

    /// It has its resources, but srun or salloc may not use them yet.
    pub fn is_being_prepared(&self) -> bool {
        self.preparation()
            .is_some_and(|preparation| preparation.on_controller || preparation.holds_allocation)
    }
}

impl Hook {
    pub const ALL: [Self; 4] = [
        Self::PrologSlurmctld,
        Self::Prolog,
        Self::Epilog,
        Self::EpilogSlurmctld,
    ];

    pub fn is_prolog(self) -> bool {
        self <= Self::Prolog
    }
}

/// Its key in slurm.conf.
impl fmt::Display for Hook {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}
