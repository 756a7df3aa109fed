//! Which limits this node enforces, and by what means. The agent works that out from the
//! configuration, and supervisors apply it.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use minicbor::{Decode, Encode};
use slalom_config::{CgroupPlugin, Config, Limits, Percent};
use slalom_model::{Attempt, GPU, IndexSet, JobId, Megabytes, StepId, StepKey};

use crate::cgroup::{
    self, Cgroup, Controller, Device, MemoryLimit, StepCgroups, StepLimits, Version,
};
use crate::hardware;
use crate::machine::Machine;

/// The step whose cgroups are made and removed as a test. No job has this id.
const TRIAL_STEP: StepKey = StepKey {
    attempt: Attempt {
        job: JobId(0),
        number: 0,
    },
    step: StepId::Batch,
};

#[derive(Clone, Debug, Default, Encode, Decode)]
#[cbor(map)]
pub struct Enforcement {
    /// The agent's own cgroup, if any of the next three is wanted.
    #[n(0)]
    pub cgroup: Option<Cgroup>,
    /// `ConstrainCores`.
    #[n(1)]
    pub cpus: bool,
    /// `ConstrainDevices`.
    #[n(2)]
    pub devices: bool,
    /// `ConstrainRAMSpace` and `ConstrainSwapSpace`.
    #[n(3)]
    pub memory: Option<MemoryRule>,
    /// Supervisors measure their steps' memory, and end what has too much.
    #[n(4)]
    pub polls_memory: bool,
}

/// How an allocation's memory becomes a cgroup's limit.
#[derive(Clone, Debug, Encode, Decode)]
pub struct MemoryRule {
    #[n(0)]
    ram: CappedPercent,
    #[n(1)]
    swap: Option<CappedPercent>,
    /// Without ConstrainRAMSpace, what is allowed as swap may be taken as RAM too.
    #[n(2)]
    limits_only_the_sum: bool,
    /// `MinRAMSpace`.
    #[n(3)]
    min_bytes: u64,
    #[n(4)]
    swappiness: Option<u8>,
}

/// A percentage of a job's allocation (`AllowedRAMSpace`, `AllowedSwapSpace`), up to a size
/// (`MaxRAMPercent`, `MaxSwapPercent`).
#[derive(Clone, Copy, Debug, Encode, Decode)]
struct CappedPercent {
    #[n(0)]
    percent_hundredths: u32,
    #[n(1)]
    max_bytes: u64,
}

/// Small enough for the kernel to take the sum of two.
const LARGEST_LIMIT_BYTES: u128 = 1 << 60;

fn percent_in_bytes(size: Megabytes, percent_hundredths: u32) -> u64 {
    let bytes = (u128::from(size.0) << 20) * u128::from(percent_hundredths)
        / u128::from(Percent::ALL.hundredths);
    bytes.min(LARGEST_LIMIT_BYTES) as u64
}

impl MemoryRule {
    /// `None` if cgroup.conf limits neither RAM nor swap.
    fn new(limits: &Limits, node_memory: Megabytes) -> Option<Self> {
        if !limits.constrain_ram && !limits.constrain_swap {
            return None;
        }
        let capped = |allowed: Percent, max: Percent| CappedPercent {
            percent_hundredths: allowed.hundredths,
            max_bytes: percent_in_bytes(node_memory, max.hundredths),
        };
        let allowed_ram = if limits.constrain_ram {
            limits.allowed_ram
        } else {
            Percent::ALL
        };
        let mut rule = Self {
            ram: capped(allowed_ram, limits.max_ram),
            swap: None,
            limits_only_the_sum: !limits.constrain_ram,
            min_bytes: percent_in_bytes(limits.min_ram, Percent::ALL.hundredths),
            swappiness: None,
        };
        if limits.constrain_swap {
            rule.swap = Some(capped(limits.allowed_swap, limits.max_swap));
            rule.swappiness = limits.swappiness;
        }
        Some(rule)
    }

    /// The limit for an allocation. Where memory is not a consumable resource a job is allocated
    /// none, and may have the maximum.
    pub fn limit(&self, allocated: Megabytes) -> MemoryLimit {
        let bytes = |allowed: CappedPercent| match allocated {
            Megabytes(0) => allowed.max_bytes,
            _ => percent_in_bytes(allocated, allowed.percent_hundredths).min(allowed.max_bytes),
        };
        // MaxSwapPercent bounds the sum of the two.
        let ram = bytes(self.ram).min(self.swap.map_or(u64::MAX, |swap| swap.max_bytes));
        let swap = self.swap.map(|swap| bytes(swap).min(swap.max_bytes - ram));
        let (ram, swap_bytes) = if self.limits_only_the_sum {
            (ram + swap.unwrap_or(0), Some(0))
        } else {
            (ram, swap)
        };
        MemoryLimit {
            ram_bytes: ram.max(self.min_bytes),
            swap_bytes,
            swappiness: self.swappiness,
        }
    }
}

impl Enforcement {
    /// Works out what can be enforced, and prepares the agent's cgroup for it.
    ///
    /// A personal cluster makes do with what it finds. With a slurm.conf, a limit that cannot be
    /// enforced is an error.
    pub fn set_up(config: &Config, machine: &Machine, spool: &Path) -> anyhow::Result<Self> {
        let limits = &config.agent.limits;
        if config.mode.enforces_what_it_can {
            let wanted = Limits {
                constrain_ram: true,
                constrain_swap: true,
                ..limits.clone()
            };
            return match Self::by_cgroups(&wanted, machine, spool, false) {
                Ok(enforcement) => Ok(enforcement),
                Err(cause) => {
                    tracing::info!("memory is limited by polling: {cause:#}");
                    Ok(Self {
                        polls_memory: true,
                        ..Self::default()
                    })
                }
            };
        }
        let keys: Vec<&str> = limits.constraints().collect();
        let mut enforcement = Self::default();
        if limits.uses_cgroups && !keys.is_empty() {
            enforcement = Self::by_cgroups(limits, machine, spool, hardware::has_swap())
                .with_context(|| format!("cannot enforce {} of cgroup.conf", keys.join(", ")))?;
        }
        enforcement.polls_memory = limits.over_memory_kill;
        Ok(enforcement)
    }

