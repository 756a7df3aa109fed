//! Records what each reservation holds, and for whom.
//!
//! Until a reservation begins, its record is only a plan: it is changed in place, and goes if the
//! reservation does. What has been in force stays as it was, and a change begins a new record.

use std::collections::{BTreeMap, BTreeSet};

use slalom_model::accounting::{Amounts, AssociationKey, CPU, Directory};
use slalom_model::{NamedAssociation, Period, Reservation, ReservationTerms, Timestamp, hostlist};

use super::journal::{Journal, OpenRecord};
use crate::cluster::ClusterView;

/// The record of each reservation's present or next occurrence, by its name.
#[derive(Default)]
pub(super) struct ReservationRecords(BTreeMap<String, OpenRecord<ReservationTerms>>);

impl ReservationRecords {
    pub fn restore(&mut self, open: OpenRecord<ReservationTerms>) {
        self.0.insert(open.fact.name.clone(), open);
    }

    pub fn update(&mut self, cluster: &ClusterView, journal: &mut Journal) {
        let now = cluster.now;
        let mut old_records = std::mem::take(&mut self.0);
        for reservation in cluster.records.reservations() {
            // One with TIME_FLOAT never comes into force.
            if reservation.floating.is_some() {
                continue;
            }
            let old = old_records.remove(&reservation.name);
            let id = match &old {
                Some(old) => old.fact.id,
                None => journal.next_reservation_id(),
            };
            let terms = terms_of(cluster, reservation, id);
            let open = match old {
                Some(old) => follow(old, reservation.period, terms, now, journal),
                None => journal.begin(from_now_on(reservation.period, now), terms),
            };
            self.0.insert(reservation.name.clone(), open);
        }
        for removed in old_records.into_values() {
            if removed.period.start > now {
                journal.withdraw(removed);
            } else {
                journal.end(removed, now);
            }
        }
    }
}

/// A start in the past held nothing back then, and must change no report on that time.
fn from_now_on(period: Period, now: Timestamp) -> Period {
    let this_second = Timestamp::from_seconds(now.seconds());
    Period {
        start: period.start.max(this_second).min(period.end),
        end: period.end,
    }
}

/// The open record of a reservation that has this period and these terms now.
fn follow(
    mut open: OpenRecord<ReservationTerms>,
    period: Period,
    terms: ReservationTerms,
    now: Timestamp,
    journal: &mut Journal,
) -> OpenRecord<ReservationTerms> {
    let is_a_plan = open.period.start > now;
    let is_same_occurrence = period.start <= open.period.start;
    let new_period = if is_a_plan {
        from_now_on(period, now)
    } else if is_same_occurrence && open.fact == terms {
        // Its end may have moved, but not into the past.
        let end = period.end.max(now.min(open.period.end));
        Period { end, ..open.period }
    } else {
        let ended_at = journal.end(open, now);
        let start = period.start.max(ended_at).min(period.end);
        return journal.begin(Period { start, ..period }, terms);
    };
    if open.period != new_period || open.fact != terms {
        open.period = new_period;
        open.fact = terms;
        journal.save(&open);
    }
    open
}

fn terms_of(cluster: &ClusterView, reservation: &Reservation, id: u32) -> ReservationTerms {
    let mut resources = Amounts::default();
    for reserved in &reservation.nodes {
        let Some(node_id) = cluster.nodes.find(&reserved.name) else {
            continue;
        };
        let cpus = match &reserved.cpus {
            Some(cpus) => cpus.len(),
            None => cluster.nodes.get(node_id).node.spec.hardware.cpus,
        };
        resources.add(CPU, cpus.into());
        for gres in &reserved.gres {
            resources.add_gres(&gres.name, gres.kind.as_deref(), gres.count);
        }
    }
    for license in &reservation.licenses {
        let resource = format!("license/{}", license.name).to_lowercase();
        resources.add(&resource, license.count.into());
    }
    let flags = reservation.all_flags();
    ReservationTerms {
        id,
        name: reservation.name.clone(),
        nodes: hostlist::fold(reservation.nodes.iter().map(|node| &node.name)),
        resources,
        flags: flags.map(|flag| flag.name().to_owned()).collect(),
        associations: associations_of(reservation, cluster.records.directory()),
    }
}

/// Those of its users, in its accounts if it names any. Without users, those of its accounts.
fn associations_of(reservation: &Reservation, directory: &Directory) -> Vec<NamedAssociation> {
    let mut users = BTreeSet::from_iter(&reservation.group_members);
    if !reservation.users.is_denied {
        users.extend(&reservation.users.names);
    }
    let accounts = &reservation.accounts;
    let mut keys = Vec::new();
    for user in &users {
        for key in directory.associations_of_user(user) {
            let mut named = accounts.names.iter();
            let is_named = named.any(|name| name.eq_ignore_ascii_case(&key.account));
            if accounts.names.is_empty() || is_named != accounts.is_denied {
                keys.push(key.clone());
            }
        }
    }
    if users.is_empty() && !accounts.is_denied {
        for name in &accounts.names {
            keys.push(AssociationKey::of_account(&name.to_lowercase()));
        }
    }

    let mut associations = Vec::new();
    for key in keys {
        if let Some(association) = directory.association(&key) {
            let id = association.id;
            associations.push(NamedAssociation { id, key });
        }
    }
    associations.sort_by_key(|association| association.id);
    associations
}
