//! Tells a job that it ran out of memory, and how much more to ask for.

use slalom_model::{Megabytes, MemoryRequest, Trouble};

use super::diagnostics;

use crate::assignment::Assignment;
use crate::cgroup::OomScope;

pub struct OutOfMemory {
    pub scope: OomScope,
    pub limit_bytes: u64,
    pub peak_bytes: u64,
}

impl OutOfMemory {
    /// Returns the cause for the step's end, and the lines for its error output.
    pub fn explain(&self, assignment: &Assignment) -> (Trouble, String) {
        let job = &assignment.launch.job;
        let step = &assignment.launch.step;
        let node = &assignment.node.name;
        let limit = rounded_up(self.limit_bytes);
        let peak = rounded_up(self.peak_bytes);
        if self.scope == OomScope::Node {
            let cause = format!(
                "{node} itself ran out of memory, and killed a process; the job's peak was {peak}"
            );
            let lines =
                diagnostics::error(&cause) + &diagnostics::hint("the job was within its own limit");
            return (Trouble::OutOfMemory(cause), lines);
        }

        let is_step_limit = self.scope == OomScope::Step;
        let (kind, id) = if is_step_limit {
            ("step", step.key.to_string())
        } else {
            ("job", job.id.to_string())
        };
        let cause = format!("{kind} {id} had a limit of {limit} on {node}, and a peak of {peak}");
        let error = diagnostics::error(format_args!("Exceeded {kind} memory limit: {cause}"));

        let wanted = &job.admitted.resources;
        let step_request = match &step.spec {
            Some(spec) if is_step_limit => spec.own_memory(),
            _ => None,
        };
        let is_default = wanted.memory_is_default
            && step_request.is_none_or(|request| Some(request) == wanted.memory);
        let origin = if is_default {
            "that limit is the cluster's default; "
        } else {
            ""
        };
        let option = self.larger_option(step_request.or(wanted.memory));
        let lines =
            error + &diagnostics::hint(format_args!("{origin}ask for more, as with {option}"));
        if is_step_limit {
            (Trouble::StepOutOfMemory(cause), lines)
        } else {
            (Trouble::OutOfMemory(cause), lines)
        }
    }

    /// An option of the same kind as `request` that covers the peak, and at least doubles the
    /// limit.
    fn larger_option(&self, request: Option<MemoryRequest>) -> String {
        let times = self.peak_bytes.div_ceil(self.limit_bytes.max(1)).max(2);
        let more = |size: Megabytes| size.0.saturating_mul(times);
        match request {
            Some(MemoryRequest::PerCpu(size)) if size.0 > 0 => {
                format!("--mem-per-cpu={}M", more(size))
            }
            Some(MemoryRequest::PerGpu(size)) if size.0 > 0 => {
                format!("--mem-per-gpu={}M", more(size))
            }
            _ => format!("--mem={}M", more(rounded_up(self.limit_bytes))),
        }
    }
}

fn rounded_up(bytes: u64) -> Megabytes {
    Megabytes(bytes.div_ceil(1 << 20))
}
