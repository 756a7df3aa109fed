//! Which of a step's GPUs each of its tasks is shown.

use slalom_model::{IndexSet, Resources, gpus_in};

use crate::step::GpuBinding;

/// `requests` are the step's and then the job's. The first that mentions GPUs decides what is implied.
pub fn in_force<'a>(chosen: &GpuBinding, mut requests: impl Iterator<Item = &'a Resources>) -> GpuBinding {
    if *chosen != GpuBinding::Implied {
        return chosen.clone();
    }
    let request = requests.find(|request| request.tasks_per_gpu.is_some() || request.all_gres().next().is_some());
    match request.map(|request| (gpus_in(&request.gres_per_task), request.tasks_per_gpu)) {
        Some((count @ 1.., _)) => GpuBinding::GpusPerTask(count.try_into().unwrap_or(u32::MAX)),
        Some((0, Some(count))) => GpuBinding::TasksPerGpu(count),
        _ => GpuBinding::All,
    }
}

/// `devices` is not empty.
pub fn bind(binding: &GpuBinding, devices: &IndexSet, local_index: usize) -> Result<IndexSet, String> {
    let all: Vec<u32> = devices.iter().collect();
    let around = |place: usize| all[place % all.len()];
    Ok(match binding {
        GpuBinding::GpusPerTask(count) => {
            let count = (*count as usize).clamp(1, all.len());
            (0..count).map(|offset| around(local_index * count + offset)).collect()
        }
        GpuBinding::TasksPerGpu(count) => [around(local_index / (*count as usize).max(1))].into_iter().collect(),
        GpuBinding::Listed(lists) if !lists.is_empty() => {
            let missing = |place| format!("--gpu-bind names GPU {place}, but the step has {} on this node", all.len());
            let places = lists[local_index % lists.len()].iter();
            places
                .map(|place| all.get(place as usize).copied().ok_or_else(|| missing(place)))
                .collect::<Result<_, _>>()?
        }
        GpuBinding::Implied | GpuBinding::All | GpuBinding::Listed(_) => devices.clone(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(binding: GpuBinding) -> Result<Vec<String>, String> {
        (0..3).map(|task| Ok(bind(&binding, &"2,4-6".parse().unwrap(), task)?.to_string())).collect()
    }

    #[test]
    fn tasks_see_only_gpus_of_their_step() {
        assert_eq!(seen(GpuBinding::GpusPerTask(2)).unwrap(), ["2,4", "5-6", "2,4"]);
        assert_eq!(seen(GpuBinding::TasksPerGpu(2)).unwrap(), ["2", "2", "4"]);
        assert_eq!(seen(GpuBinding::Listed(vec![(3..4).into(), (0..2).into()])).unwrap(), ["6", "2,4", "6"]);
        assert!(seen(GpuBinding::Listed(vec![(4..5).into()])).is_err());
    }
}
