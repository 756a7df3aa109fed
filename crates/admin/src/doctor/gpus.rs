//! Whether the GPUs that are configured, those that the driver shows and those on the bus are the same.

use std::fs;
use std::path::Path;

use nix::unistd::{AccessFlags, eaccess};
use slalom_model::{GpuStatus, Hardware, NodeSpec};

use super::{Finding, Patient, fault, warning, well};

const NVIDIA: &str = "0x10de";
const DISPLAY_CLASS: &str = "0x03";
const DRIVER: &str = "install or reload the driver, until `nvidia-smi` or `rocm-smi` lists them";

const LIST_FILES: &str = "put AutoDetect=nvml or a File= for each GPU in gres.conf, and run `scontrol reconfigure`; the driver must have made the files";

pub fn check(patient: &Patient) -> Vec<Finding> {
    let Some(node) = &patient.node else {
        return Vec::new();
    };
    let (found, status) = (patient.found(), patient.gpus());
    let mut findings = Vec::new();
    findings.extend(status.fault.as_ref().map(|cause| fault(cause, DRIVER)));
    if patient.is_personal() {
        findings.extend(check_personal(found, &status));
    } else {
        findings.push(compare(node, found, &status));
    }
    let (count, cards) = (found.gpus().count(), nvidia_cards());
    if count < cards && status.fault.is_none() && status.restriction.is_none() {
        findings.push(warning(
            format_args!("the PCI bus has {cards} of NVIDIA's, and the driver shows {count}"),
            DRIVER,
        ));
    }
    findings
}

fn check_personal(found: &Hardware, status: &GpuStatus) -> Option<Finding> {
    let mut files = found.gpus().flat_map(|gpu| &gpu.files);
    if let Some(file) =
        files.find(|file| eaccess(file.as_str(), AccessFlags::R_OK | AccessFlags::W_OK).is_err())
    {
        return Some(fault(
            format_args!("you may not open {file}"),
            "have yourself added to that file's group",
        ));
    }
    match (&status.restriction, found.gpus().count()) {
        (Some(restriction), _) => Some(well(restriction)),
        _ if status.fault.is_some() => None,
        (None, 0) => Some(well("none are found")),
        (None, count) => Some(well(format_args!("all {count} are found"))),
    }
}

fn compare(node: &NodeSpec, found: &Hardware, status: &GpuStatus) -> Finding {
    let (configured, count) = (node.hardware.gpus().count(), found.gpus().count());
    let mut files = node.hardware.gpus().flat_map(|gpu| &gpu.files);
    let recount = format!(
        "put the Gres= that `slurmd -C` prints on the line of {}",
        node.name
    );
    if let Some(file) = files.clone().find(|file| !Path::new(file).exists()) {
        return fault(
            format_args!("gres.conf names {file}, which is not there"),
            format_args!("{DRIVER}, or correct gres.conf"),
        );
    }
    if let Some(problem) = &status.unfit {
        let text = format!("the node takes no jobs: {problem}");
        if node.gpus_are_detected {
            return fault(text, format_args!("{DRIVER}, or {recount}"));
        }
        return fault(text, LIST_FILES);
    }
    match (configured, files.next()) {
        _ if configured < count => warning(
            format_args!("{count} are found, but jobs get only {configured}"),
            recount,
        ),
        (0, _) => well("none are found"),
        (_, Some(_)) => well(format_args!("the files of all {configured} are there")),
        _ if configured == count => well(format_args!("all {count} are found")),
        _ => warning(
            format_args!("{configured} are given to jobs, but {count} are found"),
            format_args!("{DRIVER}, or {recount}"),
        ),
    }
}

fn nvidia_cards() -> usize {
    let says = |device: &Path, file, start| {
        fs::read_to_string(device.join(file)).is_ok_and(|text| text.starts_with(start))
    };
    let devices = fs::read_dir("/sys/bus/pci/devices")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    devices
        .filter(|device| says(device, "vendor", NVIDIA) && says(device, "class", DISPLAY_CLASS))
        .count()
}
