//! The cluster's name, nodes and reservations, for the page.

use std::collections::HashMap;

use axum::Extension;
use axum::response::Response;
use nix::unistd::getuid;
use serde_json::{Value, json};
use slalom_model::{GPU, GresShare, Node, Reservation};
use slalom_protocol::{Cluster, calls};
use slalom_render::names;
use slalom_render::node::State;
use slalom_render::time::Clock;

use super::link_secret::HasLinkSecret;
use super::respond_with;
use crate::http::{ApiError, Authenticated};

/// The furthest that the page's timeline looks ahead: a week.
const TIMELINE_SECONDS: i64 = 7 * 24 * 60 * 60;

pub async fn show(
    Authenticated(client): Authenticated,
    has_secret: Option<Extension<HasLinkSecret>>,
) -> Result<Response, ApiError> {
    respond_with(move || {
        let cluster = client.call(calls::cluster())?;
        let clock = Clock::read();
        // With any other token, this process does not know who the caller is.
        let user = has_secret.map(|_| names::user_name(getuid().as_raw()));
        let reservations: Value = cluster
            .reservations
            .iter()
            .map(|reservation| reservation_json(reservation, &clock))
            .collect();
        Ok(json!({
            "name": cluster.about.cluster_name,
            "user": user,
            "now": clock.now.seconds(),
            "nodes": nodes_json(&cluster),
            "nodes_are_private": cluster.hides_node_states,
            "reservations": reservations,
        }))
    })
    .await
}

fn nodes_json(cluster: &Cluster) -> Vec<Value> {
    if cluster.hides_node_states {
        return Vec::new();
    }
    let mut partitions_by_node = HashMap::<&str, Vec<&str>>::new();
    for partition in &cluster.partitions {
        if partition.hidden {
            continue;
        }
        for name in &partition.nodes {
            let partitions = partitions_by_node.entry(name).or_default();
            partitions.push(&partition.name);
        }
    }
    let mut nodes = Vec::new();
    for node in &cluster.nodes {
        if !node.service.future {
            let partitions = partitions_by_node.remove(node.spec.name.as_str());
            nodes.push(node_json(node, partitions.unwrap_or_default()));
        }
    }
    nodes
}

/// Each resource is a pair: the amount in use, and the total.
fn node_json(node: &Node, partitions: Vec<&str>) -> Value {
    let total = &node.spec.hardware;
    let used = &node.used;
    let gpu_kinds: Value = gpus(&total.gres)
        .filter_map(|share| share.kind.as_deref())
        .collect();
    let load = node.host.load_hundredths;
    json!({
        "name": node.spec.name,
        "state": state_word(node),
        "takes_jobs": node.takes_jobs(),
        "reason": node.service.reason.as_ref().map(|reason| &reason.text),
        "partitions": partitions,
        "features": node.spec.features,
        "cpus": [used.cpus.len(), total.cpus],
        "megabytes": [used.memory.0, total.memory.0],
        "gpus": [count_gpus(&used.gres), count_gpus(&total.gres)],
        "gpu_kinds": gpu_kinds,
        "jobs": node.jobs,
        "load": load.map(|hundredths| f64::from(hundredths) / 100.0),
    })
}

/// sinfo's word for the state, without its marks such as `*`.
fn state_word(node: &Node) -> String {
    let state = State::of(node);
    if state.silent && !node.service.down {
        return "not responding".to_owned();
    }
    let word = state.long();
    word.trim_end_matches(|mark: char| !mark.is_alphabetic())
        .to_owned()
}

fn gpus(gres: &[GresShare]) -> impl Iterator<Item = &GresShare> {
    gres.iter().filter(|share| share.name == GPU)
}

fn count_gpus(gres: &[GresShare]) -> u64 {
    gpus(gres).map(|share| share.count).sum()
}

fn reservation_json(reservation: &Reservation, clock: &Clock) -> Value {
    let horizon = clock.now.plus_seconds(TIMELINE_SECONDS);
    let periods: Value = reservation
        .periods(clock.now, clock.zone())
        .take_while(|period| period.start < horizon)
        .map(|period| json!([period.start.seconds(), period.end.seconds()]))
        .collect();
    let nodes: Value = reservation.nodes.iter().map(|node| &*node.name).collect();
    json!({"name": reservation.name, "nodes": nodes, "periods": periods})
}
