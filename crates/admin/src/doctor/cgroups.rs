//! Whether jobs are held to their limits here. A connected agent has tried that out, so its word counts first.

use std::fs;
use std::path::Path;

use nix::sys::statvfs::{FsFlags, statvfs};
use slalom_config::{CgroupPlugin, Limits};

use super::{Finding, Patient, fault, unknown, warning, well};

/// The version that has the controllers which `limits` need, or what the host lacks. It looks at the top of the
/// hierarchy, since the agent's cgroup is not this process's.
pub fn find(limits: &Limits) -> Result<Option<&'static str>, String> {
    if !limits.uses_cgroups || limits.constraints().next().is_none() {
        return Ok(None);
    }
    let (top, limits_memory) = (
        &limits.mount_point,
        limits.constrain_ram || limits.constrain_swap,
    );
    let offered = fs::read_to_string(top.join("cgroup.controllers")).ok();
    let version = if offered.is_some() {
        "cgroup v2"
    } else {
        "cgroup v1"
    };
    match (limits.plugin, &offered) {
        (CgroupPlugin::Disabled, _) => return Err("CgroupPlugin is disabled".to_owned()),
        (CgroupPlugin::V1, Some(_)) | (CgroupPlugin::V2, None) => {
            return Err(format!(
                "CgroupPlugin names another version than that of {}",
                top.display()
            ));
        }
        _ => {}
    }
    let needed = [
        ("cpuset", limits.constrain_cores),
        ("memory", limits_memory),
        ("devices", limits.constrain_devices),
    ];
    for (name, _) in needed.into_iter().filter(|(_, is_needed)| *is_needed) {
        let (folder, is_there) = match &offered {
            Some(offered) => (
                top.clone(),
                name == "devices" || offered.split_whitespace().any(|own| own == name),
            ),
            None => (top.join(name), top.join(name).join("cgroup.procs").exists()),
        };
        if !is_there {
            return Err(format!("{} has no {name} controller", top.display()));
        }
        if is_read_only(&folder) {
            return Err(format!(
                "{} is read-only, as in a container",
                folder.display()
            ));
        }
    }
    Ok(Some(version))
}

fn is_read_only(folder: &Path) -> bool {
    statvfs(folder).is_ok_and(|system| system.flags().contains(FsFlags::ST_RDONLY))
}

pub fn check(patient: &Patient) -> Vec<Finding> {
    let Some(node) = &patient.node else {
        return Vec::new();
    };
    let (limits, enforced) = (
        &patient.config.agent.limits,
        patient
            .connected_node()
            .and_then(|own| own.host.enforced.as_ref()),
    );
    if patient.is_personal() {
        return vec![match enforced {
            Some(enforced) if enforced.contains("cgroup") => well(enforced),
            Some(_) => warning(
                "the cluster has none of its own, so a job's memory is only measured, once a second",
                "under systemd with cgroup v2, `slalom enable` gives it one",
            ),
            None => unknown("the cluster finds out as it starts; run `sinfo` first"),
        }];
    }
    let has_gpu_problem = patient.gpus().unfit.is_some();
    let mut findings = vec![match (enforced, find(limits)) {
        (_, Ok(Some(_))) if limits.constrain_devices && has_gpu_problem => {
            unknown("ConstrainDevices cannot be relied on until the GPUs are mended")
        }
        (Some(enforced), _) if enforced.contains("cgroup") => well(enforced),
        (_, Ok(None)) => well(enforced.map_or("none are asked for".to_owned(), |own| {
            format!("none are asked for; enforced: {own}")
        })),
        (_, Ok(Some(version))) => well(format_args!(
            "{version} has the controllers that cgroup.conf needs"
        )),
        (_, Err(cause)) => fault(
            format_args!("slurmd cannot enforce cgroup.conf: {cause}"),
            "boot without cgroup_disable=, give a container writable cgroups, or take that key out of cgroup.conf",
        ),
    }];
    if node.hardware.gpus().next().is_some() && !(limits.uses_cgroups && limits.constrain_devices) {
        findings.push(warning(
            "a job can open GPUs that it was not given",
            "set ConstrainDevices=yes in cgroup.conf, and add task/cgroup to TaskPlugin",
        ));
    }
    findings
}
