//! `srun --no-allocate`: a job that holds nothing, so it is never queued and starts on the nodes that it names.

use slalom_model::{Allocation, Fault, Job, NodeShare, Refusal, Shared, TimeLimit};

use crate::Scheduler;

impl Scheduler {
    /// In place of admission: no partition's rule applies.
    pub(crate) fn admit_unallocated(&self, job: &mut Job) -> Result<(), Refusal> {
        let names = &job.admitted().resources.required_nodes;
        if names.is_empty() || job.spec.batch().is_some() {
            return Err(
                Fault::NODE_CONFIGURATION.because("--no-allocate is for srun, with --nodelist")
            );
        }
        if job.admitted().resources.tasks == Some(0)
            || job.admitted().resources.tasks_per_node == Some(0)
        {
            return Err(Fault::BAD_TASK_COUNT.into());
        }
        if job.hold.is_some() || job.spec.begin.is_some() || !job.awaited.is_met() {
            return Err(Fault::INVALID_VALUE
                .because("--no-allocate starts at once, and cannot be made to wait"));
        }
        for name in names {
            self.inventory
                .find(name)
                .ok_or_else(|| Fault::INVALID_NODE.because(format!("there is no node {name}")))?;
            if !self.inventory.is_up(name) {
                return Err(Fault::NODE_CONFIGURATION
                    .because(format!("the slurmd of {name} is not connected")));
            }
        }
        let first = self
            .view
            .partitions
            .first()
            .ok_or(Fault::NO_DEFAULT_PARTITION)?;
        let spec = job.spec.edit();
        spec.resources.edit().overcommit = true;
        spec.partitions = vec![first.name.clone()];
        Ok(())
    }

    pub(crate) fn start_unallocated(&mut self, job: &Shared<Job>) {
        let asked = &job.admitted().resources;
        let mut names = asked.required_nodes.clone();
        names.sort_by_key(|name| {
            let index = self.inventory.find(name);
            index.map(|index| self.inventory.position(index))
        });
        names.dedup();
        let count = names.len() as u32;
        let tasks = asked
            .tasks
            .unwrap_or(count.saturating_mul(asked.tasks_per_node.unwrap_or(1)));
        let share = |(position, node): (u32, String)| NodeShare {
            node,
            tasks: tasks / count + u32::from(position < tasks % count),
            ..NodeShare::default()
        };
        let nodes = (0..tasks).zip(names).map(share).collect();
        let allocation = Allocation {
            partition: job.admitted().partitions.concat(),
            nodes,
            licenses: Vec::new(),
        };
        self.start(
            job,
            allocation,
            job.spec.time_limit.unwrap_or(TimeLimit::Unlimited),
        );
    }
}
