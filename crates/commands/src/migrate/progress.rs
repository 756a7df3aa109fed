//! Shows on standard error how far an export or an import has got.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

/// How often the count is shown: in place on a terminal, and as a new line in a log.
const TERMINAL_INTERVAL: Duration = Duration::from_millis(200);
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// One stage's count. The last is shown when it is dropped.
pub struct Progress {
    stage: &'static str,
    count: u64,
    is_terminal: bool,
    shown_at: Instant,
}

impl Progress {
    pub fn begin(stage: &'static str) -> Self {
        Self {
            stage,
            count: 0,
            is_terminal: std::io::stderr().is_terminal(),
            shown_at: Instant::now(),
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn add_one(&mut self) {
        self.set(self.count + 1);
    }

    pub fn set(&mut self, count: u64) {
        self.count = count;
        let (interval, line_end) = if self.is_terminal {
            (TERMINAL_INTERVAL, '\r')
        } else {
            (LOG_INTERVAL, '\n')
        };
        if self.shown_at.elapsed() >= interval {
            self.show(line_end);
        }
    }

    fn show(&mut self, line_end: char) {
        self.shown_at = Instant::now();
        let _ = write!(
            std::io::stderr(),
            "{}: {}{line_end}",
            self.stage,
            self.count
        );
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.show('\n');
    }
}
