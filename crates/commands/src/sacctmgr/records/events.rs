//! `sacctmgr show event`: the cluster's size over time, and its nodes' time out of service.

use std::collections::HashSet;

use slalom_console::Failure;
use slalom_model::accounting::{Amounts, CPU};
use slalom_model::{Fact, FactKind, Outage, Period, Timestamp, duration};
use slalom_options::words::{Word, items, shortens};
use slalom_protocol::About;
use slalom_render::names;
use slalom_render::time::Clock;
use slalom_render::tres::every_resource;

use super::{
    Common, Listing, NamedField, field, host_list, is_empty_or_any, number, show_resources,
};
use crate::sacctmgr::session::Session;

const DEFAULT_FORMAT: &str = "Cluster,NodeName,TimeStart,TimeEnd,State,Reason,User";

/// A word of `States=`: which bits of an outage's state it is about, and what they must be.
const STATES: [(&str, u32, u32); 8] = [
    ("DRAIN", Outage::DRAIN_FLAG, Outage::DRAIN_FLAG),
    ("FAIL", Outage::FAIL_FLAG, Outage::FAIL_FLAG),
    ("UNKNOWN", Outage::BASE_BITS, Outage::UNKNOWN),
    ("DOWN", Outage::BASE_BITS, Outage::DOWN),
    ("IDLE", Outage::BASE_BITS, Outage::IDLE),
    ("ALLOCATED", Outage::BASE_BITS, Outage::ALLOCATED),
    ("MIXED", Outage::BASE_BITS, Outage::MIXED),
    ("FUTURE", Outage::BASE_BITS, Outage::FUTURE),
];

#[derive(Default)]
struct Conditions {
    kinds: Vec<FactKind>,
    is_for_all_time: bool,
    only_open: bool,
    /// `None` means all, while an empty `Nodes=` means none.
    nodes: Option<HashSet<String>>,
    /// In lower case.
    reasons: Vec<String>,
    states: Vec<(u32, u32)>,
    uids: Vec<u32>,
    fewest_cpus: u64,
    most_cpus: Option<u64>,
}