    /// Tests the cgroups by making and removing a step with every limit, so that a fault stops the
    /// agent rather than each job.
    fn by_cgroups(
        limits: &Limits,
        machine: &Machine,
        spool: &Path,
        must_limit_swap: bool,
    ) -> anyhow::Result<Self> {
        let version = match limits.plugin {
            CgroupPlugin::Autodetect => None,
            CgroupPlugin::V1 => Some(Version::V1),
            CgroupPlugin::V2 => Some(Version::V2),
            CgroupPlugin::Disabled => bail!("CgroupPlugin is disabled"),
        };
        let cpus = limits.constrain_cores;
        let devices = limits.constrain_devices;
        let memory = MemoryRule::new(limits, machine.hardware.memory);
        let wanted = [
            (cpus, Controller::Cpuset),
            (memory.is_some(), Controller::Memory),
            (devices, Controller::Devices),
        ];
        let needed: Vec<Controller> = wanted
            .into_iter()
            .filter_map(|(is_on, controller)| is_on.then_some(controller))
            .collect();
        let agent_cgroup = cgroup::prepare_agent_cgroup(version, &limits.mount_point, &needed)?;

        let denied_devices = if devices {
            all_devices(machine)?
        } else {
            Vec::new()
        };
        let trial = StepLimits {
            job_memory: memory.as_ref().map(|rule| rule.limit(Megabytes(0))),
            denied_devices,
            ..StepLimits::default()
        };
        let made =
            StepCgroups::create(&agent_cgroup, spool, TRIAL_STEP, IndexSet::below(1), &trial)?;
        let lacks_swap = limits.constrain_swap && must_limit_swap && !made.job.can_limit_swap();
        ensure!(
            !lacks_swap,
            "the kernel keeps no account of swap; start it with swapaccount=1"
        );
        Ok(Self {
            cgroup: Some(agent_cgroup),
            cpus,
            devices,
            memory,
            polls_memory: false,
        })
    }

    /// One line for `slalom status`, such as `CPUs by affinity; memory by cgroup v2`.
    pub fn describe(&self, config: &Config) -> String {
        let mode = config.mode;
        let swap = self.memory.as_ref().is_some_and(|rule| rule.swap.is_some())
            && !mode.enforces_what_it_can;
        let limited = [
            (self.cpus, "CPUs"),
            (self.memory.is_some(), "memory"),
            (swap, "swap"),
            (self.devices, "devices"),
        ];
        let limited: Vec<&str> = limited
            .into_iter()
            .filter_map(|(is_on, name)| is_on.then_some(name))
            .collect();
        let mut parts = Vec::new();
        if !self.cpus && (mode.binds_cpus_only_on_request || config.agent.binding.is_on) {
            parts.push("CPUs by affinity".to_owned());
        }
        if let Some(cgroup) = &self.cgroup {
            parts.push(format!("{} by {}", limited.join(", "), cgroup.version));
        }
        if self.polls_memory {
            parts.push("memory by polling".to_owned());
        }
        if mode.limits_memory_only_on_request {
            parts.push("only where a job asks".to_owned());
        }
        if parts.is_empty() {
            "nothing".to_owned()
        } else {
            parts.join("; ")
        }
    }
}

/// The kernel's device behind each of the node's device files.
fn all_devices(machine: &Machine) -> anyhow::Result<Vec<Device>> {
    let mut devices = Vec::new();
    for device in &machine.hardware.devices {
        for file in &device.files {
            match Device::at(Path::new(file)) {
                Ok(found) => devices.push(found),
                // A GPU's driver may yet make the file. The node is out of service until then.
                Err(_) if device.name == GPU => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok(devices)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In megabytes, on a node of 1000.
    fn limit(limits: &Limits, allocated: u64) -> (u64, Option<u64>) {
        let limit = MemoryRule::new(limits, Megabytes(1000))
            .unwrap()
            .limit(Megabytes(allocated));
        (
            limit.ram_bytes >> 20,
            limit.swap_bytes.map(|bytes| bytes >> 20),
        )
    }

    fn percent(whole: u32) -> Percent {
        Percent {
            hundredths: whole * 100,
        }
    }

    #[test]
    fn ram_is_a_part_of_the_allocation_between_a_floor_and_a_part_of_the_node() {
        let limits = Limits {
            constrain_ram: true,
            allowed_ram: percent(150),
            max_ram: percent(90),
            ..Limits::default()
        };
        assert_eq!(
            [1, 100, 800, 0].map(|size| limit(&limits, size)),
            [30, 150, 900, 900].map(|ram| (ram, None))
        );
    }

    #[test]
    fn swap_comes_on_top_or_without_a_limit_on_ram_is_added_to_it() {
        let swap = Limits {
            constrain_swap: true,
            allowed_swap: percent(50),
            max_swap: percent(90),
            ..Limits::default()
        };
        let both = Limits {
            constrain_ram: true,
            ..swap.clone()
        };
        assert_eq!(
            [100, 800].map(|size| limit(&both, size)),
            [(100, Some(50)), (800, Some(100))]
        );
        assert_eq!([950, 0].map(|size| limit(&both, size)), [(900, Some(0)); 2]);
        assert_eq!(limit(&swap, 100), (150, Some(0)));
    }
}
