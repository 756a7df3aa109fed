//! The span of time that sacct searches.
//!
//! It includes the second of `--starttime` and leaves out that of `--endtime`, so windows that meet
//! do not overlap.

use slalom_console::Failure;
use slalom_model::{TimeDirection, Timestamp};
use slalom_render::time::Clock;

use super::selection::Selection;

pub struct Window {
    /// `None` is the beginning of time.
    pub from: Option<Timestamp>,
    /// The first second after the window. `None` is now: it is left open, so that a controller
    /// whose clock is ahead of this host's still lists the job that it has just accepted.
    pub until: Option<Timestamp>,
}

impl Window {
    /// With the defaults of Slurm's manual, which depend on `--jobs` and `--state`.
    pub fn of(selection: &Selection, clock: &Clock) -> Result<Self, Failure> {
        let by_id = !selection.filter.jobs.is_empty();
        let by_state = !selection.filter.phases.is_empty();
        let from = if selection.from.is_some() || by_id || selection.only_ended {
            selection.from
        } else if by_state {
            Some(clock.now)
        } else {
            Timestamp::parse("today", clock.now, clock.zone(), TimeDirection::Past).ok()
        };
        let mut until = selection.until;
        if by_state {
            until = until.or(selection.from);
        }
        if selection.ends_now {
            until = None;
        }

        let end = until.unwrap_or(clock.now);
        if let Some(start) = from {
            if start.seconds() > end.seconds() {
                let start = clock.show(start);
                let end = clock.show(end);
                return Err(Failure::error(format_args!(
                    "Start time ({start}) requested is after end time ({end})."
                )));
            }
            if until.is_some() && start.seconds() == end.seconds() {
                until = Some(end.plus_seconds(1));
            }
        }
        Ok(Self { from, until })
    }

    /// The last second that it includes.
    pub fn last_second(&self) -> Option<Timestamp> {
        self.until.map(|until| until.plus_seconds(-1))
    }
}
