//! A node in Slurm's words: its generic resources, load and version, and its JSON.

use serde_json::{Value, json};
pub use slalom_model::node_state::{Base, State};
use slalom_model::{GresShare, Hardware, IndexSet, Node, NodeShare, SizeStyle, SizeUnit, Totals};
use slalom_protocol::Cluster;

use super::cell::joined;
use super::json::{self, infinite, moment, number, optional, text};
use super::partition;
use super::tres::{BILLING, NODE, Tres};

pub struct NodeView<'a> {
    pub node: &'a Node,
    pub partitions: Vec<&'a str>,
    tracked_resources: &'a [String],
}

/// Every node, with the partitions that it is in.
pub fn all(cluster: &Cluster) -> Vec<NodeView<'_>> {
    let tracked_resources = &cluster.about.tracked_resources;
    let mut views: Vec<_> = cluster
        .nodes
        .iter()
        .map(|node| NodeView {
            node,
            partitions: Vec::new(),
            tracked_resources,
        })
        .collect();
    for view in partition::all(cluster) {
        for (index, _) in &view.nodes {
            views[*index].partitions.push(&view.partition.name);
        }
    }
    views
}

impl NodeView<'_> {
    pub fn configured_tres(&self) -> String {
        let totals = partition::capacity([&self.node.spec.hardware]);
        Tres::of(&totals, &[], self.tracked_resources)
            .without(NODE)
            .by_id(SizeStyle::Exact)
    }

    pub fn allocated_tres(&self) -> String {
        let used = self.node.used.clone();
        let share = NodeShare {
            cpus: used.cpus,
            memory: used.memory,
            gres: used.gres,
            ..NodeShare::default()
        };
        let tres = Tres::of(&Totals::of([&share]), &[], self.tracked_resources);
        tres.without(NODE).without(BILLING).by_id(SizeStyle::Exact)
    }

    /// What `scontrol reboot nextstate=` asked for.
    pub fn next_state(&self) -> Option<&'static str> {
        let reboot = self.node.service.reboot?;
        if reboot.then_down {
            Some("DOWN")
        } else if reboot.then_resume {
            Some("RESUME")
        } else {
            let reason = self.node.service.reason.as_ref()?;
            (reason.cause == slalom_model::Cause::Reboot).then_some("UNDRAIN")
        }
    }

    pub fn json(&self) -> Value {
        let Node {
            spec,
            service,
            host,
            used,
            ..
        } = self.node;
        let hardware = &spec.hardware;
        let reason = service.reason.as_ref();
        let energy = json!({
            "average_watts": 0, "base_consumed_energy": 0, "consumed_energy": 0, "current_watts": number(0),
            "previous_consumed_energy": 0, "last_collected": 0,
        });
        json::object([
            ("architecture", json!(host.architecture)),
            ("burstbuffer_network_address", json!("")),
            ("boards", json!(hardware.boards)),
            ("boot_time", moment(host.booted_at)),
            ("tls_cert_last_renewal", moment(None)),
            ("cert_flags", json!([])),
            ("cluster_name", json!("")),
            ("cores", json!(hardware.cores_per_socket)),
            (
                "specialized_cores",
                json!(hardware.specialized_core_count()),
            ),
            ("cpu_binding", json!(0)),
            ("cpu_load", json!(host.load_hundredths.unwrap_or(0))),
            ("free_mem", optional(host.free_memory.map(|size| size.0))),
            ("cpus", json!(hardware.cpus)),
            ("effective_cpus", json!(hardware.effective_cpu_count())),
            (
                "specialized_cpus",
                json!(hardware.specialized_cpus.to_string()),
            ),
            ("energy", energy),
            ("extra", text(service.extra.as_ref())),
            ("features", json!(self.node.available_features())),
            ("active_features", json!(spec.features)),
            ("gpu_spec", json!("")),
            ("gres", text(gres(hardware))),
            ("gres_drained", json!("N/A")),
            ("gres_used", text(gres_used(self.node))),
            ("instance_id", json!("")),
            ("instance_type", json!("")),
            ("last_busy", moment(Some(self.node.last_busy_at))),
            ("mcs_label", json!("")),
            ("specialized_memory", json!(spec.reserved_memory.0)),
            ("name", json!(spec.name)),
            (
                "next_state_after_reboot",
                json!([self.next_state().unwrap_or("INVALID")]),
            ),
            ("address", json!(spec.address)),
            ("hostname", json!(spec.host)),
            ("state", json!(State::of(self.node).words())),
            ("operating_system", json!(host.system)),
            ("owner", json!("")),
            ("partitions", json!(self.partitions)),
            ("port", json!(spec.port)),
            ("real_memory", json!(hardware.memory.0)),
            ("res_cores_per_gpu", json!(0)),
            ("comment", text(service.comment.as_ref())),
            ("reason", text(reason.map(|reason| &reason.text))),
            ("reason_changed_at", moment(reason.map(|reason| reason.at))),
            (
                "reason_set_by_user",
                text(reason.map(|reason| &reason.user)),
            ),
            ("resume_after", moment(self.node.service.resume_at)),
            (
                "reservation",
                text(
                    self.node
                        .reservation
                        .as_ref()
                        .map(|reservation| &reservation.name),
                ),
            ),
            ("suspend_time", infinite()),
            ("alloc_memory", json!(used.memory.0)),
            ("alloc_cpus", json!(used.cpus.len())),
            (
                "alloc_idle_cpus",
                json!(hardware.cpus.saturating_sub(used.cpus.len())),
            ),
            ("tres_used", json!(self.allocated_tres())),
            ("slurmd_start_time", moment(host.agent_started_at)),
            ("sockets", json!(hardware.sockets)),
            ("threads", json!(hardware.threads_per_core)),
            ("temporary_disk", json!(hardware.tmp_disk.0)),
            ("weight", json!(spec.weight)),
            ("topology", json!("")),
            ("tres", json!(self.configured_tres())),
            ("version", text(version(self.node))),
        ])
    }
}

