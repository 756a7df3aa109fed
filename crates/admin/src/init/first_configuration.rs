//! The configuration files of a new cluster of one node, written from that node's hardware.

use std::net::ToSocketAddrs;
use std::path::Path;

use slalom_config::Config;
use slalom_console::Failure;
use slalom_model::Hardware;

use super::installation::NewFile;
use super::{CONFIG_FOLDER, Options};
use crate::daemons::node_line;

/// A tenth of the memory, up to this much, is kept from jobs for the system and for logins.
const MAX_RESERVED_MB: u64 = 8192;

const LIMITS_WITH_CGROUPS: &str = "\
# A job is held to its own cores, memory and GPUs: see cgroup.conf.
TaskPlugin=task/affinity,task/cgroup";
const LIMITS_WITHOUT_CGROUPS: &str = "\
# A job is bound to its cores, and ended if it is found to use too much memory.
TaskPlugin=task/affinity
JobAcctGatherParams=OverMemoryKill";

const CGROUP_CONF: &str = "\
ConstrainCores=yes
ConstrainRAMSpace=yes
ConstrainSwapSpace=yes
ConstrainDevices=yes
";
const GRES_CONF: &str = "\
# Each node finds the GPUs that its line in slurm.conf counts.
AutoDetect=full
";
const SLALOM_CONF: &str = "\
# Whoever is in no account is added to this one with their first job.
NewUserAccount=users
";

/// Returns the files to write, with slurm.conf first, and the configuration that they load as.
pub fn generate(
    options: &Options,
    host: &str,
    hardware: &Hardware,
) -> Result<(Vec<NewFile>, Config), Failure> {
    let mut texts = vec![
        ("slurm.conf", slurm_conf(options, host, hardware)),
        ("gres.conf", GRES_CONF.to_owned()),
        ("slalom.conf", SLALOM_CONF.to_owned()),
    ];
    if !options.no_cgroups {
        texts.push(("cgroup.conf", CGROUP_CONF.to_owned()));
    }
    let folder = Path::new(CONFIG_FOLDER);
    let mut bytes_by_name = Vec::new();
    let mut files = Vec::new();
    for (name, text) in texts {
        bytes_by_name.push((name.to_owned(), text.clone().into_bytes()));
        files.push((folder.join(name), text));
    }
    let config = Config::from_files(folder, &bytes_by_name)?;
    if config.node(host).is_none() {
        let text = format!("this host's name, {host:?}, cannot be a node's");
        return Err(Failure::error(text).hint("give it one of letters, digits and hyphens"));
    }
    Ok((files, config))
}

/// The value of SlurmctldHost.
fn controller_host(options: &Options, host: &str) -> String {
    if let Some(address) = &options.address {
        return format!("{host}({address})");
    }
    let name_resolves = (host, 0).to_socket_addrs().is_ok();
    if name_resolves {
        host.to_owned()
    } else {
        format!("{host}(127.0.0.1)  # Before adding hosts, put this one's real address here.")
    }
}

fn slurm_conf(options: &Options, host: &str, hardware: &Hardware) -> String {
    let name = options.name.as_deref().unwrap_or(host);
    let controller = controller_host(options, host);
    let limits = if options.no_cgroups {
        LIMITS_WITHOUT_CGROUPS
    } else {
        LIMITS_WITH_CGROUPS
    };
    let reserved_mb = (hardware.memory.0 / 10).min(MAX_RESERVED_MB);
    let for_jobs_mb = hardware.memory.0 - reserved_mb;
    let per_cpu_mb = (for_jobs_mb / u64::from(hardware.cpus.max(1))).max(1);
    let gpus = hardware.gpus().count() as u32;
    let (billing_note, billing) = match hardware.cpus.checked_div(gpus) {
        Some(cpus_per_gpu) => (
            " A GPU is charged like its part of the CPUs.",
            format!(" TRESBillingWeights=CPU=1,GRES/gpu={}", cpus_per_gpu.max(1)),
        ),
        None => ("", String::new()),
    };
    let node = node_line::format(host, hardware);
    format!(
        "\
# Written by `slalom init`. After a change, run `slalom check` and `scontrol reconfigure`.
ClusterName={name}
SlurmctldHost={controller}
StateSaveLocation=/var/lib/slalom/state
SlurmdSpoolDir=/var/spool/slalom/%n
ReturnToService=2

# Jobs share a node by cores, memory and GPUs. One that names no memory gets its CPUs' part.
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU={per_cpu_mb}
GresTypes=gpu

{limits}

# Whoever has used the least of late goes first, and the limits that sacctmgr sets hold.
PriorityType=priority/multifactor
PriorityWeightFairShare=10000
PriorityWeightAge=1000
AccountingStorageEnforce=limits
AccountingStorageTRES=gres/gpu

# Every node is in this partition.{billing_note}
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE{billing}

# As `slurmd -C` prints them. MemSpecLimit is kept from jobs.
{node} MemSpecLimit={reserved_mb}
"
    )
}

#[cfg(test)]
mod tests {
    use slalom_model::{Device, GPU, GresShare, Megabytes};

    use super::*;

    #[test]
    fn a_machine_with_gpus_gets_a_configuration_that_adopts_and_bills_them() {
        let kind = Some("nvidia_geforce_rtx_4090".to_owned());
        let device = |index| Device {
            name: GPU.into(),
            index,
            kind: kind.clone(),
            ..Device::default()
        };
        let hardware = Hardware {
            cpus: 32,
            boards: 1,
            sockets: 1,
            cores_per_socket: 16,
            threads_per_core: 2,
            memory: Megabytes(128_000),
            gres: vec![GresShare {
                name: GPU.into(),
                kind: kind.clone(),
                count: 2,
                ..GresShare::default()
            }],
            devices: vec![device(0), device(1)],
            ..Hardware::default()
        };
        let options = Options {
            address: Some("127.0.0.1".into()),
            ..Options::default()
        };
        let (files, config) = generate(&options, "lab", &hardware).unwrap();
        assert_eq!(config.warnings(), [""; 0]);
        assert!(config.agent.limits.constrain_devices);

        let node = config.node("lab").unwrap();
        assert!(node.gpus_are_detected);
        assert_eq!(node.hardware.gpus().count(), 2);
        assert_eq!(node.hardware.clone().adopt_gpus(&hardware), Ok(()));

        let (_, slurm_conf) = &files[0];
        assert!(slurm_conf.contains("GRES/gpu=16\n"), "{slurm_conf}");
        assert!(slurm_conf.contains("DefMemPerCPU=3744\n"), "{slurm_conf}");
    }
}
