//! Names that mean something at another site, and nothing on a personal cluster.

use slalom_model::{GPU, JobSpec};

use crate::Scheduler;
use crate::capacity::Arithmetic;

impl Scheduler {
    /// Lets a script that was written for some other site run on a personal cluster.
    pub(super) fn drop_foreign_names(&self, spec: &mut JobSpec, notes: &mut Vec<String>) {
        let mut dropped = Vec::new();
        let mut keep = |kind: &str, name: &str, exists: bool| {
            if !exists {
                dropped.push(format!("{kind} {name}"));
            }
            exists
        };
        spec.partitions.retain(|name| keep("partition", name, self.partition(name).is_some()));
        spec.account.iter().for_each(|name| _ = keep("account", name, self.view.directory.accounts.contains_key(name)));
        spec.qos.iter().for_each(|name| _ = keep("QOS", name, self.view.directory.qos.contains_key(name)));
        spec.reservation.take_if(|name| !keep("reservation", name, self.view.reservation(name).is_some()));
        let resources = spec.resources.edit();
        for constraint in [&mut resources.constraint, &mut resources.prefer] {
            constraint.take_if(|own| {
                !keep("feature", &own.to_string(), own.features().iter().all(|name| self.has_feature(name)))
            });
        }
        resources
            .licenses
            .retain(|own| keep("license", &own.name, self.view.licenses.iter().any(|known| known.name == own.name)));
        resources.required_nodes.retain(|name| keep("node", name, self.inventory.find(name).is_some()));
        resources.excluded_nodes.retain(|name| self.inventory.find(name).is_some());
        let lists = [
            &mut resources.gres_per_node,
            &mut resources.gres_per_job,
            &mut resources.gres_per_task,
            &mut resources.gres_per_socket,
        ];
        for gres in lists.into_iter().flatten().filter(|gres| gres.name == GPU) {
            let exists = self.inventory.slots().iter().any(|slot| slot.total.count(gres) > 0);
            gres.kind.take_if(|kind| !keep("GPU type", kind, exists));
        }
        if !dropped.is_empty() {
            dropped.truncate(8);
            notes.push(format!("this machine has no {}; the job runs without", dropped.join(", no ")));
        }
    }
}
