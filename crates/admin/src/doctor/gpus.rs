//! Whether the GPUs that are configured, those that the driver shows and those on the PCI bus are
//! the same.

use std::fs;
use std::path::Path;

use nix::unistd::{AccessFlags, eaccess};
use slalom_model::{GpuStatus, Hardware, NodeSpec};

use super::finding::{Finding, fault, ok, warning};
use super::host::Host;

const PCI_VENDOR_NVIDIA: &str = "0x10de";
const PCI_CLASS_DISPLAY: &str = "0x03";

const MEND_DRIVER: &str =
    "install or reload the driver, until `nvidia-smi` or `rocm-smi` lists them";
const MEND_GRES_CONF: &str = "put AutoDetect=nvml or a File= for each GPU in gres.conf, and run \
    `scontrol reconfigure`; the driver must have made the files";

pub fn check(host: &Host) -> Vec<Finding> {
    let Some(node) = &host.node else {
        return Vec::new();
    };
    let detected = host.detected_hardware();
    let status = host.gpu_status();
    let findings = [
        check_driver(&status),
        Some(compare_with_configuration(node, detected, &status)),
        compare_with_pci_bus(detected, &status),
    ];
    findings.into_iter().flatten().collect()
}

/// A personal cluster has whichever GPUs are detected, but its user may be unable to open them.
pub fn check_personal(host: &Host) -> Vec<Finding> {
    if host.node.is_none() {
        return Vec::new();
    }
    let detected = host.detected_hardware();
    let status = host.gpu_status();
    let findings = [
        check_driver(&status),
        check_access(detected, &status),
        compare_with_pci_bus(detected, &status),
    ];
    findings.into_iter().flatten().collect()
}

fn check_driver(status: &GpuStatus) -> Option<Finding> {
    let cause = status.fault.as_ref()?;
    Some(fault(cause, MEND_DRIVER))
}

fn check_access(detected: &Hardware, status: &GpuStatus) -> Option<Finding> {
    for file in detected.gpus().flat_map(|gpu| &gpu.files) {
        if eaccess(file.as_str(), AccessFlags::R_OK | AccessFlags::W_OK).is_err() {
            let text = format!("you may not open {file}");
            return Some(fault(text, "have yourself added to that file's group"));
        }
    }
    if let Some(restriction) = &status.restriction {
        return Some(ok(restriction));
    }
    if status.fault.is_some() {
        return None;
    }
    Some(all_are_found(detected.gpus().count()))
}

fn all_are_found(count: usize) -> Finding {
    if count == 0 {
        ok("none are found")
    } else {
        ok(format!("all {count} are found"))
    }
}

fn compare_with_configuration(node: &NodeSpec, detected: &Hardware, status: &GpuStatus) -> Finding {
    let configured = node.hardware.gpus().count();
    let found = detected.gpus().count();
    let files: Vec<&String> = node.hardware.gpus().flat_map(|gpu| &gpu.files).collect();
    let name = &node.name;
    let mend_count = format!("put the Gres= that `slurmd -C` prints on the line of {name}");
    let mend_driver_or_count = format!("{MEND_DRIVER}, or {mend_count}");

    if let Some(file) = files.iter().find(|file| !Path::new(file).exists()) {
        return fault(
            format!("gres.conf names {file}, which is not there"),
            format!("{MEND_DRIVER}, or correct gres.conf"),
        );
    }
    if let Some(problem) = &status.unfit {
        let text = format!("the node takes no jobs: {problem}");
        if node.gpus_are_detected {
            return fault(text, mend_driver_or_count);
        }
        return fault(text, MEND_GRES_CONF);
    }
    if configured < found {
        let text = format!("{found} are found, but jobs get only {configured}");
        warning(text, mend_count)
    } else if !files.is_empty() {
        ok(format!("the files of all {configured} are there"))
    } else if configured == found {
        all_are_found(found)
    } else {
        let text = format!("{configured} are given to jobs, but {found} are found");
        warning(text, mend_driver_or_count)
    }
}

/// Warns of cards that the driver does not show, unless a fault or a restriction explains that.
fn compare_with_pci_bus(detected: &Hardware, status: &GpuStatus) -> Option<Finding> {
    let found = detected.gpus().count();
    let on_bus = count_nvidia_cards();
    if found >= on_bus || status.fault.is_some() || status.restriction.is_some() {
        return None;
    }
    let text = format!("the PCI bus has {on_bus} of NVIDIA's, and the driver shows {found}");
    Some(warning(text, MEND_DRIVER))
}

fn count_nvidia_cards() -> usize {
    let Ok(devices) = fs::read_dir("/sys/bus/pci/devices") else {
        return 0;
    };
    let mut count = 0;
    for device in devices.flatten() {
        let attribute = |name| fs::read_to_string(device.path().join(name)).unwrap_or_default();
        if attribute("vendor").starts_with(PCI_VENDOR_NVIDIA)
            && attribute("class").starts_with(PCI_CLASS_DISPLAY)
        {
            count += 1;
        }
    }
    count
}
