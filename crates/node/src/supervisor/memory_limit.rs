//! How much memory a job and a step may have, finding an excess without cgroups, and what is then said.

use std::time::{Duration, Instant};

use nix::unistd::Pid;
use slalom_model::{Megabytes, MemoryRequest, NodeShare, Trouble};
use slalom_os::processes::{Process, descendants};

use super::diagnostics;
use crate::assignment::Assignment;
use crate::cgroup::OomScope;
use crate::spool::Spool;

const PERSONAL_INTERVAL_SECONDS: u32 = 1;
/// For a cluster that takes no samples of usage.
const SLOWEST_INTERVAL_SECONDS: u32 = 30;

/// The memory on this node that is enforced. Zero is all of it.
#[derive(Clone, Copy)]
pub struct EnforcedMemory {
    pub job: Option<Megabytes>,
    /// Only if the job's does not say it all.
    pub step: Option<Megabytes>,
}

impl EnforcedMemory {
    /// A personal cluster enforces only what was asked for. srun repeats its job's default, which is not asking.
    pub fn of(assignment: &Assignment, job: &NodeShare, step: &NodeShare) -> Self {
        let (launch, wanted) = (&assignment.launch, &assignment.launch.job.spec.resources);
        if assignment.node.is_personal && (wanted.memory.is_none() || wanted.memory_is_default) {
            let own = launch
                .step
                .spec
                .as_ref()
                .and_then(|spec| spec.resources.memory);
            let has_asked = own.is_some_and(|own| Some(own) != wanted.memory && own != ALL_MEMORY);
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
}

const ALL_MEMORY: MemoryRequest = MemoryRequest::PerNode(Megabytes(0));

pub struct OutOfMemory {
    pub oom_scope: OomScope,
    pub limit_bytes: u64,
    pub peak_bytes: u64,
}

impl OutOfMemory {
    /// For the record, and for the error output.
    pub fn explain(&self, assignment: &Assignment) -> (Trouble, String) {
        let (job, step, node) = (
            &assignment.launch.job,
            &assignment.launch.step,
            &assignment.node.name,
        );
        let [limit, peak] =
            [self.limit_bytes, self.peak_bytes].map(|bytes| Megabytes(bytes.div_ceil(1 << 20)));
        if self.oom_scope == OomScope::Node {
            let cause = format!(
                "{node} itself ran out of memory, and killed a process; the job's peak was {peak}"
            );
            let lines =
                diagnostics::error(&cause) + &diagnostics::hint("the job was within its own limit");
            return (Trouble::OutOfMemory(cause), lines);
        }
        let of_step = step
            .spec
            .as_ref()
            .and_then(|spec| spec.resources.memory)
            .filter(|own| *own != ALL_MEMORY);
        let (kind, id, request, trouble): (_, _, _, fn(_) -> _) = match self.oom_scope {
            OomScope::Step => (
                "step",
                step.key.to_string(),
                of_step,
                Trouble::StepOutOfMemory,
            ),
            _ => ("job", job.id.to_string(), None, Trouble::OutOfMemory),
        };
        let wanted = &job.spec.resources;
        let is_default =
            wanted.memory_is_default && request.is_none_or(|own| Some(own) == wanted.memory);
        let times = self.peak_bytes.div_ceil(self.limit_bytes.max(1)).max(2);
        let more = |size: Megabytes| size.0.saturating_mul(times);
        let option = match request.or(wanted.memory) {
            Some(MemoryRequest::PerCpu(size)) if size.0 > 0 => {
                format!("--mem-per-cpu={}M", more(size))
            }
            Some(MemoryRequest::PerGpu(size)) if size.0 > 0 => {
                format!("--mem-per-gpu={}M", more(size))
            }
            _ => format!("--mem={}M", more(limit)),
        };
        let cause = format!("{kind} {id} had a limit of {limit} on {node}, and a peak of {peak}");
        let error = diagnostics::error(format_args!("Exceeded {kind} memory limit: {cause}"));
        let origin = if is_default {
            "that limit is the cluster's default; "
        } else {
            ""
        };
        (
            trouble(cause),
            error + &diagnostics::hint(format_args!("{origin}ask for more, as with {option}")),
        )
    }
}

pub struct MemoryPoller {
    allowance: EnforcedMemory,
    interval: Duration,
    pub due_at: Instant,
}

impl MemoryPoller {
    /// The interval is the node's, so that `--acctg-freq` is no way around a limit.
    pub fn start(assignment: &Assignment, allowance: EnforcedMemory) -> Option<Self> {
        let node = &assignment.node;
        let seconds = match node.usage_interval_seconds {
            _ if node.is_personal => PERSONAL_INTERVAL_SECONDS,
            0 => SLOWEST_INTERVAL_SECONDS,
            seconds => seconds,
        };
        let allowance = EnforcedMemory {
            job: allowance.job.filter(|size| size.0 > 0),
            ..allowance
        };
        let interval = Duration::from_secs(seconds.into());
        let is_needed = node.enforcement.polls_memory && allowance.job.or(allowance.step).is_some();
        is_needed.then(|| Self {
            allowance,
            interval,
            due_at: Instant::now() + interval,
        })
    }

    /// Call it with privilege. The first of a job's steps on this node measures them all, so a script is killed
    /// before it can go on without one of its steps.
    pub fn measure(&mut self, assignment: &Assignment) -> Option<OutOfMemory> {
        self.due_at = Instant::now() + self.interval;
        let (key, mut processes) = (assignment.launch.step.key, descendants(Pid::this()));
        if let Some(overrun) = self
            .allowance
            .step
            .and_then(|limit| excess(&processes, limit, OomScope::Step))
        {
            return Some(overrun);
        }
        let (limit, spool) = (
            self.allowance.job?,
            Spool::at(assignment.node.spool.as_path()),
        );
        let mut others = spool.recorded_steps().unwrap_or_default();
        others.retain(|other| {
            other.attempt == key.attempt && *other != key && other.step.is_listed()
        });
        others.sort_unstable();
        for (other, supervisor) in others
            .into_iter()
            .filter_map(|other| Some((other, spool.supervisor_of(other).ok()??)))
        {
            if other < key {
                return None;
            }
            processes.extend(descendants(supervisor));
        }
        excess(&processes, limit, OomScope::Job)
    }
}

/// The sum of resident sizes is quick to have, but counts a page once for each process that shares it, and counts
/// files that the kernel could drop. So it only says when to look closely.
fn excess(processes: &[Process], limit: Megabytes, oom_scope: OomScope) -> Option<OutOfMemory> {
    let limit_bytes = limit.0.saturating_mul(1 << 20);
    let over = |size: fn(&Process) -> u64| {
        Some(processes.iter().map(size).fold(0, u64::saturating_add))
            .filter(|total| *total > limit_bytes)
    };
    over(|process| process.resident_bytes)?;
    over(Process::own_bytes).map(|peak_bytes| OutOfMemory {
        oom_scope,
        limit_bytes,
        peak_bytes,
    })
}
