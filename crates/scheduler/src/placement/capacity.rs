//! Arithmetic on a node's resources, and on requests for GRES.

use slalom_model::{Capacity, GresRequest, GresShare, IndexSet, Megabytes, NodeShare};

/// Sums and differences of [`Capacity`].
pub(crate) trait Arithmetic {
    fn of_share(share: &NodeShare) -> Self;
    /// With the same kinds of GRES, but none of anything.
    fn emptied(&self) -> Self;
    fn add(&mut self, cpus: &IndexSet, memory: Megabytes, gres: &[GresShare]);
    fn subtract(&mut self, cpus: &IndexSet, memory: Megabytes, gres: &[GresShare]);
    /// How many of the requested name and type there are.
    fn count(&self, wanted: &GresRequest) -> u64;
}

impl Arithmetic for Capacity {
    fn of_share(share: &NodeShare) -> Self {
        Self {
            cpus: share.cpus.clone(),
            memory: share.memory,
            gres: share.gres.clone(),
        }
    }

    fn emptied(&self) -> Self {
        Self {
            gres: self.gres.iter().map(|gres| lowest_of(gres, 0)).collect(),
            ..Self::default()
        }
    }

    fn add(&mut self, cpus: &IndexSet, memory: Megabytes, gres: &[GresShare]) {
        self.cpus = self.cpus.union(cpus);
        self.memory.0 = self.memory.0.saturating_add(memory.0);
        for added in gres {
            if let Some(sum) = consumable_entry(&mut self.gres, added) {
                sum.count = sum.count.saturating_add(added.count);
                sum.devices = sum.devices.union(&added.devices);
            }
        }
    }

    fn subtract(&mut self, cpus: &IndexSet, memory: Megabytes, gres: &[GresShare]) {
        self.cpus = self.cpus.difference(cpus);
        self.memory.0 = self.memory.0.saturating_sub(memory.0);
        for taken in gres {
            if let Some(rest) = consumable_entry(&mut self.gres, taken) {
                rest.count = rest.count.saturating_sub(taken.count);
                rest.devices = rest.devices.difference(&taken.devices);
            }
        }
    }

    fn count(&self, wanted: &GresRequest) -> u64 {
        let matching = self.gres.iter().filter(|gres| matches(gres, wanted));
        matching.fold(0, |sum, gres| sum.saturating_add(gres.count))
    }
}

/// The entry of the same name and type. A GRES that is never used up has none, and so is neither
/// taken nor given back.
fn consumable_entry<'a>(list: &'a mut [GresShare], gres: &GresShare) -> Option<&'a mut GresShare> {
    list.iter_mut()
        .find(|entry| entry.name == gres.name && entry.kind == gres.kind && !entry.is_never_used_up)
}

/// Whether the GRES has the requested name, and the requested type if one is given.
pub(crate) fn matches(gres: &GresShare, wanted: &GresRequest) -> bool {
    if gres.name != wanted.name {
        return false;
    }
    match (&wanted.kind, &gres.kind) {
        (None, _) => true,
        (Some(wanted), Some(kind)) => kind.eq_ignore_ascii_case(wanted),
        (Some(_), None) => false,
    }
}

/// Each request taken `times` over.
pub(crate) fn scaled(requests: &[GresRequest], times: u32) -> Vec<GresRequest> {
    requests
        .iter()
        .map(|gres| GresRequest {
            count: gres.count.saturating_mul(times.into()),
            ..gres.clone()
        })
        .collect()
}

/// Merges two levels of a request, such as what a node has and what its tasks have. The wider
/// includes the narrower, rather than adding to it. `None` if the narrower does not fit in it.
pub(crate) fn including(
    mut wider: Vec<GresRequest>,
    narrower: Vec<GresRequest>,
) -> Option<Vec<GresRequest>> {
    let mut included = Vec::new();
    for mut inner in narrower {
        if wider.iter().all(|outer| outer.name != inner.name) {
            included.push(inner);
            continue;
        }
        for outer in wider.iter_mut().filter(|outer| outer.name == inner.name) {
            let types_differ =
                inner.kind.is_some() && outer.kind.is_some() && inner.kind != outer.kind;
            if types_differ {
                continue;
            }
            let count = inner.count.min(outer.count);
            inner.count -= count;
            outer.count -= count;
            included.push(GresRequest {
                name: inner.name.clone(),
                kind: inner.kind.clone().or(outer.kind.clone()),
                count,
            });
        }
        if inner.count > 0 {
            return None;
        }
    }
    wider.append(&mut included);
    wider.retain(|gres| gres.count > 0);
    Some(wider)
}

/// That many of the GRES, on its lowest-numbered devices.
pub(crate) fn lowest_of(gres: &GresShare, count: u64) -> GresShare {
    let devices = u32::try_from(count).unwrap_or(u32::MAX);
    GresShare {
        name: gres.name.clone(),
        kind: gres.kind.clone(),
        count,
        devices: gres.devices.first_n(devices),
        ..*gres
    }
}

/// The lowest-numbered devices that satisfy all the requests.
pub(crate) fn pick_lowest(offer: &[GresShare], wanted: &[GresRequest]) -> Option<Vec<GresShare>> {
    let mut taken = vec![0; offer.len()];
    // Requests for a type go first, so that one for any type cannot take what they need.
    let typed = wanted.iter().filter(|request| request.kind.is_some());
    let untyped = wanted.iter().filter(|request| request.kind.is_none());
    for request in typed.chain(untyped) {
        let mut missing = request.count;
        for (gres, taken) in offer.iter().zip(&mut taken) {
            if matches(gres, request) {
                let more = missing.min(gres.count - *taken);
                *taken += more;
                missing -= more;
            }
        }
        if missing > 0 {
            return None;
        }
    }
    let used = offer.iter().zip(taken).filter(|(_, count)| *count > 0);
    Some(used.map(|(gres, count)| lowest_of(gres, count)).collect())
}
