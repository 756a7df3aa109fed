//! When the agent scans its GPUs, and what it does with the result.

use slalom_model::{Device, Hardware};
use slalom_protocol::{Launch, Work};

use super::Agent;
use crate::machine::Machine;

impl Agent {
    /// The node as its supervisors are to see it, and the hardware to report.
    pub(super) fn machine(&self) -> (Machine, Hardware) {
        self.host.machine(
            self.config.node(&self.node),
            self.gpu_scanner.latest(),
            &self.gpu_rules,
        )
    }

    /// Call it after each scan. It fails only for a limit that cannot be enforced.
    pub(super) fn apply_gpu_scan(&mut self) -> anyhow::Result<()> {
        let (machine, hardware) = self.machine();
        if machine != self.steps.settings().machine || hardware != self.hardware {
            self.renew_settings()?;
        }
        self.steps.resume_after_gpu_scan();
        self.rescan_gpus_if_faulty();
        Ok(())
    }

    pub(super) fn rescan_gpus_if_faulty(&mut self) {
        let status = &self.steps.settings().machine.gpu_status;
        if status.fault.is_some() || status.unfit.is_some() {
            self.gpu_scanner.retry_later();
        }
    }

    /// Requests a scan if the launch must wait for one, and returns whether it must.
    ///
    /// Without ConstrainDevices only a variable leads a step to its GPU. Since the last scan that
    /// card may have been lost, or the loss of another may have shifted its number.
    ///
    /// A scan takes seconds where the driver has no persistence mode, so it is waited for only if
    /// the PCI bus leaves that in doubt.
    pub(super) fn request_gpu_scan_for(&mut self, launch: &Launch) -> bool {
        let settings = self.steps.settings();
        let can_shift = self.gpu_scanner.latest().cards.len() > 1 && !settings.enforcement.devices;
        if !can_shift
            || matches!(launch.work, Work::Hook { .. })
            || !self.gpu_scanner.is_responsive()
        {
            return false;
        }
        let Some(step_node) = launch
            .step
            .nodes
            .iter()
            .find(|step_node| step_node.share.node == self.node)
        else {
            return false;
        };
        if !settings
            .machine
            .hardware
            .devices_of(&step_node.share)
            .any(Device::was_found)
        {
            return false;
        }
        if self.gpu_scanner.is_confirmed_by_bus() {
            // A card or its driver can also fail in ways that the bus does not show. Later steps
            // will know.
            self.gpu_scanner.refresh();
            return false;
        }
        self.gpu_scanner.request();
        true
    }
}

pub(super) fn log_status(reported: &Hardware) {
    let Some(status) = &reported.gpu_status else {
        return;
    };
    for gpu in reported.gpus().filter(|gpu| !gpu.is_missing) {
        tracing::info!(
            "found {}: {} at {}",
            gpu.title(),
            gpu.kind.as_deref().unwrap_or("no type"),
            gpu.files.join(",")
        );
    }
    if let Some(fault) = &status.fault {
        tracing::error!("{fault}");
    }
    if let Some(problem) = &status.unfit {
        tracing::error!("this node takes no jobs: {problem}");
    }
}
