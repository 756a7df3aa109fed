//! Sockets, cores and threads: which nodes will do, and the count of tasks that they imply.

use slalom_console::Failure;
use slalom_model::{ALL_MEMORY, KeptOption, Megabytes, MemoryRequest, gpus_in};

use crate::request::Request;

impl Request {
    pub(super) fn resolve_node_shape(&mut self) -> Result<(), Failure> {
        let hint = self.spec.kept(KeptOption::Hint).unwrap_or_default();
        let mut words = hint.split(',');
        if words.any(|word| word.eq_ignore_ascii_case("memory_bound")) {
            self.resources.cores_per_socket.get_or_insert(1);
        }
        let resources = &mut self.resources;
        if let (Some(tasks), Some(threads)) = (resources.tasks_per_core, resources.threads_per_core)
            && tasks > threads
        {
            return Err(Failure::error(format_args!(
                "--ntasks-per-core ({tasks}) can not be bigger than --threads-per-core ({threads})"
            )));
        }
        resources.memory = match resources.memory {
            Some(MemoryRequest::PerCpu(Megabytes(0))) => Some(ALL_MEMORY),
            Some(MemoryRequest::PerGpu(Megabytes(0))) => None,
            other => other,
        };
        let counts_tasks = resources.tasks.or(resources.tasks_per_node).is_some();
        if !counts_tasks && !resources.gpus_give_tasks() {
            self.resources.tasks = self.tasks_for_shape().or(self.tasks_for_gpus_per_task());
            self.shape_gives_tasks = self.resources.tasks.is_some();
        }
        Ok(())
    }

    /// For sbatch and salloc, `--gpus-per-task` on a fixed number of nodes has a task on each.
    fn tasks_for_gpus_per_task(&self) -> Option<u32> {
        let resources = &self.resources;
        let fills_cpus = resources.cpus_per_task.is_some();
        if self.is_for_srun || fills_cpus || gpus_in(&resources.gres_per_task) == 0 {
            return None;
        }
        let nodes = resources.nodes?;
        (nodes.min == nodes.max && nodes.min > 0).then_some(nodes.min)
    }

    /// A fixed number of nodes with a shape has a task for each thread of that shape. A level that
    /// is left out counts as one, except that srun needs all three.
    pub(super) fn tasks_for_shape(&self) -> Option<u32> {
        let resources = &self.resources;
        let levels = [
            resources.sockets_per_node,
            resources.cores_per_socket,
            resources.threads_per_core,
        ];
        let least_levels = if self.is_for_srun { levels.len() } else { 1 };
        if levels.iter().flatten().count() < least_levels {
            return None;
        }
        let nodes = match resources.nodes {
            Some(range) if range.min == range.max && range.min > 0 => range.min,
            None if !resources.required_nodes.is_empty() => resources.required_nodes.len() as u32,
            None if self.given("extra-node-info").is_some() => 1,
            _ => return None,
        };
        Some(
            levels
                .into_iter()
                .flatten()
                .fold(nodes, u32::saturating_mul),
        )
    }
}
