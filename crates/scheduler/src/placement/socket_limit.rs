//! A partition's `MaxCPUsPerSocket`.

use std::borrow::Cow;

use slalom_model::{Capacity, IndexSet, Partition};

use crate::nodes::NodeState;

/// The offer with only as many CPUs of each socket as the partition's jobs may still take there.
pub(super) fn within_socket_limit<'a>(
    partition: &Partition,
    node: &NodeState,
    offer: &'a Capacity,
) -> Cow<'a, Capacity> {
    let Some(most) = partition.max_cpus_per_socket else {
        return Cow::Borrowed(offer);
    };
    // The offer may count on some of the partition's jobs having ended.
    let still_held = match node.cpus_by_partition.get(&partition.name) {
        Some(held) => held.difference(&offer.cpus),
        None => IndexSet::default(),
    };
    let hardware = &node.node.spec.hardware;
    let mut cpus = IndexSet::default();
    for socket in 0..hardware.sockets.max(1) {
        let of_socket: IndexSet = hardware.socket_cpus(socket).collect();
        let left = most.saturating_sub(still_held.intersection(&of_socket).len());
        cpus = cpus.union(&offer.cpus.intersection(&of_socket).first_n(left));
    }
    Cow::Owned(Capacity {
        cpus,
        ..offer.clone()
    })
}
