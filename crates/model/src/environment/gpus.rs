//! The variables that tell a process which GPUs are its own.

use std::collections::BTreeMap;

use super::{GPU_VARIABLES, Variables};
use crate::{Device, GPU, Hardware, IndexSet, MPS, NodeShare, SHARD};

/// The GPUs that a step holds on a node, or holds parts of. Sets here hold places among them.
pub struct Gpus<'a> {
    hardware: &'a Hardware,
    share: &'a NodeShare,
    pub devices: Vec<&'a Device>,
    /// The step cannot open the node's other GPUs.
    pub is_fenced: bool,
}

fn joined(items: impl Iterator<Item = impl ToString>) -> String {
    items
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(",")
}

impl<'a> Gpus<'a> {
    pub fn of(hardware: &'a Hardware, share: &'a NodeShare, is_fenced: bool) -> Self {
        let devices = hardware
            .devices_of(share)
            .filter(|device| device.name == GPU)
            .collect();
        Self {
            hardware,
            share,
            devices,
            is_fenced,
        }
    }

    pub fn all(&self) -> IndexSet {
        IndexSet::below(self.devices.len() as u32)
    }

    pub fn parts(&self, names: &[&str]) -> IndexSet {
        let shares = self
            .share
            .gres
            .iter()
            .filter(|gres| names.contains(&gres.name.as_str()));
        shares.fold(IndexSet::default(), |all, gres| all.union(&gres.devices))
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
        let hidden = self.hardware.gpus().filter(is_hidden);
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

    /// What a job is told whichever GPUs it is shown.
    pub fn surroundings(&self, is_personal: bool) -> Variables {
        let mut variables = self.device_order();
        let mut found = self
            .hardware
            .gpus()
            .filter(|gpu| !gpu.is_missing)
            .peekable();
        // Nothing else keeps a job off the GPUs of others. If none was found, the user's own variables stay.
        if is_personal && self.all().is_empty() && found.peek().is_some() {
            let theirs = found.flat_map(|gpu| gpu.variables.iter().flatten().cloned());
            variables.extend(
                theirs
                    .chain([GPU_VARIABLES[0].into()])
                    .map(|name| (name, String::new())),
            );
        }
        variables
    }

    /// Cards that were found are numbered by their place on the bus, where CUDA's own order is by speed.
    pub fn device_order(&self) -> Variables {
        if self
            .hardware
            .gpus()
            .any(|gpu| gpu.was_found() && !gpu.is_missing)
        {
            vec![("CUDA_DEVICE_ORDER".into(), "PCI_BUS_ID".into())]
        } else {
            Variables::new()
        }
    }

    /// For a process that has all of the job's share, such as a batch script.
    pub fn job_variables(&self, is_personal: bool) -> Variables {
        [
            self.surroundings(is_personal),
            self.variables(&self.all(), "SLURM_JOB_GPUS"),
        ]
        .concat()
    }
}
