//! Which GPUs answer on the PCI bus. The kernel says so at once, where a scan through NVML can take
//! seconds.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::HostGpus;
use crate::machine::read_line;

const DRIVERS: [&str; 2] = ["nvidia", "amdgpu"];
/// Where a device's configuration space has its revision and class, which are never all ones. Any
/// user may read them.
const CLASS_OFFSET: u64 = 8;

/// The sorted addresses of the cards that have a GPU driver and answer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BusCards(Vec<String>);

impl BusCards {
    /// `root` holds `sys`.
    pub fn read(root: &Path) -> Self {
        let mut addresses = Vec::new();
        for driver in DRIVERS {
            let Ok(entries) = fs::read_dir(root.join("sys/bus/pci/drivers").join(driver)) else {
                continue;
            };
            for entry in entries.flatten() {
                if answers(&entry.path()) {
                    addresses.push(entry.file_name().to_string_lossy().into_owned());
                }
            }
        }
        addresses.sort();
        Self(addresses)
    }

    /// Whether every card that a scan found is here. None is under WSL, which has no PCI bus for
    /// GPUs.
    pub fn includes_all(&self, gpus: &HostGpus) -> bool {
        gpus.cards
            .iter()
            .all(|card| card.device.is_missing || self.0.contains(&card.address))
    }
}

/// A card that has fallen off the bus stays in sysfs, but every read from it gives all ones.
fn answers(device: &Path) -> bool {
    // A read would wake a card that is saving power.
    if read_line(device.join("power/runtime_status")).is_some_and(|status| status == "suspended") {
        return true;
    }
    let mut class = [0; 4];
    let read = File::open(device.join("config"))
        .and_then(|config| config.read_exact_at(&mut class, CLASS_OFFSET));
    read.is_ok() && class != [0xff; 4]
}
