//! What a step will run, and the preparations that scripts and numbered steps share.

use std::fs::{self, File};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use nix::sys::resource::Resource;
use nix::sys::stat::{Mode, umask};
use nix::unistd::chdir;
use slalom_config::CLUSTER_VARIABLE;
use slalom_model::environment::{
    Environment, component_variables, inherited_gpu_variables, job_variables,
};
use slalom_model::{Bytes, Context};
use slalom_os::limits::{LIMITS, own_niceness};
use slalom_protocol::step::STEP_VARIABLE;

use super::files::describe;
use super::srun_link::SrunLink;
use super::streams::Streams;
use super::task::Task;
use super::{diagnostics, niceness};
use crate::assignment::Assignment;

const FALLBACK_FOLDER: &str = "/tmp";

#[derive(Default)]
pub struct PreparedStep {
    pub tasks: Vec<Task>,
    pub limits: Vec<(Resource, u64)>,
    pub niceness: Option<i32>,
    /// Searched for a program after the task's own PATH.
    pub search_path: Bytes,
    pub usage_interval: Option<Duration>,
    pub streams: Streams,
    pub mpi: super::mpi::Mpi,
    /// For the kernel's CPUs of these numbers.
    pub frequency: Option<(
        slalom_model::IndexSet,
        slalom_protocol::step::frequency::Frequency,
    )>,
    pub confinement: super::confinement::Confinement,
    /// A numbered step's tasks start once srun has answered.
    pub srun: Option<SrunLink>,
    /// A script's error output, for notices.
    pub error_file: Option<Rc<File>>,
    /// For the error output, before anything runs.
    pub diagnostics: Vec<String>,
    /// Why nothing can run, where srun is still to be told.
    pub failure: Option<String>,
}

impl PreparedStep {
    /// Also takes on the submitter's umask.
    pub fn new(assignment: &Assignment, context: &Context, usage_frequency: Option<&str>) -> Self {
        umask(Mode::from_bits_truncate(context.umask));
        let node = &assignment.node;
        let wanted = context.limits.iter().filter(|limit| {
            context.limits_are_chosen || node.propagated_limits.contains(&limit.name)
        });
        let limits = wanted.filter_map(|limit| {
            Some((
                LIMITS.iter().find(|(name, _)| *name == limit.name)?.1,
                limit.soft,
            ))
        });
        let frequency = usage_frequency.or(assignment.launch.job.spec.note("acctg-freq"));
        let seconds = frequency
            .and_then(task_interval_seconds)
            .unwrap_or(node.usage_interval_seconds);
        let is_root = assignment.launch.job.owner.uid == 0;
        Self {
            limits: limits.chain(address_space(assignment)).collect(),
            niceness: niceness::for_tasks(
                node.niceness_rule,
                context.niceness,
                own_niceness(),
                is_root,
            ),
            usage_interval: (seconds > 0).then(|| Duration::from_secs(seconds.into())),
            ..Self::default()
        }
    }

    /// Goes to the working directory, and gives the variables that every step of the job has. A working or temporary
    /// folder that this node lacks is replaced, as in Slurm.
    pub fn enter(
        &mut self,
        assignment: &Assignment,
        context: &Context,
        work_dir: &Path,
    ) -> Environment {
        let (launch, node) = (&assignment.launch, &assignment.node);
        let mut environment = Environment::inherited(&context.environment);
        let mut folder = work_dir;
        if let Err(error) = chdir(work_dir) {
            let (missing, cause) = (work_dir.display(), error.desc());
            self.diagnostics.push(diagnostics::error(format_args!(
                "couldn't chdir to `{missing}': {cause}: going to /tmp instead"
            )));
            folder = Path::new(FALLBACK_FOLDER);
            let _ = chdir(folder);
        }
        if environment.get("PWD").is_some() {
            environment.set("PWD", folder.as_os_str().as_encoded_bytes());
        }
        let temporary = environment
            .get("TMPDIR")
            .filter(|path| !path.is_empty())
            .map(|path| Bytes(path.into()));
        match temporary.map(|path| (fs::create_dir_all(path.as_path()), path)) {
            Some((Ok(()), _)) => {}
            Some((Err(error), path)) => {
                self.diagnostics.push(diagnostics::error(format_args!(
                    "Unable to create TMPDIR [{path}]: {}",
                    describe(&error)
                )));
                self.diagnostics
                    .push(diagnostics::error("Setting TMPDIR to /tmp"));
                environment.set("TMPDIR", FALLBACK_FOLDER);
            }
            None => environment.set("TMPDIR", FALLBACK_FOLDER),
        }
        if node.machine.hardware.gpus().any(|gpu| !gpu.is_missing) {
            inherited_gpu_variables().for_each(|name| environment.unset(name));
        }
        if !node.is_personal {
            environment.set("SLURM_CONF", &node.site[..]);
        }
        super::mpi::forget_surrounding_step(&mut environment);
        for (name, value) in
            slalom_protocol::step::launcher_variables(|name| environment.get(name).map(Vec::from))
        {
            environment.set(name, value);
        }
        environment.set("SLURM_PRIO_PROCESS", context.niceness.to_string());
        environment.set(CLUSTER_VARIABLE, &node.site[..]);
        environment.set(STEP_VARIABLE, node.step_tag(launch.step.key));
        environment.set_all(job_variables(&launch.job, &node.cluster_name));
        environment.set_all(component_variables(&launch.components, Some(&launch.step)));
        environment
    }
}

/// VSizeFactor's limit, which comes last and so replaces the submitter's.
fn address_space(assignment: &Assignment) -> Option<(Resource, u64)> {
    let (step, node) = (&assignment.launch.step, &assignment.node);
    let step_node = assignment
        .step_node()
        .filter(|_| step.key.step.is_listed())?;
    let bytes = step_node
        .share
        .memory
        .0
        .saturating_mul(u64::from(node.address_space_percent) << 20)
        / 100;
    (bytes > 0).then_some((Resource::RLIMIT_AS, bytes))
}

/// From `30` or `energy=10,task=30`.
fn task_interval_seconds(frequency: &str) -> Option<u32> {
    let frequency = frequency.to_ascii_lowercase();
    frequency
        .split(',')
        .find_map(|item| item.trim().trim_start_matches("task=").parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_tasks_sampling_interval_counts() {
        assert_eq!(
            ["5", "energy=9,Task=1", "energy=9"].map(task_interval_seconds),
            [Some(5), Some(1), None]
        );
    }
}
