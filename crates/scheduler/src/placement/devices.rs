//! Which of a node's free devices a job or a step gets.
//!
//! Whole devices go by lowest number ([`DeviceNeed::pick`]), unless they are to be near the job's
//! CPUs ([`DeviceNeed::pick_with_cpus`]). A *part* is a shard or an MPS share of a GPU.

use std::borrow::Cow;

use slalom_config::Policy;
use slalom_model::{
    Device, GPU, GPU_PARTS, GresRequest, GresShare, Hardware, IndexSet, NodeShare, Resources,
    gpus_in,
};

use super::capacity::{matches, pick_lowest};
use super::largest;
use super::sockets::{CpuNeed, Nearness};

/// The share of a GPU that is in use is compared in this many steps.
const LOAD_STEPS: u64 = 1 << 20;

/// The devices that a job or a step needs on one node.
pub(crate) struct DeviceNeed<'a> {
    pub hardware: &'a Hardware,
    pub policy: &'a Policy,
    pub wanted: &'a [GresRequest],
    /// Parts may come from several GPUs.
    pub spans_gpus: bool,
    /// Each of this many tasks has its parts on a GPU of its own.
    pub separate_tasks: Option<u32>,
}

/// `--gpus-per-socket`: so many GPUs must be near each of so many sockets.
#[derive(Clone, Copy)]
pub(super) struct GpusPerSocket {
    gpus: usize,
    sockets: usize,
}

impl GpusPerSocket {
    pub fn of(resources: &Resources) -> Option<Self> {
        if resources.gres_per_socket.is_empty() {
            return None;
        }
        Some(Self {
            gpus: gpus_in(&resources.gres_per_socket).max(1) as usize,
            sockets: resources.sockets_per_node.unwrap_or(1) as usize,
        })
    }
}

fn is_part(name: &str) -> bool {
    GPU_PARTS.contains(&name)
}

fn is_among(device: &Device, gres: &[GresShare]) -> bool {
    gres.iter().any(|gres| device.is_in(gres))
}

fn remove(gres: &mut GresShare, numbers: &IndexSet) {
    let before = gres.devices.len();
    gres.devices = gres.devices.difference(numbers);
    let removed = before - gres.devices.len();
    gres.count = gres.count.saturating_sub(removed.into());
}

/// `offer` without these devices or their parts.
fn without<'a>(offer: &[GresShare], devices: impl Iterator<Item = &'a Device>) -> Vec<GresShare> {
    let mut rest = offer.to_vec();
    for device in devices {
        for gres in rest.iter_mut().filter(|gres| device.is_in(gres)) {
            if is_part(&gres.name) {
                remove(gres, &device.parts);
            } else {
                remove(gres, &(device.index..device.index + 1).into());
            }
        }
    }
    rest
}

fn union_of<'a>(sets: impl Iterator<Item = &'a IndexSet>) -> IndexSet {
    sets.fold(IndexSet::default(), |all, set| all.union(set))
}

/// What a job may have of `offer`: no GPU of which another job has a part, and no part of a GPU
/// that another job has whole.
pub(super) fn without_conflicting_gpus<'a>(
    hardware: &Hardware,
    offer: &'a [GresShare],
) -> Cow<'a, [GresShare]> {
    let divided_gpus = hardware.gpus().filter(|gpu| !gpu.parts.is_empty());
    if divided_gpus.clone().next().is_none() {
        return Cow::Borrowed(offer);
    }
    let is_free = |gpu: &Device| offer.iter().any(|gres| gres.name == GPU && gpu.is_in(gres));
    let mut rest = without(offer, divided_gpus.clone().filter(|gpu| !is_free(gpu)));

    let parts = offer.iter().filter(|gres| is_part(&gres.name));
    let free_parts = union_of(parts.map(|gres| &gres.devices));
    let partly_used: IndexSet = divided_gpus
        .filter(|gpu| !gpu.parts.difference(&free_parts).is_empty())
        .map(|gpu| gpu.index)
        .collect();
    for gres in rest.iter_mut().filter(|gres| gres.name == GPU) {
        remove(gres, &partly_used);
    }
    Cow::Owned(rest)
}

