//! Whether jobs are held to their limits on this host.
//!
//! A connected agent has tried that out, so its report counts first. Without one, the cgroup
//! hierarchy is inspected.

use std::fs;
use std::path::Path;

use nix::sys::statvfs::{FsFlags, statvfs};
use slalom_config::{CgroupPlugin, Limits};

use super::finding::{Finding, fault, ok, unknown, warning};
use super::host::Host;

/// Whether this host has the cgroup controllers that cgroup.conf needs.
pub enum CgroupSupport {
    NotNeeded,
    /// With the name of the version that has them.
    Available(&'static str),
    /// With what the host lacks.
    Missing(String),
}

/// Looks at the top of the hierarchy, since the agent's cgroup is not that of this process.
pub fn find_support(limits: &Limits) -> CgroupSupport {
    use CgroupSupport::{Available, Missing, NotNeeded};

    if !limits.uses_cgroups || limits.constraints().next().is_none() {
        return NotNeeded;
    }
    let root = &limits.mount_point;
    // Only cgroup v2 has this file.
    let v2_controllers = fs::read_to_string(root.join("cgroup.controllers")).ok();
    match (limits.plugin, &v2_controllers) {
        (CgroupPlugin::Disabled, _) => return Missing("CgroupPlugin is disabled".to_owned()),
        (CgroupPlugin::V1, Some(_)) | (CgroupPlugin::V2, None) => {
            let root = root.display();
            return Missing(format!(
                "CgroupPlugin names another version than that of {root}"
            ));
        }
        _ => {}
    }
    let controllers = [
        ("cpuset", limits.constrain_cores),
        ("memory", limits.constrain_ram || limits.constrain_swap),
        ("devices", limits.constrain_devices),
    ];
    for (name, is_needed) in controllers {
        if is_needed && let Err(cause) = check_controller(root, v2_controllers.as_deref(), name) {
            return Missing(cause);
        }
    }
    match v2_controllers {
        Some(_) => Available("cgroup v2"),
        None => Available("cgroup v1"),
    }
}

/// Fails unless the controller is there and its hierarchy is writable.
fn check_controller(root: &Path, v2_controllers: Option<&str>, name: &str) -> Result<(), String> {
    let hierarchy = match v2_controllers {
        Some(_) => root.to_owned(),
        None => root.join(name),
    };
    let exists = match v2_controllers {
        // Under v2 a BPF program controls devices, so no such controller is listed.
        Some(_) if name == "devices" => true,
        Some(list) => list.split_whitespace().any(|listed| listed == name),
        None => hierarchy.join("cgroup.procs").exists(),
    };
    if !exists {
        return Err(format!("{} has no {name} controller", root.display()));
    }
    if is_read_only(&hierarchy) {
        let hierarchy = hierarchy.display();
        return Err(format!("{hierarchy} is read-only, as in a container"));
    }
    Ok(())
}

fn is_read_only(folder: &Path) -> bool {
    statvfs(folder).is_ok_and(|file_system| file_system.flags().contains(FsFlags::ST_RDONLY))
}

/// The agent's description of what it enforces, and by what means.
fn enforced_by_agent(host: &Host) -> Option<&str> {
    host.connected_node()?.host.enforced.as_deref()
}

pub fn check(host: &Host) -> Vec<Finding> {
    let Some(node) = &host.node else {
        return Vec::new();
    };
    let limits = &host.config.agent.limits;
    let mut findings = vec![check_enforcement(host, limits)];
    let has_gpus = node.hardware.gpus().next().is_some();
    let constrains_devices = limits.uses_cgroups && limits.constrain_devices;
    if has_gpus && !constrains_devices {
        findings.push(warning(
            "a job can open GPUs that it was not given",
            "set ConstrainDevices=yes in cgroup.conf, and add task/cgroup to TaskPlugin",
        ));
    }
    findings
}

fn check_enforcement(host: &Host, limits: &Limits) -> Finding {
    let has_unfit_gpus = host.gpu_status().unfit.is_some();
    match (enforced_by_agent(host), find_support(limits)) {
        (_, CgroupSupport::Available(_)) if limits.constrain_devices && has_unfit_gpus => {
            unknown("ConstrainDevices cannot be relied on until the GPUs are mended")
        }
        (Some(enforced), _) if enforced.contains("cgroup") => ok(enforced),
        (Some(enforced), CgroupSupport::NotNeeded) => {
            ok(format!("none are asked for; enforced: {enforced}"))
        }
        (None, CgroupSupport::NotNeeded) => ok("none are asked for"),
        (_, CgroupSupport::Available(version)) => ok(format!(
            "{version} has the controllers that cgroup.conf needs"
        )),
        (_, CgroupSupport::Missing(cause)) => fault(
            format!("slurmd cannot enforce cgroup.conf: {cause}"),
            "boot without cgroup_disable=, give a container writable cgroups, or take that key out \
             of cgroup.conf",
        ),
    }
}

pub fn check_personal(host: &Host) -> Vec<Finding> {
    if host.node.is_none() {
        return Vec::new();
    }
    let finding = match enforced_by_agent(host) {
        Some(enforced) if enforced.contains("cgroup") => ok(enforced),
        Some(_) => warning(
            "the cluster has none of its own, so a job's memory is only measured, once a second",
            "under systemd with cgroup v2, `slalom enable` gives it one",
        ),
        None => unknown("the cluster finds out as it starts; run `sinfo` first"),
    };
    vec![finding]
}
