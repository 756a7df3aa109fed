//! `sreport reservation Utilization`: how much of each reservation its jobs used.
//!
//! A reservation that touches the period is reported whole.

use slalom_console::Failure;
use slalom_model::accounting::ReservationUse;
use slalom_model::duration;

use super::query::Query;
use super::sheet::{Sheet, figures, text};
use crate::reservation_history::{self, association_ids};

pub fn utilization(query: &Query) -> Result<Sheet, Failure> {
    let mut records = Vec::new();
    let last_second = query.until.plus_seconds(-1);
    reservation_history::each(query.client, query.from, last_second, |record| {
        if query.reservations.matches(&record.terms) && record.period.end > query.from {
            records.push(record);
        }
    })?;
    records.sort_by_cached_key(|record| (record.period.start.seconds(), record.terms.name.clone()));

    let mut rows = Vec::new();
    for record in &records {
        for (resource, _) in record.terms.resources.iter() {
            if !query.is_by_resource() || query.resources.iter().any(|name| name == resource) {
                rows.push(row(query, record, resource));
            }
        }
    }
    let unit = query.options.unit;
    let width = if unit.has_both() { 29 } else { 20 };
    let columns = vec![
        text("Clusters", "Cluster", 9),
        text("Name", "Name", 9),
        text("Start", "Start", 19),
        text("End", "End", 19),
        text("TresName", "TRES Name", 14),
        figures("Allocated", "Allocated", width),
        figures("Idle", "Idle", width),
        text("Associations", "Associations", 15).shown_if(false),
        text("Flags", "Flags", 20).shown_if(false),
        text("Nodes", "Nodes", 15).shown_if(false),
        figures("ReservationId", "Id", 8).shown_if(false),
        figures("TotalTime", "TotalTime", 9).shown_if(false),
        figures("TresCount", "TRES count", 10).shown_if(false),
        figures("TresTime", "TRES Time", 9).shown_if(false),
    ];
    Ok(Sheet {
        title: "Reservation Utilization".to_owned(),
        states_length: false,
        units: format!("Usage reported in {}", unit.describe("TRES ")),
        columns,
        rows,
    })
}

fn row(query: &Query, record: &ReservationUse, resource: &str) -> Vec<String> {
    let terms = &record.terms;
    let count = terms.resources.get(resource);
    let seconds = record.period.seconds().max(0);
    let total = count.saturating_mul(seconds.unsigned_abs());
    let used = record.used.get(resource);
    let unit = query.options.unit;
    vec![
        query.cluster.to_owned(),
        terms.name.clone(),
        query.clock.show(record.period.start),
        query.clock.show(record.period.end),
        resource.to_owned(),
        unit.show(used, total),
        unit.show(total.saturating_sub(used), total),
        association_ids(terms),
        terms.flags.join(","),
        terms.nodes.clone(),
        terms.id.to_string(),
        duration::long(seconds),
        count.to_string(),
        duration::long(total.try_into().unwrap_or(i64::MAX)),
    ]
}
