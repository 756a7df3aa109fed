//! One value in a listing: what is printed, and what it is sorted by.

use std::borrow::Cow;
use std::cmp::Ordering;

use slalom_model::{Bytes, Megabytes, SizeStyle, Timestamp, duration, hostlist};

use super::time::Clock;

/// Within a column, numbers come before words such as `N/A`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cell<'a> {
    Number(i64),
    /// A length of time in seconds. As in squeue, a right-aligned column lets it overflow and does
    /// not cut it.
    Length(i64),
    /// Text that stands for a number, such as a size or a time.
    Ranked(i64, Cow<'a, str>),
    Hosts(Hosts),
    Text(Cow<'a, str>),
    /// A name with `*` after it. The star stays when a column cuts the name.
    Starred(&'a str),
}

/// A folded host list, ordered by its first name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Hosts {
    first: String,
    folded: String,
    /// As in Slurm, a right-aligned column lets a list overflow, but cuts a single host's name.
    is_list: bool,
}

/// What Slurm prints for text that was never set.
pub const NULL: &str = "(null)";

impl<'a> Cell<'a> {
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Number(number) => number.to_string().into(),
            Self::Length(seconds) => duration::short(*seconds).into(),
            Self::Ranked(_, text) | Self::Text(text) => text.as_ref().into(),
            Self::Hosts(hosts) => hosts.folded.as_str().into(),
            Self::Starred(name) => format!("{name}*").into(),
        }
    }

    /// Only what it is sorted by, so that `8` and `8+` are equal, and the next key decides.
    pub fn into_rank(self) -> Self {
        match self {
            Self::Ranked(rank, _) => Self::Ranked(rank, "".into()),
            Self::Hosts(hosts) => Self::Hosts(Hosts {
                folded: String::new(),
                ..hosts
            }),
            Self::Starred(name) => name.into(),
            other => other,
        }
    }

    /// Whether a right-aligned column that is too narrow for it shows it whole.
    pub fn overflows(&self) -> bool {
        match self {
            Self::Length(_) => true,
            Self::Hosts(hosts) => hosts.is_list,
            _ => false,
        }
    }

    /// A list of hosts that does not overflow its column, as in sinfo.
    pub fn cut_like_text(self) -> Self {
        match self {
            Self::Hosts(hosts) => Self::Hosts(Hosts {
                is_list: false,
                ..hosts
            }),
            other => other,
        }
    }

    /// The value, or the word for its absence.
    pub fn or(value: Option<impl Into<Self>>, missing: &'static str) -> Self {
        value.map_or(missing.into(), Into::into)
    }

    /// Text that is sorted by `rank`.
    pub fn ranked(rank: impl TryInto<i64>, text: impl Into<Cow<'a, str>>) -> Self {
        Self::Ranked(rank.try_into().unwrap_or(i64::MAX), text.into())
    }

    pub fn hosts(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut names = names.into_iter().peekable();
        let Some(first) = names.peek().map(|first| first.as_ref().to_owned()) else {
            return "".into();
        };
        Self::Hosts(Hosts {
            first,
            folded: hostlist::fold(names),
            is_list: true,
        })
    }

    /// A list that is folded already, or the text that stands in its place.
    pub fn folded_hosts(text: &str) -> Self {
        Self::Hosts(Hosts {
            first: text.to_owned(),
            folded: text.to_owned(),
            is_list: true,
        })
    }

    pub fn host(name: &str) -> Self {
        Self::Hosts(Hosts {
            first: name.to_owned(),
            folded: name.to_owned(),
            is_list: false,
        })
    }

    pub fn size(size: Megabytes, style: SizeStyle) -> Self {
        Self::ranked(size.0, size.show(style))
    }

    pub fn seconds(seconds: i64) -> Self {
        Self::ranked(seconds, duration::short(seconds))
    }

    pub fn moment(clock: &Clock, at: Option<Timestamp>, missing: &'static str) -> Self {
        Self::or(
            at.map(|at| Self::ranked(at.seconds(), clock.show(at))),
            missing,
        )
    }
}

impl Ord for Hosts {
    fn cmp(&self, other: &Self) -> Ordering {
        hostlist::natural_order(&self.first, &other.first)
            .then_with(|| self.folded.cmp(&other.folded))
    }
}

impl PartialOrd for Hosts {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

macro_rules! numbers {
    ($($kind:ty),*) => {$(
        impl From<$kind> for Cell<'_> {
            fn from(number: $kind) -> Self {
                Self::Number(number.into())
            }
        }
    )*};
}
numbers!(bool, u16, u32, i32, i64);

macro_rules! texts {
    ($($kind:ty),*) => {$(
        impl<'a> From<$kind> for Cell<'a> {
            fn from(text: $kind) -> Self {
                Self::Text(text.into())
            }
        }
    )*};
}
texts!(&'a str, &'a String, String, Cow<'a, str>);

impl<'a> From<&'a Bytes> for Cell<'a> {
    fn from(bytes: &'a Bytes) -> Self {
        String::from_utf8_lossy(bytes).into()
    }
}

impl From<Bytes> for Cell<'_> {
    fn from(bytes: Bytes) -> Self {
        bytes.to_string().into()
    }
}

/// The items with commas between them, if there are any.
pub fn joined(items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    (!items.is_empty()).then(|| items.join(","))
}
