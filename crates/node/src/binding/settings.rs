//! What slurm.conf says about binding on one node.

use minicbor::{Decode, Encode};
use slalom_config::Config;
use slalom_model::BindUnit;

#[derive(Clone, Debug, Default, Encode, Decode)]
#[cbor(map)]
pub struct Settings {
    /// `TaskPlugin` names task/affinity.
    #[n(0)]
    pub(super) is_on: bool,
    /// The default units, of which the first that applies counts: the node's `CpuBind`, the
    /// partitions', and then `TaskPluginParam`. Each is for one partition, or for all.
    #[n(1)]
    pub(super) units: Vec<(Option<String>, BindUnit)>,
    /// The unit for a step that neither those nor automatic binding give one.
    #[n(2)]
    pub(super) autobind: Option<BindUnit>,
    #[n(3)]
    pub(super) is_verbose: bool,
    /// Tasks fill one socket before the next, unless the step says otherwise.
    #[n(4)]
    pub(super) fills_sockets: bool,
    /// `CpuFreqDef`.
    #[n(5)]
    pub(super) governor: Option<String>,
    /// `CpuFreqGovernors`.
    #[n(6)]
    pub(super) governors: Vec<String>,
}

impl Settings {
    pub fn of(config: &Config, node: &str) -> Self {
        let binding = &config.agent.binding;
        let mut units = Vec::new();
        if let Some(unit) = config.node(node).and_then(|node| node.cpu_bind) {
            units.push((None, unit));
        }
        for partition in &config.partitions {
            if let Some(unit) = partition.cpu_bind {
                units.push((Some(partition.name.clone()), unit));
            }
        }
        if let Some(unit) = binding.unit {
            units.push((None, unit));
        }
        Self {
            is_on: binding.is_on,
            units,
            autobind: binding.autobind,
            is_verbose: binding.is_verbose,
            fills_sockets: config.policy.fills_sockets,
            governor: binding.governor.clone(),
            governors: binding.governors.clone(),
        }
    }

    /// The default unit for a job in this partition.
    pub(super) fn unit(&self, partition: &str) -> Option<BindUnit> {
        self.units
            .iter()
            .find(|(name, _)| name.as_ref().is_none_or(|name| name == partition))
            .map(|(_, unit)| *unit)
    }
}
