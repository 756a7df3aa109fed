//! The variables, such as `CUDA_VISIBLE_DEVICES`, that tell a process which GPUs it may use.

use std::collections::BTreeMap;

use super::list::comma_separated;
use super::{GPU_VARIABLES, Variables};
use crate::{Device, GPU, Hardware, IndexSet, MPS, NodeShare, SHARD};

/// The variables in which `Flags=env_uuid` puts UUIDs.
const TAKE_UUIDS: [&str; 2] = ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];

/// The GPUs that a step holds on a node, or holds parts of. Sets here hold positions in `devices`.
pub struct Gpus<'a> {
    hardware: &'a Hardware,
    share: &'a NodeShare,
    pub devices: Vec<&'a Device>,
    /// A cgroup keeps the step from opening the node's other GPUs.
    pub is_confined: bool,
}

impl<'a> Gpus<'a> {
    pub fn of(hardware: &'a Hardware, share: &'a NodeShare, is_confined: bool) -> Self {
        let devices = hardware
            .devices_of(share)
            .filter(|device| device.name == GPU)
            .collect();
        Self {
            hardware,
            share,
            devices,
            is_confined,
        }
    }

    /// The positions of all the step's GPUs.
    pub fn all(&self) -> IndexSet {
        IndexSet::below(self.devices.len() as u32)
    }

    /// The step's shards or MPS units, whichever `names` has.
    pub fn parts(&self, names: &[&str]) -> IndexSet {
        let shares = self
            .share
            .gres
            .iter()
            .filter(|gres| names.contains(&gres.name.as_str()));
        shares.fold(IndexSet::default(), |all, gres| all.union(&gres.devices))
    }

    /// What a program calls the GPU: its number, since many take nothing else, or its UUID where
    /// the number is in doubt.
    fn name(&self, position: u32) -> String {
        let device = self.devices[position as usize];
        if let (None, Some(uuid)) = (device.number, &device.uuid) {
            return uuid.clone();
        }
        // A GPU that no driver has shown is taken to be numbered as its file is.
        let number = |gpu: &Device| gpu.number.unwrap_or(gpu.index);
        // A driver numbers only the GPUs that it can open.
        let is_hidden = |other: &&Device| {
            self.is_confined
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
        comma_separated(shown.iter().map(|position| self.name(position)))
    }

    /// The variables for a process that is shown the GPUs at `shown`. Each vendor's variable gets
    /// their names, and `index_variable`, such as `SLURM_STEP_GPUS`, their indexes on the node.
    pub fn variables(&self, shown: &IndexSet, index_variable: &str) -> Variables {
        let mut lists = BTreeMap::<&str, Vec<String>>::new();
        for (position, device) in (0..).zip(&self.devices) {
            for variable in GPU_VARIABLES {
                let applies = device
                    .variables
                    .as_ref()
                    .is_none_or(|names| names.iter().any(|name| name == variable));
                if !applies {
                    continue;
                }
                // The variable is set even if it stays empty, which hides the step's other GPUs.
                let list = lists.entry(variable).or_default();
                if !shown.contains(position) {
                    continue;
                }
                list.push(match &device.uuid {
                    Some(uuid) if device.is_named_by_uuid && TAKE_UUIDS.contains(&variable) => {
                        uuid.clone()
                    }
                    _ => self.name(position),
                });
            }
        }
        let mut variables: Variables = lists
            .into_iter()
            .map(|(name, list)| (name.into(), list.join(",")))
            .collect();
        if !self.devices.is_empty() {
            let indexes = shown
                .iter()
                .map(|position| self.devices[position as usize].index);
            variables.push((index_variable.into(), comma_separated(indexes)));
        }
        let shards = self.parts(&[SHARD]).len();
        if shards > 0 {
            variables.push(("SLURM_SHARDS_ON_NODE".into(), shards.to_string()));
        }
        let units = self.parts(&[MPS]).len();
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

    /// The variables for the GPUs' drivers that are the same whichever GPUs a process is shown.
    pub fn driver_variables(&self, hides_other_gpus: bool) -> Variables {
        let mut variables = self.device_order();
        let mut found = self
            .hardware
            .gpus()
            .filter(|gpu| !gpu.is_missing)
            .peekable();
        // A job without GPUs gets empty lists, if nothing else keeps it off the GPUs of others. If
        // no GPU was found, the user's own variables stay.
        if hides_other_gpus && self.all().is_empty() && found.peek().is_some() {
            for name in found.flat_map(|gpu| gpu.variables.iter().flatten()) {
                variables.push((name.clone(), String::new()));
            }
            variables.push(("CUDA_VISIBLE_DEVICES".into(), String::new()));
        }
        variables
    }

    /// Cards that were found are numbered by their address on the bus, where CUDA's own order is by
    /// speed.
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
    pub fn job_variables(&self, hides_other_gpus: bool) -> Variables {
        [
            self.driver_variables(hides_other_gpus),
            self.variables(&self.all(), "SLURM_JOB_GPUS"),
        ]
        .concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn env_uuid_puts_uuids_only_where_a_driver_takes_them() {
        let device = Device {
            name: GPU.into(),
            number: Some(0),
            uuid: Some("GPU-1234".into()),
            is_named_by_uuid: true,
            ..Device::default()
        };
        let gpus = Gpus {
            hardware: &Hardware::default(),
            share: &NodeShare::default(),
            devices: vec![&device],
            is_confined: false,
        };
        let variables = BTreeMap::from_iter(gpus.variables(&gpus.all(), "SLURM_JOB_GPUS"));
        assert_eq!(variables["CUDA_VISIBLE_DEVICES"], "GPU-1234");
        assert_eq!(variables["GPU_DEVICE_ORDINAL"], "0");
    }
}
