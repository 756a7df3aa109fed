//! A first configuration, from the hardware.

use std::net::ToSocketAddrs;
use std::path::{Path, PathBuf};

use slalom_config::Config;
use slalom_console::Failure;
use slalom_model::Hardware;

use super::{FOLDER, Options};
use crate::daemons::slurmd::node_line;

/// A tenth of the memory, up to this much, is kept from jobs for the system and whoever is logged in.
const RESERVED_LIMIT_MEGABYTES: u64 = 8192;

const BY_CGROUPS: &str = "\
# A job is held to its own cores, memory and GPUs: see cgroup.conf.
TaskPlugin=task/affinity,task/cgroup";
const WITHOUT_CGROUPS: &str = "\
# A job is bound to its cores, and ended if it is found to use too much memory.
TaskPlugin=task/affinity
JobAcctGatherParams=OverMemoryKill";

const CGROUP_CONF: &str =
    "ConstrainCores=yes\nConstrainRAMSpace=yes\nConstrainSwapSpace=yes\nConstrainDevices=yes\n";
const GRES_CONF: &str =
    "# Each node finds the GPUs that its line in slurm.conf counts.\nAutoDetect=full\n";
const SLALOM_CONF: &str =
    "# Whoever is in no account is added to this one with their first job.\nNewUserAccount=users\n";

/// The files by their paths, and what they come to.
pub fn first(
    options: &Options,
    host: &str,
    hardware: &Hardware,
) -> Result<(Vec<(PathBuf, String)>, Config), Failure> {
    let mut files = vec![
        ("slurm.conf", slurm_conf(options, host, hardware)),
        ("gres.conf", GRES_CONF.to_owned()),
        ("slalom.conf", SLALOM_CONF.to_owned()),
    ];
    files.extend((!options.no_cgroups).then(|| ("cgroup.conf", CGROUP_CONF.to_owned())));
    let named: Vec<_> = files
        .iter()
        .map(|(name, text)| ((*name).to_owned(), text.clone().into_bytes()))
        .collect();
    let config = Config::from_files(Path::new(FOLDER), &named)?;
    if config.node(host).is_none() {
        return Err(Failure::error(format_args!(
            "this host's name, {host:?}, cannot be a node's"
        ))
        .hint("give it one of letters, digits and hyphens"));
    }
    Ok((
        files
            .into_iter()
            .map(|(name, text)| (Path::new(FOLDER).join(name), text))
            .collect(),
        config,
    ))
}

fn slurm_conf(options: &Options, host: &str, hardware: &Hardware) -> String {
    let name = options.name.as_deref().unwrap_or(host);
    let controller = match &options.address {
        Some(address) => format!("{host}({address})"),
        None if (host, 0).to_socket_addrs().is_ok() => host.to_owned(),
        None => {
            format!("{host}(127.0.0.1)  # Before adding hosts, put this one's real address here.")
        }
    };
    let limits = if options.no_cgroups {
        WITHOUT_CGROUPS
    } else {
        BY_CGROUPS
    };
    let reserved = (hardware.memory.0 / 10).min(RESERVED_LIMIT_MEGABYTES);
    let memory_per_cpu = ((hardware.memory.0 - reserved) / u64::from(hardware.cpus.max(1))).max(1);
    let (billing_note, billing) = match hardware.gpus().count() as u32 {
        0 => ("", String::new()),
        gpus => (
            " A GPU is charged like its part of the CPUs.",
            format!(
                " TRESBillingWeights=CPU=1,GRES/gpu={}",
                (hardware.cpus / gpus).max(1)
            ),
        ),
    };
    let node = node_line(host, hardware);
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
DefMemPerCPU={memory_per_cpu}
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
{node} MemSpecLimit={reserved}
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
        let (files, config) = first(&options, "lab", &hardware).unwrap();
        assert_eq!(config.warnings(), [""; 0]);
        let node = config.node("lab").unwrap();
        assert!(node.gpus_are_detected && config.agent.limits.constrain_devices);
        assert_eq!(
            (
                node.hardware.clone().adopt_gpus(&hardware),
                node.hardware.gpus().count()
            ),
            (Ok(()), 2)
        );
        assert!(
            files[0].1.contains("GRES/gpu=16\n") && files[0].1.contains("DefMemPerCPU=3744\n"),
            "{}",
            files[0].1
        );
    }
}
