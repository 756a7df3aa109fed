//! `scontrol show node`.

use std::collections::HashMap;

use serde_json::{Value, json};
use slalom_model::{Node, NodeShare, SizeStyle, Totals, hostlist};
use slalom_wire::Cluster;

use super::record::Record;
use super::{Style, load_cluster, record};
use crate::failure::Failure;
use crate::render::cell::{NULL, joined};
use crate::render::json::{self, infinite, moment, number, optional, text};
use crate::render::node::{self, State};
use crate::render::partition;
use crate::render::time::Clock;
use crate::render::tres::{BILLING, NODE, Tres};

const USUAL_PORT: u16 = 6818;

pub struct NodeView<'a> {
    pub node: &'a Node,
    partitions: Vec<&'a str>,
    tracked_resources: &'a [String],
}

pub fn show(list: Option<&str>, style: &Style) -> Result<u8, Failure> {
    let names = list.map(hostlist::expand).transpose();
    let names = names
        .map_err(|cause| Failure::bare(format_args!("Invalid hostlist: {}", list.unwrap_or_default())).hint(cause))?;
    let (cluster, clock) = (load_cluster("slurm_load_node")?, Clock::read());
    let all = views(&cluster);
    let by_name: HashMap<&str, &NodeView> = all.iter().map(|view| (view.node.spec.name.as_str(), view)).collect();
    let chosen: Vec<&NodeView> = match &names {
        Some(names) => names.iter().filter_map(|name| by_name.get(name.as_str()).copied()).collect(),
        None => all.iter().filter(|view| style.future || !view.node.service.future).collect(),
    };
    match style.notation() {
        Some(notation) => {
            let times = [("last_update", moment(Some(clock.now)))];
            json::print(notation, &cluster.about.cluster_name, "nodes", &chosen, |view| view.json(), &times)?;
        }
        None if chosen.is_empty() && names.is_none() => return style.none("nodes"),
        None => record::print(chosen.iter().map(|view| view.describe(&clock, style.details)), style),
    }
    let mut missing = names.iter().flatten().filter(|name| !by_name.contains_key(name.as_str()));
    missing.try_fold(0, |_, name| style.not_found("Node", name))
}

pub fn views(cluster: &Cluster) -> Vec<NodeView<'_>> {
    let tracked_resources = &cluster.about.tracked_resources;
    let mut views: Vec<_> =
        cluster.nodes.iter().map(|node| NodeView { node, partitions: Vec::new(), tracked_resources }).collect();
    for view in partition::all(cluster) {
        view.nodes.iter().for_each(|(place, _)| views[*place].partitions.push(&view.partition.name));
    }
    views
}

