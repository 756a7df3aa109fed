//! A process's environment, and what a new job or step inherits of it.

mod gpus;
mod variables;

use std::collections::BTreeMap;

pub use gpus::Gpus;
pub use variables::*;

use crate::Bytes;

pub type Variables = Vec<(String, String)>;

/// Variables by name. Neither names nor values need be UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Environment(BTreeMap<Vec<u8>, Vec<u8>>);

impl Environment {
    /// From `NAME=VALUE` entries. The last of a name wins, and an entry without a name is dropped.
    pub fn parse<'a>(entries: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let split = |entry: &[u8]| {
            let at = entry
                .iter()
                .position(|byte| *byte == b'=')
                .filter(|at| *at > 0)?;
            Some((entry[..at].to_vec(), entry[at + 1..].to_vec()))
        };
        Self(entries.into_iter().filter_map(split).collect())
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.get(name.as_bytes()).map(Vec::as_slice)
    }

    pub fn set(&mut self, name: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn set_all(&mut self, variables: Variables) {
        variables
            .into_iter()
            .for_each(|(name, value)| self.set(name, value));
    }

    pub fn unset(&mut self, name: impl AsRef<[u8]>) {
        self.0.remove(name.as_ref());
    }

    pub fn retain(&mut self, keeps_value: impl Fn(&[u8]) -> bool) {
        self.0.retain(|_, value| keeps_value(value));
    }

    /// Adds those of `other`'s variables that are not set here.
    pub fn underlay(&mut self, mut other: Self) {
        other.0.append(&mut self.0);
        *self = other;
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.0.iter().map(|(name, value)| (&name[..], &value[..]))
    }

    /// What a new job or step inherits from `entries`: all but the description of the job that it was started from.
    pub fn inherited(entries: &[Bytes]) -> Self {
        let mut environment = Self::parse(entries.iter().map(|entry| &entry[..]));
        if ["SLURM_JOB_GPUS", "SLURM_STEP_GPUS"]
            .iter()
            .any(|name| environment.get(name).is_some())
        {
            GPU_VARIABLES
                .iter()
                .for_each(|name| environment.unset(name));
        }
        if environment.get("SLURM_CPU_BIND").is_some()
            && reports_binding(|name| environment.get(name).map(Vec::from))
        {
            environment.unset("SLURM_CPU_BIND");
        }
        // Outside a job, a variable of such a name is the user's own default for srun.
        if ["SLURM_JOB_ID", "SLURM_JOBID"]
            .iter()
            .any(|name| environment.get(name).is_some())
        {
            environment.0.retain(|name, _| !describes_a_job(name));
        }
        environment
    }
}

/// Each lists the GPUs that a process may use.
pub const GPU_VARIABLES: [&str; 4] = [
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
];

/// What must not reach a job from its submitter where GPUs are handed out. HIP's variable is never set for a job: it
/// counts among the GPUs that `ROCR_VISIBLE_DEVICES` leaves.
pub fn inherited_gpu_variables() -> impl Iterator<Item = &'static str> {
    GPU_VARIABLES.into_iter().chain(["HIP_VISIBLE_DEVICES"])
}

/// Whether SLURM_CPU_BIND just tells how the surrounding task is bound, rather than what its user wants.
pub fn reports_binding(variable: impl Fn(&str) -> Option<Vec<u8>>) -> bool {
    let [all, verbosity, kind, list] = ["", "_VERBOSE", "_TYPE", "_LIST"]
        .map(|end| variable(&format!("SLURM_CPU_BIND{end}")).unwrap_or_default());
    all == [verbosity, b",".into(), kind, list].concat()
}

/// How the names start, after `SLURM_`, that are true of one job or step only.
#[rustfmt::skip]
const DESCRIPTIVE: &[&str] = &[
    "ARRAY_", "CPUS_", "DIST", "GPU", "GTIDS", "HET_", "JOB", "LAUNCH_NODE_", "LOCALID", "MEM_PER_", "NNODES", "NODE",
    "NPROCS", "NTASKS", "OPEN_MODE", "OVERCOMMIT", "PROCID", "PTY_", "RESTART_COUNT", "SHARDS_", "SRUN_COMM_",
    "STEP_GPUS", "STEP_ID", "STEP_LAUNCHER_", "STEP_N", "STEP_TASKS_", "STEPID", "SUBMIT_", "TASK_PID",
    "TASKS_PER_NODE", "THREADS_PER_CORE", "TRES_", "CPU_BIND_", "MEM_BIND_",
];

/// Whether a variable would mislead a job that was submitted from inside the one that set it.
pub fn describes_a_job(name: &[u8]) -> bool {
    let is_a_components = |rest: &[u8]| rest.windows(11).any(|part| part == b"_HET_GROUP_");
    let is_listed = |rest: &[u8]| {
        DESCRIPTIVE
            .iter()
            .any(|start| rest.starts_with(start.as_bytes()))
    };
    name.strip_prefix(b"SLURM_")
        .is_some_and(|rest| is_listed(rest) || is_a_components(rest))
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
        let own = [
            "CUDA_VISIBLE_DEVICES=0",
            "SLURM_MPI_TYPE=pmix",
            "SLURM_TASK_PROLOG=x",
            "COLOUR=a=b",
            "=x",
            "bare",
        ];
        assert_eq!(
            names_after(&[&parent[..], &own].concat()),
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
