//! Finds the host's GPUs: NVIDIA's through NVML, and AMD's in sysfs.

use std::path::Path;

use nvml_wrapper::Nvml;
use slalom_model::{Device, GPU, GresShare, IndexSet};

use super::Topology;
use super::topology::{read_line, read_set};

/// AMD's count only where there is none of NVIDIA's, beside which they are the graphics of the processor.
pub fn gpus(root: &Path, topology: &Topology) -> Vec<Device> {
    let mut found = Nvml::init().map(|library| nvidia(&library)).unwrap_or_default();
    if found.is_empty() {
        found = amd(root);
    }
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

/// In the order of nvidia-smi.
fn nvidia(library: &Nvml) -> Vec<Found> {
    let cards = (0..library.device_count().unwrap_or(0)).filter_map(|index| library.device_by_index(index).ok());
    let found = cards.map(|card| Found {
        address: card
            .pci_info()
            .map_or(String::new(), |at| format!("{:04x}:{:02x}:{:02x}.0", at.domain, at.bus, at.device)),
        device: Device {
            kind: card.name().ok().as_deref().and_then(kind),
            files: card.minor_number().iter().map(|minor| format!("/dev/nvidia{minor}")).collect(),
            variables: Some(vec!["CUDA_VISIBLE_DEVICES".to_owned()]),
            ..Device::default()
        },
    });
    found.collect()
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
            None => shares.push(GresShare { name: GPU.to_owned(), kind: kind.clone(), count: 1, devices: device }),
        }
    }
    shares
}
