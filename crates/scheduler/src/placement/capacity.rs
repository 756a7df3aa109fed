//! Arithmetic on a node's resources.

use slalom_model::{Capacity, GresRequest, GresShare, IndexSet, Megabytes, NodeShare};

pub(crate) trait Arithmetic {
    fn of_share(share: &NodeShare) -> Self;
    fn emptied(&self) -> Self;
    fn add(&mut self, cpus: &IndexSet, memory: Megabytes, gres: &[GresShare]);
    fn subtract(&mut self, cpus: &IndexSet, memory: Megabytes, gres: &[GresShare]);
    /// How many of the requested name and type there are.
    fn count(&self, wanted: &GresRequest) -> u64;
}

pub(crate) fn matches(gres: &GresShare, wanted: &GresRequest) -> bool {
    let same_kind = |kind: &String| {
        gres.kind
            .as_ref()
            .is_some_and(|own| own.eq_ignore_ascii_case(kind))
    };
    gres.name == wanted.name && wanted.kind.as_ref().is_none_or(same_kind)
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

/// What a node has includes what its tasks have, rather than adding to it. `None` if `narrower` does not fit in `wider`.
pub(crate) fn including(
    mut wider: Vec<GresRequest>,
    narrower: Vec<GresRequest>,
) -> Option<Vec<GresRequest>> {
    let mut inner = Vec::new();
    for mut own in narrower {
        if wider.iter().all(|outer| outer.name != own.name) {
            inner.push(own);
            continue;
        }
        for outer in wider.iter_mut().filter(|outer| outer.name == own.name) {
            let is_alike = own.kind.is_none() || outer.kind.is_none() || own.kind == outer.kind;
            let count = if is_alike {
                own.count.min(outer.count)
            } else {
                0
            };
            (own.count, outer.count) = (own.count - count, outer.count - count);
            inner.push(GresRequest {
                name: own.name.clone(),
                kind: own.kind.clone().or(outer.kind.clone()),
                count,
            });
        }
        if own.count > 0 {
            return None;
        }
    }
    wider.append(&mut inner);
    wider.retain(|gres| gres.count > 0);
    Some(wider)
}

/// What is never used up has none, and so is neither taken nor given back.
fn counterpart<'a>(list: &'a mut [GresShare], gres: &GresShare) -> Option<&'a mut GresShare> {
    list.iter_mut()
        .find(|own| own.name == gres.name && own.kind == gres.kind && !own.is_never_used_up)
}

pub(crate) fn first(gres: &GresShare, count: u64) -> GresShare {
    let devices = gres
        .devices
        .first_n(u32::try_from(count).unwrap_or(u32::MAX));
    GresShare {
        name: gres.name.clone(),
        kind: gres.kind.clone(),
        count,
        devices,
        ..*gres
    }
}

/// The lowest-numbered devices that satisfy all the requests.
pub(crate) fn pick_lowest(offer: &[GresShare], wanted: &[GresRequest]) -> Option<Vec<GresShare>> {
    let mut needs = vec![0; offer.len()];
    // Requests for a type go first, so that one for any type cannot take what they need.
    let (typed, untyped): (Vec<_>, Vec<_>) =
        wanted.iter().partition(|request| request.kind.is_some());
    for request in typed.into_iter().chain(untyped) {
        let mut left = request.count;
        for (gres, need) in offer
            .iter()
            .zip(&mut needs)
            .filter(|(gres, _)| matches(gres, request))
        {
            let taken = left.min(gres.count - *need);
            (*need, left) = (*need + taken, left - taken);
        }
        if left > 0 {
            return None;
        }
    }
    Some(
        offer
            .iter()
            .zip(needs)
            .filter(|(_, need)| *need > 0)
            .map(|(gres, need)| first(gres, need))
            .collect(),
    )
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
            gres: self.gres.iter().map(|gres| first(gres, 0)).collect(),
            ..Self::default()
        }
    }

    fn add(&mut self, cpus: &IndexSet, memory: Megabytes, gres: &[GresShare]) {
        self.cpus = self.cpus.union(cpus);
        self.memory.0 = self.memory.0.saturating_add(memory.0);
        for gres in gres {
            if let Some(own) = counterpart(&mut self.gres, gres) {
                own.count = own.count.saturating_add(gres.count);
                own.devices = own.devices.union(&gres.devices);
            }
        }
    }

    fn subtract(&mut self, cpus: &IndexSet, memory: Megabytes, gres: &[GresShare]) {
        self.cpus = self.cpus.difference(cpus);
        self.memory.0 = self.memory.0.saturating_sub(memory.0);
        for gres in gres {
            if let Some(own) = counterpart(&mut self.gres, gres) {
                own.count = own.count.saturating_sub(gres.count);
                own.devices = own.devices.difference(&gres.devices);
            }
        }
    }

    fn count(&self, wanted: &GresRequest) -> u64 {
        self.gres
            .iter()
            .filter(|gres| matches(gres, wanted))
            .fold(0, |sum, gres| sum.saturating_add(gres.count))
    }
}
