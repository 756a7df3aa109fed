//! Which of a node's free devices a job or a step gets: whole ones, parts of GPUs, and those near its CPUs.

use std::borrow::Cow;

use slalom_config::Policy;
use slalom_model::{
    Device, GPU, GPU_PARTS, GresRequest, GresShare, Hardware, IndexSet, NodeShare, gpus_in,
};

use super::largest;
use super::sockets::CpuNeed;
use crate::placement::capacity::{matches, pick_lowest};

pub(crate) struct DeviceNeed<'a> {
    pub hardware: &'a Hardware,
    pub policy: &'a Policy,
    pub wanted: &'a [GresRequest],
    /// Parts may come from several GPUs.
    pub spans_gpus: bool,
    /// Each of this many tasks has its parts on a GPU of its own.
    pub separate_tasks: Option<u32>,
}

fn is_part(name: &str) -> bool {
    GPU_PARTS.contains(&name)
}

fn remove(gres: &mut GresShare, numbers: &IndexSet) {
    let before = gres.devices.len();
    gres.devices = gres.devices.difference(numbers);
    gres.count = gres
        .count
        .saturating_sub((before - gres.devices.len()).into());
}

/// `offer` without these devices or their parts.
fn without<'a>(offer: &[GresShare], devices: impl Iterator<Item = &'a Device>) -> Vec<GresShare> {
    let mut rest = offer.to_vec();
    for device in devices {
        for gres in rest.iter_mut().filter(|gres| device.is_in(gres)) {
            let whole = (device.index..device.index + 1).into();
            remove(
                gres,
                if is_part(&gres.name) {
                    &device.parts
                } else {
                    &whole
                },
            );
        }
    }
    rest
}

fn is_offered(device: &Device, offer: &[GresShare]) -> bool {
    offer.iter().any(|gres| device.is_in(gres))
}

/// What a job may have of `offer`: no GPU of which another has a part, and no part of one that another has whole.
pub(super) fn unshared<'a>(hardware: &Hardware, offer: &'a [GresShare]) -> Cow<'a, [GresShare]> {
    let divided = hardware.gpus().filter(|gpu| !gpu.parts.is_empty());
    if divided.clone().next().is_none() {
        return Cow::Borrowed(offer);
    }
    let is_free = |gpu: &Device| offer.iter().any(|gres| gres.name == GPU && gpu.is_in(gres));
    let parts = offer.iter().filter(|gres| is_part(&gres.name));
    let parts = parts.fold(IndexSet::default(), |all, gres| all.union(&gres.devices));
    let in_use = divided
        .clone()
        .filter(|gpu| !gpu.parts.difference(&parts).is_empty())
        .map(|gpu| gpu.index)
        .collect();
    let mut rest = without(offer, divided.filter(|gpu| !is_free(gpu)));
    rest.iter_mut()
        .filter(|gres| gres.name == GPU)
        .for_each(|gres| remove(gres, &in_use));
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

pub(crate) fn within_any(cpus: &IndexSet, sets: &[IndexSet]) -> IndexSet {
    cpus.intersection(
        &sets
            .iter()
            .fold(IndexSet::default(), |all, set| all.union(set)),
    )
}

