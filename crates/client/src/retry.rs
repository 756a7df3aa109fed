//! When a command asks again, and what it may say once it gives up.
//!
//! A try that was cut off may have taken effect. From then on only an answer settles that, so no later failure is
//! reported as if nothing had happened.

use std::io;
use std::time::Duration;

use slalom_model::{Fault, Refusal};

use crate::SLOW_FACTOR;

/// How one try ended, if not with an answer.
#[derive(Debug)]
pub enum Break {
    NotConnected(io::Error),
    /// With a sentence on why its outcome is unknown.
    InDoubt(String),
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Persistence {
    /// It must not arrive twice.
    Once,
    Repeatable,
    /// It waits for a lost controller without end.
    Endless,
}

/// The tries of one request.
pub struct Tries {
    persistence: Persistence,
    patience: Duration,
    doubt: Option<String>,
}

impl Tries {
    pub fn new(persistence: Persistence, patience: Duration) -> Self {
        Self {
            persistence,
            patience,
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
            return (matches!(end, Break::Final(_)) || elapsed > self.patience).then_some(end);
        };
        match (end, self.persistence) {
            (Break::Final(refusal), Persistence::Endless) if refusal.fault != Fault::NOT_SAVED => {
                Some(Break::Final(refusal))
            }
            (Break::Final(mut refusal), _) if refusal.fault != Fault::NOT_SAVED => {
                let before = refusal.hint.map_or_else(String::new, |hint| hint + "; ");
                refusal.hint =
                    Some(before + "an earlier try got no answer, and may have taken effect");
                Some(Break::Final(refusal))
            }
            (_, Persistence::Endless) => None,
            (_, Persistence::Repeatable) if elapsed <= self.patience * SLOW_FACTOR => None,
            _ => Some(Break::InDoubt(doubt.clone())),
        }
    }
}
