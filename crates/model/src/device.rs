//! A node's devices one by one, and how its CPUs group into cores and sockets.

use std::ops::Range;

use minicbor::{Decode, Encode};

use crate::{GPU, GresShare, Hardware, IndexSet, NodeShare};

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
    /// What its driver calls it, where `index` would not do: a MIG instance's UUID.
    #[n(6)]
    pub id: Option<String>,
    /// The variables that name it to a program. `None` is those of every vendor.
    #[n(7)]
    pub variables: Option<Vec<String>>,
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
        let sockets = device.cores.ranges().map(|near| near.start / cores * cpus..near.end.div_ceil(cores) * cpus);
        sockets.fold(IndexSet::default(), |all, cpus| all.union(&cpus.into()))
    }

    pub fn gpus(&self) -> impl Iterator<Item = &Device> + Clone {
        self.devices.iter().filter(|device| device.name == GPU)
    }

    /// The devices that a share holds, or holds parts of.
    pub fn devices_of<'a>(&'a self, share: &'a NodeShare) -> impl Iterator<Item = &'a Device> + Clone {
        self.devices.iter().filter(|device| share.gres.iter().any(|gres| device.is_in(gres)))
    }

    /// Takes the GPUs that an agent found for those that are configured, or says what is missing. A configured type
    /// stands for any found type that contains it.
    pub fn adopt_gpus(&mut self, found: &Self) -> Result<(), String> {
        let (mut left, mut adopted): (Vec<&Device>, _) = (found.gpus().collect(), self.clone());
        let mut devices = Vec::new();
        // The longest types go first, so that `a100` cannot take what `a100_3g.20gb` needs.
        let mut wanted: Vec<_> = adopted.gres.iter_mut().filter(|gres| gres.name == GPU).collect();
        wanted.sort_by_key(|gres| std::cmp::Reverse(gres.kind.as_ref().map(String::len)));
        for gres in wanted {
            let mut indices = Vec::new();
            for listed in self.gpus().filter(|listed| gres.devices.contains(listed.index)) {
                let Some(place) = left.iter().position(|device| listed.describes(device)) else {
                    let kind = gres.kind.as_ref().map_or(String::new(), |kind| format!(":{kind}"));
                    let counts = format!("{} < {}", indices.len(), gres.count);
                    return Err(format!("gres/gpu{kind} count reported lower than configured ({counts})"));
                };
                let mut device = left.remove(place).clone();
                if !listed.cores.is_empty() || found.cores() != self.cores() {
                    device.cores = listed.cores.clone();
                }
                (device.kind, device.parts) = (gres.kind.clone(), listed.parts.clone());
                device.variables = listed.variables.clone().or(device.variables);
                indices.push(device.index);
                devices.push(device);
            }
            gres.devices = indices.into_iter().collect();
        }
        devices.sort_by_key(|device| device.index);
        adopted.devices.retain(|device| device.name != GPU);
        adopted.devices.append(&mut devices);
        *self = adopted;
        Ok(())
    }
}

impl Device {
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
        let contains = |kind: &String| found.kind.as_ref().is_some_and(|own| own.contains(&kind.to_lowercase()));
        self.kind.as_ref().is_none_or(contains)
    }
}
