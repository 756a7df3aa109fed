//! `sacctmgr show reservation`: past, present and planned reservations.

use slalom_console::Failure;
use slalom_model::Timestamp;
use slalom_model::accounting::{CPU, ReservationUse};
use slalom_options::words::{Word, items};
use slalom_protocol::About;
use slalom_render::time::Clock;
use slalom_render::tres::every_resource;

use super::{Common, Listing, NamedField, field, host_list, number, show_resources};
use crate::reservation_history::{self, ReservationFilter, association_ids};
use crate::sacctmgr::session::Session;

const DEFAULT_FORMAT: &str = "Cluster,Name%15,TRES%30,Start,End,UnusedWall";

/// Gives whether it knows the word.
fn read_condition(filter: &mut ReservationFilter, word: &Word) -> Result<bool, Failure> {
    if let Some(text) = word.of_key("IDs", 1) {
        for id in items(text) {
            filter.ids.push(number(id, "ID")?);
        }
    } else if let Some(text) = word.of_key("Names", 1) {
        filter.names.extend(items(text).map(str::to_owned));
    } else if let Some(text) = word.of_key("Nodes", 2) {
        filter.nodes.extend(host_list(text)?);
    } else {
        return Ok(false);
    }
    Ok(true)
}

struct Row<'a> {
    about: &'a About,
    clock: &'a Clock,
    record: &'a ReservationUse,
}

impl Row<'_> {
    /// Its seconds so far, less those that its jobs would have taken had they used all its CPUs.
    fn unused_seconds(&self) -> f64 {
        let ReservationUse {
            period,
            terms,
            used,
            ..
        } = self.record;
        let elapsed = period.end.min(self.clock.now).seconds() - period.start.seconds();
        let cpus = terms.resources.get(CPU).max(1);
        (elapsed as f64 - used.get(CPU) as f64 / cpus as f64).max(0.0)
    }

    fn resources(&self) -> String {
        let resources = &self.record.terms.resources;
        let tracked = every_resource(self.about).filter(|name| resources.0.contains_key(*name));
        show_resources(tracked, resources)
    }
}

type Value = fn(&Row) -> String;

#[rustfmt::skip]
const FIELDS: &[NamedField<Value>] = &[
    field("Associations", "Assocs", 10, |row| association_ids(&row.record.terms)),
    field("Clusters", "Cluster", 10, |row| row.about.cluster_name.clone()),
    field("End TimeEnd", "TimeEnd", 19, |row| row.clock.show(row.record.period.end)),
    field("Flags", "Flags", 20, |row| row.record.terms.flags.join(",")),
    field("ID", "ID", 6, |row| row.record.terms.id.to_string()),
    field("Name", "Name", 10, |row| row.record.terms.name.clone()),
    field("NodeNames", "NodeName", -15, |row| row.record.terms.nodes.clone()),
    field("Start TimeStart", "TimeStart", 19, |row| row.clock.show(row.record.period.start)),
    field("TRES", "TRES", 20, |row| row.resources()),
    field("UnusedWall", "UnusedWall", 10, |row| show_seconds(row.unused_seconds())),
];

/// With as many of its six decimals as fit into ten characters, so that it is never cut short.
fn show_seconds(seconds: f64) -> String {
    let whole_digits = format!("{seconds:.0}").len();
    let decimals = 9_usize.saturating_sub(whole_digits).min(6);
    format!("{seconds:.decimals$}")
}

pub(super) fn show(session: &Session, words: &[Word]) -> Result<u8, Failure> {
    let mut filter = ReservationFilter::default();
    let common = Common::read(session, words, |word| read_condition(&mut filter, word))?;
    let mut listing = Listing::new(session, FIELDS, &common.format, DEFAULT_FORMAT)?;
    if common.is_for_other_clusters {
        return Ok(listing.finish());
    }
    let from = common.start_or_yesterday();
    let until = common.end.unwrap_or(Timestamp::NEVER);
    reservation_history::each(&session.client, from, until, |record| {
        let row = Row {
            about: &session.about,
            clock: &common.clock,
            record: &record,
        };
        if filter.matches(&record.terms) {
            listing.print_row(|value| value(&row));
        }
    })?;
    Ok(listing.finish())
}
