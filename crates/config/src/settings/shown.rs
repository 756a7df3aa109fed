//! The lines of `scontrol show config`, from the rows in `keys/`.

use slalom_model::SLURM_VERSION;

use crate::keys::value::{NULL, show_list};
use crate::keys::{CGROUP, SLURM, Shown};
use crate::{Config, Site};

impl Config {
    /// Each key and the value in force, in Slurm's spelling and in alphabetical order.
    pub fn shown(&self) -> Vec<(String, String)> {
        let slurm_conf = match &self.site {
            Site::Cluster(file) => file.display().to_string(),
            Site::Personal(_) => NULL.to_owned(),
        };
        let mut lines = vec![
            ("JobDefaults".to_owned(), self.show_job_defaults()),
            ("SLURM_CONF".to_owned(), slurm_conf),
            ("SLURM_VERSION".to_owned(), SLURM_VERSION.to_owned()),
        ];
        let mut keys: Vec<_> = SLURM.keys().collect();
        if self.agent.limits.uses_cgroups {
            keys.extend(CGROUP.keys());
        }
        for key in keys {
            let mut value = match key.shown {
                Shown::Never => continue,
                Shown::AsWrittenOr(default) => match self.origin.written_values.get(key.name) {
                    Some(written) => written.clone(),
                    None => default.to_owned(),
                },
                Shown::Fixed(in_force) => in_force.to_owned(),
                Shown::Computed(show) => match show(self) {
                    Some(value) => value,
                    None => continue,
                },
                Shown::Numbered(show) => {
                    for (index, value) in show(self).into_iter().enumerate() {
                        lines.push((format!("{}[{index}]", key.name), value));
                    }
                    continue;
                }
            };
            if !key.unit.is_empty() {
                value = format!("{value} {}", key.unit);
            }
            lines.push((key.name.to_owned(), value));
        }
        lines.sort_by_cached_key(|(name, _)| name.to_ascii_lowercase());
        lines
    }

    /// Slurm shows DefCpuPerGPU and DefMemPerGPU together, on one line.
    fn show_job_defaults(&self) -> String {
        let mut defaults = Vec::new();
        if let Some(cpus) = self.policy.default_cpus_per_gpu {
            defaults.push(format!("DefCpuPerGPU={cpus}"));
        }
        if let Some(memory) = self.policy.default_memory_per_gpu {
            defaults.push(format!("DefMemPerGPU={}", memory.0));
        }
        show_list(&defaults)
    }
}
