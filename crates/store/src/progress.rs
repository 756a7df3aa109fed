//! Tells a thread's watchdog of each statement and row, so that a long commit or load does not look
//! like a hang.

use std::cell::Cell;

thread_local! {
    static REPORT: Cell<Option<fn()>> = const { Cell::new(None) };
}

/// Has `report` called for each statement that this thread runs, and each row that it reads.
pub fn report_progress_to(report: fn()) {
    REPORT.set(Some(report));
}

pub(crate) fn report() {
    if let Some(report) = REPORT.get() {
        report();
    }
}
