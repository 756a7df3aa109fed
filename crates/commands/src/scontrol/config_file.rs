//! `scontrol write config [FILE]`: saves the configuration in force as a slurm.conf, with what
//! scontrol has changed in nodes and partitions.

use std::fs::File;
use std::io::Write;

use slalom_client::connect;
use slalom_config::{line_for_shown, quoted};
use slalom_console::{Failure, output};
use slalom_model::{BindUnit, MemoryRequest, Node, hostlist};
use slalom_protocol::calls;
use slalom_render::cell::{NULL, joined};
use slalom_render::partition::{self, PartitionView};

use super::show::yes_or_no;

/// A key, and its value if it has one.
type Pair = (&'static str, Option<String>);

pub fn write(words: &[String]) -> Result<u8, Failure> {
    if words.len() > 1 {
        return Err(Failure::bare("too many arguments for keyword:write"));
    }
    let client = connect::client()?;
    let settings = client.call(calls::settings())?;
    let mut cluster = client.call(calls::cluster())?;
    cluster.drop_private_nodes()?;
    cluster.check_partitions()?;

    let now = jiff::Zoned::now().strftime("%Y-%m-%dT%H:%M:%S").to_string();
    let mut lines = vec![format!("# The configuration that was in force at {now}.")];
    for (name, value) in &settings {
        if name == "JobDefaults" && value != NULL {
            lines.extend(value.split(',').map(str::to_owned));
        } else {
            lines.extend(line_for_shown(name, value));
        }
    }
    lines.push(String::new());
    lines.extend(cluster.nodes.iter().map(|node| line_of(node_pairs(node))));
    lines.push(String::new());
    lines.extend(
        partition::all(&cluster)
            .iter()
            .map(|view| line_of(partition_pairs(view))),
    );

    let path = format!("{}.{now}", file_stem(words.first(), &settings));
    // It never follows a link or replaces a file, since root may write into a shared folder.
    File::create_new(&path)
        .and_then(|mut file| writeln!(file, "{}", lines.join("\n")))
        .map_err(|cause| Failure::bare(format_args!("Could not create file {path}: {cause}")))?;
    output::line(format_args!("Slurm config saved to {path}"));
    Ok(0)
}

/// The name that was given, or else SLURM_CONF_OUT, or else the path of slurm.conf.
fn file_stem(given: Option<&String>, settings: &[(String, String)]) -> String {
    let variable = |name| std::env::var(name).ok().filter(|path| !path.is_empty());
    let of_controller = settings
        .iter()
        .find(|(name, path)| name == "SLURM_CONF" && path != NULL)
        .map(|(_, path)| path.clone());
    given
        .cloned()
        .or_else(|| variable("SLURM_CONF_OUT"))
        .or(of_controller)
        .unwrap_or_else(|| "slurm.conf".to_owned())
}

fn line_of(pairs: Vec<Pair>) -> String {
    let mut words = Vec::new();
    for (key, value) in pairs {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            words.push(format!("{key}={}", quoted(&value)));
        }
    }
    words.join(" ")
}

