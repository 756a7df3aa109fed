//! Holds a step's CPUs at the frequency that `--cpu-freq` asked for, while the step runs.

use std::path::Path;

use slalom_model::StepKey;

use super::diagnostics;
use super::identity::Identity;
use super::prepared::PreparedStep;
use crate::assignment::Assignment;
use crate::binding::CpuFrequencies;

/// Dropping it restores the CPUs' earlier settings.
pub struct FrequencyGuard<'a> {
    frequencies: CpuFrequencies,
    step: StepKey,
    identity: &'a Identity,
}

/// Sets the step's frequency, if it asked for one. A step that cannot have it is told so, and runs.
pub fn set<'a>(
    prepared: &mut PreparedStep,
    assignment: &Assignment,
    identity: &'a Identity,
) -> Option<FrequencyGuard<'a>> {
    let (cpus, frequency) = prepared.frequency.take()?;
    let frequencies = CpuFrequencies::new(Path::new("/"), assignment.node.spool.as_path());
    let step = assignment.launch.step.key;
    if let Err(cause) = identity.with_privilege(|| frequencies.set(step, &cpus, &frequency)) {
        prepared.diagnostics.push(diagnostics::hint(format_args!(
            "--cpu-freq has no effect on {}: {cause}",
            assignment.node.name
        )));
    }
    Some(FrequencyGuard {
        frequencies,
        step,
        identity,
    })
}

impl Drop for FrequencyGuard<'_> {
    fn drop(&mut self) {
        self.identity
            .with_privilege(|| self.frequencies.restore(self.step));
    }
}
