//! Two small algorithms on counts, which the placement of jobs, steps and reservations share.

/// The largest value from `low` to `high` that fits, by bisection. `low` must fit.
pub(crate) fn largest(mut low: u64, mut high: u64, fits: impl Fn(u64) -> bool) -> u64 {
    while low < high {
        let middle = high - (high - low) / 2;
        if fits(middle) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    low
}

/// Divides `total` among nodes that can take at most `capacities`. `None` if that cannot be done.
///
/// Each node gets one. Then, with a `round`, each in turn gets that many at a time; without one,
/// the nodes are filled in order.
pub(crate) fn deal(total: u64, capacities: &[u64], round: Option<u64>) -> Option<Vec<u64>> {
    let mut counts = vec![1; capacities.len()];
    let mut left = total.checked_sub(capacities.len() as u64)?;
    // The count that every node is being raised to.
    let mut level = 0_u64;
    while left > 0 {
        let open_nodes = counts
            .iter()
            .zip(capacities)
            .filter(|(count, capacity)| count < capacity)
            .count() as u64;
        if open_nodes == 0 {
            return None;
        }
        level = match round {
            // Whole rounds are dealt together, so the cost does not grow with the total.
            Some(round) => level.saturating_add((left / open_nodes / round).max(1) * round),
            None => u64::MAX,
        };
        for (count, capacity) in counts.iter_mut().zip(capacities) {
            let more = level.min(*capacity).saturating_sub(*count).min(left);
            *count += more;
            left -= more;
        }
    }
    Some(counts)
}
