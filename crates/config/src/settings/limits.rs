//! The limits that a node enforces on its jobs: cgroup.conf, and two words of slurm.conf.

use std::path::PathBuf;

use slalom_model::Megabytes;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// TaskPlugin names task/cgroup. Without it, the `constrain_` flags have no effect.
    pub uses_cgroups: bool,
    pub constrain_cores: bool,
    pub constrain_devices: bool,
    pub constrain_ram: bool,
    pub constrain_swap: bool,
    /// AllowedRAMSpace, as a share of the job's memory.
    pub allowed_ram: Percent,
    /// AllowedSwapSpace, as a share of the job's memory.
    pub allowed_swap: Percent,
    /// MaxRAMPercent, as a share of the node's memory.
    pub max_ram: Percent,
    /// MaxSwapPercent, as a share of the node's memory.
    pub max_swap: Percent,
    pub min_ram: Megabytes,
    pub swappiness: Option<u8>,
    pub plugin: CgroupPlugin,
    /// CgroupMountpoint. Only hierarchies that are mounted here or below are used.
    pub mount_point: PathBuf,
    /// JobAcctGatherParams=OverMemoryKill.
    pub over_memory_kill: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            uses_cgroups: false,
            constrain_cores: false,
            constrain_devices: false,
            constrain_ram: false,
            constrain_swap: false,
            allowed_ram: Percent::ALL,
            allowed_swap: Percent { hundredths: 0 },
            max_ram: Percent::ALL,
            max_swap: Percent::ALL,
            min_ram: Megabytes(30),
            swappiness: None,
            plugin: CgroupPlugin::Autodetect,
            mount_point: "/sys/fs/cgroup".into(),
            over_memory_kill: false,
        }
    }
}

impl Limits {
    /// The names of the `Constrain...` keys that are set to yes.
    pub fn constraints(&self) -> impl Iterator<Item = &'static str> + use<> {
        let keys = [
            ("ConstrainCores", self.constrain_cores),
            ("ConstrainDevices", self.constrain_devices),
            ("ConstrainRAMSpace", self.constrain_ram),
            ("ConstrainSwapSpace", self.constrain_swap),
        ];
        keys.into_iter()
            .filter(|(_, is_set)| *is_set)
            .map(|(key, _)| key)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CgroupPlugin {
    Autodetect,
    V1,
    V2,
    Disabled,
}

/// A percentage with two decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Percent {
    /// Hundredths of one percent.
    pub hundredths: u32,
}

impl Percent {
    /// 100%.
    pub const ALL: Self = Self { hundredths: 10_000 };
}
