//! GPU options that exclude each other, or that mean nothing without another.

use slalom_console::Failure;
use slalom_model::{GPU, GresRequest, KeptOption};

use super::conflicts::{conflict, is_from_slurm_variable};
use super::gpu_counts;
use crate::request::Request;

const GPU_COUNT_OPTIONS: [&str; 9] = [
    "cpus-per-gpu",
    "gpus",
    "gpus-per-node",
    "gpus-per-socket",
    "gpus-per-task",
    "gres",
    "mem-per-gpu",
    "ntasks-per-gpu",
    "tres-per-task",
];

impl Request {
    pub(super) fn resolve_gpus(&mut self) -> Result<(), Failure> {
        self.check_gres_beside_gpus_per_node()?;
        self.resolve_gpus_per_node();
        Ok(())
    }

    /// Refuses counts of GPUs that contradict each other. It is for a job, and not for a step.
    pub fn check_gpu_counts(&self) -> Result<(), Failure> {
        let Err(mut refusal) = gpu_counts::check(&self.with_implied_counts()) else {
            return Ok(());
        };
        // In a script, the hint says which line to look at.
        if let Some(given) = self.last_of(&GPU_COUNT_OPTIONS) {
            refusal.hint = refusal.hint.map(|hint| given.locate(hint));
        }
        Err(refusal.into())
    }

    /// The variable that the surrounding job has left does not count, so a step of a job with
    /// `--gpus-per-node` may still use `--gres`.
    fn check_gres_beside_gpus_per_node(&self) -> Result<(), Failure> {
        let (Some(gres), Some(per_node)) = (self.given("gres"), self.given("gpus-per-node")) else {
            return Ok(());
        };
        let listed = GresRequest::parse_list(&gres.text()).unwrap_or_default();
        let names_gpus = listed.iter().any(|gres| gres.name == GPU);
        let is_inherited = is_from_slurm_variable(gres) || is_from_slurm_variable(per_node);
        if names_gpus && !per_node.raw().is_empty() && !is_inherited {
            let line = "--gpus-per-node and --gres=gpu are mutually exclusive.";
            return Err(conflict(line, &[gres, per_node]));
        }
        Ok(())
    }

    /// `--gres` and `--gpus-per-node` both say how many GPUs a node has, so the later one decides.
    fn resolve_gpus_per_node(&mut self) {
        let gres_is_later = self
            .last_of(&["gres", "gpus-per-node"])
            .is_some_and(|given| given.long == "gres");
        let per_node = &mut self.resources.gres_per_node;
        let gres_counts_gpus = self.without_gres || per_node.iter().any(|gres| gres.name == GPU);
        if gres_is_later && gres_counts_gpus {
            self.spec.keep(KeptOption::GpusPerNode, None);
        } else if !self.gpus_per_node.is_empty() {
            per_node.retain(|gres| gres.name != GPU);
            per_node.append(&mut self.gpus_per_node);
            self.without_gres = false;
        }
    }
}
