//! Whether the GPUs that are configured, those that the driver shows and those on the bus are the same.

use std::fs;
use std::path::Path;

use nix::unistd::{AccessFlags, eaccess};
use slalom_model::{Hardware, NodeSpec};

use super::{Finding, Patient, fault, warning, well};

const NVIDIA: &str = "0x10de";
const DISPLAY_CLASS: &str = "0x03";
const DRIVER: &str = "install or reload the driver, until `nvidia-smi` or `rocm-smi` lists them";

pub fn check(patient: &Patient) -> Vec<Finding> {
    let Some(node) = &patient.node else { return Vec::new() };
    let found = slalom_node::detect_hardware();
    let (count, cards) = (found.gpus().count(), nvidia_cards());
    let mut files = found.gpus().flat_map(|gpu| &gpu.files);
    let closed = files.find(|file| eaccess(file.as_str(), AccessFlags::R_OK | AccessFlags::W_OK).is_err());
    let mut findings = vec![compare(node, &found, patient.config.policy.believe_configured_hardware)];
    if count < cards {
        findings
            .push(warning(format_args!("the PCI bus has {cards} of NVIDIA's, and the driver shows {count}"), DRIVER));
    }
    if let Some(file) = closed.filter(|_| patient.is_personal()) {
        findings.push(fault(format_args!("you may not open {file}"), "have yourself added to that file's group"));
    }
    findings
}

fn compare(node: &NodeSpec, found: &Hardware, may_be_made_up: bool) -> Finding {
    let (configured, count) = (node.hardware.gpus().count(), found.gpus().count());
    let mut files = node.hardware.gpus().flat_map(|gpu| &gpu.files);
    let recount = format!("put the Gres= that `slurmd -C` prints on the line of {}", node.name);
    if let Some(file) = files.clone().find(|file| !Path::new(file).exists()) {
        return fault(
            format_args!("gres.conf names {file}, which is not there"),
            format_args!("{DRIVER}, or correct gres.conf"),
        );
    }
    if node.gpus_are_detected
        && !may_be_made_up
        && let Err(problem) = node.hardware.clone().adopt_gpus(found)
    {
        return fault(problem, format_args!("{DRIVER}, or {recount}"));
    }
    match (configured, files.next()) {
        _ if configured < count => warning(format_args!("{count} are found, but jobs get only {configured}"), recount),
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
    let says =
        |device: &Path, file, start| fs::read_to_string(device.join(file)).is_ok_and(|text| text.starts_with(start));
    let devices = fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten().map(|entry| entry.path());
    devices.filter(|device| says(device, "vendor", NVIDIA) && says(device, "class", DISPLAY_CLASS)).count()
}
