//! What must hold after every batch. Tests check it; it is too dear to run in service.

use std::collections::BTreeMap;

use slalom_model::{Capacity, JobState};

use crate::Scheduler;
use crate::capacity::Arithmetic;

impl Scheduler {
    /// The first rule that is broken.
    pub fn check_invariants(&self) -> Result<(), String> {
        let ensure = |holds: bool, rule: String| if holds { Ok(()) } else { Err(rule) };
        let mut used: BTreeMap<usize, Capacity> = BTreeMap::new();
        for job in self.view.jobs.values() {
            let attempt = job.current_attempt();
            let steps = self.view.steps_of(attempt).chain(self.view.hooks_of(attempt)).count();
            let needs_a_step =
                matches!(job.state, JobState::Completing { .. }) || (job.runs_script() && !job.is_pending());
            ensure(job.is_ended() || !needs_a_step || steps > 0, format!("nothing will ever end job {}", job.id))?;
            ensure(
                steps == 0 || !(job.is_pending() || job.is_ended()),
                format!("job {} has steps but does not run", job.id),
            )?;
            let leader = self.view.jobs.get(&job.leader()).map(|leader| &leader.state);
            let (runs, leader_runs) =
                (matches!(job.state, JobState::Running { .. }), matches!(leader, Some(JobState::Running { .. })));
            ensure(
                if leader_runs { !job.is_pending() } else { !runs },
                format!("job {} has parted from its leader", job.id),
            )?;
            for share in job.allocation().filter(|_| !job.is_ended()).iter().flat_map(|allocation| &allocation.nodes) {
                let Some(index) = self.inventory.find(&share.node) else { continue };
                let sum = used.entry(index).or_insert_with(|| self.inventory.slot(index).total.emptied());
                let has_device = |gres: &slalom_model::GresShare| {
                    sum.gres
                        .iter()
                        .any(|own| own.name == gres.name && !own.devices.intersection(&gres.devices).is_empty())
                };
                let overlaps = !sum.cpus.intersection(&share.cpus).is_empty() || share.gres.iter().any(has_device);
                ensure(!overlaps, format!("job {} shares a CPU or a device of {}", job.id, share.node))?;
                sum.add(&share.cpus, share.memory, &share.gres);
            }
        }
        for (index, slot) in self.inventory.slots().iter().enumerate() {
            let (name, sum) = (&slot.node.spec.name, used.remove(&index).unwrap_or_else(|| slot.total.emptied()));
            ensure(sum == slot.node.used, format!("the usage of {name} is not that of its jobs"))?;
            let fits = sum.cpus.difference(&slot.total.cpus).is_empty()
                && (!self.policy.memory_is_consumable || sum.memory <= slot.total.memory)
                && sum.gres.iter().zip(&slot.total.gres).all(|(used, total)| used.count <= total.count);
            ensure(fits, format!("{name} has given out more than it has"))?;
        }
        ensure(self.books_are_in_step(), "what accounts and QOS hold is not what their jobs do".to_owned())?;
        for license in &self.view.licenses {
            ensure(license.used <= license.total, format!("too many {} licenses are out", license.name))?;
        }
        for step in self.view.steps.values() {
            let job = self.view.jobs.get(&step.key.attempt.job);
            ensure(
                job.is_some_and(|job| job.current_attempt() == step.key.attempt),
                format!("step {} has no job", step.key),
            )?;
        }
        Ok(())
    }
}
