//! An array's progress, on one line of a terminal that is drawn again as tasks end.

use std::io::{self, IsTerminal, Write};

use slalom_model::Progress;

const WIDTH: u64 = 24;

pub struct Bar {
    is_wanted: bool,
    is_drawn: bool,
}

impl Bar {
    pub fn new(quiet: bool) -> Self {
        Self {
            is_wanted: !quiet && io::stderr().is_terminal(),
            is_drawn: false,
        }
    }

    pub fn draw(&mut self, progress: &Progress) {
        if let Some(line) = line(progress).filter(|_| self.is_wanted) {
            let _ = write!(io::stderr(), "\r{line}\x1b[K");
            self.is_drawn = true;
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if self.is_drawn {
            let _ = writeln!(io::stderr());
        }
    }
}

/// `None` for a single job.
fn line(progress: &Progress) -> Option<String> {
    let Progress {
        pending,
        running,
        succeeded,
        failed,
        ..
    } = *progress;
    let ended = u64::from(succeeded) + u64::from(failed);
    let total = Some(ended + u64::from(pending) + u64::from(running)).filter(|total| *total > 1)?;
    let cells: String = (1..=WIDTH)
        .map(|cell| {
            if cell * total <= ended * WIDTH {
                '#'
            } else {
                '.'
            }
        })
        .collect();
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
        assert!(
            line(&Progress {
                running: 0,
                ..nearly
            })
            .unwrap()
            .starts_with("[########################]")
        );
        assert_eq!(
            line(&Progress {
                running: 1,
                ..Progress::default()
            }),
            None
        );
    }
}
