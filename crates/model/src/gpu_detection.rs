//! Matches the GPUs that are configured for a node to the cards that its agent found, for
//! gres.conf's AutoDetect.

use std::cmp::Reverse;

use crate::{Device, GPU, Hardware};

impl Hardware {
    /// Replaces each configured GPU by the card that was `found` for it.
    ///
    /// If there are too few cards, the other GPUs are marked as missing, and the error says how
    /// many there are. The hardware is changed either way.
    pub fn adopt_gpus(&mut self, found: &Self) -> Result<(), String> {
        let mut configured: Vec<Device> = self.gpus().cloned().collect();
        // The longest types go first, so that `a100` cannot take what `a100_3g.20gb` needs.
        configured.sort_by_key(|gpu| Reverse(gpu.kind.as_ref().map(String::len)));
        let cards = match_cards(&configured, found);

        // A GPU with no card gets an index after those of all the cards.
        let last_index = found.gpus().map(|card| card.index).max();
        let mut next_index = last_index.map_or(0, |index| index.saturating_add(1));
        let core_counts_agree = found.cores() == self.cores();
        let mut adopted = Vec::new();
        for (gpu, card) in configured.iter().zip(cards) {
            if let Some(card) = card {
                adopted.push(combine(gpu, card, core_counts_agree));
            } else {
                adopted.push(Device {
                    index: next_index,
                    is_missing: true,
                    ..gpu.clone()
                });
                next_index = next_index.saturating_add(1);
            }
        }

        for gres in self.gres.iter_mut().filter(|gres| gres.name == GPU) {
            let of_type = adopted.iter().filter(|gpu| gpu.kind == gres.kind);
            gres.devices = of_type.map(|gpu| gpu.index).collect();
        }
        adopted.sort_by_key(|device| device.index);
        self.devices.retain(|device| device.name != GPU);
        self.devices.append(&mut adopted);
        self.check_gpu_counts()
    }

    /// Fails for the first type of which fewer GPUs are present than are configured.
    fn check_gpu_counts(&self) -> Result<(), String> {
        for gres in self.gres.iter().filter(|gres| gres.name == GPU) {
            let is_present = |gpu: &&Device| gpu.kind == gres.kind && !gpu.is_missing;
            let present = self.gpus().filter(is_present).count() as u64;
            if present < gres.count {
                let kind = match &gres.kind {
                    Some(kind) => format!(":{kind}"),
                    None => String::new(),
                };
                return Err(format!(
                    "gres/gpu{kind} count reported lower than configured ({present} < {})",
                    gres.count
                ));
            }
        }
        Ok(())
    }
}

/// The card as it was found, but with what the configuration says about it.
///
/// The cores that the agent found near it count only if it numbers cores as the configuration does.
fn combine(configured: &Device, card: &Device, core_counts_agree: bool) -> Device {
    let mut device = card.clone();
    device.kind = configured.kind.clone();
    device.parts = configured.parts.clone();
    device.is_named_by_uuid = configured.is_named_by_uuid;
    if !configured.cores.is_empty() || !core_counts_agree {
        device.cores = configured.cores.clone();
    }
    if configured.variables.is_some() {
        device.variables = configured.variables.clone();
    }
    device
}

/// The card, if there is one, for each of the `configured` GPUs.
///
/// Cards that have gone missing are matched too, so that the others keep their types and shards.
/// Only then does a spare card replace one that is missing.
fn match_cards<'a>(configured: &[Device], found: &'a Hardware) -> Vec<Option<&'a Device>> {
    let mut unmatched: Vec<&Device> = found.gpus().collect();
    let mut cards = Vec::new();
    for gpu in configured {
        cards.push(take_first(&mut unmatched, |card| describes(gpu, card)));
    }
    for (gpu, card) in configured.iter().zip(&mut cards) {
        let can_replace = |spare: &Device| !spare.is_missing && describes(gpu, spare);
        if card.is_some_and(|card| card.is_missing)
            && let Some(spare) = take_first(&mut unmatched, can_replace)
        {
            *card = Some(spare);
        }
    }
    cards
}

fn take_first<'a>(
    cards: &mut Vec<&'a Device>,
    is_wanted: impl Fn(&Device) -> bool,
) -> Option<&'a Device> {
    let position = cards.iter().position(|card| is_wanted(card))?;
    Some(cards.remove(position))
}

/// Whether a configured GPU can be this card.
///
/// One that names device files is the card that has them, whatever its type. Otherwise its type
/// stands for any found type that contains it.
fn describes(configured: &Device, card: &Device) -> bool {
    if !configured.files.is_empty() {
        return configured
            .files
            .iter()
            .all(|file| card.files.contains(file));
    }
    match (&configured.kind, &card.kind) {
        (None, _) => true,
        (Some(_), None) => false,
        (Some(wanted), Some(found)) => found.contains(&wanted.to_lowercase()),
    }
}
