//! The value of `--mail-type`.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use super::SyntaxError;

/// The events about which a job's owner wants mail, as a set of bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct MailEvents(#[n(0)] u16);

/// In the order that scontrol prints them.
const NAMES: [(&str, MailEvents); 11] = [
    ("ARRAY_TASKS", MailEvents::ARRAY_TASKS),
    ("INVALID_DEPEND", MailEvents::INVALID_DEPEND),
    ("BEGIN", MailEvents::BEGIN),
    ("END", MailEvents::END),
    ("FAIL", MailEvents::FAIL),
    ("REQUEUE", MailEvents::REQUEUE),
    ("STAGE_OUT", MailEvents::STAGE_OUT),
    ("TIME_LIMIT_50", MailEvents::TIME_LIMIT_50),
    ("TIME_LIMIT_80", MailEvents::TIME_LIMIT_80),
    ("TIME_LIMIT_90", MailEvents::TIME_LIMIT_90),
    ("TIME_LIMIT", MailEvents::TIME_LIMIT),
];

impl MailEvents {
    pub const NONE: Self = Self(0);
    pub const BEGIN: Self = Self(1);
    pub const END: Self = Self(1 << 1);
    pub const FAIL: Self = Self(1 << 2);
    pub const REQUEUE: Self = Self(1 << 3);
    pub const INVALID_DEPEND: Self = Self(1 << 4);
    pub const STAGE_OUT: Self = Self(1 << 5);
    pub const TIME_LIMIT: Self = Self(1 << 6);
    pub const TIME_LIMIT_90: Self = Self(1 << 7);
    pub const TIME_LIMIT_80: Self = Self(1 << 8);
    pub const TIME_LIMIT_50: Self = Self(1 << 9);
    pub const ARRAY_TASKS: Self = Self(1 << 10);
    /// What `ALL` stands for, which leaves out the time limits and `ARRAY_TASKS`.
    pub const ALL: Self = Self(
        Self::BEGIN.0
            | Self::END.0
            | Self::FAIL.0
            | Self::REQUEUE.0
            | Self::INVALID_DEPEND.0
            | Self::STAGE_OUT.0,
    );

    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    fn parse_word(word: &str) -> Result<Self, SyntaxError> {
        let groups = [("ALL", Self::ALL), ("NONE", Self::NONE)];
        for (name, events) in NAMES.into_iter().chain(groups) {
            if name.eq_ignore_ascii_case(word) {
                return Ok(events);
            }
        }
        let names = NAMES.map(|(name, _)| name).join(", ");
        let expected = format_args!("a mail type: write NONE, ALL or some of {names}");
        Err(SyntaxError::not(word, expected))
    }
}

/// `NONE` anywhere in the list overrides all the rest.
impl FromStr for MailEvents {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let words = text
            .split(',')
            .map(str::trim)
            .filter(|word| !word.is_empty());
        let events: Vec<Self> = words.map(Self::parse_word).collect::<Result<_, _>>()?;
        if events.contains(&Self::NONE) {
            return Ok(Self::NONE);
        }
        Ok(events.into_iter().fold(Self::NONE, Self::union))
    }
}

impl fmt::Display for MailEvents {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = NAMES
            .iter()
            .filter(|(_, event)| self.contains(*event))
            .map(|(name, _)| *name)
            .collect();
        if names.is_empty() {
            formatter.pad("NONE")
        } else {
            formatter.pad(&names.join(","))
        }
    }
}
