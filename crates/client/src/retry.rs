//! When a command asks again, and what it may say once it gives up.
//!
//! A try that was cut off may have taken effect. From then on only an answer tells whether it did,
//! so no later failure is reported as if nothing had happened.

use std::io;
use std::time::Duration;

use slalom_model::{Fault, Refusal};
use slalom_protocol::SLOW_FACTOR;

/// How one try ended, if not with an answer.
#[derive(Debug)]
pub enum Break {
    /// Nothing reached the controller.
    NotConnected(io::Error),
    /// With a sentence on why its outcome is unknown.
    InDoubt(String),
    /// It was refused.
    Final(Refusal),
}

impl Break {
    pub fn cut_off(error: io::Error) -> Self {
        Self::InDoubt(format!("the controller did not answer ({error})"))
    }
}

impl From<Refusal> for Break {
    fn from(refusal: Refusal) -> Self {
        match refusal.fault {
            // A relay that cannot reach the controller has passed nothing on.
            fault if fault == Fault::UNREACHABLE => {
                Self::NotConnected(io::Error::other(refusal.hint.unwrap_or_default()))
            }
            fault if fault == Fault::TIMED_OUT => Self::InDoubt(refusal.hint.unwrap_or_default()),
            _ => Self::Final(refusal),
        }
    }
}

/// What to do when a try may have arrived, but got no answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Persistence {
    /// It must not arrive twice.
    Once,
    /// It is sent again, for [`SLOW_FACTOR`] times MessageTimeout.
    Repeatable,
    /// It waits for a lost controller without end.
    Endless,
}

/// The tries of one request.
pub struct Tries {
    persistence: Persistence,
    message_timeout: Duration,
    /// Why the outcome of an earlier try is unknown, if it is.
    doubt: Option<String>,
}

impl Tries {
    pub fn new(persistence: Persistence, message_timeout: Duration) -> Self {
        Self {
            persistence,
            message_timeout,
            doubt: None,
        }
    }

    pub fn is_in_doubt(&self) -> bool {
        self.doubt.is_some()
    }

    /// What to give up with, or `None` to try again. `elapsed` counts from the first try.
    pub fn after(&mut self, end: Break, elapsed: Duration) -> Option<Break> {
        if let Break::InDoubt(cause) = &end {
            self.doubt = Some(cause.clone());
        }
        let Some(doubt) = &self.doubt else {
            // Nothing has arrived yet, so any request may be sent again.
            let gives_up = matches!(end, Break::Final(_)) || elapsed > self.message_timeout;
            return gives_up.then_some(end);
        };
        // A failed commit says nothing of the earlier try, so it counts as no answer.
        if let Break::Final(mut refusal) = end
            && refusal.fault != Fault::NOT_SAVED
        {
            if self.persistence != Persistence::Endless {
                let before = refusal.hint.map_or_else(String::new, |hint| hint + "; ");
                refusal.hint =
                    Some(before + "an earlier try got no answer, and may have taken effect");
            }
            return Some(Break::Final(refusal));
        }
        match self.persistence {
            Persistence::Endless => None,
            Persistence::Repeatable if elapsed <= self.message_timeout * SLOW_FACTOR => None,
            Persistence::Repeatable | Persistence::Once => Some(Break::InDoubt(doubt.clone())),
        }
    }
}
