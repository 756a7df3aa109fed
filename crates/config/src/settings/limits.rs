//! What a node holds its jobs to: cgroup.conf, and the words of slurm.conf that switch it on.

use std::path::PathBuf;
use std::sync::Arc;

use slalom_model::{Megabytes, SyntaxError};

use crate::keys::value::Value;
use crate::report::{Findings, Line, Status};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// TaskPlugin has task/cgroup, without which none of the four below is in force.
    pub uses_cgroups: bool,
    pub constrain_cores: bool,
    pub constrain_devices: bool,
    pub constrain_ram: bool,
    pub constrain_swap: bool,
    /// These two are parts of a job's memory, and the next two parts of its node's.
    pub allowed_ram: Percent,
    pub allowed_swap: Percent,
    pub max_ram: Percent,
    pub max_swap: Percent,
    pub min_ram: Megabytes,
    pub swappiness: Option<u8>,
    pub plugin: CgroupPlugin,
    /// Only hierarchies that are mounted here or below are used.
    pub mount_point: PathBuf,
    /// JobAcctGatherParams=OverMemoryKill.
    pub over_memory_kill: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CgroupPlugin {
    Autodetect,
    V1,
    V2,
    Disabled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Percent {
    pub hundredths: u32,
}

impl Percent {
    pub const ALL: Self = Self { hundredths: 10_000 };
}

impl Value for Percent {
    fn read(text: &str) -> Result<Self, SyntaxError> {
        let percent = text
            .parse::<f64>()
            .ok()
            .filter(|percent| (0.0..=1e6).contains(percent));
        let percent = percent.ok_or_else(|| {
            SyntaxError::not(text, "a percentage from 0 to 1000000, such as 101.5")
        })?;
        Ok(Self {
            hundredths: (percent * 100.0).round() as u32,
        })
    }

    fn show(&self) -> String {
        format!("{:.1}%", f64::from(self.hundredths) / 100.0)
    }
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
    /// The keys of cgroup.conf that say yes.
    pub fn constraints(&self) -> impl Iterator<Item = &'static str> + use<> {
        let keys = [
            ("ConstrainCores", self.constrain_cores),
            ("ConstrainDevices", self.constrain_devices),
            ("ConstrainRAMSpace", self.constrain_ram),
            ("ConstrainSwapSpace", self.constrain_swap),
        ];
        keys.into_iter()
            .filter_map(|(key, is_on)| is_on.then_some(key))
    }

    pub(crate) fn doubt_idle_keys(&self, lines: &[Arc<Line>], findings: &mut Findings) {
        for key in self.constraints().filter(|_| !self.uses_cgroups) {
            if let Some(line) = lines
                .iter()
                .rfind(|line| line.text.to_lowercase().contains(&key.to_lowercase()))
            {
                findings.add(
                    line,
                    Status::Doubtful,
                    key,
                    "it has no effect until TaskPlugin names task/cgroup",
                );
            }
        }
    }
}
