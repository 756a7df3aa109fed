//! Finds AMD's GPUs in sysfs, where kfd, the kernel's compute driver, lists them in the order that
//! ROCm follows.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Card, new_device, type_name};
use crate::machine::read_line;

pub const VARIABLE: &str = slalom_os::visible_gpus::AMD_VARIABLE;

/// By PCI device id. Compute nodes often lack libdrm's list, or have one that is older than their
/// cards.
const INSTINCT_MODELS: [(&str, &[u64]); 10] = [
    ("mi100", &[0x738c, 0x738e]),
    ("mi210", &[0x740f]),
    // Some MI250X have this id too. Their `product_name` tells them apart.
    ("mi250", &[0x740c]),
    ("mi250x", &[0x7408]),
    ("mi300a", &[0x74a0]),
    ("mi300x", &[0x74a1, 0x74a9, 0x74b5, 0x74bd]),
    ("mi308x", &[0x74a2, 0x74a8, 0x74b6]),
    ("mi325x", &[0x74a5, 0x74b9]),
    ("mi350x", &[0x75a0, 0x75b0]),
    ("mi355x", &[0x75a3, 0x75b3]),
];
/// Lines such as `744C,<tab>C8,<tab>AMD Radeon RX 7900 XTX`: the device id, the revision and the
/// product.
const LIBDRM_LISTS: [&str; 2] = [
    "opt/amdgpu/share/libdrm/amdgpu.ids",
    "usr/share/libdrm/amdgpu.ids",
];

pub fn find(root: &Path) -> Vec<Card> {
    let mut cards = Vec::new();
    for node in kfd_nodes(root) {
        // Processors are listed too, under the id 0. A GPU that this process may not open cannot be
        // read.
        if read_line(node.join("gpu_id")).is_none_or(|id| id == "0") {
            continue;
        }
        let Some(properties) = read_line(node.join("properties")) else {
            continue;
        };
        let property = |name: &str| -> Option<u64> {
            properties
                .lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
        };
        // A bus, a device and a function. A partitioned card has the partition in place of the
        // function.
        let location = property("location_id").unwrap_or(0);
        let domain = property("domain").unwrap_or(0);
        let address = format!(
            "{domain:04x}:{:02x}:{:02x}.0",
            (location >> 8) & 0xff,
            (location >> 3) & 0x1f
        );

        let mut device = new_device(cards.len() as u32, VARIABLE);
        let product = product(root, &address, property("device_id"));
        device.kind = product.or_else(|| chip(&node, property("gfx_target_version")));
        device.uuid = property("unique_id")
            .filter(|id| *id != 0)
            .map(|id| format!("GPU-{id:016x}"));
        let minor = property("drm_render_minor").filter(|minor| *minor != 0);
        device
            .files
            .extend(minor.map(|minor| format!("/dev/dri/renderD{minor}")));
        cards.push(Card {
            device,
            address,
            partition: (location & 7) as u32,
            parent_uuid: None,
        });
    }
    drop_shared_uuids(&mut cards);
    cards
}

/// In the order of their numbers, which may have gaps.
fn kfd_nodes(root: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(root.join("sys/class/kfd/kfd/topology/nodes"))
        .into_iter()
        .flatten()
        .flatten();
    let mut nodes: Vec<(u32, PathBuf)> = entries
        .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
        .collect();
    nodes.sort();
    nodes.into_iter().map(|(_, path)| path).collect()
}

/// Older kernels give every partition its card's id, and ROCm refuses a UUID that several GPUs
/// have.
fn drop_shared_uuids(cards: &mut [Card]) {
    let uuids: Vec<Option<String>> = cards.iter().map(|card| card.device.uuid.clone()).collect();
    for card in cards {
        let sharers = uuids
            .iter()
            .filter(|uuid| **uuid == card.device.uuid)
            .count();
        if sharers > 1 {
            card.device.uuid = None;
        }
    }
}

/// The card's type for `Gres=`, such as `mi300x` or `radeon_rx_7900_xtx`.
fn product(root: &Path, address: &str, device_id: Option<u64>) -> Option<String> {
    let pci = root.join("sys/bus/pci/devices").join(address);
    let hexadecimal =
        |file| u64::from_str_radix(read_line(pci.join(file))?.trim_start_matches("0x"), 16).ok();
    let device_id = device_id.or_else(|| hexadecimal("device"));
    // Only some server cards have it.
    let label = read_line(pci.join("product_name")).unwrap_or_default();
    if let Some(model) = instinct_model(&label) {
        return Some(model);
    }
    if let Some((model, _)) = INSTINCT_MODELS
        .iter()
        .find(|(_, ids)| device_id.is_some_and(|id| ids.contains(&id)))
    {
        return Some((*model).to_owned());
    }
    let listed = device_id
        .zip(hexadecimal("revision"))
        .and_then(|(id, revision)| libdrm_name(root, id, revision));
    let name = listed.unwrap_or(label);
    instinct_model(&name).or_else(|| type_name(name.trim_start_matches("AMD ")))
}

/// For a product that no list knows: `navi10`, or `gfx1201` for the recent chips, which kfd all
/// calls `ip discovery`.
fn chip(node: &Path, gfx_version: Option<u64>) -> Option<String> {
    let name = read_line(node.join("name")).filter(|name| name != "ip discovery");
    let target = |version: u64| {
        format!(
            "gfx{}{:x}{:x}",
            version / 10_000,
            version / 100 % 100,
            version % 100
        )
    };
    name.and_then(|name| type_name(&name))
        .or(gfx_version.map(target))
}

/// `mi300x` from `AMD Instinct MI300X OAM`.
fn instinct_model(product: &str) -> Option<String> {
    let product = product.to_lowercase();
    let is_model = |word: &&str| {
        word.strip_prefix("mi")
            .is_some_and(|rest| rest.starts_with(char::is_numeric))
    };
    product
        .split(|letter: char| !letter.is_alphanumeric())
        .find(is_model)
        .map(str::to_owned)
}

fn libdrm_name(root: &Path, device_id: u64, revision: u64) -> Option<String> {
    let start = format!("{device_id:04X},\t{revision:02X},\t");
    LIBDRM_LISTS.iter().find_map(|list| {
        let text = fs::read_to_string(root.join(list)).ok()?;
        text.lines()
            .find_map(|line| line.strip_prefix(&start))
            .map(str::to_owned)
    })
}
