//! Holds a step to its share of the node, and notices when it or its job has run out of memory.
//!
//! A step for which nothing is enforced has no cgroup and no timer, and costs no system call here.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::Instant;

use nix::errno::Errno;
use nix::sys::stat::{Mode, umask};
use nix::unistd::Pid;
use slalom_model::{ExitStatus, Megabytes, NodeShare, Signal, StepId, Trouble};

use super::identity::Identity;
use super::memory_limit::{EnforcedMemory, MemoryPoller, OutOfMemory};
use super::prepared::PreparedStep;
use super::task::Task;
use crate::assignment::Assignment;
use crate::cgroup::{Cgroup, Device, MemoryLimit, OomScope, StepCgroups, StepLimits};
use crate::kernel::cgroup_entry::CgroupEntry;

#[derive(Default)]
pub struct Confinement {
    cgroups: Option<StepCgroups>,
    limits: StepLimits,
    poll: Option<MemoryPoller>,
    /// Set once memory has run out.
    trouble: Option<Trouble>,
    is_over: bool,
}

impl Confinement {
    /// Call it with privilege.
    pub fn prepare(assignment: &Assignment) -> io::Result<Self> {
        let (launch, node) = (&assignment.launch, &assignment.node);
        let job = launch
            .job
            .allocation()
            .and_then(|held| held.share_on(&node.name));
        let (Some(job), Some(step_node)) = (job, assignment.step_node()) else {
            return Ok(Self::default());
        };
        check_gpus(assignment, &step_node.share).map_err(io::Error::other)?;
        let allowance = EnforcedMemory::of(assignment, job, &step_node.share);
        let poll = MemoryPoller::start(assignment, allowance);
        let Some(own) = &node.enforcement.cgroup else {
            return Ok(Self {
                poll,
                ..Self::default()
            });
        };
        if node.is_personal && allowance.job.or(allowance.step).is_none() {
            return Ok(Self::default());
        }
        let limits = limits_of(assignment, job, &step_node.share, allowance)?;
        // The umask is still that of the supervisor's last job, and runtimes such as Java read their limits.
        umask(Mode::from_bits_truncate(0o022));
        let cgroups = StepCgroups::create(
            own,
            node.spool.as_path(),
            launch.step.key,
            step_node.ranks.clone(),
            &limits,
        )?;
        Ok(Self {
            cgroups: Some(cgroups),
            limits,
            poll,
            ..Self::default()
        })
    }

    /// Moves into the plan. Without a plan it stays where it is, to be dropped once privilege has returned.
    pub fn take_on(&mut self, mut prepared: PreparedStep) -> PreparedStep {
        if let Some(cgroups) = &self.cgroups {
            prepared
                .tasks
                .iter_mut()
                .for_each(|task| task.cgroup = Some(cgroups.task(task.rank)));
        }
        PreparedStep {
            confinement: std::mem::take(self),
            ..prepared
        }
    }

