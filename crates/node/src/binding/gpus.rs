//! Which of a step's GPUs each of its tasks is shown, and by what names.

use std::collections::BTreeMap;

use slalom_model::environment::{GPU_VARIABLES, Variables};
use slalom_model::{
    Device, GPU, GPU_PARTS, GresRequest, IndexSet, MPS, NodeShare, Resources, SHARD, gpus_in,
};

use super::mask;
use super::request::GpuKind;
use crate::machine::Machine;

/// The GPUs that a step holds on a node, or holds parts of. Sets here hold places among them.
pub struct Gpus<'a> {
    machine: &'a Machine,
    share: &'a NodeShare,
    devices: Vec<&'a Device>,
    /// The step cannot open the node's other GPUs.
    is_fenced: bool,
}

fn joined(items: impl Iterator<Item = impl ToString>) -> String {
    items
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(",")
}

impl<'a> Gpus<'a> {
    pub fn of(machine: &'a Machine, share: &'a NodeShare, is_fenced: bool) -> Self {
        let devices = machine
            .hardware
            .devices_of(share)
            .filter(|device| device.name == GPU)
            .collect();
        Self {
            machine,
            share,
            devices,
            is_fenced,
        }
    }

    pub fn all(&self) -> IndexSet {
        IndexSet::below(self.devices.len() as u32)
    }

    fn parts(&self, names: &[&str]) -> IndexSet {
        let shares = self
            .share
            .gres
            .iter()
            .filter(|gres| names.contains(&gres.name.as_str()));
        shares.fold(IndexSet::default(), |all, gres| all.union(&gres.devices))
    }

    fn matching(&self, test: impl Fn(&Device) -> bool) -> IndexSet {
        (0..)
            .zip(&self.devices)
            .filter(|(_, device)| test(device))
            .map(|(place, _)| place)
            .collect()
    }

    /// For tasks that run on `places`. `requests` are the step's and then the job's, of which the first that mentions
    /// generic resources decides what is implied.
    pub fn bind(
        &self,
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
        let (all, hardware) = (self.all(), &self.machine.hardware);
        let near: Vec<_> = self
            .devices
            .iter()
            .map(|gpu| self.machine.places_of(&hardware.cpus_near(gpu)))
            .collect();
        let is_near = |gpu: u32, task: &IndexSet| !near[gpu as usize].intersection(task).is_empty();
        // Each task takes the GPUs that have been through the fewest rounds of tasks, and of those the near ones.
        let take_turns = |gpus_each: u32, tasks_each: u32| {
            let mut tasks = vec![0; self.devices.len()];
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
                    let mut parts = self.parts(&GPU_PARTS);
                    let next = |_| {
                        let own = parts.first_n(each.count.try_into().unwrap_or(u32::MAX));
                        parts = parts.difference(&own);
                        self.matching(|gpu| {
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
                    let sets: Vec<IndexSet> =
                        list.for_tasks().take(places.len()).cloned().collect();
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

    /// A GPU's number, since many programs take nothing else, or its UUID where the number is in doubt.
    fn name(&self, place: u32) -> String {
        let device = self.devices[place as usize];
        if let (None, Some(uuid)) = (device.number, &device.uuid) {
            return uuid.clone();
        }
        // A GPU that no driver has shown is taken to be numbered as its file is.
        let number = |gpu: &Device| gpu.number.unwrap_or(gpu.index);
        // A driver numbers only the GPUs that it can open.
        let is_hidden = |other: &&Device| {
            self.is_fenced
                && !other.is_missing
                && !other.files.is_empty()
                && !self.devices.contains(other)
        };
        let hidden = self.machine.hardware.gpus().filter(is_hidden);
        let before = hidden
            .filter(|other| number(other) < number(device))
            .count() as u32;
        number(device).saturating_sub(before).to_string()
    }

    pub fn names(&self, shown: &IndexSet) -> String {
        joined(shown.iter().map(|place| self.name(place)))
    }

    /// For a process that is shown the GPUs at `shown`. `own_name` is the variable with the node's numbers for them.
    pub fn variables(&self, shown: &IndexSet, own_name: &str) -> Variables {
        let mut lists = BTreeMap::<&str, Vec<String>>::new();
        for (place, device) in (0..).zip(&self.devices) {
            let is_for = |name: &&str| {
                device
                    .variables
                    .as_ref()
                    .is_none_or(|own| own.iter().any(|own| own == name))
            };
            for name in GPU_VARIABLES.into_iter().filter(is_for) {
                lists
                    .entry(name)
                    .or_default()
                    .extend(shown.contains(place).then(|| self.name(place)));
            }
        }
        let mut variables: Variables = lists
            .into_iter()
            .map(|(name, list)| (name.into(), list.join(",")))
            .collect();
        if !self.devices.is_empty() {
            variables.push((
                own_name.into(),
                joined(shown.iter().map(|place| self.devices[place as usize].index)),
            ));
        }
        let (shards, units) = (self.parts(&[SHARD]).len(), self.parts(&[MPS]).len());
        variables.extend((shards > 0).then(|| ("SLURM_SHARDS_ON_NODE".into(), shards.to_string())));
        if units > 0 && self.share.gpus().is_empty() {
            let all: u32 = self.devices.iter().map(|device| device.parts.len()).sum();
            let percent = (u64::from(units) * 100 / u64::from(all.max(1))).max(1);
            variables.push((
                "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE".into(),
                percent.to_string(),
            ));
        }
        variables
    }

    pub fn report(&self, shown: &IndexSet) -> String {
        let indices = |places: &IndexSet| {
            places
                .iter()
                .map(|place| self.devices[place as usize].index)
                .collect()
        };
        let (own, all): (IndexSet, _) = (indices(shown), indices(&self.all()));
        format!(
            "gpu-bind: usable_gres={}; bit_alloc={}; local_inx={}; global_list={}; local_list={}\n",
            mask(if self.is_fenced { shown } else { &own }),
            mask(&all),
            self.devices.len(),
            joined(own.iter()),
            self.names(shown),
        )
    }
}
