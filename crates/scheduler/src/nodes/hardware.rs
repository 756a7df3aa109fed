//! Compares what a node's agent has found with slurm.conf, and keeps a node out of service while its hardware is wrong.

use slalom_model::{Cause, GpuSource, Hardware, Order};

use crate::Scheduler;

/// A node with at least this share of its configured memory stays in service, with what it has.
const TOLERATED_MEMORY_PERCENT: u64 = 90;

impl Scheduler {
    /// The agent has surveyed its GPUs again, and something has changed.
    pub fn node_surveyed(&mut self, name: &str, hardware: Hardware) {
        let Some(index) = self.nodes.find(name) else {
            return;
        };
        self.nodes.edit_host(index).detected = Some(hardware);
        self.take_in_hardware(index);
    }

    /// For a node whose agent has just said what it has.
    pub(crate) fn take_in_hardware(&mut self, index: usize) {
        let old_gres = self.nodes.get(index).total.gres.clone();
        self.check_hardware(index);
        let slot = self.nodes.get(index);
        // Only on such a node can types and counts change, which admission and the planner have built on.
        if slot.configured.gpu_source() == GpuSource::Host && slot.total.gres != old_gres {
            self.reindex();
        }
        self.needs_pass = true;
    }

    pub(crate) fn check_hardware(&mut self, index: usize) {
        let believe = self.policy.believe_configured_hardware;
        let slot = self.nodes.edit(index);
        let Some(found) = &slot.node.host.detected else {
            return slot.recount();
        };
        let configured = &slot.configured.hardware;
        let mut hardware = configured.clone();
        if slot.configured.memory_is_detected || (!believe && found.memory < configured.memory) {
            hardware.memory = found.memory;
        }
        let memory = hardware.memory;
        let mut problem = None;
        if !believe && found.cpus < configured.cpus {
            problem = Some(format!(
                "Low CPUs (reported:{} < configured:{})",
                found.cpus, configured.cpus
            ));
        } else if memory.0 * 100 < configured.memory.0 * TOLERATED_MEMORY_PERCENT {
            problem = Some(format!(
                "Low RealMemory (reported:{} < configured:{})",
                memory.0, configured.memory.0
            ));
        }

        let status = found.gpu_status.clone().unwrap_or_default();
        let mut gpu_problem = status.unfit;
        match slot.configured.gpu_source() {
            GpuSource::Listed => {}
            GpuSource::Host => hardware = hardware.with_gpus(found.gpus().cloned()),
            GpuSource::Detected => match hardware.adopt_gpus(found) {
                Err(_) if believe => {
                    hardware = Hardware {
                        memory,
                        ..configured.clone()
                    }
                }
                Err(shortage) => gpu_problem = Some(shortage),
                Ok(()) => {}
            },
        }
        if let (Some(problem), Some(fault)) = (&mut gpu_problem, status.fault) {
            *problem += &format!("; {fault}");
        }

        if slot.node.spec.hardware != hardware {
            slot.node.spec.edit().hardware = hardware;
        }
        if slot.node.host.gpu_problem != gpu_problem {
            slot.node.host.edit().gpu_problem = gpu_problem.clone();
        }
        slot.recount();
        match problem.or(gpu_problem) {
            Some(problem) => self.drain(index, &problem, Cause::Hardware),
            None => self.lift(index, Cause::Hardware),
        }
        self.keep_out_for_gpus(index);
    }

    /// Drains the node again after something else has put it back. Only its agent can say that its GPUs are mended.
    pub(crate) fn keep_out_for_gpus(&mut self, index: usize) {
        if let Some(problem) = self.nodes.get(index).node.host.gpu_problem.clone()
            && self.nodes.get(index).node.service.takes_jobs()
        {
            let reason = self.automatic_reason(&problem, Cause::Hardware);
            self.change_service(index, |service| {
                (service.drain, service.reason) = (true, Some(reason))
            });
        }
    }

    pub(crate) fn order_gpu_survey(&mut self, index: usize) {
        let node = &self.nodes.get(index).node;
        // An agent that reports no status is older than this order.
        if node.gpu_status().is_some() {
            let name = node.spec.name.clone();
            self.order(&name, Order::ScanGpus);
        }
    }
}
