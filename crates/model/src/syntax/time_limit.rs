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

/// By length, with [`TimeLimit::Unlimited`] last.
impl Ord for TimeLimit {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        let length = |limit: &Self| limit.seconds().unwrap_or(i64::MAX);
        length(self).cmp(&length(other))
    }
}

impl PartialOrd for TimeLimit {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl TimeLimit {
    /// A limit of this many seconds, which is not rounded up to minutes.
    pub fn exactly(seconds: u32) -> Self {
        if seconds.is_multiple_of(60) {
            Self::Minutes(seconds / 60)
        } else {
            Self::Seconds(seconds)
        }
    }

    /// The length in minutes, rounded up. `None` if it is unlimited.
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
        let seconds = match duration::parse_seconds(text)? {
            None | Some(0) => return Ok(Self::Unlimited),
            Some(seconds) => seconds,
        };
        match u32::try_from((seconds + 59) / 60) {
            Ok(minutes) => Ok(Self::Minutes(minutes)),
            Err(_) => Err(SyntaxError::not(
                text,
                "a usable time limit: it is too long; write UNLIMITED",
            )),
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
