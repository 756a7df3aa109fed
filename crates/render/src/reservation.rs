//! A reservation in Slurm's words: the parts of its record, its line in `sinfo -T`, and its JSON.

use std::collections::HashMap;

use serde_json::{Value, json};
use slalom_console::{Failure, output};
use slalom_model::{
    Hardware, IndexSet, Reservation, ReservationFlag, ReservedNode, Timestamp, duration, hostlist,
};
use slalom_protocol::Cluster;

use super::cell::{NULL, joined};
use super::json::{self, Notation, moment, optional, text};
use super::time::Clock;

pub struct ReservationView<'a> {
    pub reservation: &'a Reservation,
    /// Its nodes that still exist.
    nodes: Vec<(&'a ReservedNode, &'a Hardware)>,
    tracked_resources: &'a [String],
}

pub fn all(cluster: &Cluster) -> Vec<ReservationView<'_>> {
    let hardware: HashMap<_, _> = cluster
        .nodes
        .iter()
        .map(|node| (&node.spec.name, &node.spec.hardware))
        .collect();
    let mut views = Vec::new();
    for reservation in &cluster.reservations {
        let nodes = reservation
            .nodes
            .iter()
            .filter_map(|node| Some((node, *hardware.get(&node.name)?)))
            .collect();
        views.push(ReservationView {
            reservation,
            nodes,
            tracked_resources: &cluster.about.tracked_resources,
        });
    }
    views
}

fn reserved_cpus(node: &ReservedNode, hardware: &Hardware) -> u32 {
    node.cpus.as_ref().map_or(hardware.cpus, IndexSet::len)
}

impl ReservationView<'_> {
    pub fn node_list(&self) -> Option<String> {
        (!self.nodes.is_empty())
            .then(|| hostlist::fold(self.nodes.iter().map(|(node, _)| &node.name)))
    }

    pub fn node_count(&self) -> u32 {
        self.nodes.len() as u32
    }

    pub fn core_count(&self) -> u32 {
        self.nodes
            .iter()
            .map(|(node, hardware)| reserved_cpus(node, hardware) / hardware.cpus_per_core())
            .sum()
    }

    /// The cores' numbers, for each node that it has only part of.
    pub fn cores(&self) -> impl Iterator<Item = (&str, IndexSet)> {
        self.nodes.iter().filter_map(|(node, hardware)| {
            let cpus = node.cpus.as_ref()?.iter();
            let cores = cpus.map(|cpu| cpu / hardware.cpus_per_core());
            Some((node.name.as_str(), cores.collect()))
        })
    }

    pub fn tres(&self) -> Option<String> {
        let count: u32 = self
            .nodes
            .iter()
            .map(|(node, hardware)| reserved_cpus(node, hardware))
            .sum();
        let mut items = Vec::from_iter((count > 0).then(|| format!("cpu={count}")));
        let reservation = self.reservation;
        let times = if reservation.gres_is_per_node {
            self.node_count()
        } else {
            1
        };
        for gres in &reservation.gres {
            let kind = gres.kind.as_ref().map(|kind| format!(":{kind}"));
            let count = gres.count.saturating_mul(times.into());
            items.push(format!(
                "gres/{}{}={count}",
                gres.name,
                kind.unwrap_or_default()
            ));
        }
        for license in &reservation.licenses {
            let resource = format!("license/{}", license.name);
            if self
                .tracked_resources
                .iter()
                .any(|name| name.eq_ignore_ascii_case(&resource))
            {
                items.push(format!("{resource}={}", license.count));
            }
        }
        joined(items)
    }

    /// Each with its count, even if that is one.
    pub fn licenses(&self) -> Option<String> {
        let licenses = self.reservation.licenses.iter();
        joined(licenses.map(|license| format!("{}:{}", license.name, license.count)))
    }

    pub fn flags(&self) -> String {
        let flags: Vec<ReservationFlag> = self.reservation.all_flags().collect();
        let mut names: Vec<String> = flags.iter().map(|flag| flag.name().to_owned()).collect();
        if let Some(seconds) = self.reservation.purge_seconds {
            let position = flags.partition_point(|flag| *flag < ReservationFlag::NoHoldAfter);
            names.insert(
                position,
                format!("PURGE_COMP={}", duration::long(seconds.into())),
            );
        }
        names.join(",")
    }

    pub fn state(&self, now: Timestamp) -> &'static str {
        if self.reservation.period_at(now).contains(now) {
            "ACTIVE"
        } else {
            "INACTIVE"
        }
    }

    pub fn json(&self) -> Value {
        let reservation = self.reservation;
        let flags = reservation
            .all_flags()
            .map(|flag| flag.name().trim_end_matches("_END"));
        let period = reservation.period_at(slalom_os::clock::now());
        let cores = self
            .cores()
            .map(|(node, cores)| json!({"node": node, "core": cores.to_string()}));
        json!({
            "accounts": text(joined(reservation.accounts.signed())),
            "burst_buffer": "",
            "core_count": self.core_count(),
            "core_specializations": cores.collect::<Value>(),
            "end_time": moment(Some(period.end)),
            "features": text(reservation.features.as_ref()),
            "flags": flags.chain(reservation.purge_seconds.map(|_| "PURGE_COMP")).collect::<Value>(),
            "groups": reservation.groups.join(","),
            "licenses": text(self.licenses()),
            "max_start_delay": reservation.max_start_delay_seconds.unwrap_or(0),
            "name": reservation.name,
            "node_count": self.node_count(),
            "node_list": text(self.node_list()),
            "partition": text(reservation.partition.as_ref()),
            "purge_completed": {"time": optional(reservation.purge_seconds)},
            "start_time": moment(Some(period.start)),
            "tres": text(self.tres()),
            "users": text(joined(reservation.users.signed())),
        })
    }
}

pub fn print_json(
    notation: Notation,
    cluster: &Cluster,
    views: &[ReservationView],
    now: Timestamp,
) -> Result<(), Failure> {
    let times = [("last_update", moment(Some(now)))];
    json::print(
        notation,
        &cluster.about.cluster_name,
        "reservations",
        views,
        ReservationView::json,
        &times,
    )
}

/// `sinfo -T`.
pub fn print_table(views: &[ReservationView], has_header: bool, clock: &Clock) {
    if views.is_empty() {
        return output::line("No reservations in the system");
    }
    let width = views
        .iter()
        .map(|view| view.reservation.name.chars().count())
        .fold("RESV_NAME".len(), usize::max);
    let line = |[name, state, start, end, length, nodes]: [&str; 6]| {
        output::line(format_args!(
            "{name:width$}  {state:>8}  {start:>19}  {end:>19}  {length:>11}  {nodes}"
        ));
    };
    if has_header {
        line([
            "RESV_NAME",
            "STATE",
            "START_TIME",
            "END_TIME",
            "DURATION",
            "NODELIST",
        ]);
    }
    for view in views {
        let reservation = view.reservation;
        let nodes = view.node_list().unwrap_or_else(|| NULL.to_owned());
        let period = reservation.period_at(clock.now);
        let [start, end] = [period.start, period.end].map(|at| clock.show(at));
        line([
            &reservation.name,
            view.state(clock.now),
            &start,
            &end,
            &duration::long(period.seconds()),
            &nodes,
        ]);
    }
}
