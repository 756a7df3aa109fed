//! Nodes, reservations and fair share, as the page shows them.

use std::collections::HashMap;

use axum::Extension;
use axum::response::Response;
use nix::unistd::getuid;
use serde_json::{Value, json};
use slalom_model::accounting::{BILLING, Shareholder};
use slalom_model::{GPU, GresShare, Node, Reservation};
use slalom_protocol::calls;
use slalom_render::node::State;
use slalom_render::time::Clock;
use slalom_render::{names, tree};

use super::link_secret::ByLink;
use super::reply;
use crate::slurmrestd::{Authenticated, Problem};

/// The timeline's longest span.
const AHEAD_SECONDS: i64 = 7 * 86_400;

pub async fn overview(
    Authenticated(client): Authenticated,
    link: Option<Extension<ByLink>>,
) -> Result<Response, Problem> {
    reply(move || {
        let (cluster, clock) = (client.call(calls::cluster())?, Clock::read());
        let mut partitions = HashMap::<&str, Vec<&str>>::new();
        for partition in cluster.partitions.iter().filter(|partition| !partition.hidden) {
            partition.nodes.iter().for_each(|name| partitions.entry(name).or_default().push(&partition.name));
        }
        let nodes = cluster.nodes.iter().filter(|own| !own.service.future && !cluster.hides_node_states);
        Ok(json!({
            "name": cluster.about.cluster_name,
            "user": link.map(|_| names::user_name(getuid().as_raw())),
            "now": clock.now.seconds(),
            "nodes": nodes.map(|own| node(own, partitions.remove(&*own.spec.name).unwrap_or_default())).collect::<Value>(),
            "nodes_are_private": cluster.hides_node_states,
            "reservations": cluster.reservations.iter().map(|own| reservation(own, &clock)).collect::<Value>(),
        }))
    })
    .await
}

fn gpus(gres: &[GresShare]) -> impl Iterator<Item = &GresShare> {
    gres.iter().filter(|gres| gres.name == GPU)
}

fn node(node: &Node, partitions: Vec<&str>) -> Value {
    let (all, used, state) = (&node.spec.hardware, &node.used, State::of(node));
    let word = state.long();
    let word = word.trim_end_matches(|mark: char| !mark.is_alphabetic());
    json!({
        "name": node.spec.name,
        "state": if state.silent && !node.service.down { "not responding" } else { word },
        "takes_jobs": node.takes_jobs(),
        "reason": node.service.reason.as_ref().map(|reason| &reason.text),
        "partitions": partitions,
        "features": node.spec.features,
        "cpus": [used.cpus.len(), all.cpus],
        "megabytes": [used.memory.0, all.memory.0],
        "gpus": ([&used.gres, &all.gres].map(|gres| gpus(gres).map(|gres| gres.count).sum::<u64>())),
        "gpu_kinds": gpus(&all.gres).filter_map(|gres| gres.kind.as_deref()).collect::<Value>(),
        "jobs": node.jobs,
        "load": node.host.load_hundredths.map(|load| f64::from(load) / 100.0),
    })
}

fn reservation(reservation: &Reservation, clock: &Clock) -> Value {
    let periods = reservation.periods(clock.now, clock.zone());
    let periods = periods.take_while(|period| period.start < clock.now.plus_seconds(AHEAD_SECONDS));
    json!({
        "name": reservation.name,
        "nodes": reservation.nodes.iter().map(|node| &*node.name).collect::<Value>(),
        "periods": periods.map(|period| json!([period.start.seconds(), period.end.seconds()])).collect::<Value>(),
    })
}

pub async fn shares(Authenticated(client): Authenticated) -> Result<Response, Problem> {
    reply(move || {
        let holders = client.call(calls::shares(Vec::new(), Vec::new()))?.holders;
        Ok(holders
            .iter()
            .zip(tree::depths(
                holders.iter().map(|holder| &*holder.association),
            ))
            .map(share)
            .collect())
    })
    .await
}

fn share((holder, depth): (&Shareholder, usize)) -> Value {
    let (key, share) = (&holder.association.key, &holder.share);
    json!({
        "account": key.account, "user": key.user, "partition": key.partition, "depth": depth,
        "shares": share.shares, "usage": share.usage, "factor": share.factor,
        "billed_seconds": holder.consumption.used.get(BILLING),
    })
}
