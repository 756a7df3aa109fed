//! Works out which of the host's cards are the node's GPUs, and whether the node can run jobs with
//! them.

use std::path::Path;

use slalom_config::Config;
use slalom_model::{Device, GPU, GpuSource, GpuStatus, Hardware, NodeSpec};
use slalom_os::visible_gpus::VisibleGpus;

use super::{HostGpus, visible};
use crate::cgroup;

/// What the configuration says about a node's GPUs, beyond its own line.
#[derive(Clone, Default)]
pub struct GpuRules {
    /// ConstrainDevices is in force.
    pub confines_devices: bool,
    /// `SlurmdParameters=config_overrides`: GPUs that are not found are taken to be there.
    pub believes_configuration: bool,
    pub visible: VisibleGpus,
}

impl GpuRules {
    pub fn of(config: &Config) -> Self {
        let limits = &config.agent.limits;
        Self {
            confines_devices: limits.uses_cgroups && limits.constrain_devices,
            believes_configuration: config.policy.believe_configured_hardware,
            visible: if config.mode.takes_only_visible_gpus {
                VisibleGpus::load(&config.state_dir)
            } else {
                VisibleGpus::default()
            },
        }
    }
}

pub struct NodeGpus {
    /// The node as configured, with a card behind each of its GPUs as far as they are known.
    ///
    /// Its devices include cards that the scheduler does not hand out. Jobs are kept from those
    /// too, and one that was given such a card earlier keeps it.
    pub hardware: Hardware,
    /// What the controller is told: the host, with the cards that the node may have and their
    /// status.
    pub reported: Hardware,
}

impl NodeGpus {
    /// `host` is the host's hardware apart from its GPUs.
    pub fn assign(node: &NodeSpec, host: &Hardware, gpus: &HostGpus, rules: &GpuRules) -> Self {
        let mut reported = host.with_gpus(gpus.devices().cloned());
        let mut hardware = node.hardware.clone();
        let mut status = GpuStatus {
            fault: gpus.fault.clone(),
            ..GpuStatus::default()
        };
        match node.gpu_source() {
            // A personal cluster takes the host's GPUs, as far as its user's variables show them.
            GpuSource::Host => {
                hardware = hardware.with_gpus(gpus.devices().cloned());
                let (shown, settings) = visible::select(&rules.visible, &gpus.cards);
                if (shown.len() as usize) < gpus.cards.len() {
                    let settings = settings.join(" ");
                    let all = gpus.cards.len();
                    status.restriction = Some(format!(
                        "{settings} leaves {} of this machine's {all}",
                        shown.len()
                    ));
                }
                let offered = gpus
                    .devices()
                    .filter(|gpu| !gpu.is_missing && shown.contains(gpu.index));
                reported = host.with_gpus(offered.cloned());
            }
            // The image of a node without GPUs often has the library too.
            _ if hardware.gpus().next().is_none() => status.fault = None,
            // slurm.conf gives a count, and the cards that were found fill it.
            GpuSource::Detected => match hardware.adopt_gpus(&reported) {
                Err(_) if rules.believes_configuration => hardware = node.hardware.clone(),
                adopted => {
                    status.unfit = adopted.err();
                    let is_adopted =
                        |card: &Device| hardware.gpus().any(|gpu| gpu.index == card.index);
                    let spare: Vec<Device> = gpus
                        .devices()
                        .filter(|card| !is_adopted(card))
                        .cloned()
                        .collect();
                    hardware.devices.extend(spare);
                }
            },
            // gres.conf names each GPU's files.
            GpuSource::Listed => {
                for listed in hardware
                    .devices
                    .iter_mut()
                    .filter(|device| device.name == GPU)
                {
                    identify(listed, gpus, rules);
                }
                let missing = hardware.gpus().find(|gpu| gpu.is_missing);
                status.unfit = missing.map(|gpu| format!("{} is missing", gpu.title()));
            }
        }
        if rules.confines_devices && status.unfit.is_none() {
            status.unfit = hardware.gpus().find_map(why_unconfined);
        }
        reported.gpu_status = Some(status);
        Self { hardware, reported }
    }
}

/// Gives a GPU of gres.conf the UUID and the number of the card behind its files. A file's own
/// number is not CUDA's.
fn identify(listed: &mut Device, gpus: &HostGpus, rules: &GpuRules) {
    let is_meant = |card: &&Device| {
        if listed.files.is_empty() {
            // `Gres=` alone means the host's first cards, unless the node is made up.
            return card.index == listed.index && !rules.believes_configuration;
        }
        card.files.len() == listed.files.len()
            && card.files.iter().all(|file| listed.files.contains(file))
    };
    // After the driver was reloaded, a missing card's file may be another's.
    let Some(card) = gpus
        .devices()
        .filter(is_meant)
        .min_by_key(|card| card.is_missing)
    else {
        return;
    };
    listed.uuid = card.uuid.clone();
    listed.number = card.number;
    listed.is_missing = card.is_missing;
    if listed.variables.is_none() {
        listed.variables = card.variables.clone();
    }
}

/// Why a cgroup could not keep jobs from this GPU.
fn why_unconfined(gpu: &Device) -> Option<String> {
    if gpu.is_missing {
        return None;
    }
    if gpu.files.is_empty() {
        return Some(format!(
            "ConstrainDevices cannot hold: {} has no known device file",
            gpu.title()
        ));
    }
    let error = gpu
        .files
        .iter()
        .find_map(|file| cgroup::Device::at(Path::new(file)).err())?;
    Some(format!("ConstrainDevices cannot hold: {error}"))
}
