//! The cgroups of one step, from their making to their removal.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

use slalom_model::{Attempt, IndexSet, StepId, StepKey};

use super::agent::root_name;
use super::memory::OomNotifiers;
use super::{Cgroup, Controller, Device, Folder, MemoryLimit, OomScope, Version};

/// What is not named here is not limited.
#[derive(Default)]
pub struct StepLimits {
    /// The job's and the step's, by the kernel's numbers.
    pub cpus: Option<(IndexSet, IndexSet)>,
    pub job_memory: Option<MemoryLimit>,
    pub step_memory: Option<MemoryLimit>,
    pub denied_devices: Vec<Device>,
}

/// Dropping it kills whatever is inside.
pub struct StepCgroups {
    root: Cgroup,
    pub job: Cgroup,
    pub step: Cgroup,
    ranks: IndexSet,
    oom_notifiers: Option<OomNotifiers>,
}

pub(super) fn job_name(attempt: Attempt) -> String {
    match attempt.number {
        0 => format!("job_{}", attempt.job),
        number => format!("job_{}.{number}", attempt.job),
    }
}

pub(super) fn step_name(step: StepId) -> String {
    format!("step_{step}")
}

impl StepCgroups {
    /// `own` is the agent's cgroup. Steps of one job may do this at the same time, since they write the same values.
    pub fn create(
        own: &Cgroup,
        spool: &Path,
        key: StepKey,
        ranks: IndexSet,
        limits: &StepLimits,
    ) -> io::Result<Self> {
        let root = own.child(&root_name(spool));
        let job = root.child(&job_name(key.attempt));
        let mut made = Self {
            step: job.child(&step_name(key.step)),
            root,
            job,
            ranks,
            oom_notifiers: None,
        };
        let Self {
            root, job, step, ..
        } = &made;
        step.create()?;
        [root, job, step]
            .into_iter()
            .try_for_each(Cgroup::enable_controllers_for_children)?;
        if own.has(Controller::Cpuset) {
            made.place(own, limits)?;
        }
        limits
            .job_memory
            .iter()
            .try_for_each(|limit| job.limit_memory(limit))?;
        limits
            .step_memory
            .iter()
            .try_for_each(|limit| step.limit_memory(limit))?;
        step.deny(&limits.denied_devices)?;
        made.ranks
            .iter()
            .try_for_each(|rank| made.task(rank).create())?;
        if own.version == Version::V1 && own.has(Controller::Memory) {
            made.oom_notifiers = Some(OomNotifiers::set([root, job, step])?);
        }
        Ok(made)
    }

    /// Memory nodes are never narrowed: a GPU's memory can be a NUMA node without CPUs, and CUDA fails if it is left out.
    fn place(&self, own: &Cgroup, limits: &StepLimits) -> io::Result<()> {
        let (all_cpus, all_nodes) = own.cpuset()?;
        let (job_cpus, step_cpus) = limits
            .cpus
            .as_ref()
            .map_or((&all_cpus, &all_cpus), |(job, step)| (job, step));
        // A new cpuset of v1 is empty, where one of v2 follows its parent.
        if own.version == Version::V1 {
            self.root
                .write(Controller::Cpuset, "cpuset.cpus", &all_cpus)?;
            for cgroup in [&self.root, &self.job, &self.step] {
                cgroup.write(Controller::Cpuset, "cpuset.mems", &all_nodes)?;
            }
            self.step
                .write(Controller::Cpuset, "cgroup.clone_children", 1)?;
        }
        self.job
            .write(Controller::Cpuset, "cpuset.cpus", job_cpus)?;
        self.step
            .write(Controller::Cpuset, "cpuset.cpus", step_cpus)
    }

    /// A task has a cgroup only so that its usage is counted, so in v1's other hierarchies it is in the step's.
    pub fn task(&self, rank: u32) -> Cgroup {
        let counts = |place: &Folder| {
            self.step.version == Version::V2
                || place
                    .controllers
                    .iter()
                    .any(|own| matches!(own, Controller::Memory | Controller::Cpuacct))
        };
        let own = |place: &Folder| {
            if counts(place) {
                place.child(&format!("task_{rank}"))
            } else {
                place.clone()
            }
        };
        Cgroup {
            version: self.step.version,
            folders: self.step.folders.iter().map(own).collect(),
        }
    }

    /// Readable when [`Self::oom_scope`] may have news. Under v2 the kernel kills the tasks, which is news enough.
    pub fn oom_descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.oom_notifiers.as_ref().map(OomNotifiers::descriptor)
    }

    /// Which limit, if any, has left a process without the memory that it needed.
    pub fn oom_scope(&mut self) -> Option<OomScope> {
        match &mut self.oom_notifiers {
            Some(oom_notifiers) => oom_notifiers.oom_scope(),
            None if self.job.has_reached_limit() => Some(OomScope::Job),
            None => self.step.has_reached_limit().then_some(OomScope::Step),
        }
    }

    /// Whether the kernel has killed one of its processes for memory, whoever was short of it.
    pub fn had_oom_kill(&self) -> bool {
        self.ranks
            .iter()
            .any(|rank| self.task(rank).oom_kills() > 0)
    }
}

impl Drop for StepCgroups {
    fn drop(&mut self) {
        self.step.destroy();
        self.job.remove_if_empty();
        self.root.remove_if_empty();
    }
}
