//! An array's progress, on one line of a terminal that is drawn again as tasks end.

use std::io::{self, IsTerminal, Write};

use slalom_model::Progress;

const CELL_COUNT: u64 = 24;
const CLEAR_TO_END_OF_LINE: &str = "\x1b[K";

/// Dropping it ends its line.
pub struct ProgressBar {
    is_enabled: bool,
    is_drawn: bool,
}

impl ProgressBar {
    pub fn new(quiet: bool) -> Self {
        Self {
            is_enabled: !quiet && io::stderr().is_terminal(),
            is_drawn: false,
        }
    }

    pub fn draw(&mut self, progress: &Progress) {
        if self.is_enabled
            && let Some(line) = line(progress)
        {
            let _ = write!(io::stderr(), "\r{line}{CLEAR_TO_END_OF_LINE}");
            self.is_drawn = true;
        }
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        if self.is_drawn {
            let _ = writeln!(io::stderr());
        }
    }
}

/// The bar's text. A single job has none.
fn line(progress: &Progress) -> Option<String> {
    let Progress {
        pending,
        running,
        succeeded,
        failed,
        ..
    } = *progress;
    let ended = u64::from(succeeded) + u64::from(failed);
    let total = ended + u64::from(pending) + u64::from(running);
    if total <= 1 {
        return None;
    }
    let filled = ended * CELL_COUNT / total;
    let cells = "#".repeat(filled as usize) + &".".repeat((CELL_COUNT - filled) as usize);
    Some(format!(
        "[{cells}] {ended}/{total} ended, {failed} failed, {running} running"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_is_full_only_when_every_task_has_ended() {
        let nearly = Progress {
            running: 1,
            succeeded: 997,
            failed: 2,
            ..Progress::default()
        };
        assert_eq!(
            line(&nearly).unwrap(),
            "[#######################.] 999/1000 ended, 2 failed, 1 running"
        );
        let finished = Progress {
            running: 0,
            ..nearly
        };
        assert!(
            line(&finished)
                .unwrap()
                .starts_with("[########################]")
        );
        let single_job = Progress {
            running: 1,
            ..Progress::default()
        };
        assert_eq!(line(&single_job), None);
    }
}
