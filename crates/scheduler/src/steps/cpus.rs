//! Which of its job's CPUs a step takes, if it takes only those that it needs.

use slalom_model::{Hardware, IndexSet, Spacing, rounded_up, thinned};

use crate::placement::{Care, within_any};

pub(super) struct StepCpus<'a> {
    pub hardware: &'a Hardware,
    pub spacing: Spacing,
    /// All that the job has on the node.
    pub held: &'a IndexSet,
}

impl StepCpus<'_> {
    fn allowed_threads(&self) -> u32 {
        self.spacing.threads_per_core.unwrap_or(u32::MAX).max(1)
    }

    /// How many of the job's CPUs the step's tasks may run on.
    pub fn room(&self) -> u32 {
        thinned(
            self.held,
            self.hardware.cpus_per_core(),
            self.allowed_threads(),
        )
        .len()
    }

    /// `count` working CPUs, from those `near` its devices if there are enough. The idle threads of a core go with it.
    pub fn pick(
        &self,
        free: &IndexSet,
        tasks: u32,
        count: u32,
        near: &[IndexSet],
        care: Care,
    ) -> Option<IndexSet> {
        let (core, spacing) = (self.hardware.cpus_per_core(), &self.spacing);
        // A limit on the tasks of a core gives way in a job that has too few cores.
        let threads = Some(spacing.working_threads(core))
            .filter(|each| thinned(self.held, core, *each).len() >= count);
        let threads = threads.unwrap_or(self.allowed_threads());
        let working =
            Some(thinned(free, core, threads)).filter(|working| working.len() >= count)?;
        let working = Some(within_any(&working, near))
            .filter(|close| close.len() >= count)
            .unwrap_or(working);
        let is_dealt = care == Care::Best && count > 1 && count < working.len();
        let cpus = match is_dealt
            && u64::from(count) == u64::from(tasks) * u64::from(spacing.cpus_per_task)
        {
            true => {
                let dealt = spacing.deal(&working, tasks, core, |cpu| {
                    cpu / self.hardware.cpus_per_socket()
                });
                dealt.iter().flat_map(IndexSet::iter).collect()
            }
            false => working.first_n(count),
        };
        Some(if threads < core {
            rounded_up(&cpus, core).intersection(free)
        } else {
            cpus
        })
    }
}
