//! Past, present and planned reservations, for sacctmgr and sreport.

use slalom_client::Client;
use slalom_console::Failure;
use slalom_model::accounting::ReservationUse;
use slalom_model::{FactKind, ReservationTerms, SiteRecordQuery, Timestamp, hostlist};
use slalom_protocol::calls;

/// Visits the records that touch a span of time, in the order of their starts.
pub fn each(
    client: &Client,
    from: Timestamp,
    until: Timestamp,
    mut visit: impl FnMut(ReservationUse),
) -> Result<(), Failure> {
    let mut query = SiteRecordQuery::new(&[FactKind::Reservation], from, until);
    loop {
        let page = client.call(calls::reservation_use(query.clone()))?;
        let Some(last) = page.last() else {
            return Ok(());
        };
        query.after = Some((last.period.start, last.id));
        for record in page {
            visit(record);
        }
    }
}

/// An empty list means all.
#[derive(Default)]
pub struct ReservationFilter {
    pub names: Vec<String>,
    pub ids: Vec<u32>,
    pub nodes: Vec<String>,
}

impl ReservationFilter {
    pub fn matches(&self, terms: &ReservationTerms) -> bool {
        let has_a_node = || {
            let reserved = hostlist::expand(&terms.nodes).unwrap_or_default();
            let reserved: std::collections::HashSet<String> = reserved.into_iter().collect();
            self.nodes.iter().any(|node| reserved.contains(node))
        };
        (self.names.is_empty() || self.names.contains(&terms.name))
            && (self.ids.is_empty() || self.ids.contains(&terms.id))
            && (self.nodes.is_empty() || has_a_node())
    }
}

/// `2,7`.
pub fn association_ids(terms: &ReservationTerms) -> String {
    let associations = terms.associations.iter();
    let ids: Vec<String> = associations
        .map(|association| association.id.to_string())
        .collect();
    ids.join(",")
}
