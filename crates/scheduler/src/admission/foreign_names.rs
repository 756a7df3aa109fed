//! Names that mean something at another site, and nothing on a personal cluster.

use slalom_model::{GPU, JobSpec};

use crate::Scheduler;

impl Scheduler {
    /// Sites say `a100` for what the driver calls `nvidia_a100-pcie-40gb`. The shortest name that contains it is taken.
    fn gpu_type_like(&self, asked: &str) -> Option<String> {
        let gpus = self
            .inventory
            .slots()
            .iter()
            .flat_map(|slot| &slot.total.gres)
            .filter(|gres| gres.name == GPU);
        let (kinds, asked) = (
            gpus.filter_map(|gres| gres.kind.as_ref()),
            asked.to_lowercase(),
        );
        kinds
            .filter(|kind| kind.to_lowercase().contains(&asked))
            .min_by_key(|kind| kind.len())
            .cloned()
    }

    /// Lets a script that was written for some other site run on a personal cluster.
    pub(super) fn drop_foreign_names(&self, spec: &mut JobSpec, notes: &mut Vec<String>) {
        let mut dropped = Vec::new();
        let mut keep = |kind: &str, name: &str, exists: bool| {
            if !exists {
                dropped.push(format!("{kind} {name}"));
            }
            exists
        };
        spec.partitions
            .retain(|name| keep("partition", name, self.view.partition(name).is_some()));
        spec.account.iter().for_each(|name| {
            _ = keep(
                "account",
                name,
                self.view.directory().accounts.contains_key(name),
            )
        });
        spec.qos
            .iter()
            .for_each(|name| _ = keep("QOS", name, self.view.directory().qos.contains_key(name)));
        spec.reservation
            .take_if(|name| !keep("reservation", name, self.view.reservation(name).is_some()));
        let resources = spec.resources.edit();
        for constraint in [&mut resources.constraint, &mut resources.prefer] {
            constraint.take_if(|own| {
                !keep(
                    "feature",
                    &own.to_string(),
                    own.features()
                        .iter()
                        .all(|name| self.cluster().has_feature(name)),
                )
            });
        }
        resources.licenses.retain(|own| {
            keep(
                "license",
                &own.name,
                self.view
                    .licenses
                    .iter()
                    .any(|known| known.name == own.name),
            )
        });
        resources
            .required_nodes
            .retain(|name| keep("node", name, self.inventory.find(name).is_some()));
        resources
            .excluded_nodes
            .retain(|name| self.inventory.find(name).is_some());
        let lists = [
            &mut resources.gres_per_node,
            &mut resources.gres_per_job,
            &mut resources.gres_per_task,
            &mut resources.gres_per_socket,
        ];
        for gres in lists.into_iter().flatten().filter(|gres| gres.name == GPU) {
            let Some(asked) = gres.kind.take() else {
                continue;
            };
            gres.kind = self.gpu_type_like(&asked);
            if gres.kind.is_none() {
                notes.push(format!(
                    "this machine has no GPU type {asked}; the job takes any GPU"
                ));
            }
        }
        if !dropped.is_empty() {
            dropped.truncate(8);
            notes.push(format!(
                "this machine has no {}; the job runs without",
                dropped.join(", no ")
            ));
        }
    }
}
