//! The lines of `scontrol show config`.

use slalom_model::SLURM_VERSION;

use crate::keys::table::Shown;
use crate::keys::value::NULL;
use crate::keys::{CGROUP, SLURM};
use crate::{Config, Site};

impl Config {
    /// Each key and the value in force, in Slurm's spelling and in alphabetical order.
    pub fn shown(&self) -> Vec<(String, String)> {
        let file = match &self.site {
            Site::Cluster(file) => file.display().to_string(),
            Site::Personal(_) => NULL.to_owned(),
        };
        let facts = [
            ("JobDefaults", self.job_defaults()),
            ("SLURM_CONF", file),
            ("SLURM_VERSION", SLURM_VERSION.into()),
        ];
        let mut lines: Vec<(String, String)> =
            facts.map(|(name, value)| (name.to_owned(), value)).into();
        for key in SLURM
            .keys()
            .chain(CGROUP.keys().filter(|_| self.agent.limits.uses_cgroups))
        {
            let value = match key.shown {
                Shown::Never => None,
                Shown::Written(default) => Some(
                    self.origin
                        .written
                        .get(key.name)
                        .map_or(default, String::as_str)
                        .into(),
                ),
                Shown::Fixed(in_force) => Some(in_force.to_owned()),
                Shown::Computed(show) => show(self),
                Shown::Numbered(show) => {
                    lines.extend(
                        (0..)
                            .zip(show(self))
                            .map(|(place, value)| (format!("{}[{place}]", key.name), value)),
                    );
                    None
                }
            };
            let with_unit = |value: String| {
                if key.unit.is_empty() {
                    value
                } else {
                    format!("{value} {}", key.unit)
                }
            };
            lines.extend(value.map(|value| (key.name.to_owned(), with_unit(value))));
        }
        lines.sort_by_cached_key(|(name, _)| name.to_ascii_lowercase());
        lines
    }

    fn job_defaults(&self) -> String {
        let cpus = self
            .policy
            .default_cpus_per_gpu
            .map(|cpus| format!("DefCpuPerGPU={cpus}"));
        let memory = self
            .policy
            .default_memory_per_gpu
            .map(|size| format!("DefMemPerGPU={}", size.0));
        cpus.into_iter()
            .chain(memory)
            .reduce(|cpus, memory| format!("{cpus},{memory}"))
            .unwrap_or_else(|| NULL.into())
    }
}
