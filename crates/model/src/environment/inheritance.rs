//! What a job or step inherits from the process that submits it.
//!
//! When that process is itself in a job, its environment describes that job. Passed on, those
//! variables would mislead the new job's programs, and its srun would take them as options.

use super::{Environment, GPU_VARIABLES};
use crate::Bytes;

/// The variables that are true of one job or step only, by how their names go on after `SLURM_`.
#[rustfmt::skip]
const JOB_SPECIFIC_PREFIXES: &[&str] = &[
    "ARRAY_", "CPUS_", "DIST", "GPU", "GTIDS", "HET_", "JOB", "LAUNCH_NODE_", "LOCALID", "MEM_PER_",
    "NNODES", "NODE", "NPROCS", "NTASKS", "OPEN_MODE", "OVERCOMMIT", "PROCID", "PTY_",
    "RESTART_COUNT", "SHARDS_", "SRUN_COMM_", "STEP_GPUS", "STEP_ID", "STEP_LAUNCHER_", "STEP_N",
    "STEP_TASKS_", "STEPID", "SUBMIT_", "TASK_PID", "TASKS_PER_NODE", "THREADS_PER_CORE", "TRES_",
    "CPU_BIND_", "MEM_BIND_",
];

/// In the name of each variable that describes one component of a heterogeneous job.
const COMPONENT_MARK: &[u8] = b"_HET_GROUP_";

impl Environment {
    /// What a new job or step inherits from `entries`: all but the description of the job that it
    /// was started from.
    pub fn inherited(entries: &[Bytes]) -> Self {
        let mut environment = Self::parse(entries.iter().map(|entry| &entry[..]));
        if environment.has("SLURM_JOB_GPUS") || environment.has("SLURM_STEP_GPUS") {
            for name in GPU_VARIABLES {
                environment.unset(name);
            }
        }
        if environment.has("SLURM_CPU_BIND")
            && reports_binding(|name| environment.get(name).map(Vec::from))
        {
            environment.unset("SLURM_CPU_BIND");
        }
        // Outside a job, a variable of such a name is the user's own default for srun.
        if environment.has("SLURM_JOB_ID") || environment.has("SLURM_JOBID") {
            environment.0.retain(|name, _| !describes_a_job(name));
        }
        environment
    }

    fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }
}

/// The variables that must not reach a job from its submitter where GPUs are allocated.
///
/// HIP's variable is never set for a job, as it counts among the GPUs that `ROCR_VISIBLE_DEVICES`
/// leaves.
pub fn inherited_gpu_variables() -> impl Iterator<Item = &'static str> {
    GPU_VARIABLES.into_iter().chain(["HIP_VISIBLE_DEVICES"])
}

/// Whether SLURM_CPU_BIND only reports how the surrounding task is bound, rather than what its user
/// wants. If so, it is made up of the three other variables that were set with it.
pub fn reports_binding(variable: impl Fn(&str) -> Option<Vec<u8>>) -> bool {
    let value = |name| variable(name).unwrap_or_default();
    let report = [
        value("SLURM_CPU_BIND_VERBOSE"),
        b",".into(),
        value("SLURM_CPU_BIND_TYPE"),
        value("SLURM_CPU_BIND_LIST"),
    ];
    value("SLURM_CPU_BIND") == report.concat()
}

/// Whether a variable would mislead a job that was submitted from inside the one that set it.
pub fn describes_a_job(name: &[u8]) -> bool {
    let Some(rest) = name.strip_prefix(b"SLURM_") else {
        return false;
    };
    JOB_SPECIFIC_PREFIXES
        .iter()
        .any(|prefix| rest.starts_with(prefix.as_bytes()))
        || rest
            .windows(COMPONENT_MARK.len())
            .any(|part| part == COMPONENT_MARK)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names_after(entries: &[&str]) -> Vec<String> {
        let entries: Vec<Bytes> = entries.iter().map(|entry| Bytes::from(*entry)).collect();
        Environment::inherited(&entries)
            .iter()
            .map(|(name, _)| String::from_utf8_lossy(name).into())
            .collect()
    }

    #[test]
    fn a_child_job_inherits_the_users_variables_but_not_its_parents_description() {
        let parent = [
            "SLURM_JOB_ID=1",
            "SLURM_MEM_PER_CPU=9",
            "SLURM_ARRAY_TASK_ID=3",
            "SLURM_JOB_GPUS=0",
        ];
        let users = [
            "CUDA_VISIBLE_DEVICES=0",
            "SLURM_MPI_TYPE=pmix",
            "SLURM_TASK_PROLOG=x",
            "COLOUR=a=b",
            "=x",
            "bare",
        ];
        assert_eq!(
            names_after(&[&parent[..], &users].concat()),
            ["COLOUR", "SLURM_MPI_TYPE", "SLURM_TASK_PROLOG"]
        );
    }

    #[test]
    fn outside_a_job_nothing_is_dropped() {
        assert_eq!(
            names_after(&["CUDA_VISIBLE_DEVICES=1", "SLURM_DISTRIBUTION=cyclic"]).len(),
            2
        );
    }
}