/// `gpu:a100:2`.
fn counted(gres: &GresShare) -> String {
    let count = exact_count(gres.count);
    match &gres.kind {
        Some(kind) => format!("{}:{kind}:{count}", gres.name),
        None => format!("{}:{count}", gres.name),
    }
}

/// `2K` for 2048. A count that a unit would round stays a plain number.
fn exact_count(count: u64) -> String {
    let style = if count.is_multiple_of(1024) {
        SizeStyle::Exact
    } else {
        SizeStyle::Unconverted
    };
    let with_unit = style.show(count, SizeUnit::Bytes);
    if with_unit.contains('.') {
        count.to_string()
    } else {
        with_unit
    }
}

/// `gpu:a100:2(S:0-1)`, with the sockets if it is known which cores the devices are near.
pub fn gres(hardware: &Hardware) -> Option<String> {
    joined(hardware.gres.iter().map(|gres| configured(gres, hardware)))
}

fn configured(gres: &GresShare, hardware: &Hardware) -> String {
    let mut text = counted(gres);
    if gres.is_never_used_up
        && let Some(colon) = text.rfind(':')
    {
        text.insert_str(colon, ":no_consume");
    }
    let sockets: IndexSet = hardware
        .devices
        .iter()
        .filter(|device| device.is_in(gres))
        .flat_map(|device| device.cores.iter())
        .map(|core| core / hardware.cores_per_socket.max(1))
        .collect();
    if sockets.is_empty() {
        return text;
    }
    format!("{text}(S:{sockets})")
}

/// A job's part of a node: `gpu:a100:2(IDX:0-1)`.
pub fn gres_in_use(shares: &[GresShare]) -> Option<String> {
    joined(
        shares
            .iter()
            .map(|share| with_devices(share, !share.devices.is_empty())),
    )
}

/// What all jobs hold of a node, `gpu:a100:0(IDX:N/A)` included.
pub fn gres_used(node: &Node) -> Option<String> {
    let used = |(index, all): (usize, &GresShare)| {
        let none = || GresShare {
            name: all.name.clone(),
            kind: all.kind.clone(),
            ..GresShare::default()
        };
        with_devices(
            &node.used.gres.get(index).cloned().unwrap_or_else(none),
            !all.devices.is_empty(),
        )
    };
    joined(node.spec.hardware.gres.iter().enumerate().map(used))
}

/// With the devices' indexes, for a resource that is made of whole devices.
fn with_devices(share: &GresShare, has_devices: bool) -> String {
    let text = counted(share);
    let is_part_of_gpu = slalom_model::GPU_PARTS.contains(&share.name.as_str());
    if !has_devices || is_part_of_gpu {
        text
    } else if share.devices.is_empty() {
        format!("{text}(IDX:N/A)")
    } else {
        format!("{text}(IDX:{})", share.devices)
    }
}

/// `0.25`.
pub fn load(hundredths: u64) -> String {
    format!("{}.{:02}", hundredths / 100, hundredths % 100)
}

/// Known once an agent has reported.
pub fn version(node: &Node) -> Option<&'static str> {
    node.host
        .agent_started_at
        .map(|_| slalom_model::SLURM_VERSION)
}
