//! `--tres-per-task=license/NAME=COUNT`, which becomes a count for the whole job.

use slalom_console::Failure;
use slalom_model::{Fault, LicenseCount};

use crate::request::Request;

impl Request {
    pub(super) fn resolve_licenses_per_task(&mut self) -> Result<(), Failure> {
        let resources = &mut self.resources;
        if !self.licenses_per_task.is_empty() && resources.license_choices.is_some() {
            let cause = "--tres-per-task cannot add licenses to a choice with |";
            return Err(Fault::INVALID_LICENSE.because(cause).into());
        }
        let most_nodes = resources.nodes.map_or(1, |range| range.max);
        let on_all_nodes = most_nodes.saturating_mul(resources.tasks_per_node.unwrap_or(1));
        let tasks = resources.tasks.unwrap_or(on_all_nodes);
        for each in self.licenses_per_task.drain(..) {
            let mut count = each.count.saturating_mul(tasks);
            if let Some(at) = resources
                .licenses
                .iter()
                .position(|other| other.name == each.name)
            {
                count = count.saturating_add(resources.licenses.remove(at).count);
            }
            resources.licenses.push(LicenseCount {
                count,
                is_bare: false,
                ..each
            });
        }
        Ok(())
    }
}
