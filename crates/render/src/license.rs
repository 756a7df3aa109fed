//! What scontrol and slurmrestd show of a license.

use serde_json::{Value, json};
use slalom_model::License;
use slalom_os::clock;
use slalom_protocol::Cluster;

pub fn json(license: &License, cluster: &Cluster) -> Value {
    json!({
        "LicenseName": license.name,
        "Total": license.total,
        "Used": license.used,
        "Free": license.free(),
        "Remote": license.remote.is_some(),
        "Reserved": reserved_count(license, cluster),
        "LastConsumed": license.remote.map_or(0, |remote| remote.last_consumed),
        "LastDeficit": license.remote.map_or(0, |remote| remote.deficit),
        "LastUpdate": license.remote.map_or(0, |remote| remote.updated_at.seconds()),
        "Nodes": "",
    })
}

/// How many the reservations that are active now hold.
pub fn reserved_count(license: &License, cluster: &Cluster) -> u32 {
    let now = clock::now();
    cluster
        .reservations
        .iter()
        .filter(|reservation| reservation.period.contains(now))
        .flat_map(|reservation| &reservation.licenses)
        .filter(|reserved| reserved.name == license.name)
        .fold(0, |sum, reserved| sum.saturating_add(reserved.count))
}
