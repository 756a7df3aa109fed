//! Which cards a personal cluster may hand out, given its [`VisibleGpus`].

use std::collections::BTreeMap;

use slalom_model::IndexSet;
use slalom_os::visible_gpus::{HIP_VARIABLES, VisibleGpus};

use super::{Card, amd, nvidia};

/// The indexes of the cards that are shown, and the settings that decided it, as `NAME=VALUE`.
pub(super) fn select(visible: &VisibleGpus, cards: &[Card]) -> (IndexSet, Vec<String>) {
    let is_amd = cards
        .iter()
        .flat_map(|card| card.device.variables.iter().flatten())
        .any(|name| name == amd::VARIABLE);
    let names = if is_amd {
        let hip_variable = HIP_VARIABLES
            .into_iter()
            .find(|name| visible.get(name).is_some());
        [Some(amd::VARIABLE), hip_variable]
    } else {
        [Some(nvidia::VARIABLE), None]
    };
    let mut shown = by_number(cards);
    let mut settings = Vec::new();
    for name in names.into_iter().flatten() {
        if let Some(list) = visible.get(name) {
            shown = pick(&shown, list);
            settings.push(format!("{name}={list}"));
        }
    }
    let indexes = shown.into_iter().flatten().map(|card| card.device.index);
    (indexes.collect(), settings)
}

/// What each number stands for: a GPU, all the MIG instances of a card, or nothing for a card that
/// cannot be read.
///
/// It goes by index, and not by the driver's present numbers, so that a lost card does not bring in
/// somebody else's.
fn by_number(cards: &[Card]) -> Vec<Vec<&Card>> {
    if cards.iter().any(|card| card.parent_uuid.is_some()) {
        let mut ordered: Vec<&Card> = cards.iter().collect();
        ordered.sort_by_key(|card| &card.address);
        return ordered
            .chunk_by(|left, right| left.address == right.address)
            .map(<[_]>::to_vec)
            .collect();
    }
    let count = cards
        .iter()
        .map(|card| card.device.index + 1)
        .max()
        .unwrap_or(0);
    (0..count)
        .map(|index| {
            cards
                .iter()
                .filter(|card| card.device.index == index)
                .collect()
        })
        .collect()
}

/// Picks the entries that `list` names. As in the vendors' runtimes, it ends at the first item that
/// names nothing, such as `-1`.
fn pick<'a>(numbered: &[Vec<&'a Card>], list: &str) -> Vec<Vec<&'a Card>> {
    let named = |item: &str| match item.parse::<usize>() {
        Ok(number) => numbered.get(number).cloned(),
        Err(_) => by_uuid(numbered, item),
    };
    list.split(',').map(str::trim).map_while(named).collect()
}

/// The GPUs that a UUID names. Its start is enough, if no other starts so.
fn by_uuid<'a>(numbered: &[Vec<&'a Card>], start: &str) -> Option<Vec<&'a Card>> {
    let start = start.to_lowercase();
    if !start.starts_with("gpu-") && !start.starts_with("mig-") {
        return None;
    }
    let mut by_match = BTreeMap::<&String, Vec<&Card>>::new();
    for card in numbered.iter().flatten() {
        for uuid in [&card.device.uuid, &card.parent_uuid].into_iter().flatten() {
            if uuid.to_lowercase().starts_with(&start) {
                by_match.entry(uuid).or_default().push(card);
            }
        }
    }
    if by_match.len() == 1 {
        by_match.into_values().next()
    } else {
        None
    }
}
