//! The variables of prologs and epilogs.

use super::list::{VariableList, comma_separated};
use super::{Environment, gpu_variables, job_variables};
use crate::paths::{self, Stream};
use crate::{ExitStatus, Hook, Job, KeptOption, NodeShare};

/// Longer values are left out. With them the kernel would refuse to start the hook, and so a user
/// could drain nodes.
const VALUE_LIMIT_BYTES: usize = 32 << 10;

impl Hook {
    /// All its variables but those that only its host knows. `share` is the job's share of the
    /// node that it runs on, and `None` on the controller.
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
        environment.set("SLURM_SCRIPT_CONTEXT", context);
        set_job_details(&mut environment, job);
        set_paths(&mut environment, job);
        set_exit_codes(&mut environment, job);
        if let Some(share) = share {
            set_node(&mut environment, share);
        }
        environment.retain(|value| value.len() <= VALUE_LIMIT_BYTES && !value.contains(&0));
        environment
    }
}

fn set_job_details(environment: &mut Environment, job: &Job) {
    environment.set("SLURM_UID", job.owner.uid.to_string());
    environment.set("SLURM_JOB_GROUP", job.owner.group.as_str());
    environment.set("SLURM_JOB_SLUID", job.sluid().to_string());
    environment.set("SLURM_JOB_RESTART_COUNT", job.restart_count().to_string());
    let resources = &job.admitted.resources;
    let mut sharing = VariableList::default();
    sharing.set_sharing(resources.sharing);
    environment.set_all(sharing.0);
    if let Some(constraint) = &resources.constraint {
        environment.set("SLURM_JOB_CONSTRAINTS", constraint.to_string());
    }
    if let Some(comment) = &job.request.comment {
        environment.set("SLURM_JOB_COMMENT", comment.as_str());
    }
    if let Some(extra) = job.request.kept(KeptOption::Extra) {
        environment.set("SLURM_JOB_EXTRA", extra);
    }
}

fn set_paths(environment: &mut Environment, job: &Job) {
    environment.set("SLURM_JOB_WORK_DIR", &job.request.work_dir[..]);
    for (name, stream) in [
        ("SLURM_JOB_STDIN", Stream::Input),
        ("SLURM_JOB_STDOUT", Stream::Output),
        ("SLURM_JOB_STDERR", Stream::Error),
    ] {
        if let Some(path) = paths::expanded(job, stream) {
            environment.set(name, path.0);
        }
    }
}

/// Sets nothing until the job has an outcome.
fn set_exit_codes(environment: &mut Environment, job: &Job) {
    let Some(outcome) = job.outcome() else { return };
    environment.set("SLURM_JOB_EXIT_CODE", wait_status(outcome.exit));
    environment.set("SLURM_JOB_EXIT_CODE2", outcome.exit.to_string());
    if let Some(run) = job.run() {
        environment.set("SLURM_JOB_DERIVED_EC", wait_status(run.derived_exit));
    }
}

fn set_node(environment: &mut Environment, share: &NodeShare) {
    environment.set("SLURMD_NODENAME", share.node.as_str());
    let gpus = share.gpus();
    if !gpus.is_empty() {
        environment.set("SLURM_JOB_GPUS", comma_separated(gpus.iter()));
        environment.set_all(gpu_variables(&gpus));
    }
}

/// As wait(2) gives it: the exit code in the second byte, and the signal in the first.
fn wait_status(exit: ExitStatus) -> String {
    u16::from_be_bytes([exit.code, exit.signal]).to_string()
}
