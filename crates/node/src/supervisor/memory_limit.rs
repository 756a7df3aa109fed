//! Which memory limits apply to a step, and enforcing them by polling where there are no cgroups.

use std::time::{Duration, Instant};

use nix::unistd::Pid;
use slalom_model::{Megabytes, NodeShare};
use slalom_os::processes::{Process, descendants};

use super::out_of_memory::OutOfMemory;
use crate::assignment::Assignment;
use crate::cgroup::OomScope;
use crate::spool::Spool;

/// For a cluster that takes no samples of usage.
const SLOWEST_INTERVAL_SECONDS: u32 = 30;

/// The memory limits on this node. `None` is no limit, and zero is all of the node's memory.
#[derive(Clone, Copy)]
pub struct EnforcedMemory {
    pub job: Option<Megabytes>,
    /// Only if it is tighter than the job's.
    pub step: Option<Megabytes>,
}

impl EnforcedMemory {
    /// A personal cluster enforces only what was asked for. srun repeats its job's default, which
    /// is not asking.
    pub fn of(assignment: &Assignment, job: &NodeShare, step: &NodeShare) -> Self {
        let launch = &assignment.launch;
        let wanted = &launch.job.admitted.resources;
        if assignment.node.mode().limits_memory_only_on_request
            && (wanted.memory.is_none() || wanted.memory_is_default)
        {
            let step_request = launch.step.spec.as_ref().and_then(|spec| spec.own_memory());
            let has_asked = step_request.is_some_and(|request| Some(request) != wanted.memory);
            return Self {
                job: None,
                step: has_asked.then_some(step.memory),
            };
        }
        let is_tighter = step.memory.0 > 0 && (step.memory < job.memory || job.memory.0 == 0);
        Self {
            job: Some(job.memory),
            step: is_tighter.then_some(step.memory),
        }
    }

    pub fn is_unlimited(self) -> bool {
        self.job.is_none() && self.step.is_none()
    }
}

/// Measures a step's and its job's processes at intervals.
pub struct MemoryPoller {
    limits: EnforcedMemory,
    interval: Duration,
    pub due_at: Instant,
}

impl MemoryPoller {
    /// `None` if the step needs no polling. The interval is the node's, so that `--acctg-freq` is
    /// no way around a limit.
    pub fn start(assignment: &Assignment, limits: EnforcedMemory) -> Option<Self> {
        let node = &assignment.node;
        let limits = EnforcedMemory {
            job: limits.job.filter(|size| size.0 > 0),
            ..limits
        };
        if !node.enforcement.polls_memory || limits.is_unlimited() {
            return None;
        }
        let seconds = match node.usage_interval_seconds {
            _ if node.mode().polls_memory_every_second => 1,
            0 => SLOWEST_INTERVAL_SECONDS,
            seconds => seconds,
        };
        let interval = Duration::from_secs(seconds.into());
        Some(Self {
            limits,
            interval,
            due_at: Instant::now() + interval,
        })
    }

    /// Returns the limit that is exceeded, if one is. Call it with privilege.
    ///
    /// The first of a job's running steps on this node measures them all, so a script is killed
    /// before it can go on without one of its steps.
    pub fn measure(&mut self, assignment: &Assignment) -> Option<OutOfMemory> {
        self.due_at = Instant::now() + self.interval;
        let mut processes = descendants(Pid::this());
        if let Some(limit) = self.limits.step
            && let Some(oom) = check_limit(&processes, limit, OomScope::Step)
        {
            return Some(oom);
        }
        let job_limit = self.limits.job?;
        let key = assignment.launch.step.key;
        let spool = Spool::at(assignment.node.spool.as_path());
        let mut others = spool.recorded_steps().unwrap_or_default();
        others.retain(|other| {
            other.attempt == key.attempt && *other != key && other.step.is_listed()
        });
        others.sort_unstable();
        for other in others {
            let Ok(Some(supervisor)) = spool.supervisor_of(other) else {
                continue;
            };
            if other < key {
                return None;
            }
            processes.extend(descendants(supervisor));
        }
        check_limit(&processes, job_limit, OomScope::Job)
    }
}

fn check_limit(processes: &[Process], limit: Megabytes, scope: OomScope) -> Option<OutOfMemory> {
    let limit_bytes = limit.0.saturating_mul(1 << 20);
    let total = |size: fn(&Process) -> u64| processes.iter().map(size).fold(0, u64::saturating_add);
    // The sum of resident sizes is quick to get. But it counts a page once for each process that
    // shares it, and counts files that the kernel could drop. So it only says when to look closely.
    if total(|process| process.resident_bytes) <= limit_bytes {
        return None;
    }
    let peak_bytes = total(Process::unreclaimable_bytes);
    (peak_bytes > limit_bytes).then_some(OutOfMemory {
        scope,
        limit_bytes,
        peak_bytes,
    })
}
