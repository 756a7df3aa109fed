//! A node's devices one by one, and how its CPUs group into cores and sockets.

use std::ops::Range;

use minicbor::{Decode, Encode};

use crate::{GPU, GresShare, Hardware, IndexSet, NodeShare, NodeSpec};

/// The resources that are parts of GPUs. Each part has a number, so that they are counted as devices are.
pub const GPU_PARTS: [&str; 2] = [SHARD, MPS];
pub const SHARD: &str = "shard";
pub const MPS: &str = "mps";

/// The most devices of one kind that a node may have.
pub const MAX_DEVICES: u64 = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(map)]
pub struct Device {
    #[n(0)]
    pub name: String,
    /// Its number in [`GresShare::devices`].
    #[n(1)]
    pub index: u32,
    #[n(2)]
    pub kind: Option<String>,
    #[n(3)]
    pub files: Vec<String>,
    /// The cores that are near it, numbered socket by socket. Empty means all.
    #[n(4)]
    pub cores: IndexSet,
    /// The numbers of the shards, or units of MPS, that are parts of it.
    #[n(5)]
    pub parts: IndexSet,
    /// What a card that was found is known by.
    #[n(6)]
    pub uuid: Option<String>,
    /// The variables that name it to a program. `None` is those of every vendor.
    #[n(7)]
    pub variables: Option<Vec<String>>,
    /// What CUDA or ROCm numbers it now, among all the host's GPUs. `None` if that is unknown or may change.
    #[n(8)]
    pub number: Option<u32>,
    /// It is configured or was found before, and the last scan did not find it.
    #[cbor(n(9), default)]
    pub is_missing: bool,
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

    pub fn socket_cpus(&self, socket: u32) -> Range<u32> {
        socket * self.cpus_per_socket()..(socket + 1) * self.cpus_per_socket()
    }

    /// The CPUs of every socket that has a core near the device.
    pub fn cpus_near(&self, device: &Device) -> IndexSet {
        if device.cores.is_empty() {
            return IndexSet::below(self.cpus);
        }
        let (cores, cpus) = (self.cores_per_socket.max(1), self.cpus_per_socket());
        let sockets = device
            .cores
            .ranges()
            .map(|near| near.start / cores * cpus..near.end.div_ceil(cores) * cpus);
        sockets.fold(IndexSet::default(), |all, cpus| all.union(&cpus.into()))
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
            let own = IndexSet::from(gpu.index..gpu.index.saturating_add(1));
            match hardware
                .gres
                .iter_mut()
                .find(|gres| gres.name == GPU && gres.kind == gpu.kind)
            {
                Some(gres) => {
                    gres.count += 1;
                    gres.devices = gres.devices.union(&own);
                }
                None => {
                    let (name, kind) = (GPU.to_owned(), gpu.kind.clone());
                    hardware.gres.push(GresShare {
                        name,
                        kind,
                        count: 1,
                        devices: own,
                        is_never_used_up: false,
                    });
                }
            }
            hardware.devices.push(gpu);
        }
        hardware
    }

    /// Takes the cards that an agent found for the GPUs that are configured. A configured type stands for any found
    /// type that contains it. If there are too few, the rest are marked as missing, and the error says how many.
    pub fn adopt_gpus(&mut self, found: &Self) -> Result<(), String> {
        let mut listed: Vec<Device> = self.gpus().cloned().collect();
        // The longest types go first, so that `a100` cannot take what `a100_3g.20gb` needs.
        listed.sort_by_key(|gpu| std::cmp::Reverse(gpu.kind.as_ref().map(String::len)));
        let cards = match_cards(&listed, found);
        let mut next_index = found
            .gpus()
            .map(|card| card.index.saturating_add(1))
            .max()
            .unwrap_or(0);
        let mut adopted = Vec::new();
        for (gpu, card) in listed.iter().zip(cards) {
            let Some(card) = card else {
                adopted.push(Device {
                    index: next_index,
                    is_missing: true,
                    ..gpu.clone()
                });
                next_index = next_index.saturating_add(1);
                continue;
            };
            let mut device = Device {
                kind: gpu.kind.clone(),
                parts: gpu.parts.clone(),
                ..card.clone()
            };
            if !gpu.cores.is_empty() || found.cores() != self.cores() {
                device.cores = gpu.cores.clone();
            }
            device.variables = gpu.variables.clone().or(device.variables);
            adopted.push(device);
        }

        let mut outcome = Ok(());
        for gres in self.gres.iter_mut().filter(|gres| gres.name == GPU) {
            let own = adopted.iter().filter(|gpu| gpu.kind == gres.kind);
            gres.devices = own.clone().map(|gpu| gpu.index).collect();
            let present = own.filter(|gpu| !gpu.is_missing).count() as u64;
            if present < gres.count && outcome.is_ok() {
                let kind = gres
                    .kind
                    .as_ref()
                    .map_or(String::new(), |kind| format!(":{kind}"));
                outcome = Err(format!(
                    "gres/gpu{kind} count reported lower than configured ({present} < {})",
                    gres.count
                ));
            }
        }
        adopted.sort_by_key(|device| device.index);
        self.devices.retain(|device| device.name != GPU);
        self.devices.append(&mut adopted);
        outcome
    }
}

/// The card for each of the `listed` GPUs.
///
/// Missing cards are matched too, so that the others keep their types and shards. Only then does a spare card take the
/// place of one that is missing.
fn match_cards<'a>(listed: &[Device], found: &'a Hardware) -> Vec<Option<&'a Device>> {
    let mut left: Vec<&Device> = found.gpus().collect();
    let mut take = |is_right: &dyn Fn(&Device) -> bool| {
        let place = left.iter().position(|card| is_right(card))?;
        Some(left.remove(place))
    };
    let mut cards: Vec<_> = listed
        .iter()
        .map(|gpu| take(&|card| gpu.describes(card)))
        .collect();
    for (gpu, card) in listed.iter().zip(&mut cards) {
        if card.is_some_and(|card| card.is_missing) {
            *card = take(&|spare| !spare.is_missing && gpu.describes(spare)).or(*card);
        }
    }
    cards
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

    pub fn is_in(&self, gres: &GresShare) -> bool {
        match GPU_PARTS.contains(&gres.name.as_str()) {
            true => !self.parts.intersection(&gres.devices).is_empty(),
            false => self.name == gres.name && gres.devices.contains(self.index),
        }
    }

    /// A line that names files means those, whatever type it gives them.
    fn describes(&self, found: &Self) -> bool {
        if !self.files.is_empty() {
            return self.files.iter().all(|file| found.files.contains(file));
        }
        let contains = |kind: &String| {
            found
                .kind
                .as_ref()
                .is_some_and(|own| own.contains(&kind.to_lowercase()))
        };
        self.kind.as_ref().is_none_or(contains)
    }
}
