//! Finds the host's GPUs: NVIDIA's through NVML, and AMD's in sysfs.

use std::path::Path;

use nvml_wrapper::Nvml;
use slalom_model::{Device, GPU, GresShare, IndexSet};

use super::Topology;
use super::topology::{read_line, read_set};
use crate::kernel::mig;

/// AMD's count only where there is none of NVIDIA's, beside which they are the graphics of the processor.
pub fn gpus(root: &Path, topology: &Topology) -> Vec<Device> {
    let found = Nvml::init().map(|library| nvidia(&library, root)).unwrap_or_default();
    if found.is_empty() { amd_gpus(root, topology) } else { located(found, root, topology) }
}

pub(super) fn amd_gpus(root: &Path, topology: &Topology) -> Vec<Device> {
    located(amd(root), root, topology)
}

/// Numbered, and with their cores.
fn located(found: Vec<Found>, root: &Path, topology: &Topology) -> Vec<Device> {
    let device = |(index, Found { device, address }): (u32, Found)| {
        let near = read_set(root.join(format!("sys/bus/pci/devices/{address}/local_cpulist"))).unwrap_or_default();
        let cores = (0..).zip(topology.cores()).filter(|(_, core)| core.iter().any(|own| near.contains(own.number)));
        let cores: IndexSet = cores.map(|(place, _)| place).collect();
        let is_everywhere = cores.len() as usize == topology.cores().count();
        Device { name: GPU.to_owned(), index, cores: if is_everywhere { IndexSet::default() } else { cores }, ..device }
    };
    (0..).zip(found).map(device).collect()
}

struct Found {
    device: Device,
    /// On the PCI bus, as sysfs spells it.
    address: String,
}

fn kind(name: &str) -> Option<String> {
    Some(name.trim().to_lowercase().replace(' ', "_")).filter(|kind| !kind.is_empty())
}

/// In the order of nvidia-smi. A card in MIG mode counts as its instances.
fn nvidia(library: &Nvml, root: &Path) -> Vec<Found> {
    let cards = (0..library.device_count().unwrap_or(0)).filter_map(|index| library.device_by_index(index).ok());
    let cards: Vec<_> = cards.map(|card| (card.mig_mode().is_ok_and(|mode| mode.current != 0), card)).collect();
    // CUDA has no numbers for instances, nor reliable ones for the cards beside them.
    let needs_ids = cards.iter().any(|(is_divided, _)| *is_divided);
    let minors = read_line(root.join("proc/driver/nvidia-caps/mig-minors")).unwrap_or_default();
    let mut found = Vec::new();
    for (is_divided, card) in &cards {
        let place = card.pci_info().map(|at| format!("{:04x}:{:02x}:{:02x}.0", at.domain, at.bus, at.device));
        let (address, minor) = (place.unwrap_or_default(), card.minor_number().ok());
        let describe = |own: &nvml_wrapper::Device, more_files: Vec<String>| Found {
            address: address.clone(),
            device: Device {
                kind: own.name().ok().and_then(|name| kind(&name.replace(" MIG ", " "))),
                files: minor.iter().map(|minor| format!("/dev/nvidia{minor}")).chain(more_files).collect(),
                id: own.uuid().ok().filter(|_| needs_ids),
                variables: Some(vec!["CUDA_VISIBLE_DEVICES".to_owned()]),
                ..Device::default()
            },
        };
        if !is_divided {
            found.push(describe(card, Vec::new()));
            continue;
        }
        for instance in (0..card.mig_device_count().unwrap_or(0)).filter_map(|at| card.mig_device_by_index(at).ok()) {
            let files = minor.zip(mig::instance_ids(&instance)).map(|(minor, ids)| instance_files(&minors, minor, ids));
            found.push(describe(&instance, files.unwrap_or_default()));
        }
    }
    found
}

/// What opens a GPU instance and its compute instance, from the driver's table of `minors`.
pub(super) fn instance_files(minors: &str, card: u32, [gpu, compute]: [u32; 2]) -> Vec<String> {
    let names = [format!("gpu{card}/gi{gpu}/access "), format!("gpu{card}/gi{gpu}/ci{compute}/access ")];
    let minors = names.iter().filter_map(|name| minors.lines().find_map(|line| line.strip_prefix(name)));
    minors.map(|minor| format!("/dev/nvidia-caps/nvidia-cap{minor}")).collect()
}

/// In the order of the compute driver, which ROCm follows. It lists processors too, under the id 0.
fn amd(root: &Path) -> Vec<Found> {
    let nodes = (0..).map(|index| root.join(format!("sys/class/kfd/kfd/topology/nodes/{index}")));
    let gpus = nodes
        .take_while(|node| node.exists())
        .filter(|node| read_line(node.join("gpu_id")).is_some_and(|id| id != "0"));
    let found = gpus.filter_map(|node| {
        // Those of a GPU that this process may not open cannot be read.
        let properties = read_line(node.join("properties"))?;
        let property = |name| properties.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u32>().ok());
        let (domain, place) = (property("domain ").unwrap_or(0), property("location_id ").unwrap_or(0));
        let device = Device {
            kind: read_line(node.join("name")).as_deref().and_then(kind),
            files: property("drm_render_minor ").iter().map(|minor| format!("/dev/dri/renderD{minor}")).collect(),
            variables: Some(vec!["ROCR_VISIBLE_DEVICES".to_owned()]),
            ..Device::default()
        };
        Some(Found { device, address: format!("{domain:04x}:{:02x}:{:02x}.0", place >> 8, place >> 3 & 31) })
    });
    found.collect()
}

pub fn by_kind(gpus: &[Device]) -> Vec<GresShare> {
    let mut shares: Vec<GresShare> = Vec::new();
    for Device { index, kind, .. } in gpus {
        let device = IndexSet::from(*index..index + 1);
        match shares.iter_mut().find(|share| share.kind == *kind) {
            Some(share) => (share.count, share.devices) = (share.count + 1, share.devices.union(&device)),
            None => shares.push(GresShare {
                name: GPU.to_owned(),
                kind: kind.clone(),
                count: 1,
                devices: device,
                ..GresShare::default()
            }),
        }
    }
    shares
}
