//! Finds this host's GPUs, and recognises each again at the next scan.
//!
//! Start at [`HostGpus::find`], which asks NVIDIA's library ([`nvidia`]) and AMD's sysfs ([`amd`])
//! for the cards and their device files. A driver's numbers shift when a card is lost, so
//! [`stable_index`] keeps each card under the index that it first had, which is what the scheduler
//! gives to jobs. [`assign`] then works out which of the cards are the node's, and [`visible`]
//! which of them a personal cluster may use. [`bus`] is a quick way to see that no card has come or
//! gone since a scan.
//!
//! The scheduler chooses a step's GPUs, and [`crate::binding`] names them to its tasks.

mod amd;
mod assign;
mod bus;
mod nvidia;
mod stable_index;
#[cfg(test)]
mod tests;
mod visible;

use std::path::Path;

use minicbor::{Decode, Encode};
use slalom_model::{Device, GPU, IndexSet};

pub use self::assign::{GpuRules, NodeGpus};
pub use self::bus::BusCards;
use crate::machine::{Topology, read_set};

/// A GPU that a job can be given: a whole card, or a partition of one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(map)]
pub struct Card {
    #[n(0)]
    pub device: Device,
    /// On the PCI bus, as sysfs spells it. The partitions of a card share it.
    #[n(1)]
    address: String,
    /// Which of an AMD card's partitions it is.
    #[n(2)]
    partition: u32,
    /// For a MIG instance, the UUID of the card that it is part of.
    #[n(3)]
    parent_uuid: Option<String>,
}

/// The result of one scan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostGpus {
    /// By index. After [`HostGpus::keep_indexes`] it includes those that have gone missing.
    pub cards: Vec<Card>,
    /// Why there may be more GPUs than were found.
    pub fault: Option<String>,
}

impl HostGpus {
    /// `root` holds `sys` and `proc`. It may block for long, and the driver may start threads.
    pub fn find(root: &Path, topology: &Topology) -> Self {
        Self::choose(nvidia::find(root), amd::find(root)).with_cores(root, topology)
    }

    /// Picks one vendor's cards. Beside NVIDIA's GPUs, AMD's are the graphics of the processor, and
    /// must not stand in for cards that fail.
    fn choose(nvidia: nvidia::Outcome, amd: Vec<Card>) -> Self {
        match nvidia {
            nvidia::Outcome::Scanned(found) if !found.cards.is_empty() || found.fault.is_some() => {
                found
            }
            nvidia::Outcome::NotInstalled { fault } if amd.is_empty() => Self {
                cards: Vec::new(),
                fault,
            },
            _ => Self {
                cards: amd,
                fault: None,
            },
        }
    }

    /// Notes the cores that each card is near. A card that is as near to all gets none.
    fn with_cores(mut self, root: &Path, topology: &Topology) -> Self {
        for card in &mut self.cards {
            let list = root.join(format!(
                "sys/bus/pci/devices/{}/local_cpulist",
                card.address
            ));
            let near = read_set(list).unwrap_or_default();
            let cores: IndexSet = (0..)
                .zip(topology.cores())
                .filter(|(_, threads)| threads.iter().any(|thread| near.contains(thread.number)))
                .map(|(core, _)| core)
                .collect();
            if cores.len() as usize != topology.cores().count() {
                card.device.cores = cores;
            }
        }
        self
    }

    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        self.cards.iter().map(|card| &card.device)
    }

    /// Has jobs name their GPUs by UUID, for when the driver's numbers cannot be relied on.
    pub fn distrust_numbers(&mut self) {
        for card in &mut self.cards {
            if card.device.uuid.is_some() {
                card.device.number = None;
            }
        }
    }
}

/// A GPU with the fields that all vendors' have. `variable` is the one that names it to a program.
fn new_device(position: u32, variable: &str) -> Device {
    Device {
        name: GPU.to_owned(),
        index: position,
        number: Some(position),
        variables: Some(vec![variable.to_owned()]),
        ..Device::default()
    }
}

/// A product's name as a type for `Gres=`, where blanks, colons, commas and brackets would be
/// misread.
fn type_name(product: &str) -> Option<String> {
    let product = product.to_lowercase();
    let words = product.split(|letter: char| letter.is_whitespace() || ":,()/".contains(letter));
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    (!words.is_empty()).then(|| words.join("_"))
}
