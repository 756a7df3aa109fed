//! A node's generic resources, load and version in Slurm's words.

pub use slalom_model::node_state::{Base, State};
use slalom_model::{GresShare, Hardware, IndexSet, Node, SizeStyle, SizeUnit};

use super::cell::joined;

fn counted(gres: &GresShare) -> String {
    let count = if gres.count.is_multiple_of(1024) { SizeStyle::Exact } else { SizeStyle::Unconverted };
    let count = Some(count.show(gres.count, SizeUnit::Bytes)).filter(|count| !count.contains('.'));
    let count = count.unwrap_or_else(|| gres.count.to_string());
    match &gres.kind {
        Some(kind) => format!("{}:{kind}:{count}", gres.name),
        None => format!("{}:{count}", gres.name),
    }
}

/// `gpu:a100:2(S:0-1)`, with the sockets if it is known which cores the devices are near.
pub fn gres(hardware: &Hardware) -> Option<String> {
    joined(hardware.gres.iter().map(|gres| {
        let cores = hardware.devices.iter().filter(|device| device.is_in(gres)).flat_map(|device| device.cores.iter());
        let sockets: IndexSet = cores.map(|core| core / hardware.cores_per_socket.max(1)).collect();
        let mut text = counted(gres);
        if let Some(colon) = text.rfind(':').filter(|_| gres.is_never_used_up) {
            text.insert_str(colon, ":no_consume");
        }
        if sockets.is_empty() { text } else { format!("{text}(S:{sockets})") }
    }))
}

/// A job's part of a node: `gpu:a100:2(IDX:0-1)`.
pub fn gres_in_use(shares: &[GresShare]) -> Option<String> {
    joined(shares.iter().map(|share| with_devices(share, !share.devices.is_empty())))
}

/// What all jobs hold of a node, `gpu:a100:0(IDX:N/A)` included.
pub fn gres_used(node: &Node) -> Option<String> {
    let used = |(place, all): (usize, &GresShare)| {
        let none = || GresShare { name: all.name.clone(), kind: all.kind.clone(), ..GresShare::default() };
        with_devices(&node.used.gres.get(place).cloned().unwrap_or_else(none), !all.devices.is_empty())
    };
    joined(node.spec.hardware.gres.iter().enumerate().map(used))
}

fn with_devices(share: &GresShare, has_devices: bool) -> String {
    let is_part = slalom_model::GPU_PARTS.contains(&share.name.as_str());
    match (has_devices && !is_part, share.devices.is_empty()) {
        (false, _) => counted(share),
        (true, true) => format!("{}(IDX:N/A)", counted(share)),
        (true, false) => format!("{}(IDX:{})", counted(share), share.devices),
    }
}

/// `0.25`.
pub fn load(hundredths: u64) -> String {
    format!("{}.{:02}", hundredths / 100, hundredths % 100)
}

/// Known once an agent has reported.
pub fn version(node: &Node) -> Option<&'static str> {
    node.host.agent_started_at.map(|_| slalom_model::SLURM_VERSION)
}
