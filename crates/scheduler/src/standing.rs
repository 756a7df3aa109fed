//! Triggers and crontabs, as they go to the store and come back from it.

use slalom_model::TriggersAndCrontabs;

use crate::Scheduler;

impl Scheduler {
    pub(crate) fn restore_standing(&mut self, saved: TriggersAndCrontabs) {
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