/// For each of these devices that is near only some CPUs, those CPUs.
pub(crate) fn cpus_near(hardware: &Hardware, gres: &[GresShare]) -> Vec<IndexSet> {
    let share = NodeShare {
        gres: gres.to_vec(),
        ..NodeShare::default()
    };
    hardware
        .devices_of(&share)
        .filter(|device| !device.cores.is_empty())
        .map(|device| hardware.cpus_near(device))
        .collect()
}

/// Those of `cpus` that are in any of the sets.
pub(crate) fn within_any(cpus: &IndexSet, sets: &[IndexSet]) -> IndexSet {
    cpus.intersection(&union_of(sets.iter()))
}

impl DeviceNeed<'_> {
    /// Picks the devices out of `offer`, with no regard to CPUs.
    pub fn pick(&self, offer: &[GresShare]) -> Option<Vec<GresShare>> {
        if self.wanted.is_empty() {
            return Some(Vec::new());
        }
        let is_for_parts = |request: &GresRequest| self.is_for_numbered_parts(request);
        if !self.wanted.iter().any(is_for_parts) {
            return pick_lowest(offer, self.wanted);
        }
        let (part_requests, whole_requests): (Vec<_>, Vec<_>) =
            self.wanted.iter().cloned().partition(is_for_parts);
        let mut picked = pick_lowest(offer, &whole_requests)?;
        let whole_gpus = self.hardware.gpus().filter(|gpu| is_among(gpu, &picked));
        let mut rest = without(offer, whole_gpus);
        for request in &part_requests {
            let numbers = self.pick_parts(&rest, request)?;
            for gres in rest.iter_mut().filter(|gres| matches(gres, request)) {
                let devices = gres.devices.intersection(&numbers);
                if devices.is_empty() {
                    continue;
                }
                remove(gres, &devices);
                picked.push(GresShare {
                    count: devices.len().into(),
                    devices,
                    ..gres.clone()
                });
            }
        }
        Some(picked)
    }

    /// Whether the request is for parts that the node assigns to particular GPUs.
    fn is_for_numbered_parts(&self, request: &GresRequest) -> bool {
        let is_numbered = |gres: &GresShare| matches(gres, request) && !gres.devices.is_empty();
        is_part(&request.name) && self.hardware.gres.iter().any(is_numbered)
    }

    /// The numbers of the parts for one request: all on one GPU, or on one GPU for each task.
    fn pick_parts(&self, offer: &[GresShare], request: &GresRequest) -> Option<IndexSet> {
        let matching = offer.iter().filter(|gres| matches(gres, request));
        let free_parts = union_of(matching.map(|gres| &gres.devices));
        let mut gpus: Vec<(IndexSet, u32)> = self
            .hardware
            .gpus()
            .map(|gpu| (gpu.parts.intersection(&free_parts), gpu.parts.len().max(1)))
            .collect();
        if self.policy.shares_least_loaded_gpu {
            gpus.sort_by_key(|(free, all)| {
                u64::from(all - free.len()) * LOAD_STEPS / u64::from(*all)
            });
        } else {
            // Filling the fullest first keeps the others whole.
            gpus.sort_by_key(|(free, _)| free.len());
        }

        let count = u32::try_from(request.count).ok()?;
        let gpus_needed = self.separate_tasks.unwrap_or(1).max(1);
        let on_each = count.div_ceil(gpus_needed);
        let sufficient = gpus.iter().filter(|(free, _)| free.len() >= on_each);
        let mut numbers = IndexSet::default();
        for (free, _) in sufficient.take(gpus_needed as usize) {
            numbers = numbers.union(&free.first_n(on_each));
        }
        if numbers.len() < count && self.spans_gpus && self.separate_tasks.is_none() {
            numbers = free_parts.first_n(count);
        }
        (numbers.len() >= count).then_some(numbers)
    }

    /// Whether it asks for any device that is nearer to some CPUs than to others.
    pub fn has_affinity(&self) -> bool {
        let mut devices = self.hardware.devices.iter();
        devices.any(|device| !device.cores.is_empty() && self.is_for(device))
    }

    fn is_for(&self, device: &Device) -> bool {
        self.wanted.iter().any(|request| {
            request.name == device.name || (is_part(&request.name) && device.name == GPU)
        })
    }

    fn is_near(&self, device: &Device, socket: u32) -> bool {
        let first_cpu = self.hardware.socket_cpus(socket).start;
        self.hardware.cpus_near(device).contains(first_cpu)
    }

    fn count_near(&self, devices: &[&Device], socket: u32) -> usize {
        let near = devices.iter().filter(|device| self.is_near(device, socket));
        near.count()
    }

    /// Picks CPUs and devices together: on one socket if that can be had, and else evenly over the
    /// sockets.
    pub(super) fn pick_with_cpus(
        &self,
        offer: &[GresShare],
        cpu_need: &CpuNeed,
        free_cpus: &IndexSet,
        per_socket: Option<GpusPerSocket>,
        nearness: Nearness,
    ) -> Option<(IndexSet, Vec<GresShare>)> {
        let mut devices: Vec<&Device> = self.hardware.devices.iter().collect();
        devices.retain(|device| self.is_for(device) && is_among(device, offer));
        if per_socket.is_none_or(|wanted| wanted.sockets == 1)
            && let Some(picked) = self.pick_on_one_socket(offer, &devices, cpu_need, free_cpus)
        {
            return Some(picked);
        }

        let group_size = per_socket.map_or(1, |wanted| wanted.gpus);
        let gres = self.pick_over_sockets(offer, &devices, free_cpus, group_size)?;
        if let Some(wanted) = per_socket {
            devices.retain(|device| is_among(device, &gres));
            let served_sockets = (0..self.hardware.sockets)
                .filter(|socket| self.count_near(&devices, *socket) >= wanted.gpus)
                .count();
            if served_sockets < wanted.sockets.max(1) {
                return None;
            }
        }

        let near = cpus_near(self.hardware, &gres);
        if let Some(cpus) = cpu_need.pick(&within_any(free_cpus, &near), &near, nearness) {
            return Some((cpus, gres));
        }
        if nearness == Nearness::Required && !near.is_empty() {
            return None;
        }
        Some((cpu_need.pick(free_cpus, &near, Nearness::Preferred)?, gres))
    }

    /// Tries the socket with the fewest free devices first, which leaves the others to larger jobs.
    fn pick_on_one_socket(
        &self,
        offer: &[GresShare],
        devices: &[&Device],
        cpu_need: &CpuNeed,
        free_cpus: &IndexSet,
    ) -> Option<(IndexSet, Vec<GresShare>)> {
        let mut sockets: Vec<u32> = (0..self.hardware.sockets).collect();
        sockets.sort_by_cached_key(|socket| self.count_near(devices, *socket));
        sockets.into_iter().find_map(|socket| {
            let far_devices = devices
                .iter()
                .copied()
                .filter(|device| !self.is_near(device, socket));
            let gres = self.pick(&without(offer, far_devices))?;
            let on_socket = free_cpus.intersection(&self.hardware.socket_cpus(socket).into());
            Some((cpu_need.pick(&on_socket, &[], Nearness::Preferred)?, gres))
        })
    }

    /// Picks `group_size` devices from each socket in turn.
    fn pick_over_sockets(
        &self,
        offer: &[GresShare],
        devices: &[&Device],
        free_cpus: &IndexSet,
        group_size: usize,
    ) -> Option<Vec<GresShare>> {
        let mut order: Vec<usize> = (0..devices.len()).collect();
        order.sort_by_cached_key(|at| {
            let device = devices[*at];
            let neighbours_in = |among: &[&Device]| {
                let neighbours = among.iter().filter(|other| other.cores == device.cores);
                neighbours.count()
            };
            let round = neighbours_in(&devices[..*at]) / group_size;
            let is_in_whole_group = (round + 1) * group_size <= neighbours_in(devices);
            let near_cpus = self.hardware.cpus_near(device);
            let has_free_cpu = !near_cpus.intersection(free_cpus).is_empty();
            let is_last_resort = !is_in_whole_group || !has_free_cpu;
            (is_last_resort, round)
        });
        // `pick` goes by lowest number, so it is offered only the front of that order.
        let pick_without_last = |count: u64| {
            let last = order.iter().rev().take(count as usize);
            self.pick(&without(offer, last.map(|at| devices[*at])))
        };
        let spare = largest(0, order.len() as u64, |count| {
            pick_without_last(count).is_some()
        });
        pick_without_last(spare)
    }
}