    /// When it is readable or due, call [`Self::check`].
    pub fn oom_descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.cgroups
            .as_ref()
            .filter(|_| self.trouble.is_none())?
            .oom_descriptor()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.poll
            .as_ref()
            .filter(|_| self.trouble.is_none())
            .map(|poll| poll.due_at)
    }

    /// Gives the lines to say, once, when the step must be killed for its memory.
    pub fn check(&mut self, assignment: &Assignment, identity: &Identity) -> Option<String> {
        if self.trouble.is_some() {
            return None;
        }
        let oom_scope = self
            .cgroups
            .as_mut()
            .filter(|_| assignment.node.enforcement.memory.is_some());
        let overrun = match oom_scope.and_then(StepCgroups::oom_scope) {
            Some(oom_scope) => self.overrun(oom_scope)?,
            None => {
                let poll = self
                    .poll
                    .as_mut()
                    .filter(|poll| poll.due_at <= Instant::now())?;
                identity.with_privilege(|| poll.measure(assignment))?
            }
        };
        Some(self.conclude(&overrun, assignment))
    }

    /// Like [`Self::check`], when every process is gone. It also finds a kill that was not for a limit of ours.
    pub fn last_check(&mut self, assignment: &Assignment, identity: &Identity) -> Option<String> {
        if std::mem::replace(&mut self.is_over, true) {
            return None;
        }
        self.poll = None;
        self.check(assignment, identity).or_else(|| {
            let was_hit = self.trouble.is_none() && self.cgroups.as_ref()?.had_oom_kill();
            let overrun = was_hit.then(|| self.overrun(OomScope::Node))??;
            Some(self.conclude(&overrun, assignment))
        })
    }

    fn overrun(&self, oom_scope: OomScope) -> Option<OutOfMemory> {
        let cgroups = self.cgroups.as_ref()?;
        let (cgroup, limit) = match oom_scope {
            OomScope::Step => (&cgroups.step, self.limits.step_memory),
            OomScope::Job | OomScope::Node => (&cgroups.job, self.limits.job_memory),
        };
        let limit_bytes = limit.map_or(0, |limit| limit.ram_bytes);
        Some(OutOfMemory {
            oom_scope,
            limit_bytes,
            peak_bytes: cgroup.peak_bytes().unwrap_or(limit_bytes),
        })
    }

    fn conclude(&mut self, overrun: &OutOfMemory, assignment: &Assignment) -> String {
        let (trouble, lines) = overrun.explain(assignment);
        self.trouble = Some(trouble);
        lines
    }

    /// A shell may have ended well, in the moment between its child's death and its own.
    pub fn judge(&self, exit: ExitStatus) -> ExitStatus {
        if self.trouble.is_some() && exit.is_success() {
            ExitStatus::signal(Signal::KILL.0 as u8)
        } else {
            exit
        }
    }

    /// Call this and the next with privilege.
    pub fn kill(&self) {
        self.cgroups.iter().for_each(|cgroups| cgroups.step.kill());
    }

    pub fn without_forks(&self, work: impl FnOnce()) {
        match &self.cgroups {
            Some(cgroups) => cgroups.step.while_frozen(work),
            None => work(),
        }
    }

    /// Takes the last account of the tasks, and removes the cgroups.
    pub fn finish(self, tasks: &mut [Task], identity: &Identity) -> Option<Trouble> {
        if let Some(cgroups) = self.cgroups {
            for task in tasks {
                task.cgroup
                    .iter()
                    .for_each(|cgroup| task.usage.add_cgroup_usage(cgroup.usage()));
            }
            identity.with_privilege(|| drop(cgroups));
        }
        self.trouble
    }
}

/// Starts a process in its task's cgroup. Entering takes privilege, which the child sheds before it touches a path.
pub fn spawn_in(
    cgroup: Option<&Cgroup>,
    identity: &Identity,
    spawn: impl FnOnce(Option<&CgroupEntry>) -> Result<Pid, Errno>,
) -> Result<Pid, Errno> {
    let Some(cgroup) = cgroup else {
        return spawn(None);
    };
    identity.with_privilege(|| spawn(Some(&cgroup.open_entry()?)))
}

/// The controller may have sent the step before it heard of the last survey.
fn check_gpus(assignment: &Assignment, step: &NodeShare) -> Result<(), String> {
    let machine = &assignment.node.machine;
    match (&machine.gpu_status.unfit, assignment.launch.step.key.step) {
        // No job begins on such a node, but those that run go on with the GPUs that they still have.
        (Some(problem), StepId::Batch) => Err(problem.clone()),
        (_, StepId::Broadcast(_)) => Ok(()),
        _ => machine.check_gpus(step),
    }
}

fn limits_of(
    assignment: &Assignment,
    job: &NodeShare,
    step: &NodeShare,
    allowance: EnforcedMemory,
) -> io::Result<StepLimits> {
    let (enforcement, machine) = (&assignment.node.enforcement, &assignment.node.machine);
    let limit = |size: Option<Megabytes>| -> Option<MemoryLimit> {
        Some(enforcement.memory.as_ref()?.limit(size?))
    };
    let (job_memory, step_memory) = (limit(allowance.job), limit(allowance.step));
    let denied = if enforcement.devices {
        machine.device_files(step).denied
    } else {
        Vec::new()
    };
    Ok(StepLimits {
        cpus: (enforcement.cpus && !step.cpus.is_empty())
            .then(|| (machine.kernel_cpus(job), machine.kernel_cpus(step))),
        job_memory,
        step_memory: step_memory
            .filter(|step| job_memory.is_none_or(|job| step.ram_bytes < job.ram_bytes)),
        denied_devices: denied
            .iter()
            .map(|file| Device::at(Path::new(file)))
            .collect::<Result<_, _>>()?,
    })
}
