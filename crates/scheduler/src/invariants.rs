//! What must hold after every batch. Tests check it; it is too dear to run in service.

use std::collections::BTreeMap;

use slalom_model::{Capacity, GPU, GresShare, Job, JobState};

use crate::Scheduler;
use crate::nodes::NodeState;
use crate::placement::capacity::Arithmetic;
use crate::placement::sharing::held_by_more_than;

impl Scheduler {
    /// The first rule that is broken.
    pub fn check_invariants(&self) -> Result<(), String> {
        let ensure = |holds: bool, rule: String| if holds { Ok(()) } else { Err(rule) };
        let mut used: BTreeMap<usize, Capacity> = BTreeMap::new();
        for job in self.view.jobs.values() {
            let attempt = job.current_attempt();
            let steps = self
                .view
                .steps_of(attempt)
                .chain(self.view.hooks_of(attempt))
                .count();
            let needs_a_step = matches!(job.state, JobState::Completing { .. })
                || (job.runs_script() && !job.is_pending());
            ensure(
                job.is_ended() || !needs_a_step || steps > 0,
                format!("nothing will ever end job {}", job.id),
            )?;
            ensure(
                steps == 0 || !(job.is_pending() || job.is_ended()),
                format!("job {} has steps but does not run", job.id),
            )?;
            if job.is_pending() && !self.settled(job.clone()).is(job) {
                return Err(format!(
                    "job {} was not told that its reason to wait has changed",
                    job.label()
                ));
            }
            let leader = self
                .view
                .jobs
                .get(&job.leader())
                .map(|leader| &leader.state);
            let (runs, leader_runs) = (
                matches!(job.state, JobState::Running { .. }),
                matches!(leader, Some(JobState::Running { .. })),
            );
            ensure(
                if leader_runs {
                    !job.is_pending()
                } else {
                    !runs
                },
                format!("job {} has parted from its leader", job.id),
            )?;
            ensure(
                self.holds_the_nodes_it_needs(job),
                format!("job {} holds too few nodes or too many", job.id),
            )?;
            for share in job
                .run()
                .filter(|_| !job.is_ended())
                .iter()
                .flat_map(|run| run.held_shares())
            {
                let Some(index) = self.inventory.find(&share.node) else {
                    continue;
                };
                let sum = used
                    .entry(index)
                    .or_insert_with(|| self.inventory.slot(index).total.emptied());
                let has_device = |gres: &GresShare| {
                    sum.gres.iter().any(|own| {
                        own.name == gres.name && !own.devices.intersection(&gres.devices).is_empty()
                    })
                };
                ensure(
                    !share.gres.iter().any(has_device),
                    format!("job {} shares a device of {}", job.id, share.node),
                )?;
                let cpus = job
                    .run()
                    .filter(|run| run.holds_cpus())
                    .map(|_| share.cpus.clone());
                sum.add(&cpus.unwrap_or_default(), share.memory, &share.gres);
            }
        }
        for (index, slot) in self.inventory.slots().iter().enumerate() {
            let (name, sum) = (
                &slot.node.spec.name,
                used.remove(&index).unwrap_or_else(|| slot.total.emptied()),
            );
            ensure(
                sum == slot.node.used,
                format!("the usage of {name} is not that of its jobs"),
            )?;
            // A job may hold a GPU that has been lost since.
            let is_within = |(used, total): (&GresShare, &GresShare)| {
                let lost = if total.name == GPU {
                    used.devices.difference(&total.devices).len()
                } else {
                    0
                };
                used.count <= total.count + u64::from(lost)
            };
            let fits = sum.cpus.difference(&slot.total.cpus).is_empty()
                && (!self.policy.memory_is_consumable || sum.memory <= slot.total.memory)
                && sum.gres.iter().zip(&slot.total.gres).all(is_within);
            ensure(fits, format!("{name} has given out more than it has"))?;
            ensure(
                self.shares_only_as_allowed(slot),
                format!("a CPU of {name} runs more jobs than it may"),
            )?;
        }
        ensure(
            self.view
                .accounting
                .indexes_match(self.view.jobs.values(), &self.view.partitions),
            "what accounts and QOS hold is not what their jobs do".to_owned(),
        )?;
        for id in &self.index.displaced {
            ensure(
                self.ready_to_resume(*id).is_none(),
                format!("job {id} is suspended for nobody"),
            )?;
        }
        let free = self
            .inventory
            .slots()
            .iter()
            .map(|slot| u64::from(slot.free.cpus.len()));
        ensure(
            free.sum::<u64>() == self.inventory.free_cpus(),
            "the count of free CPUs is wrong".to_owned(),
        )?;
        for license in &self.view.licenses {
            ensure(
                license.used <= license.total,
                format!("too many {} licenses are out", license.name),
            )?;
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

    /// A completing job holds exactly the nodes on which something of it still runs. Any other has given none back.
    fn holds_the_nodes_it_needs(&self, job: &Job) -> bool {
        match &job.state {
            JobState::Completing { run, .. } => run
                .held_shares()
                .map(|share| &share.node)
                .eq(&self.view.busy_nodes(job)),
            _ => job.run().is_none_or(|run| run.released_nodes.is_empty()),
        }
    }

    /// Jobs run on the same CPU only in one partition, and only as many as OverSubscribe allowed one of them.
    fn shares_only_as_allowed(&self, slot: &NodeState) -> bool {
        let all = slot.jobs.iter().filter_map(|((_, id), holding)| {
            Some((self.view.jobs[id].run()?, &holding.share().cpus))
        });
        let active: Vec<_> = all
            .filter(|(run, _)| !run.is_displaced() && !run.has_lent_cpus)
            .collect();
        held_by_more_than(1, active.iter().map(|(_, cpus)| *cpus))
            .iter()
            .all(|cpu| {
                let runs: Vec<_> = active
                    .iter()
                    .filter(|(_, cpus)| cpus.contains(cpu))
                    .map(|(run, _)| run)
                    .collect();
                runs.iter().all(|run| {
                    run.jobs_per_cpu > 1 && run.allocation.partition == runs[0].allocation.partition
                }) && runs
                    .iter()
                    .any(|run| usize::from(run.jobs_per_cpu) >= runs.len())
            })
    }
}
