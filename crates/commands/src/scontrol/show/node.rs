//! `scontrol show node`.

use std::collections::HashMap;

use slalom_console::Failure;
use slalom_model::{Node, hostlist};
use slalom_render::cell::{NULL, joined};
use slalom_render::json::{self, moment};
use slalom_render::node::{self, NodeView, State};
use slalom_render::time::Clock;

use super::record::Record;
use super::{Style, load_cluster, record};

const USUAL_PORT: u16 = 6818;

pub fn show(list: Option<&str>, style: &Style) -> Result<u8, Failure> {
    let names = list.map(hostlist::expand).transpose();
    let names = names.map_err(|cause| {
        Failure::bare(format_args!(
            "Invalid hostlist: {}",
            list.unwrap_or_default()
        ))
        .hint(cause)
    })?;
    let (mut cluster, clock) = (load_cluster("slurm_load_node")?, Clock::read());
    cluster
        .drop_private_nodes()
        .map_err(|refusal| super::not_loaded("slurm_load_node", &refusal))?;
    let all = node::all(&cluster);
    let by_name: HashMap<&str, &NodeView> = all
        .iter()
        .map(|view| (view.node.spec.name.as_str(), view))
        .collect();
    let chosen: Vec<&NodeView> = match &names {
        Some(names) => names
            .iter()
            .filter_map(|name| by_name.get(name.as_str()).copied())
            .collect(),
        None => all
            .iter()
            .filter(|view| style.future || !view.node.service.future)
            .collect(),
    };
    match style.notation() {
        Some(notation) => {
            let times = [("last_update", moment(Some(clock.now)))];
            json::print(
                notation,
                &cluster.about.cluster_name,
                "nodes",
                &chosen,
                |view| view.json(),
                &times,
            )?;
        }
        None if chosen.is_empty() && names.is_none() => return style.none("nodes"),
        None => record::print(
            chosen
                .iter()
                .map(|view| describe(view, &clock, style.details)),
            style,
        ),
    }
    let mut missing = names
        .iter()
        .flatten()
        .filter(|name| !by_name.contains_key(name.as_str()));
    missing.try_fold(0, |_, name| style.not_found("Node", name))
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
        .pair(
            "CPULoad",
            node::load(host.load_hundredths.unwrap_or(0).into()),
        );
    out.line()
        .pair_or("AvailableFeatures", joined(&spec.features), NULL);
    out.line()
        .pair_or("ActiveFeatures", joined(&spec.features), NULL);
    out.line().pair_or("Gres", node::gres(hardware), NULL);
    if details {
        out.line().pair("GresDrain", "N/A");
        out.line()
            .pair_or("GresUsed", node::gres_used(view.node), NULL);
    }
    out.line()
        .pair("NodeAddr", &spec.address)
        .pair("NodeHostName", &spec.host)
        .maybe(
            "Port",
            Some(spec.port).filter(|port| ![0, USUAL_PORT].contains(port)),
        )
        .maybe("Version", node::version(view.node));
    out.line().maybe("OS", known(&host.system)).blanks(1);
    out.line()
        .pair("RealMemory", hardware.memory.0.to_string())
        .pair("AllocMem", used.memory.0.to_string())
        .pair_or(
            "FreeMem",
            host.free_memory.map(|size| size.0.to_string()),
            "N/A",
        )
        .pair("Sockets", hardware.sockets)
        .pair("Boards", hardware.boards);
    out.line().maybe(
        "MemSpecLimit",
        (spec.reserved_memory.0 > 0).then(|| spec.reserved_memory.0.to_string()),
    );
    out.line()
        .pair("State", State::of(view.node).words().join("+"))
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
        .pair("ResumeAfterTime", "None");
    out.line().pair("CfgTRES", view.configured_tres());
    out.line().pair("AllocTRES", view.allocated_tres());
    out.line().pair("CurrentWatts", 0).pair("AveWatts", 0);
    let reason = service.reason.as_ref();
    out.line().maybe(
        "Reason",
        reason.map(|why| format!("{} [{}@{}]", why.text, why.user, clock.show(why.at))),
    );
    out.line().maybe("Comment", service.comment.as_ref());
    out.line().maybe("Extra", service.extra.as_ref());
    out.line().maybe(
        "ReservationName",
        view.node.reservation.as_ref().map(|own| &own.name),
    );
    out
}
