//! Arithmetic on the GPUs and other devices that a reservation has of a node.
//!
//! Only GRES whose units are numbered can be reserved, so that it is known which of them a job has.

use slalom_model::{GPU, GPU_PARTS, GresRequest, GresShare, Hardware, IndexSet};

use crate::placement::capacity::{lowest_of, matches, pick_lowest};

fn set_devices(gres: &mut GresShare, devices: IndexSet) {
    gres.count = devices.len().into();
    gres.devices = devices;
}

fn is_same_kind(one: &GresShare, other: &GresShare) -> bool {
    one.name == other.name && one.kind == other.kind
}

/// How many of the offer's devices would meet the request.
pub(super) fn count_matching(offer: &[GresShare], wanted: &GresRequest) -> u64 {
    let matching = offer.iter().filter(|gres| matches(gres, wanted));
    matching.map(|gres| u64::from(gres.devices.len())).sum()
}

/// Takes those very devices out of the offer.
pub(super) fn withhold(offer: &mut [GresShare], taken: &[GresShare]) {
    for gres in offer.iter_mut().filter(|gres| !gres.devices.is_empty()) {
        for taken in taken {
            if taken.name == gres.name {
                set_devices(gres, gres.devices.difference(&taken.devices));
            }
        }
    }
}

/// Takes as many devices out of an offer that is known only by count, as a later one is.
pub(super) fn withhold_by_count(offer: &mut [GresShare], taken: &[GresShare]) {
    for gres in offer {
        if let Some(taken) = taken.iter().find(|taken| is_same_kind(taken, gres)) {
            *gres = lowest_of(gres, gres.count.saturating_sub(taken.count));
        }
    }
}

/// Of each GRES that was asked for, leaves in the offer only the reserved devices.
pub(super) fn confine(offer: &mut [GresShare], asked_for: &[GresRequest], reserved: &[GresShare]) {
    for gres in offer {
        let is_confined = asked_for.iter().any(|wanted| wanted.name == gres.name)
            || reserved.iter().any(|own| own.name == gres.name);
        if is_confined {
            let own = reserved.iter().find(|own| is_same_kind(own, gres));
            let left = own.map(|own| gres.devices.intersection(&own.devices));
            set_devices(gres, left.unwrap_or_default());
        }
    }
}

/// Whether a node with `total` cannot give a job `held` beside the reserved devices.
pub(super) fn are_too_few(total: &[GresShare], held: &[GresShare], reserved: &[GresShare]) -> bool {
    let count_in = |list: &[GresShare], kind: &GresShare| {
        let entry = list.iter().find(|gres| is_same_kind(gres, kind));
        entry.map_or(0, |gres| gres.count)
    };
    reserved.iter().any(|gres| {
        let wanted = count_in(held, gres);
        wanted > 0 && wanted + gres.count > count_in(total, gres)
    })
}

/// Chooses free devices for the requests. A GPU comes with its shards or units of MPS.
pub(super) fn choose(
    hardware: &Hardware,
    free: &[GresShare],
    wanted: &[GresRequest],
) -> Option<Vec<GresShare>> {
    let mut chosen = pick_lowest(free, wanted)?;
    let mut parts = IndexSet::default();
    for device in hardware.devices.iter().filter(|device| device.name == GPU) {
        if chosen.iter().any(|gres| device.is_in(gres)) {
            parts = parts.union(&device.parts);
        }
    }
    for gres in free {
        let devices = gres.devices.intersection(&parts);
        let is_asked_for = wanted.iter().any(|request| request.name == gres.name);
        if GPU_PARTS.contains(&gres.name.as_str()) && !devices.is_empty() && !is_asked_for {
            let mut gres = gres.clone();
            set_devices(&mut gres, devices);
            chosen.push(gres);
        }
    }
    Some(chosen)
}
