//! Compares what a node's agent has found with slurm.conf, and keeps a node out of service while
//! its hardware is wrong.

use slalom_model::{Cause, GpuSource, Hardware, NodeId, NodeSpec, Order};

use crate::Scheduler;

/// A node with at least this share of its configured memory stays in service, with what it has.
const TOLERATED_MEMORY_PERCENT: u64 = 90;

/// What follows from an agent's report.
struct Comparison {
    /// What the node is scheduled with.
    hardware: Hardware,
    /// It has too few CPUs or too little memory.
    shortage: Option<String>,
    /// Its GPUs are too few, or unfit for use.
    gpu_problem: Option<String>,
}

/// With `believe_configured` (SlurmdParameters=config_overrides), what the node lacks is
/// overlooked.
fn compare(spec: &NodeSpec, found: &Hardware, believe_configured: bool) -> Comparison {
    let configured = &spec.hardware;
    let mut memory = configured.memory;
    if spec.memory_is_detected || (!believe_configured && found.memory < configured.memory) {
        memory = found.memory;
    }
    let mut shortage = None;
    if !believe_configured && found.cpus < configured.cpus {
        shortage = Some(format!(
            "Low CPUs (reported:{} < configured:{})",
            found.cpus, configured.cpus
        ));
    } else if memory.0 * 100 < configured.memory.0 * TOLERATED_MEMORY_PERCENT {
        shortage = Some(format!(
            "Low RealMemory (reported:{} < configured:{})",
            memory.0, configured.memory.0
        ));
    }

    let with_configured_gpus = || Hardware {
        memory,
        ..configured.clone()
    };
    let mut hardware = with_configured_gpus();
    let status = found.gpu_status.clone().unwrap_or_default();
    let mut gpu_problem = status.unfit;
    match spec.gpu_source() {
        GpuSource::Listed => {}
        GpuSource::Host => hardware = hardware.with_gpus(found.gpus().cloned()),
        GpuSource::Detected => match hardware.adopt_gpus(found) {
            Ok(()) => {}
            Err(_) if believe_configured => hardware = with_configured_gpus(),
            Err(too_few) => gpu_problem = Some(too_few),
        },
    }
    if let (Some(problem), Some(fault)) = (&mut gpu_problem, status.fault) {
        *problem += &format!("; {fault}");
    }
    Comparison {
        hardware,
        shortage,
        gpu_problem,
    }
}

impl Scheduler {
    /// The agent has scanned its GPUs again, and something has changed.
    pub fn node_hardware_changed(&mut self, name: &str, hardware: Hardware) {
        if let Some(id) = self.nodes.find(name) {
            self.nodes
                .edit_host(id, |host| host.detected = Some(hardware));
            self.hardware_reported(id);
        }
    }

    /// For a node whose agent has just said what it has.
    pub(super) fn hardware_reported(&mut self, id: NodeId) {
        let old_gres = self.nodes.get(id).total.gres.clone();
        self.check_hardware(id);
        let state = self.nodes.get(id);
        // Only on such a node can the types and counts change, which jobs' holdings are counted by.
        if state.configured.gpu_source() == GpuSource::Host && state.total.gres != old_gres {
            self.reindex();
        }
        self.needs_pass = true;
    }

    /// Gives the node the hardware that its agent found, and drains it if that is too little.
    pub(crate) fn check_hardware(&mut self, id: NodeId) {
        let state = self.nodes.get(id);
        let Some(found) = &state.node.host.detected else {
            return;
        };
        let believe_configured = self.policy.believe_configured_hardware;
        let Comparison {
            mut hardware,
            shortage,
            gpu_problem,
        } = compare(&state.configured, found, believe_configured);
        if let Some(wanted) = &state.node.service.gres {
            super::gres_update::amend(&mut hardware, wanted);
        }
        self.nodes.edit(id, |state| {
            // Most often neither differs, and both stay shared with the snapshots.
            if state.node.spec.hardware != hardware {
                state.node.spec.edit().hardware = hardware;
            }
            if state.node.host.gpu_problem != gpu_problem {
                state.node.host.edit().gpu_problem = gpu_problem.clone();
            }
            state.recount();
        });
        match shortage.or(gpu_problem) {
            Some(problem) => self.drain(id, &problem, Cause::Hardware),
            None => self.undrain_for(id, Cause::Hardware),
        }
        self.keep_out_for_gpus(id);
    }

    /// Drains the node again after something else has put it back. Only its agent can say that its
    /// GPUs are mended.
    pub(super) fn keep_out_for_gpus(&mut self, id: NodeId) {
        let node = &self.nodes.get(id).node;
        if let Some(problem) = &node.host.gpu_problem
            && node.service.takes_jobs()
        {
            let reason = self.automatic_reason(problem, Cause::Hardware);
            self.change_service(id, |service| {
                service.drain = true;
                service.reason = Some(reason);
            });
        }
    }

    pub(super) fn order_gpu_scan(&mut self, id: NodeId) {
        let node = &self.nodes.get(id).node;
        // An agent that reports no status is older than this order.
        if node.gpu_status().is_some() {
            let name = node.spec.name.clone();
            self.order(&name, Order::ScanGpus);
        }
    }
}