impl Conditions {
    /// Gives whether it knows the word.
    fn read(&mut self, word: &Word) -> Result<bool, Failure> {
        if word.is("All_Time", 5) {
            self.is_for_all_time = true;
        } else if word.value.is_none() {
            self.read_kinds(word.text)?;
        } else if let Some(text) = word.of_key("Events", 2) {
            self.read_kinds(text)?;
        } else if let Some(text) = word.of_key("CondFlags", 2) {
            if let Some(flag) = items(text).find(|flag| !shortens(flag, "Open", 1)) {
                return Err(Failure::error(format_args!(
                    "Unknown condition flag {flag}"
                )));
            }
            self.only_open = !text.is_empty();
        } else if let Some(text) = word.of_key("MaxCPUs", 2) {
            self.most_cpus = Some(number(text, "MaxCpus")?);
        } else if let Some(text) = word.of_key("MinCPUs", 2) {
            self.fewest_cpus = number(text, "MinCpus")?;
        } else if let Some(text) = word.of_key("Nodes", 1) {
            self.nodes.get_or_insert_default().extend(host_list(text)?);
        } else if let Some(text) = word.of_key("Reasons", 1) {
            self.reasons.extend(items(text).map(str::to_lowercase));
        } else if let Some(text) = word.of_key("States", 4) {
            for name in items(text) {
                self.states.push(state_named(name)?);
            }
        } else if let Some(text) = word.of_key("Users", 1) {
            for name in items(text) {
                let invalid = || Failure::error(format_args!("Invalid user id: {name}"));
                self.uids.push(names::user_id(name).ok_or_else(invalid)?);
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn read_kinds(&mut self, text: &str) -> Result<(), Failure> {
        for name in items(text) {
            if shortens(name, "Cluster", 1) {
                self.kinds.push(FactKind::ClusterSize);
            } else if shortens(name, "Node", 1) {
                self.kinds.push(FactKind::Outage);
            } else {
                return Err(Failure::bare(format_args!(
                    " Unknown event type: '{name}'  Valid events are Cluster and Node."
                )));
            }
        }
        Ok(())
    }

    fn matches(&self, row: &Row) -> bool {
        let cpus = row.resources.get(CPU);
        let reason = row.reason().to_lowercase();
        (!self.only_open || row.period.end == Timestamp::NEVER)
            && cpus >= self.fewest_cpus
            && self.most_cpus.is_none_or(|most| cpus <= most)
            && is_empty_or_any(&self.reasons, |part| reason.contains(part))
            && match row.outage {
                Some(outage) => self.matches_outage(outage),
                None => self.nodes.is_none() && self.states.is_empty() && self.uids.is_empty(),
            }
    }

    fn matches_outage(&self, outage: &Outage) -> bool {
        let has_state = |(bits, value): &(u32, u32)| outage.state_number & bits == *value;
        let nodes = self.nodes.as_ref();
        nodes.is_none_or(|nodes| nodes.contains(&outage.node))
            && is_empty_or_any(&self.states, has_state)
            && is_empty_or_any(&self.uids, |uid| outage.uid == Some(*uid))
    }
}

fn state_named(typed: &str) -> Result<(u32, u32), Failure> {
    match STATES.iter().find(|(name, ..)| shortens(typed, name, 2)) {
        Some((_, bits, value)) => Ok((*bits, *value)),
        None => {
            let names = STATES.map(|(name, ..)| name).join(" ");
            Err(Failure::bare(format_args!("Invalid state: {typed}"))
                .then(format_args!("Valid node states are: {names}")))
        }
    }
}

struct Row<'a> {
    about: &'a About,
    clock: &'a Clock,
    period: Period,
    resources: &'a Amounts,
    /// Empty for a node's event.
    cluster_nodes: &'a str,
    /// `None` for an event of the whole cluster.
    outage: Option<&'a Outage>,
}

impl Row<'_> {
    fn of_outage(&self, value: impl Fn(&Outage) -> String) -> String {
        self.outage.map(value).unwrap_or_default()
    }

    fn reason(&self) -> &str {
        match self.outage {
            Some(outage) => &outage.reason,
            None => "Cluster Registered TRES",
        }
    }

    fn duration(&self) -> String {
        let end = self.period.end.min(self.clock.now);
        duration::long((end.seconds() - self.period.start.seconds()).max(0))
    }

    /// The cluster's event lists every tracked resource, and a node's those that it has.
    fn resources(&self) -> String {
        let is_listed = |name: &&str| self.outage.is_none() || self.resources.get(name) > 0;
        show_resources(every_resource(self.about).filter(is_listed), self.resources)
    }
}

type Value = fn(&Row) -> String;

#[rustfmt::skip]
const FIELDS: &[NamedField<Value>] = &[
    field("Clusters", "Cluster", 10, |row| row.about.cluster_name.clone()),
    field("ClusterNodes", "Cluster Nodes", 20, |row| row.cluster_nodes.to_owned()),
    field("CPUCount", "CPU Cnt", 7, |row| row.resources.get(CPU).to_string()),
    field("Duration", "Duration", 13, |row| row.duration()),
    field("End TimeEnd", "TimeEnd", 19, |row| row.clock.show(row.period.end)),
    field("Event", "Event", 7, |row| if row.outage.is_some() { "Node" } else { "Cluster" }.to_owned()),
    field("EventRaw", "EventRaw", 8, |row| if row.outage.is_some() { "2" } else { "1" }.to_owned()),
    field("NodeName", "NodeName", -15, |row| row.of_outage(|outage| outage.node.clone())),
    field("Reason", "Reason", 30, |row| row.reason().to_owned()),
    field("State", "State", 6, |row| row.of_outage(|outage| outage.state.clone())),
    field("StateRaw", "StateRaw", 8, |row| row.outage.map_or(0, |outage| outage.state_number).to_string()),
    field("Start TimeStart", "TimeStart", 19, |row| row.clock.show(row.period.start)),
    field("TRES", "TRES", 20, |row| row.resources()),
    field("User", "User", 10, |row| row.of_outage(|outage| match outage.uid {
        Some(uid) => format!("{}({uid})", outage.user),
        None => outage.user.clone(),
    })),
];

pub(super) fn show(session: &Session, words: &[Word]) -> Result<u8, Failure> {
    let mut conditions = Conditions::default();
    let common = Common::read(session, words, |word| conditions.read(word))?;
    let mut listing = Listing::new(session, FIELDS, &common.format, DEFAULT_FORMAT)?;
    if conditions.kinds.is_empty() {
        conditions.kinds = vec![FactKind::ClusterSize, FactKind::Outage];
    }
    let mut from = common.start_or_yesterday();
    if conditions.is_for_all_time {
        from = Timestamp::default();
    } else if common.start.is_none() && !conditions.states.is_empty() {
        // The nodes that are in those states now.
        conditions.only_open = true;
    }
    common.each_record(session, &conditions.kinds, from, |_, record| {
        let (resources, cluster_nodes, outage) = match &record.fact {
            Fact::ClusterSize(size) => (&size.resources, size.nodes.as_str(), None),
            Fact::Outage(outage) => (&outage.resources, "", Some(outage)),
            Fact::Reservation(_) | Fact::Transaction(_) => return,
        };
        let row = Row {
            about: &session.about,
            clock: &common.clock,
            period: record.period,
            resources,
            cluster_nodes,
            outage,
        };
        if conditions.matches(&row) {
            listing.print_row(|value| value(&row));
        }
    })?;
    Ok(listing.finish())
}
