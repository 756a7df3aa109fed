//! A time limit, which Slurm keeps in whole minutes.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use super::{SyntaxError, duration};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub enum TimeLimit {
    #[n(0)]
    Minutes(#[n(0)] u32),
    #[default]
    #[n(1)]
    Unlimited,
    /// Not a whole number of minutes. Only jobs replayed from a trace have such a limit.
    #[n(2)]
    Seconds(#[n(0)] u32),
}

impl Ord for TimeLimit {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.seconds()
            .unwrap_or(i64::MAX)
            .cmp(&other.seconds().unwrap_or(i64::MAX))
    }
}

impl PartialOrd for TimeLimit {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl TimeLimit {
    pub fn exactly(seconds: u32) -> Self {
        if seconds.is_multiple_of(60) {
            Self::Minutes(seconds / 60)
        } else {
            Self::Seconds(seconds)
        }
    }

    /// Rounded up.
    pub fn minutes(self) -> Option<u32> {
        self.seconds().map(|seconds| ((seconds + 59) / 60) as u32)
    }

    pub fn seconds(self) -> Option<i64> {
        match self {
            Self::Minutes(minutes) => Some(i64::from(minutes) * 60),
            Self::Seconds(seconds) => Some(seconds.into()),
            Self::Unlimited => None,
        }
    }
}

/// Seconds round up to a minute, and zero means no limit.
impl FromStr for TimeLimit {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        match duration::parse_seconds(text)? {
            None | Some(0) => Ok(Self::Unlimited),
            Some(seconds) => u32::try_from((seconds + 59) / 60)
                .map(Self::Minutes)
                .map_err(|_| {
                    SyntaxError::not(text, "a usable time limit: it is too long; write UNLIMITED")
                }),
        }
    }
}

/// As scontrol prints it: `01:30:00`.
impl fmt::Display for TimeLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.seconds() {
            Some(seconds) => formatter.pad(&duration::long(seconds)),
            None => formatter.pad("UNLIMITED"),
        }
    }
}
