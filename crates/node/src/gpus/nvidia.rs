//! Finds NVIDIA's GPUs through NVML. A card in MIG mode counts as its instances.

use std::fs;
use std::path::Path;

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use super::{Card, HostGpus, new_device, type_name};
use crate::kernel::mig;
use crate::machine::read_line;

pub const VARIABLE: &str = slalom_os::visible_gpus::NVIDIA_VARIABLE;
const PCI_VENDOR: &str = "0x10de";
const PCI_DISPLAY_CLASS: &str = "0x03";
/// A card that is bound to one of these drivers is not meant for CUDA on this host.
const OTHER_DRIVERS: [&str; 4] = ["nouveau", "NovaCore", "vfio-pci", "pci-stub"];

pub enum Outcome {
    Scanned(HostGpus),
    /// This host is not set up for CUDA. `fault` is there if it seems that it should be.
    NotInstalled {
        fault: Option<String>,
    },
}

pub fn find(root: &Path) -> Outcome {
    match Nvml::init() {
        Ok(library) => Outcome::Scanned(scan(&library, root)),
        Err(error) => explain_failure(&error, root),
    }
}

pub(super) fn explain_failure(error: &NvmlError, root: &Path) -> Outcome {
    let has_cards = has_cards_on_bus(root);
    match error {
        NvmlError::LibloadingError(_) => {
            let fault = "the PCI bus has an NVIDIA card, but libnvidia-ml.so.1 does not load";
            Outcome::NotInstalled {
                fault: has_cards.then(|| fault.to_owned()),
            }
        }
        NvmlError::DriverNotLoaded if !has_cards => Outcome::NotInstalled {
            fault: Some(failure(error)),
        },
        _ => Outcome::Scanned(HostGpus {
            cards: Vec::new(),
            fault: Some(failure(error)),
        }),
    }
}

fn failure(error: &NvmlError) -> String {
    format!("NVML failed: {error}")
}

fn has_cards_on_bus(root: &Path) -> bool {
    let is_card = |device: &Path| {
        let starts_with =
            |file, start| read_line(device.join(file)).is_some_and(|text| text.starts_with(start));
        let driver = fs::read_link(device.join("driver")).unwrap_or_default();
        starts_with("vendor", PCI_VENDOR)
            && starts_with("class", PCI_DISPLAY_CLASS)
            && !OTHER_DRIVERS.iter().any(|other| driver.ends_with(other))
    };
    let mut devices = fs::read_dir(root.join("sys/bus/pci/devices"))
        .into_iter()
        .flatten()
        .flatten();
    devices.any(|device| is_card(&device.path()))
}

fn scan(library: &Nvml, root: &Path) -> HostGpus {
    let count = match library.device_count() {
        Ok(count) => count,
        Err(error) => {
            return HostGpus {
                cards: Vec::new(),
                fault: Some(failure(&error)),
            };
        }
    };
    let mig_minors = read_line(root.join("proc/driver/nvidia-caps/mig-minors")).unwrap_or_default();
    let mut found = HostGpus::default();
    let mut has_mig = false;
    let mut position = 0;
    for nvml_index in 0..count {
        match library
            .device_by_index(nvml_index)
            .and_then(|handle| read_card(&handle, &mig_minors))
        {
            Ok(cards) => {
                has_mig |= !matches!(&cards[..], [card] if card.parent_uuid.is_none());
                for mut card in cards {
                    card.device.index = position;
                    position += 1;
                    found.cards.push(card);
                }
            }
            // NVML counts cards that this process may not open. CUDA does not.
            Err(NvmlError::NoPermission) => {}
            Err(error) => {
                found
                    .fault
                    .get_or_insert(format!("NVML failed on GPU {nvml_index}: {error}"));
                position += 1;
            }
        }
    }
    number_in_bus_order(&mut found.cards);
    // CUDA has no numbers for MIG instances, nor reliable ones for the cards beside them or beside
    // a failing card.
    if has_mig || found.fault.is_some() {
        found.distrust_numbers();
    }
    found
}

/// As CUDA does under `CUDA_DEVICE_ORDER=PCI_BUS_ID`. Neither NVML's order nor the minor numbers
/// promise that.
fn number_in_bus_order(cards: &mut [Card]) {
    let mut ordered: Vec<&mut Card> = cards.iter_mut().collect();
    // A PCI domain may have more than four digits.
    ordered.sort_by_key(|card| (card.address.len(), card.address.clone()));
    for (number, card) in (0..).zip(ordered) {
        card.device.number = Some(number);
    }
}

/// The card itself, or its MIG instances.
fn read_card(handle: &nvml_wrapper::Device, mig_minors: &str) -> Result<Vec<Card>, NvmlError> {
    let address = optional(handle.pci_info())?
        .map(|at| format!("{:04x}:{:02x}:{:02x}.0", at.domain, at.bus, at.device))
        .unwrap_or_default();
    let minor = optional(handle.minor_number())?;
    let describe = |handle: &nvml_wrapper::Device| -> Result<Card, NvmlError> {
        let mut device = new_device(0, VARIABLE);
        device.kind =
            optional(handle.name())?.and_then(|name| type_name(&name.replace(" MIG ", " ")));
        device.uuid = optional(handle.uuid())?;
        device
            .files
            .extend(minor.map(|minor| format!("/dev/nvidia{minor}")));
        Ok(Card {
            device,
            address: address.clone(),
            ..Card::default()
        })
    };
    let whole = describe(handle)?;
    if optional(handle.mig_mode())?.is_none_or(|mode| mode.current == 0) {
        return Ok(vec![whole]);
    }
    let mut instances = Vec::new();
    for slot in 0..handle.mig_device_count()? {
        let instance = match handle.mig_device_by_index(slot) {
            Err(NvmlError::NotFound | NvmlError::NoPermission) => continue,
            instance => instance?,
        };
        let mut card = describe(&instance)?;
        card.parent_uuid = whole.device.uuid.clone();
        let minor_and_ids = minor.zip(mig::instance_ids(&instance));
        match minor_and_ids.and_then(|(minor, ids)| instance_files(mig_minors, minor, ids)) {
            Some(files) => card.device.files.extend(files),
            // The card's file alone would not keep a job from the other instances.
            None => card.device.files.clear(),
        }
        instances.push(card);
    }
    Ok(instances)
}

/// `None` where the card or an old library has no answer to the question. Other errors mean that
/// something is broken.
fn optional<T>(answer: Result<T, NvmlError>) -> Result<Option<T>, NvmlError> {
    match answer {
        Ok(value) => Ok(Some(value)),
        Err(
            NvmlError::NotSupported
            | NvmlError::FunctionNotFound
            | NvmlError::FailedToLoadSymbol(_),
        ) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The device files of a GPU instance and of its compute instance, from the driver's table of
/// `minors`.
pub(super) fn instance_files(
    minors: &str,
    card: u32,
    [gpu, compute]: [u32; 2],
) -> Option<[String; 2]> {
    let file = |name: String| {
        let minor = minors.lines().find_map(|line| line.strip_prefix(&name))?;
        Some(format!("/dev/nvidia-caps/nvidia-cap{minor}"))
    };
    Some([
        file(format!("gpu{card}/gi{gpu}/access "))?,
        file(format!("gpu{card}/gi{gpu}/ci{compute}/access "))?,
    ])
}
