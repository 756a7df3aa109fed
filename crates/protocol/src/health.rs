//! How each part of a daemon is, as its probe reports it.

use std::fmt;

use minicbor::{Decode, Encode};

/// From worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub enum State {
    /// Not known to work: it has not started, or has just failed.
    #[n(0)]
    Unknown,
    /// It works, but waits for something else.
    #[n(1)]
    Online,
    /// More work would have to wait.
    #[n(2)]
    Busy,
    #[n(3)]
    Ready,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Part {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub state: State,
    #[n(2)]
    pub detail: String,
}

impl State {
    pub const ALL: [Self; 4] = [Self::Unknown, Self::Online, Self::Busy, Self::Ready];

    pub fn name(self) -> &'static str {
        ["unknown", "online", "busy", "ready"][self as usize]
    }
}

impl fmt::Display for Part {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}: {}", self.name, self.state.name(), self.detail)
    }
}