impl DeviceNeed<'_> {
    pub fn pick(&self, offer: &[GresShare]) -> Option<Vec<GresShare>> {
        if self.wanted.is_empty() {
            return Some(Vec::new());
        }
        let is_divided = |request: &GresRequest| {
            is_part(&request.name)
                && self
                    .hardware
                    .gres
                    .iter()
                    .any(|gres| matches(gres, request) && !gres.devices.is_empty())
        };
        if !self.wanted.iter().any(is_divided) {
            return pick_lowest(offer, self.wanted);
        }
        let (parts, whole): (Vec<_>, Vec<_>) = self.wanted.iter().cloned().partition(is_divided);
        let mut picked = pick_lowest(offer, &whole)?;
        let mut rest = without(
            offer,
            self.hardware.gpus().filter(|gpu| is_offered(gpu, &picked)),
        );
        for request in &parts {
            let numbers = self.pick_parts(&rest, request)?;
            for gres in rest.iter_mut().filter(|gres| matches(gres, request)) {
                let devices = gres.devices.intersection(&numbers);
                remove(gres, &devices);
                picked.extend((!devices.is_empty()).then(|| GresShare {
                    count: devices.len().into(),
                    devices,
                    ..gres.clone()
                }));
            }
        }
        Some(picked)
    }

    fn pick_parts(&self, offer: &[GresShare], request: &GresRequest) -> Option<IndexSet> {
        let free = offer.iter().filter(|gres| matches(gres, request));
        let free = free.fold(IndexSet::default(), |all, gres| all.union(&gres.devices));
        let mut gpus: Vec<(IndexSet, u32)> = self
            .hardware
            .gpus()
            .map(|gpu| (gpu.parts.intersection(&free), gpu.parts.len().max(1)))
            .collect();
        // Filling the fullest first keeps the others whole.
        gpus.sort_by_key(|(free, all)| match self.policy.shares_least_loaded_gpu {
            true => (u64::from(all - free.len()) << 20) / u64::from(*all),
            false => free.len().into(),
        });
        let (count, pieces) = (
            u32::try_from(request.count).ok()?,
            self.separate_tasks.unwrap_or(1).max(1),
        );
        let each = count.div_ceil(pieces);
        let roomy = gpus
            .iter()
            .filter(|(free, _)| free.len() >= each)
            .take(pieces as usize);
        let on_one_each = roomy.fold(IndexSet::default(), |all, (free, _)| {
            all.union(&free.first_n(each))
        });
        let spanning =
            (self.spans_gpus && self.separate_tasks.is_none()).then(|| free.first_n(count));
        [on_one_each]
            .into_iter()
            .chain(spanning)
            .find(|numbers| numbers.len() >= count)
    }

    /// Whether it asks for any device that is nearer to some CPUs than to others.
    pub fn has_affinity(&self) -> bool {
        self.hardware
            .devices
            .iter()
            .any(|device| !device.cores.is_empty() && self.is_for(device))
    }

    fn is_for(&self, device: &Device) -> bool {
        self.wanted.iter().any(|request| {
            request.name == device.name || (is_part(&request.name) && device.name == GPU)
        })
    }

    /// Devices and CPUs on one socket if that can be had, and else evenly over the sockets. `per_socket` is what must
    /// be near each of so many sockets. With `insists`, every CPU is near a device and every device near a CPU.
    pub(super) fn pick_with_cpus(
        &self,
        offer: &[GresShare],
        (cpus, free): (&CpuNeed, &IndexSet),
        per_socket: Option<(&[GresRequest], u32)>,
        insists: bool,
    ) -> Option<(IndexSet, Vec<GresShare>)> {
        let hardware = self.hardware;
        let devices: Vec<_> = hardware
            .devices
            .iter()
            .filter(|own| self.is_for(own) && is_offered(own, offer))
            .collect();
        let is_near = |device: &Device, socket| {
            hardware
                .cpus_near(device)
                .contains(hardware.socket_cpus(socket).start)
        };
        let mut sockets: Vec<u32> = (0..hardware.sockets)
            .filter(|_| per_socket.is_none_or(|(_, count)| count == 1))
            .collect();
        sockets.sort_by_cached_key(|socket| {
            devices
                .iter()
                .filter(|device| is_near(device, *socket))
                .count()
        });
        let on_one_socket = sockets.into_iter().find_map(|socket| {
            let gres = self.pick(&without(
                offer,
                devices
                    .iter()
                    .copied()
                    .filter(|device| !is_near(device, socket)),
            ))?;
            Some((
                cpus.pick(
                    &free.intersection(&hardware.socket_cpus(socket).into()),
                    &[],
                    false,
                )?,
                gres,
            ))
        });
        if on_one_socket.is_some() {
            return on_one_socket;
        }

        let each = per_socket.map_or(1, |(requests, _)| gpus_in(requests).max(1) as usize);
        let mut order: Vec<usize> = (0..devices.len()).collect();
        order.sort_by_cached_key(|at| {
            let alike = |among: &[&Device]| {
                among
                    .iter()
                    .filter(|other| other.cores == devices[*at].cores)
                    .count()
            };
            let round = alike(&devices[..*at]) / each;
            let is_stranded = hardware
                .cpus_near(devices[*at])
                .intersection(free)
                .is_empty();
            (is_stranded || (round + 1) * each > alike(&devices), round)
        });
        let without_last = |count: u64| {
            self.pick(&without(
                offer,
                order
                    .iter()
                    .rev()
                    .take(count as usize)
                    .map(|at| devices[*at]),
            ))
        };
        let gres = without_last(largest(0, order.len() as u64, |count| {
            without_last(count).is_some()
        }))?;
        if let Some((_, count)) = per_socket {
            let own = |socket: &u32| {
                devices
                    .iter()
                    .filter(|own| is_offered(own, &gres) && is_near(own, *socket))
                    .count()
            };
            (0..hardware.sockets)
                .filter(|socket| own(socket) >= each)
                .nth((count as usize).saturating_sub(1))?;
        }
        let near = cpus_near(hardware, &gres);
        let close = cpus.pick(&within_any(free, &near), &near, insists);
        Some((
            close.or_else(|| {
                cpus.pick(free, &near, false)
                    .filter(|_| !insists || near.is_empty())
            })?,
            gres,
        ))
    }
}
