//! Holds a step's CPUs at the frequency that it asked for, while it runs.

use std::path::Path;

use slalom_model::StepKey;

use super::diagnostics;
use super::identity::Identity;
use super::prepared::PreparedStep;
use crate::assignment::Assignment;
use crate::binding::CpuFrequencies;

/// The CPUs are as they were once this is dropped.
pub struct FrequencyGuard<'a> {
    clocks: CpuFrequencies,
    step: StepKey,
    identity: &'a Identity,
}

/// A frequency is only a request: a step that cannot have it is told so, and runs.
pub fn begin<'a>(
    prepared: &mut PreparedStep,
    assignment: &Assignment,
    identity: &'a Identity,
) -> Option<FrequencyGuard<'a>> {
    let (cpus, frequency) = prepared.frequency.take()?;
    let (clocks, step) = (
        CpuFrequencies::new(Path::new("/"), assignment.node.spool.as_path()),
        assignment.launch.step.key,
    );
    if let Err(cause) = identity.with_privilege(|| clocks.set(step, &cpus, &frequency)) {
        prepared.diagnostics.push(diagnostics::hint(format_args!(
            "--cpu-freq has no effect on {}: {cause}",
            assignment.node.name
        )));
    }
    Some(FrequencyGuard {
        clocks,
        step,
        identity,
    })
}

impl Drop for FrequencyGuard<'_> {
    fn drop(&mut self) {
        self.identity
            .with_privilege(|| self.clocks.restore(self.step));
    }
}
