//! `scontrol show partition`.

use slalom_console::Failure;
use slalom_model::{BindUnit, MemoryRequest, Oversubscribe, hostlist};
use slalom_os::clock;
use slalom_render::cell::{NULL, joined};
use slalom_render::json::{self, moment};
use slalom_render::partition::{self, PartitionView};

use super::record::{self, Record, yes_or_no};
use super::{Style, load_cluster, load_error};

const UNLIMITED: &str = "UNLIMITED";

pub fn show(name: Option<&str>, style: &Style) -> Result<u8, Failure> {
    let cluster = load_cluster("slurm_load_partitions")?;
    cluster
        .check_partitions()
        .map_err(|refusal| load_error("slurm_load_partitions", &refusal))?;
    let mut chosen = partition::all(&cluster);
    if !style.all {
        chosen.retain(|view| partition::is_listed(view.partition));
    }
    if let Some(name) = name {
        chosen.retain(|view| view.partition.name == name);
        if chosen.is_empty() {
            return style.report_not_found("Partition", name);
        }
    }

    if let Some(notation) = style.notation() {
        json::print(
            notation,
            &cluster.about.cluster_name,
            "partitions",
            &chosen,
            PartitionView::json,
            &[("last_update", moment(Some(clock::now())))],
        )?;
    } else if chosen.is_empty() {
        return style.report_none("partitions");
    } else {
        record::print(chosen.iter().map(describe), style);
    }
    Ok(0)
}

pub(super) fn describe(view: &PartitionView) -> Record {
    let partition = view.partition;
    let totals = view.totals();
    let submit_hosts = unless_empty(hostlist::fold(&partition.submit_hosts));
    let default_time = partition.default_time.map(|limit| limit.to_string());
    let over_time = partition
        .over_time_limit
        .map(|limit| match limit.minutes() {
            Some(minutes) => minutes.to_string(),
            None => UNLIMITED.to_owned(),
        });
    let oversubscribe = match partition.oversubscribe {
        Oversubscribe::Exclusive => "NO".to_owned(),
        _ => view.oversubscribe(),
    };
    let mut out = Record::new();
    out.pair("PartitionName", &partition.name);
    out.line()
        .pair_or("AllowGroups", joined(&partition.allow_groups), "ALL");
    add_access(
        &mut out,
        "Accounts",
        &partition.allow_accounts,
        &partition.deny_accounts,
    );
    add_access(&mut out, "Qos", &partition.allow_qos, &partition.deny_qos);
    out.line()
        .pair_or("AllocNodes", submit_hosts, "ALL")
        .maybe("Alternate", partition.alternate.as_ref())
        .pair("Default", yes_or_no(partition.is_default))
        .maybe("CpuBind", partition.cpu_bind.map(BindUnit::name))
        .pair_or("QoS", partition.qos.as_ref(), "N/A");
    out.line()
        .pair_or("DefaultTime", default_time, "NONE")
        .pair("DisableRootJobs", yes_or_no(partition.disable_root_jobs))
        .pair("Exclusive", view.exclusive())
        .pair("GraceTime", partition.grace_seconds)
        .pair("Hidden", yes_or_no(partition.hidden));
    out.line()
        .pair_or("MaxNodes", partition.max_nodes, UNLIMITED)
        .pair("MaxTime", partition.max_time.to_string())
        .pair("MinNodes", partition.min_nodes)
        .pair("LLN", yes_or_no(partition.least_loaded))
        .pair_or("MaxCPUsPerNode", partition.max_cpus_per_node, UNLIMITED)
        .pair_or("MaxCPUsPerSocket", partition.max_cpus_per_socket, UNLIMITED);
    out.line().maybe("NodeSets", partition.node_sets.as_ref());
    out.line()
        .pair_or("Nodes", unless_empty(view.node_list()), NULL);
    out.line()
        .pair("PriorityJobFactor", partition.priority_job_factor)
        .pair("PriorityTier", partition.priority_tier)
        .pair("RootOnly", yes_or_no(partition.root_only))
        .pair("ReqResv", yes_or_no(partition.needs_reservation))
        .pair("OverSubscribe", oversubscribe);
    out.line()
        .pair_or("OverTimeLimit", over_time, "NONE")
        .pair("PreemptMode", view.preempt_mode());
    out.line()
        .pair("State", view.state())
        .pair("TotalCPUs", view.total_cpus().to_string())
        .pair("TotalNodes", totals.nodes)
        .pair("SelectTypeParameters", "NONE");
    out.line().pair_or("JobDefaults", view.job_defaults(), NULL);
    add_memory(out.line(), "Def", partition.default_memory);
    add_memory(&mut out, "Max", partition.max_memory);
    out.line().pair_or("TRES", unless_empty(view.tres()), NULL);
    if !partition.billing_weights.is_empty() {
        out.line()
            .pair("TRESBillingWeights", partition.billing_weights.to_string());
    }
    out
}

fn unless_empty(text: String) -> Option<String> {
    if text.is_empty() { None } else { Some(text) }
}

/// Adds `AllowWHAT` or `DenyWHAT`. A deny list counts only where there is no allow list.
fn add_access(out: &mut Record, what: &str, allowed: &[String], denied: &[String]) {
    if allowed.is_empty()
        && let Some(denied) = joined(denied)
    {
        out.pair(&format!("Deny{what}"), denied);
    } else {
        out.pair_or(&format!("Allow{what}"), joined(allowed), "ALL");
    }
}

/// Adds `PREFIXMemPerCPU` or `PREFIXMemPerNode`.
fn add_memory(out: &mut Record, prefix: &str, request: Option<MemoryRequest>) {
    let (per_cpu, per_node) = partition::split(request);
    let unit = if per_cpu.is_some() { "CPU" } else { "Node" };
    let value = match per_cpu.or(per_node) {
        None | Some(0) => UNLIMITED.to_owned(),
        Some(size) => size.to_string(),
    };
    out.pair(&format!("{prefix}MemPer{unit}"), value);
}