impl NodeView<'_> {
    fn configured_tres(&self) -> String {
        let totals = partition::capacity([&self.node.spec.hardware]);
        Tres::of(&totals, &[], self.tracked_resources).without(NODE).by_id(SizeStyle::Exact)
    }

    fn allocated_tres(&self) -> String {
        let used = self.node.used.clone();
        let share = NodeShare { cpus: used.cpus, memory: used.memory, gres: used.gres, ..NodeShare::default() };
        let tres = Tres::of(&Totals::of([&share]), &[], self.tracked_resources);
        tres.without(NODE).without(BILLING).by_id(SizeStyle::Exact)
    }

    /// What `scontrol reboot nextstate=` asked for.
    fn next_state(&self) -> Option<&'static str> {
        let reboot = self.node.service.reboot?;
        reboot.then_down.then_some("DOWN").or(reboot.then_resume.then_some("RESUME"))
    }

    pub(super) fn describe(&self, clock: &Clock, details: bool) -> Record {
        let Node { spec, service, host, used, .. } = self.node;
        let hardware = &spec.hardware;
        let known = |text: &String| (!text.is_empty()).then(|| text.clone());
        let mut out = Record::new();
        out.pair("NodeName", &spec.name)
            .maybe("Arch", known(&host.architecture))
            .pair("CoresPerSocket", hardware.cores_per_socket)
            .blanks(1);
        out.line()
            .pair("CPUAlloc", used.cpus.len())
            .pair("CPUEfctv", hardware.cpus)
            .pair("CPUTot", hardware.cpus)
            .pair("CPULoad", node::load(host.load_hundredths.unwrap_or(0).into()));
        out.line().pair_or("AvailableFeatures", joined(&spec.features), NULL);
        out.line().pair_or("ActiveFeatures", joined(&spec.features), NULL);
        out.line().pair_or("Gres", node::gres(hardware), NULL);
        if details {
            out.line().pair("GresDrain", "N/A");
            out.line().pair_or("GresUsed", node::gres_used(self.node), NULL);
        }
        out.line()
            .pair("NodeAddr", &spec.address)
            .pair("NodeHostName", &spec.host)
            .maybe("Port", Some(spec.port).filter(|port| ![0, USUAL_PORT].contains(port)))
            .maybe("Version", node::version(self.node));
        out.line().maybe("OS", known(&host.system)).blanks(1);
        out.line()
            .pair("RealMemory", hardware.memory.0.to_string())
            .pair("AllocMem", used.memory.0.to_string())
            .pair_or("FreeMem", host.free_memory.map(|size| size.0.to_string()), "N/A")
            .pair("Sockets", hardware.sockets)
            .pair("Boards", hardware.boards);
        out.line().maybe("MemSpecLimit", (spec.reserved_memory.0 > 0).then(|| spec.reserved_memory.0.to_string()));
        out.line()
            .pair("State", State::of(self.node).words().join("+"))
            .pair("ThreadsPerCore", hardware.threads_per_core)
            .pair("TmpDisk", hardware.tmp_disk.0.to_string())
            .pair("Weight", spec.weight)
            .pair("Owner", "N/A")
            .pair("MCS_label", "N/A");
        out.line().maybe("NextState", self.next_state());
        out.line().maybe("Partitions", joined(&self.partitions)).blanks(1);
        out.line()
            .pair("BootTime", clock.show_or(host.booted_at, "None"))
            .pair("SlurmdStartTime", clock.show_or(host.agent_started_at, "None"));
        out.line().pair("LastBusyTime", clock.show(self.node.last_busy_at)).pair("ResumeAfterTime", "None");
        out.line().pair("CfgTRES", self.configured_tres());
        out.line().pair("AllocTRES", self.allocated_tres());
        out.line().pair("CurrentWatts", 0).pair("AveWatts", 0);
        let reason = service.reason.as_ref();
        out.line().maybe("Reason", reason.map(|why| format!("{} [{}@{}]", why.text, why.user, clock.show(why.at))));
        out.line().maybe("Comment", service.comment.as_ref());
        out.line().maybe("Extra", service.extra.as_ref());
        out.line().maybe("ReservationName", self.node.reservation.as_ref().map(|own| &own.name));
        out
    }

    pub fn json(&self) -> Value {
        let Node { spec, service, host, used, .. } = self.node;
        let (hardware, reason) = (&spec.hardware, service.reason.as_ref());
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
            ("specialized_cores", json!(0)),
            ("cpu_binding", json!(0)),
            ("cpu_load", json!(host.load_hundredths.unwrap_or(0))),
            ("free_mem", optional(host.free_memory.map(|size| size.0))),
            ("cpus", json!(hardware.cpus)),
            ("effective_cpus", json!(hardware.cpus)),
            ("specialized_cpus", json!("")),
            ("energy", energy),
            ("extra", text(service.extra.as_ref())),
            ("features", json!(spec.features)),
            ("active_features", json!(spec.features)),
            ("gpu_spec", json!("")),
            ("gres", text(node::gres(hardware))),
            ("gres_drained", json!("N/A")),
            ("gres_used", text(node::gres_used(self.node))),
            ("instance_id", json!("")),
            ("instance_type", json!("")),
            ("last_busy", moment(Some(self.node.last_busy_at))),
            ("mcs_label", json!("")),
            ("specialized_memory", json!(spec.reserved_memory.0)),
            ("name", json!(spec.name)),
            ("next_state_after_reboot", json!([self.next_state().unwrap_or("INVALID")])),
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
            ("reason_set_by_user", text(reason.map(|reason| &reason.user))),
            ("resume_after", moment(None)),
            ("reservation", json::text(self.node.reservation.as_ref().map(|own| &own.name))),
            ("suspend_time", infinite()),
            ("alloc_memory", json!(used.memory.0)),
            ("alloc_cpus", json!(used.cpus.len())),
            ("alloc_idle_cpus", json!(hardware.cpus.saturating_sub(used.cpus.len()))),
            ("tres_used", json!(self.allocated_tres())),
            ("slurmd_start_time", moment(host.agent_started_at)),
            ("sockets", json!(hardware.sockets)),
            ("threads", json!(hardware.threads_per_core)),
            ("temporary_disk", json!(hardware.tmp_disk.0)),
            ("weight", json!(spec.weight)),
            ("topology", json!("")),
            ("tres", json!(self.configured_tres())),
            ("version", text(node::version(self.node))),
        ])
    }
}
