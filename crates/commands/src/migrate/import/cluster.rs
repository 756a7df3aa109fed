//! Reads the reservations, and the nodes that were out of service.

use slalom_console::Failure;
use slalom_model::{
    ImportedNode, IndexSet, NodeChange, NodeTransition, Owner, ReservationSetting, hostlist,
};
use slalom_protocol::calls;

use super::upload::NOT_IMPORTED;
use super::{Import, Shown, cause_of};
use crate::migrate::folder::{NODES, RESERVATIONS, Row, is_given, utc_time};
use crate::scontrol::{Assignment, reservation_changes};

/// The keys that scontrol takes just as it shows them.
#[rustfmt::skip]
const RESERVATION_KEYS: &[&str] = &[
    "PartitionName", "Features", "Licenses", "Users", "Groups", "QOS",
    "AllowedPartitions", "BurstBuffer", "MaxStartDelay",
];
/// These only say how the nodes were named.
const DERIVED_FLAGS: &[&str] = &["SPEC_NODES", "ALL_NODES"];

impl Import {
    pub(super) fn read_reservations(
        &mut self,
    ) -> Result<Vec<(String, Vec<ReservationSetting>)>, Failure> {
        let cluster = self.client.call(calls::cluster());
        let cluster = cluster.map_err(|refusal| Failure::refused(NOT_IMPORTED, &refusal))?;
        let cores_of = |names: Vec<String>| -> u32 {
            let names: std::collections::HashSet<_> = names.into_iter().collect();
            let named = cluster
                .nodes
                .iter()
                .filter(|node| names.contains(&node.spec.name));
            named.map(|node| node.spec.hardware.cores()).sum()
        };
        let mut reservations = Vec::new();
        for row in self.folder.read_all(RESERVATIONS)? {
            let text = row.text("Shown");
            let Some((name, _)) = text.split_once(" StartTime=") else {
                return Err(row.invalid_cell("Shown"));
            };
            let shown = Shown::of(&text[name.len()..]);
            let time = |key| {
                shown
                    .get(key)
                    .and_then(utc_time)
                    .ok_or_else(|| row.invalid_cell("Shown"))
            };
            // A floating one is always as far ahead as it was at the export.
            let mut delay = 0;
            if has_flag(&shown, "TIME_FLOAT") {
                delay = slalom_os::clock::now().seconds() - self.export.made_at.seconds();
            }
            let mut settings = vec![
                ReservationSetting::Start(time("StartTime")?.plus_seconds(delay)),
                ReservationSetting::End(time("EndTime")?.plus_seconds(delay)),
            ];
            let nodes = hostlist::expand(shown.get("Nodes").unwrap_or_default());
            let all_cores = cores_of(nodes.unwrap_or_default());
            match reservation_settings(&text, &shown, all_cores) {
                Ok(more) => {
                    settings.extend(more);
                    reservations.push((name.to_owned(), settings));
                }
                Err(failure) => {
                    self.left_out
                        .push(format!("reservation {name}: {}", cause_of(&failure)));
                }
            }
        }
        Ok(reservations)
    }

    pub(super) fn read_nodes(&self) -> Result<Vec<ImportedNode>, Failure> {
        let mut nodes = Vec::new();
        for row in self.folder.read_all(NODES)? {
            let state = node_state(&row);
            let change = NodeChange {
                state,
                reason: state.map(|_| row.text("Reason").into_owned()),
                comment: row.given("Comment"),
                extra: row.given("Extra"),
                ..NodeChange::default()
            };
            if change != NodeChange::default() {
                nodes.push(ImportedNode {
                    name: row.text("NodeList").into_owned(),
                    change,
                    by: user_with_id(&row.text("UserLong")),
                    at: row.time("TimeStamp")?,
                });
            }
        }
        Ok(nodes)
    }
}

/// All but the times. `all_cores` is how many its nodes have.
fn reservation_settings(
    text: &str,
    shown: &Shown,
    all_cores: u32,
) -> Result<Vec<ReservationSetting>, Failure> {
    let mut pairs: Vec<(&str, String)> = Vec::new();
    for key in RESERVATION_KEYS {
        pairs.extend(shown.get(key).map(|value| (*key, value.to_owned())));
    }
    for flag in shown.get("Flags").unwrap_or_default().split_terminator(',') {
        if !DERIVED_FLAGS.contains(&flag) {
            pairs.push(("Flags", flag.to_owned()));
        }
    }
    // An account's name may hold spaces.
    let accounts = text
        .split_once(" Accounts=")
        .and_then(|(_, rest)| rest.split_once(" Licenses="));
    if let Some((accounts, _)) = accounts.filter(|(accounts, _)| is_given(accounts)) {
        pairs.push(("Accounts", accounts.to_owned()));
    }
    // One that replaces its nodes cannot name them.
    let nodes_key = if has_flag(shown, "REPLACE") || has_flag(shown, "REPLACE_DOWN") {
        "NodeCnt"
    } else {
        "Nodes"
    };
    pairs.extend(
        shown
            .get(nodes_key)
            .map(|nodes| (nodes_key, nodes.to_owned())),
    );
    let cores = shown.get("CoreCnt").and_then(|count| count.parse().ok());
    if let Some(cores) = cores.filter(|cores| (1..all_cores).contains(cores)) {
        // Newer versions say which cores it has on each node.
        let ids = text
            .split_whitespace()
            .filter_map(|word| word.strip_prefix("CoreIDs="));
        let counts = ids.filter_map(|ids| Some(ids.parse::<IndexSet>().ok()?.len().to_string()));
        let by_node = counts.collect::<Vec<_>>().join(",");
        pairs.push((
            "CoreCnt",
            if by_node.is_empty() {
                cores.to_string()
            } else {
                by_node
            },
        ));
    }
    let resources = shown.get("TRES").unwrap_or_default().split(',');
    let devices: Vec<_> = resources.filter(|item| item.starts_with("gres/")).collect();
    if !devices.is_empty() {
        pairs.push(("TRES", devices.join(",")));
    }
    if let Some((_, comment)) = text.split_once("\n   Comment=") {
        pairs.push(("Comment", comment.trim_end().to_owned()));
    }
    let words: Vec<_> = pairs
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let assignments: Vec<_> = words.iter().map(|word| Assignment::of(word)).collect();
    reservation_changes(&assignments)
}

fn has_flag(shown: &Shown, flag: &str) -> bool {
    shown
        .get("Flags")
        .is_some_and(|flags| flags.split(',').any(|name| name == flag))
}

/// A node that is down only for want of Slurm's daemon comes back once it runs Slalom's.
fn node_state(row: &Row) -> Option<NodeTransition> {
    let states = row.text("StateComplete");
    let has = |state| states.split('+').any(|word| word == state);
    if has("drain") {
        Some(NodeTransition::Drain)
    } else if has("fail") {
        Some(NodeTransition::Fail)
    } else if has("down") && row.text("Reason") != "Not responding" {
        Some(NodeTransition::Down)
    } else {
        None
    }
}

/// From `root(0)`.
pub fn user_with_id(text: &str) -> Owner {
    let (name, id) = text.rsplit_once('(').unwrap_or((text, ""));
    Owner {
        uid: id.trim_end_matches(')').parse().unwrap_or(0),
        user: name.to_owned(),
        ..Owner::default()
    }
}