fn some(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

fn unless_zero(value: impl Into<u64>) -> Option<String> {
    let value = value.into();
    (value > 0).then(|| value.to_string())
}

fn node_pairs(node: &Node) -> Vec<Pair> {
    let spec = &node.spec;
    let hardware = &spec.hardware;
    let gres = hardware.gres.iter().map(|gres| {
        let kind = gres.kind.as_ref().map(|kind| format!(":{kind}"));
        let no_consume = if gres.is_never_used_up {
            ":no_consume"
        } else {
            ""
        };
        format!(
            "{}{}{no_consume}:{}",
            gres.name,
            kind.unwrap_or_default(),
            gres.count
        )
    });
    vec![
        ("NodeName", some(&spec.name)),
        ("NodeHostname", some(&spec.host)),
        ("NodeAddr", some(&spec.address)),
        ("Port", unless_zero(spec.port)),
        ("CPUs", some(hardware.cpus)),
        ("Boards", some(hardware.boards)),
        (
            "SocketsPerBoard",
            some(hardware.sockets / hardware.boards.max(1)),
        ),
        ("CoresPerSocket", some(hardware.cores_per_socket)),
        ("ThreadsPerCore", some(hardware.threads_per_core)),
        (
            "RealMemory",
            (!spec.memory_is_detected).then(|| hardware.memory.0.to_string()),
        ),
        (
            "CpuSpecList",
            (!hardware.specialized_cpus.is_empty()).then(|| hardware.specialized_cpus.to_string()),
        ),
        ("MemSpecLimit", unless_zero(spec.reserved_memory.0)),
        ("TmpDisk", unless_zero(hardware.tmp_disk.0)),
        ("Gres", joined(gres)),
        ("Features", joined(node.available_features())),
        ("Weight", some(spec.weight)),
        ("CpuBind", spec.cpu_bind.map(BindUnit::name).and_then(some)),
        ("State", node.service.future.then(|| "FUTURE".to_owned())),
    ]
}

fn memory_pair(per_cpu: &'static str, per_node: &'static str, size: Option<MemoryRequest>) -> Pair {
    match partition::split(size) {
        (Some(size), _) => (per_cpu, unless_zero(size)),
        (None, size) => (per_node, size.and_then(unless_zero)),
    }
}

fn partition_pairs(view: &PartitionView) -> Vec<Pair> {
    let partition = view.partition;
    let if_set = |fact: bool| fact.then(|| yes_or_no(fact).to_owned());
    let over_time = partition
        .over_time_limit
        .map(|limit| match limit.minutes() {
            Some(minutes) => minutes.to_string(),
            None => "UNLIMITED".to_owned(),
        });
    vec![
        ("PartitionName", some(&partition.name)),
        ("Nodes", some(view.node_list())),
        ("Default", if_set(partition.is_default)),
        ("State", some(view.state())),
        ("Hidden", if_set(partition.hidden)),
        ("MaxTime", some(partition.max_time)),
        ("DefaultTime", partition.default_time.and_then(some)),
        ("OverTimeLimit", over_time),
        ("MinNodes", unless_zero(partition.min_nodes)),
        ("MaxNodes", partition.max_nodes.and_then(some)),
        ("MaxCPUsPerNode", partition.max_cpus_per_node.and_then(some)),
        (
            "MaxCPUsPerSocket",
            partition.max_cpus_per_socket.and_then(some),
        ),
        memory_pair("DefMemPerCPU", "DefMemPerNode", partition.default_memory),
        memory_pair("MaxMemPerCPU", "MaxMemPerNode", partition.max_memory),
        (
            "DefCpuPerGPU",
            partition.default_cpus_per_gpu.and_then(some),
        ),
        (
            "DefMemPerGPU",
            partition
                .default_memory_per_gpu
                .and_then(|size| some(size.0)),
        ),
        ("PriorityTier", some(partition.priority_tier)),
        ("PriorityJobFactor", some(partition.priority_job_factor)),
        ("OverSubscribe", some(view.oversubscribe())),
        ("ExclusiveUser", if_set(partition.exclusive_user)),
        ("LLN", if_set(partition.least_loaded)),
        ("RootOnly", if_set(partition.root_only)),
        (
            "DisableRootJobs",
            some(yes_or_no(partition.disable_root_jobs)),
        ),
        ("ReqResv", if_set(partition.needs_reservation)),
        ("AllowGroups", joined(&partition.allow_groups)),
        ("AllowAccounts", joined(&partition.allow_accounts)),
        ("DenyAccounts", joined(&partition.deny_accounts)),
        ("AllowQos", joined(&partition.allow_qos)),
        ("DenyQos", joined(&partition.deny_qos)),
        ("AllocNodes", some(hostlist::fold(&partition.submit_hosts))),
        ("Alternate", partition.alternate.clone()),
        ("QOS", partition.qos.clone()),
        ("GraceTime", unless_zero(partition.grace_seconds)),
        (
            "PreemptMode",
            partition.preempt_mode.and_then(|mode| some(mode.name())),
        ),
        (
            "CpuBind",
            partition.cpu_bind.map(BindUnit::name).and_then(some),
        ),
        ("TRESBillingWeights", some(&partition.billing_weights)),
    ]
}
