//! `--gpu-bind`: which of a step's GPUs each of its tasks is shown.
//!
//! Sets of GPUs here hold positions in [`Gpus::devices`], the step's GPUs on this node.
//! [`Gpus::variables`] turns a task's set into `CUDA_VISIBLE_DEVICES` and its companions.

use slalom_model::environment::Gpus;
use slalom_model::{GPU_PARTS, IndexSet, Resources, gpus_in};
use slalom_protocol::step::binding::{GpuKind, List};

use super::verbose::{VerboseLine, mask};
use crate::machine::Machine;

/// The GPUs for each of the tasks that run on `task_threads`.
///
/// `chosen` is the value of `--gpu-bind`. Without one, `request` implies it.
pub fn bind(
    gpus: &Gpus,
    machine: &Machine,
    chosen: Option<&GpuKind>,
    request: &Resources,
    task_threads: &[IndexSet],
) -> Result<Vec<IndexSet>, String> {
    let task_count = task_threads.len();
    if gpus.devices.is_empty() {
        return Ok(vec![IndexSet::default(); task_count]);
    }
    let per_task = &request.gres_per_task;
    if chosen.is_none()
        && let Some(parts) = per_task
            .iter()
            .find(|gres| GPU_PARTS.contains(&gres.name.as_str()))
    {
        return Ok(by_parts(
            gpus,
            parts.count.try_into().unwrap_or(u32::MAX),
            task_count,
        ));
    }
    let implied = match (gpus_in(per_task), request.tasks_per_gpu) {
        (count @ 1.., _) => GpuKind::GpusPerTask(count.try_into().unwrap_or(u32::MAX)),
        (0, Some(count)) => GpuKind::TasksPerGpu(count),
        (0, None) => GpuKind::All,
    };
    let nearness = Nearness::of(gpus, machine);
    Ok(match chosen.unwrap_or(&implied) {
        GpuKind::All => vec![gpus.all(); task_count],
        GpuKind::GpusPerTask(count) => nearness.deal(task_threads, *count, 1),
        GpuKind::TasksPerGpu(count) => nearness.deal(task_threads, 1, *count),
        GpuKind::Closest => task_threads
            .iter()
            .map(|threads| nearness.closest(threads))
            .collect(),
        GpuKind::Gpus(list) => listed(list, &gpus.all(), task_count)?,
    })
}

/// Gives each task the next `parts_each` of the step's shards or MPS units, and shows it the GPUs
/// that those are on. A task for which none is left is shown all.
fn by_parts(gpus: &Gpus, parts_each: u32, task_count: usize) -> Vec<IndexSet> {
    let mut left = gpus.parts(&GPU_PARTS);
    let mut sets = Vec::new();
    for _ in 0..task_count {
        let taken = left.first_n(parts_each);
        left = left.difference(&taken);
        let holders = (0..)
            .zip(&gpus.devices)
            .filter(|(_, gpu)| taken.is_empty() || !gpu.parts.intersection(&taken).is_empty());
        sets.push(holders.map(|(position, _)| position).collect());
    }
    sets
}

/// Each task's item of a map or a list of masks. It fails for one that is not within `all`.
fn listed(list: &List, all: &IndexSet, task_count: usize) -> Result<Vec<IndexSet>, String> {
    let sets: Vec<IndexSet> = list.for_tasks().take(task_count).cloned().collect();
    if let Some(gpu) = sets
        .iter()
        .find_map(|set| set.difference(all).iter().next())
    {
        return Err(format!(
            "--gpu-bind names GPU {gpu}, but the step has {} on this node",
            all.len()
        ));
    }
    Ok(sets)
}

/// For each of the step's GPUs, the thread indexes that it is near.
struct Nearness(Vec<IndexSet>);

impl Nearness {
    fn of(gpus: &Gpus, machine: &Machine) -> Self {
        let near = gpus
            .devices
            .iter()
            .map(|gpu| machine.threads_of(&machine.hardware.cpus_near(gpu)));
        Self(near.collect())
    }

    fn all_gpus(&self) -> std::ops::Range<u32> {
        0..self.0.len() as u32
    }

    fn is_near(&self, gpu: u32, threads: &IndexSet) -> bool {
        !self.0[gpu as usize].intersection(threads).is_empty()
    }

    /// The GPUs that are near a task's threads, or all if none is.
    fn closest(&self, threads: &IndexSet) -> IndexSet {
        let near: IndexSet = self
            .all_gpus()
            .filter(|gpu| self.is_near(*gpu, threads))
            .collect();
        if near.is_empty() {
            self.all_gpus().collect()
        } else {
            near
        }
    }

    /// Gives each task `gpus_per_task` GPUs, in rounds in each of which a GPU gets `tasks_per_gpu`
    /// tasks. A task takes the GPUs that have been through the fewest rounds, and of those the near
    /// ones.
    fn deal(
        &self,
        task_threads: &[IndexSet],
        gpus_per_task: u32,
        tasks_per_gpu: u32,
    ) -> Vec<IndexSet> {
        let mut tasks_on_gpu = vec![0; self.0.len()];
        let mut sets = Vec::new();
        for threads in task_threads {
            let mut chosen: Vec<u32> = self.all_gpus().collect();
            chosen.sort_by_key(|gpu| {
                let rounds = tasks_on_gpu[*gpu as usize] / tasks_per_gpu.max(1);
                (rounds, !self.is_near(*gpu, threads))
            });
            chosen.truncate(gpus_per_task as usize);
            for gpu in &chosen {
                tasks_on_gpu[*gpu as usize] += 1;
            }
            sets.push(chosen.into_iter().collect());
        }
        sets
    }
}

pub fn verbose_line(gpus: &Gpus, shown: &IndexSet) -> VerboseLine {
    let node_ids = |positions: &IndexSet| -> IndexSet {
        positions
            .iter()
            .map(|position| gpus.devices[position as usize].index)
            .collect()
    };
    let shown_indexes = node_ids(shown);
    let global_list: Vec<String> = shown_indexes
        .iter()
        .map(|index| index.to_string())
        .collect();
    VerboseLine::Plain(format!(
        "gpu-bind: usable_gres={}; bit_alloc={}; local_inx={}; global_list={}; local_list={}\n",
        mask(if gpus.is_confined {
            shown
        } else {
            &shown_indexes
        }),
        mask(&node_ids(&gpus.all())),
        gpus.devices.len(),
        global_list.join(","),
        gpus.names(shown),
    ))
}
