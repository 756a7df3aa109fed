//! GPU options that override each other, or that mean nothing without another.

use slalom_model::{Fault, GPU, KeptOption, MemoryRequest, Refusal};

use crate::request::{Command, Request};

impl Request {
    pub(super) fn resolve_gpus(&mut self, command: Command) -> Result<(), Refusal> {
        self.resolve_gpus_per_node();
        let has_gpus = self.resources.all_gres().any(|gres| gres.name == GPU)
            || self.resources.tasks_per_gpu.is_some();
        // A step may use its job's GPUs without asking for any.
        if !has_gpus && command != Command::Srun {
            self.check_job_without_gpus()?;
        }
        if self.resources.sockets_per_node.is_none()
            && let Some(given) = self.typed("gpus-per-socket")
        {
            return Err(Fault::INVALID_GRES
                .because(given.locate("say how many sockets that is for"))
                .with_preface(
                    "--gpus-per-socket option requires --sockets-per-node specification",
                ));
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

    /// Memory for each GPU is then an error, and CPUs for each GPU draw a warning.
    fn check_job_without_gpus(&mut self) -> Result<(), Refusal> {
        if let Some(MemoryRequest::PerGpu(_)) = self.resources.memory
            && let Some(given) = self.given("mem-per-gpu")
        {
            return Err(Fault::INVALID_GRES.because(given.locate("the job asks for no GPU")));
        }
        if self.resources.cpus_per_gpu.is_some()
            && let Some(given) = self.given("cpus-per-gpu")
        {
            let hint = given.locate("it has no effect: the job asks for no GPU");
            self.hints.push(hint);
        }
        Ok(())
    }
}
