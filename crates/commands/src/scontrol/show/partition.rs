//! `scontrol show partition`.

use slalom_console::Failure;
use slalom_model::{MemoryRequest, hostlist};
use slalom_os::clock;
use slalom_render::cell::{NULL, joined};
use slalom_render::json::{self, moment};
use slalom_render::partition::{self, PartitionView};

use super::record::{self, Record, yes_or_no};
use super::{Style, load_cluster};

const UNLIMITED: &str = "UNLIMITED";

pub fn show(name: Option<&str>, style: &Style) -> Result<u8, Failure> {
    let cluster = load_cluster("slurm_load_partitions")?;
    cluster
        .check_partitions()
        .map_err(|refusal| super::not_loaded("slurm_load_partitions", &refusal))?;
    let mut chosen = partition::all(&cluster);
    chosen.retain(|view| match name {
        Some(name) => view.partition.name == name,
        None => style.all || partition::is_listed(view.partition),
    });
    match (style.notation(), name) {
        (_, Some(name)) if chosen.is_empty() => return style.not_found("Partition", name),
        (Some(notation), _) => {
            let times = [("last_update", moment(Some(clock::now())))];
            json::print(
                notation,
                &cluster.about.cluster_name,
                "partitions",
                &chosen,
                PartitionView::json,
                &times,
            )?;
        }
        (None, _) if chosen.is_empty() => return style.none("partitions"),
        (None, _) => record::print(chosen.iter().map(describe), style),
    }
    Ok(0)
}

pub(super) fn describe(view: &PartitionView) -> Record {
    let (partition, totals) = (view.partition, view.totals());
    let some = |text: String| Some(text).filter(|text| !text.is_empty());
    let over_time = partition.over_time_limit.map(|limit| {
        limit
            .minutes()
            .map_or_else(|| UNLIMITED.to_owned(), |minutes| minutes.to_string())
    });
    let mut out = Record::new();
    out.pair("PartitionName", &partition.name);
    out.line()
        .pair_or("AllowGroups", joined(&partition.allow_groups), "ALL");
    access(
        &mut out,
        "Accounts",
        &partition.allow_accounts,
        &partition.deny_accounts,
    );
    access(&mut out, "Qos", &partition.allow_qos, &partition.deny_qos);
    out.line()
        .pair_or(
            "AllocNodes",
            some(hostlist::fold(&partition.submit_hosts)),
            "ALL",
        )
        .maybe("Alternate", partition.alternate.as_ref())
        .pair("Default", yes_or_no(partition.is_default))
        .pair_or("QoS", partition.qos.as_ref(), "N/A");
    out.line()
        .pair_or(
            "DefaultTime",
            partition.default_time.map(|limit| limit.to_string()),
            "NONE",
        )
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
        .pair("MaxCPUsPerSocket", UNLIMITED);
    out.line().pair_or("Nodes", some(view.node_list()), NULL);
    out.line()
        .pair("PriorityJobFactor", partition.priority_job_factor)
        .pair("PriorityTier", partition.priority_tier)
        .pair("RootOnly", yes_or_no(partition.root_only))
        .pair("ReqResv", yes_or_no(partition.needs_reservation))
        .pair("OverSubscribe", view.oversubscribe());
    out.line()
        .pair_or("OverTimeLimit", over_time, "NONE")
        .pair("PreemptMode", view.preempt_mode());
    out.line()
        .pair("State", view.state())
        .pair("TotalCPUs", totals.cpus)
        .pair("TotalNodes", totals.nodes)
        .pair("SelectTypeParameters", "NONE");
    out.line().pair_or("JobDefaults", view.job_defaults(), NULL);
    memory(out.line(), "Def", partition.default_memory);
    memory(&mut out, "Max", partition.max_memory);
    out.line().pair_or("TRES", some(view.tres()), NULL);
    if !partition.billing_weights.is_empty() {
        out.line()
            .pair("TRESBillingWeights", partition.billing_weights.to_string());
    }
    out
}

/// A list of those denied counts only where there is none of those allowed.
fn access(out: &mut Record, what: &str, allowed: &[String], denied: &[String]) {
    match joined(denied).filter(|_| allowed.is_empty()) {
        Some(denied) => out.pair(&format!("Deny{what}"), denied),
        None => out.pair_or(&format!("Allow{what}"), joined(allowed), "ALL"),
    };
}

fn memory(out: &mut Record, prefix: &str, request: Option<MemoryRequest>) {
    let (per_cpu, per_node) = partition::split(request);
    let size = per_cpu
        .or(per_node)
        .filter(|size| *size > 0)
        .map(|size| size.to_string());
    out.pair_or(
        &format!(
            "{prefix}MemPer{}",
            if per_cpu.is_some() { "CPU" } else { "Node" }
        ),
        size,
        UNLIMITED,
    );
}
