//! `scontrol show node`.

use std::collections::HashMap;

use slalom_console::{Failure, output};
use slalom_model::{BindUnit, Node, hostlist};
use slalom_render::cell::{NULL, joined};
use slalom_render::json::{self, moment};
use slalom_render::node::{self, NodeView, State};
use slalom_render::partition;
use slalom_render::time::Clock;

use super::record::Record;
use super::{Style, load_cluster, load_error, record};

/// A node's port is shown only if it is not this default.
const DEFAULT_PORT: u16 = 6818;

pub fn show(list: Option<&str>, style: &Style) -> Result<u8, Failure> {
    let names = list.map(parse_list).transpose()?;
    let mut cluster = load_cluster("slurm_load_node")?;
    let clock = Clock::read();
    cluster
        .drop_private_nodes()
        .map_err(|refusal| load_error("slurm_load_node", &refusal))?;

    if !style.all {
        cluster.partitions.retain(|each| partition::is_listed(each));
    }

    let all = node::all(&cluster);
    let mut chosen: Vec<&NodeView> = Vec::new();
    let mut unknown_names = Vec::new();
    if let Some(names) = &names {
        let by_name: HashMap<&str, &NodeView> = all
            .iter()
            .map(|view| (view.node.spec.name.as_str(), view))
            .collect();
        for name in names {
            match by_name.get(name.as_str()) {
                Some(view) if view.node.service.future && !style.future => {
                    output::hint(format_args!(
                        "{name} is a FUTURE node, which --future shows"
                    ));
                    unknown_names.push(name);
                }
                Some(view) => chosen.push(view),
                None => unknown_names.push(name),
            }
        }
    } else {
        chosen.extend(
            all.iter()
                .filter(|view| style.future || !view.node.service.future),
        );
    }

    if let Some(notation) = style.notation() {
        json::print(
            notation,
            &cluster.about.cluster_name,
            "nodes",
            &chosen,
            |view| view.json(),
            &[("last_update", moment(Some(clock.now)))],
        )?;
    } else if chosen.is_empty() && names.is_none() {
        return style.report_none("nodes");
    } else {
        let records = chosen
            .iter()
            .map(|view| describe(view, &clock, style.details));
        record::print(records, style);
    }
    let mut status = 0;
    for name in unknown_names {
        status = style.report_not_found("Node", name)?;
    }
    Ok(status)
}

fn parse_list(list: &str) -> Result<Vec<String>, Failure> {
    hostlist::expand(list)
        .map_err(|cause| Failure::bare(format_args!("Invalid hostlist: {list}")).hint(cause))
}

fn describe(view: &NodeView, clock: &Clock, details: bool) -> Record {
    let Node {
        spec,
        service,
        host,
        used,
        ..
    } = view.node;
    let hardware = &spec.hardware;
    let unless_empty = |text: &String| (!text.is_empty()).then(|| text.clone());
    let load = node::load(host.load_hundredths.unwrap_or(0).into());
    let free_memory = host.free_memory.map(|size| size.0.to_string());
    let has_own_port = spec.port != 0 && spec.port != DEFAULT_PORT;
    let mut out = Record::new();
    out.pair("NodeName", &spec.name)
        .maybe("Arch", unless_empty(&host.architecture))
        .maybe("CpuBind", spec.cpu_bind.map(BindUnit::name))
        .pair("CoresPerSocket", hardware.cores_per_socket)
        .blanks(1);
    out.line()
        .pair("CPUAlloc", used.cpus.len())
        .pair("CPUEfctv", hardware.effective_cpu_count())
        .pair("CPUTot", hardware.cpus)
        .pair("CPULoad", load);
    out.line().pair_or(
        "AvailableFeatures",
        joined(view.node.available_features()),
        NULL,
    );
    out.line()
        .pair_or("ActiveFeatures", joined(&spec.features), NULL);
    out.line().pair_or("Gres", node::gres(hardware), NULL);
    if details {
        out.line().pair("GresDrain", "N/A");
        out.line().maybe("GresUsed", node::gres_used(view.node));
    }
    out.line()
        .pair("NodeAddr", &spec.address)
        .pair("NodeHostName", &spec.host)
        .maybe("Port", has_own_port.then_some(spec.port))
        .maybe("Version", node::version(view.node));
    out.line().maybe("OS", unless_empty(&host.system)).blanks(1);
    out.line()
        .pair("RealMemory", hardware.memory.0.to_string())
        .pair("AllocMem", used.memory.0.to_string())
        .pair_or("FreeMem", free_memory, "N/A")
        .pair("Sockets", hardware.sockets)
        .pair("Boards", hardware.boards);
    out.line();
    if !hardware.specialized_cpus.is_empty() {
        out.pair("CoreSpecCount", hardware.specialized_core_count())
            .pair("CPUSpecList", hardware.specialized_cpus.to_string());
        if spec.reserved_memory.0 == 0 {
            out.blanks(1);
        }
    }
    if spec.reserved_memory.0 > 0 {
        out.pair("MemSpecLimit", spec.reserved_memory.0.to_string());
    }
    out.line()
        .pair("State", State::of(view.node).joined())
        .pair("ThreadsPerCore", hardware.threads_per_core)
        .pair("TmpDisk", hardware.tmp_disk.0.to_string())
        .pair("Weight", spec.weight)
        .pair("Owner", "N/A")
        .pair("MCS_label", "N/A");
    out.line().maybe("NextState", view.next_state());
    out.line()
        .maybe("Partitions", joined(&view.partitions))
        .blanks(1);
    out.line()
        .pair("BootTime", clock.show_or(host.booted_at, "None"))
        .pair(
            "SlurmdStartTime",
            clock.show_or(host.agent_started_at, "None"),
        );
    out.line()
        .pair("LastBusyTime", clock.show(view.node.last_busy_at))
        .pair("ResumeAfterTime", clock.show_or(service.resume_at, "None"))
        .pair("SuspendTime", "INFINITE");
    out.line().pair("CfgTRES", view.configured_tres());
    out.line().pair("AllocTRES", view.allocated_tres());
    out.line().pair("CurrentWatts", 0).pair("AveWatts", 0);
    if let Some(reason) = &service.reason {
        let text = format!(
            "{} [{}@{}]",
            reason.text,
            reason.user,
            clock.show(reason.at)
        );
        out.line().pair("Reason", text);
    }
    out.line().maybe("Comment", service.comment.as_ref());
    out.line().maybe("Extra", service.extra.as_ref());
    if let Some(reservation) = &view.node.reservation {
        out.line().pair("ReservationName", &reservation.name);
    }
    out
}
