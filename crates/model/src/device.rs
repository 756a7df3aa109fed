//! A node's GPUs and other devices, and how its CPUs group into cores and sockets.
//!
//! `gpu_detection.rs` matches the configured GPUs to those that an agent finds.

use std::ops::Range;

use minicbor::{Decode, Encode};

use crate::{GPU, GresShare, Hardware, IndexSet, NodeShare, NodeSpec};

/// The generic resources that are parts of a GPU. Each part has an index, so parts are allocated as
/// devices are.
pub const GPU_PARTS: [&str; 2] = [SHARD, MPS];
pub const SHARD: &str = "shard";
pub const MPS: &str = "mps";

/// The most devices of one kind that a node may have.
pub const MAX_DEVICES: u64 = 1024;

/// One device of a node, as gres.conf lists it or as the agent found it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(map)]
pub struct Device {
    /// The generic resource that it is one of, such as `gpu`.
    #[n(0)]
    pub name: String,
    /// Its number in [`GresShare::devices`].
    #[n(1)]
    pub index: u32,
    /// Its type, such as `a100`.
    #[n(2)]
    pub kind: Option<String>,
    /// Its device files, such as `/dev/nvidia0`.
    #[n(3)]
    pub files: Vec<String>,
    /// The cores that are near it, numbered socket by socket. Empty means all.
    #[n(4)]
    pub cores: IndexSet,
    /// The numbers of the shards, or units of MPS, that are parts of it.
    #[n(5)]
    pub parts: IndexSet,
    /// The driver's id for it, if it was detected.
    #[n(6)]
    pub uuid: Option<String>,
    /// The variables, such as `CUDA_VISIBLE_DEVICES`, that name it to a program. `None` means those
    /// of every vendor.
    #[n(7)]
    pub variables: Option<Vec<String>>,
    /// The number that CUDA or ROCm gives it among all the host's GPUs. `None` if that is unknown
    /// or may change.
    #[n(8)]
    pub number: Option<u32>,
    /// It is configured or was found before, and the last scan did not find it.
    #[cbor(n(9), default)]
    pub is_missing: bool,
    /// `Flags=env_uuid`: CUDA's and ROCm's variables give its UUID, and not its number.
    #[cbor(n(10), default)]
    pub is_named_by_uuid: bool,
}

/// What an agent has to say about its GPUs, besides which they are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(map)]
pub struct GpuStatus {
    /// What went wrong in the last scan, such as an error of NVML.
    #[n(0)]
    pub fault: Option<String>,
    /// Why the node must not be given jobs.
    #[n(1)]
    pub unfit: Option<String>,
    /// How the user's own variables limit the GPUs of a personal cluster.
    #[n(2)]
    pub restriction: Option<String>,
}

/// Where a node's GPUs come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuSource {
    /// `Gres=`, with the files that gres.conf lists.
    Listed,
    /// `Gres=`, with the cards that the agent finds: gres.conf's AutoDetect.
    Detected,
    /// Whatever the agent reports, as in a personal cluster.
    Host,
}

impl NodeSpec {
    pub fn gpu_source(&self) -> GpuSource {
        if self.takes_host_gpus {
            GpuSource::Host
        } else if self.gpus_are_detected {
            GpuSource::Detected
        } else {
            GpuSource::Listed
        }
    }
}

impl Hardware {
    pub fn cores(&self) -> u32 {
        self.sockets.saturating_mul(self.cores_per_socket).max(1)
    }

    /// A node may be configured with one CPU for each core, whatever threads it has.
    pub fn cpus_per_core(&self) -> u32 {
        (self.cpus / self.cores()).max(1)
    }

    pub fn cpus_per_socket(&self) -> u32 {
        (self.cpus / self.sockets.max(1)).max(1)
    }

    /// The CPUs that jobs can be given: all but those of the specialized cores.
    pub fn effective_cpus(&self) -> IndexSet {
        IndexSet::below(self.cpus).difference(&self.specialized_cpus)
    }

    pub fn effective_cpu_count(&self) -> u32 {
        self.cpus.saturating_sub(self.specialized_cpus.len())
    }

    pub fn specialized_core_count(&self) -> u32 {
        self.specialized_cpus.len() / self.cpus_per_core()
    }

    /// The CPUs of one socket.
    pub fn socket_cpus(&self, socket: u32) -> Range<u32> {
        socket * self.cpus_per_socket()..(socket + 1) * self.cpus_per_socket()
    }

    /// The CPUs of every socket that has a core near the device.
    pub fn cpus_near(&self, device: &Device) -> IndexSet {
        if device.cores.is_empty() {
            return IndexSet::below(self.cpus);
        }
        let cores_per_socket = self.cores_per_socket.max(1);
        let cpus_per_socket = self.cpus_per_socket();
        let mut near = IndexSet::default();
        for cores in device.cores.ranges() {
            let sockets = cores.start / cores_per_socket..cores.end.div_ceil(cores_per_socket);
            let cpus = sockets.start * cpus_per_socket..sockets.end * cpus_per_socket;
            near = near.union(&cpus.into());
        }
        near
    }

    pub fn gpus(&self) -> impl Iterator<Item = &Device> + Clone {
        self.devices.iter().filter(|device| device.name == GPU)
    }

    /// The devices that a share holds, or holds parts of.
    pub fn devices_of<'a>(
        &'a self,
        share: &'a NodeShare,
    ) -> impl Iterator<Item = &'a Device> + Clone {
        self.devices
            .iter()
            .filter(|device| share.gres.iter().any(|gres| device.is_in(gres)))
    }

    /// The same hardware with these GPUs in place of its own, counted by type.
    pub fn with_gpus(&self, gpus: impl IntoIterator<Item = Device>) -> Self {
        let mut hardware = self.clone();
        hardware.gres.retain(|gres| gres.name != GPU);
        hardware.devices.retain(|device| device.name != GPU);
        for gpu in gpus {
            let index = IndexSet::from(gpu.index..gpu.index.saturating_add(1));
            let is_same_type = |gres: &&mut GresShare| gres.name == GPU && gres.kind == gpu.kind;
            if let Some(gres) = hardware.gres.iter_mut().find(is_same_type) {
                gres.count += 1;
                gres.devices = gres.devices.union(&index);
            } else {
                hardware.gres.push(GresShare {
                    name: GPU.to_owned(),
                    kind: gpu.kind.clone(),
                    count: 1,
                    devices: index,
                    is_never_used_up: false,
                });
            }
            hardware.devices.push(gpu);
        }
        hardware
    }
}

impl Device {
    /// Whether a driver has shown it at some time, as opposed to being only configured.
    pub fn was_found(&self) -> bool {
        self.number.is_some() || self.uuid.is_some()
    }

    /// For messages: `GPU 1 (GPU-5f2c...)`.
    pub fn title(&self) -> String {
        match &self.uuid {
            Some(uuid) => format!("GPU {} ({uuid})", self.index),
            None => format!("GPU {}", self.index),
        }
    }

    /// Whether the share has this device, or a part of it.
    pub fn is_in(&self, gres: &GresShare) -> bool {
        if GPU_PARTS.contains(&gres.name.as_str()) {
            !self.parts.intersection(&gres.devices).is_empty()
        } else {
            self.name == gres.name && gres.devices.contains(self.index)
        }
    }
}
