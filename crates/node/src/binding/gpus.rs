//! Which of a step's GPUs each of its tasks is shown.

use slalom_model::environment::Gpus;
use slalom_model::{Device, GPU_PARTS, GresRequest, IndexSet, Resources, gpus_in};
use slalom_protocol::step::binding::GpuKind;

use super::mask;
use crate::machine::Machine;

fn matching(gpus: &Gpus, test: impl Fn(&Device) -> bool) -> IndexSet {
    (0..)
        .zip(&gpus.devices)
        .filter(|(_, device)| test(device))
        .map(|(place, _)| place)
        .collect()
}

/// For tasks that run on `places`. `requests` are the step's and then the job's, of which the first that mentions
/// generic resources decides what is implied.
pub fn bind(
    gpus: &Gpus,
    machine: &Machine,
    chosen: Option<&GpuKind>,
    requests: [&Resources; 2],
    places: &[IndexSet],
) -> Result<Vec<IndexSet>, String> {
    let request = requests
        .into_iter()
        .find(|request| request.tasks_per_gpu.is_some() || request.all_gres().next().is_some());
    let per_task: &[GresRequest] = request.map_or(&[], |request| &request.gres_per_task);
    let parts_each = per_task
        .iter()
        .find(|gres| GPU_PARTS.contains(&gres.name.as_str()));
    let implied = match (
        gpus_in(per_task),
        request.and_then(|request| request.tasks_per_gpu),
    ) {
        (count @ 1.., _) => GpuKind::GpusPerTask(count.try_into().unwrap_or(u32::MAX)),
        (0, Some(count)) => GpuKind::TasksPerGpu(count),
        (0, None) => GpuKind::All,
    };
    let (all, hardware) = (gpus.all(), &machine.hardware);
    let near: Vec<_> = gpus
        .devices
        .iter()
        .map(|gpu| machine.threads_of(&hardware.cpus_near(gpu)))
        .collect();
    let is_near = |gpu: u32, task: &IndexSet| !near[gpu as usize].intersection(task).is_empty();
    // Each task takes the GPUs that have been through the fewest rounds of tasks, and of those the near ones.
    let take_turns = |gpus_each: u32, tasks_each: u32| {
        let mut tasks = vec![0; gpus.devices.len()];
        let next = |task| {
            let mut order: Vec<u32> = all.iter().collect();
            order.sort_by_key(|gpu| {
                (
                    tasks[*gpu as usize] / tasks_each.max(1),
                    !is_near(*gpu, task),
                )
            });
            order.truncate(gpus_each as usize);
            order.iter().for_each(|gpu| tasks[*gpu as usize] += 1);
            order.into_iter().collect()
        };
        places.iter().map(next).collect()
    };
    Ok(
        match (
            chosen.unwrap_or(&implied),
            parts_each.filter(|_| chosen.is_none()),
        ) {
            _ if all.is_empty() => vec![all; places.len()],
            (_, Some(each)) => {
                let mut parts = gpus.parts(&GPU_PARTS);
                let next = |_| {
                    let own = parts.first_n(each.count.try_into().unwrap_or(u32::MAX));
                    parts = parts.difference(&own);
                    matching(gpus, |gpu| {
                        own.is_empty() || !gpu.parts.intersection(&own).is_empty()
                    })
                };
                places.iter().map(next).collect()
            }
            (GpuKind::All, _) => vec![all; places.len()],
            (GpuKind::GpusPerTask(count), _) => take_turns(*count, 1),
            (GpuKind::TasksPerGpu(count), _) => take_turns(1, *count),
            (GpuKind::Closest, _) => {
                let closest = places
                    .iter()
                    .map(|task| all.iter().filter(|gpu| is_near(*gpu, task)).collect());
                closest
                    .map(|own: IndexSet| if own.is_empty() { all.clone() } else { own })
                    .collect()
            }
            (GpuKind::Gpus(list), _) => {
                let sets: Vec<IndexSet> = list.for_tasks().take(places.len()).cloned().collect();
                if let Some(gpu) = sets
                    .iter()
                    .find_map(|set| set.difference(&all).iter().next())
                {
                    return Err(format!(
                        "--gpu-bind names GPU {gpu}, but the step has {} on this node",
                        all.len()
                    ));
                }
                sets
            }
        },
    )
}

pub fn report(gpus: &Gpus, shown: &IndexSet) -> String {
    let indices = |places: &IndexSet| {
        places
            .iter()
            .map(|place| gpus.devices[place as usize].index)
            .collect()
    };
    let (own, all): (IndexSet, _) = (indices(shown), indices(&gpus.all()));
    let indexes: Vec<String> = own.iter().map(|index| index.to_string()).collect();
    format!(
        "gpu-bind: usable_gres={}; bit_alloc={}; local_inx={}; global_list={}; local_list={}\n",
        mask(if gpus.is_fenced { shown } else { &own }),
        mask(&all),
        gpus.devices.len(),
        indexes.join(","),
        gpus.names(shown),
    )
}
