//! The site's programs that run before and after a job. Each is a step that no listing shows.

use std::fmt;

use minicbor::{Decode, Encode};

use crate::environment::{Environment, gpu_variables, job_variables};
use crate::paths::{self, Stream};
use crate::{Job, JobState, KeptOption, NodeShare, Sharing, StepId};

/// Stands for a node's name where a hook runs on the controller. No node can be called this.
pub const CONTROLLER_PLACE: &str = "";
/// Longer values are left out. With them the kernel would refuse to start the hook, and a user could drain nodes.
const VALUE_LIMIT_BYTES: usize = 32 << 10;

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

/// The prologs that have yet to succeed. The flags are those of the job's start, so that no change to the
/// configuration can strand it.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Preparation {
    /// PrologSlurmctld, which comes before all else.
    #[n(0)]
    pub on_controller: bool,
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

impl Preparation {
    pub fn holds_back(&self, step: StepId, node: &str) -> bool {
        let is_deferred = self.defers_batch && step == StepId::Batch;
        self.on_controller || is_deferred || self.nodes.iter().any(|own| own == node)
    }
}

impl Job {
    pub fn preparation(&self) -> Option<&Preparation> {
        let JobState::Running { run } = &self.state else {
            return None;
        };
        run.preparation.as_deref()
    }

    /// Whether a prolog keeps the step from one of its nodes.
    pub fn holds_back(&self, step: &crate::Step) -> bool {
        let is_held = |left: &Preparation| {
            step.nodes
                .iter()
                .any(|own| left.holds_back(step.key.step, &own.share.node))
        };
        self.preparation().is_some_and(is_held)
    }

    /// It has its resources, but srun or salloc may not use them yet.
    pub fn is_being_prepared(&self) -> bool {
        self.preparation()
            .is_some_and(|left| left.on_controller || left.holds_allocation)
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

    /// All that it has, apart from what only its host knows. `share` is its node's.
    pub fn environment(
        self,
        job: &Job,
        cluster_name: &str,
        share: Option<&NodeShare>,
    ) -> Environment {
        let mut environment = Environment::default();
        environment.set_all(job_variables(job, cluster_name));
        let context = match self {
            Self::PrologSlurmctld => "prolog_slurmctld",
            Self::Prolog => "prolog_slurmd",
            Self::Epilog => "epilog_slurmd",
            Self::EpilogSlurmctld => "epilog_slurmctld",
        };
        let (owner, spec, outcome) = (&job.owner, &job.spec, job.outcome());
        let wait_status = |exit: crate::ExitStatus| {
            (u32::from(exit.code) << 8 | u32::from(exit.signal)).to_string()
        };
        let gpus = share.map(NodeShare::gpus).filter(|gpus| !gpus.is_empty());
        let (exclusive, oversubscribe) = match job.admitted.resources.sharing {
            Sharing::Unspecified => ("NO", "OK"),
            Sharing::Oversubscribe => ("NO", "YES"),
            Sharing::Exclusive => ("NODE", "NO"),
            Sharing::ExclusiveUser => ("USER", "USER"),
        };
        let variables = [
            ("SLURM_SCRIPT_CONTEXT", Some(context.to_owned())),
            ("SLURM_UID", Some(owner.uid.to_string())),
            (
                "SLURM_JOB_EXTRA",
                spec.kept(KeptOption::Extra).map(str::to_owned),
            ),
            ("SLURM_JOB_EXCLUSIVE", Some(exclusive.to_owned())),
            ("SLURM_JOB_OVERSUBSCRIBE", Some(oversubscribe.to_owned())),
            ("SLURM_JOB_GROUP", Some(owner.group.clone())),
            ("SLURM_JOB_COMMENT", spec.comment.clone()),
            (
                "SLURM_JOB_CONSTRAINTS",
                job.admitted
                    .resources
                    .constraint
                    .as_ref()
                    .map(ToString::to_string),
            ),
            ("SLURM_JOB_RESTART_COUNT", Some(job.attempt.to_string())),
            (
                "SLURM_JOB_GPUS",
                gpus.as_ref().map(|gpus| {
                    gpus.iter()
                        .map(|gpu| gpu.to_string())
                        .collect::<Vec<_>>()
                        .join(",")
                }),
            ),
            ("SLURMD_NODENAME", share.map(|share| share.node.clone())),
            (
                "SLURM_JOB_EXIT_CODE",
                outcome.map(|outcome| wait_status(outcome.exit)),
            ),
            (
                "SLURM_JOB_EXIT_CODE2",
                outcome.map(|outcome| outcome.exit.to_string()),
            ),
            (
                "SLURM_JOB_DERIVED_EC",
                outcome
                    .and(job.run())
                    .map(|run| wait_status(run.derived_exit)),
            ),
        ];
        for (name, value) in variables {
            value
                .into_iter()
                .for_each(|value| environment.set(name, value));
        }
        gpus.iter()
            .for_each(|gpus| environment.set_all(gpu_variables(gpus)));
        environment.set("SLURM_JOB_WORK_DIR", &spec.work_dir[..]);
        for (name, stream) in [
            ("STDIN", Stream::Input),
            ("STDOUT", Stream::Output),
            ("STDERR", Stream::Error),
        ] {
            paths::expanded(job, stream)
                .into_iter()
                .for_each(|path| environment.set(format!("SLURM_JOB_{name}"), path.0));
        }
        environment.retain(|value| value.len() <= VALUE_LIMIT_BYTES && !value.contains(&0));
        environment
    }
}

/// Its key in slurm.conf.
impl fmt::Display for Hook {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}
