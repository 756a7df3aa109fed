//! Triggers and crontabs, as they go to the store and come back from it.

use std::collections::BTreeMap;

use slalom_model::{Crontab, Shared, Trigger};

use crate::Scheduler;

/// `None` is one that has gone.
#[derive(Clone, Debug, Default)]
pub struct StandingOrders {
    pub triggers: BTreeMap<u32, Option<Shared<Trigger>>>,
    /// By uid.
    pub crontabs: BTreeMap<u32, Option<Shared<Crontab>>>,
    pub last_trigger_id: Option<u32>,
}

impl StandingOrders {
    pub fn is_empty(&self) -> bool {
        self.triggers.is_empty() && self.crontabs.is_empty()
    }
}

impl Scheduler {
    pub(crate) fn restore_standing(&mut self, saved: StandingOrders) {
        self.view.crontabs.extend(
            saved
                .crontabs
                .into_iter()
                .filter_map(|(uid, table)| Some((uid, table?))),
        );
        self.restore_triggers(
            saved.triggers.into_values().flatten(),
            saved.last_trigger_id.unwrap_or(0),
        );
    }
}
