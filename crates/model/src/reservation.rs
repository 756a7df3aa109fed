//! A reservation: nodes, cores or licenses that are set aside for some people for some time.

use std::collections::BTreeSet;

use jiff::civil::Weekday;
use jiff::tz::TimeZone;
use minicbor::{Decode, Encode};

use crate::accounting::ListChange;
use crate::{Constraint, IndexSet, Job, LicenseCount, Owner, Timestamp};

const HOUR_MS: i64 = 3_600_000;
const DAY_MS: i64 = 24 * HOUR_MS;

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(map)]
pub struct Reservation {
    #[n(0)]
    pub name: String,
    /// For one that recurs, the current occurrence or else the next.
    #[n(1)]
    pub period: Period,
    /// In the cluster's order.
    #[n(2)]
    pub nodes: Vec<ReservedNode>,
    /// NodeCnt, if it asked for a number of nodes rather than for nodes by name.
    #[n(3)]
    pub node_count: Option<u32>,
    /// CoreCnt: a total, or one number for each node.
    #[n(4)]
    pub core_counts: Vec<u32>,
    #[n(5)]
    pub partition: Option<String>,
    #[n(6)]
    pub features: Option<Constraint>,
    #[n(7)]
    pub licenses: Vec<LicenseCount>,
    #[n(8)]
    pub users: AccessList,
    #[n(9)]
    pub accounts: AccessList,
    #[n(10)]
    pub groups: Vec<String>,
    /// The users that those groups listed when they were named.
    #[n(11)]
    pub group_members: BTreeSet<String>,
    #[n(12)]
    pub flags: BTreeSet<ReservationFlag>,
    /// PURGE_COMP: it ends once it has had no jobs for this long.
    #[n(13)]
    pub purge_seconds: Option<u32>,
}

/// A span of time that includes its start but not its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Period {
    #[n(0)]
    pub start: Timestamp,
    #[n(1)]
    pub end: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct ReservedNode {
    #[n(0)]
    pub name: String,
    /// `None` is the whole node.
    #[n(1)]
    pub cpus: Option<IndexSet>,
}

/// The users or accounts that may use a reservation or, with `is_denied`, those that may not. An
/// empty list excludes nobody.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct AccessList {
    #[n(0)]
    pub names: Vec<String>,
    #[n(1)]
    pub is_denied: bool,
}

/// The reservation that a node is in now.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct NodeReservation {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub is_maintenance: bool,
}

macro_rules! flags {
    ($($number:tt $variant:ident $name:literal,)*) => {
        /// In the order that Slurm shows them.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
        #[cbor(index_only)]
        pub enum ReservationFlag {
            $(#[n($number)] $variant,)*
        }

        impl ReservationFlag {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

// The CBOR number, the variant and Slurm's name.
flags! {
    0 Maintenance "MAINT",
    1 Flexible "FLEX",
    2 Overlap "OVERLAP",
    3 IgnoreJobs "IGNORE_JOBS",
    4 Hourly "HOURLY",
    5 Daily "DAILY",
    6 Weekday "WEEKDAY",
    7 Weekend "WEEKEND",
    8 Weekly "WEEKLY",
    9 NamedNodes "SPEC_NODES",
    10 AllNodes "ALL_NODES",
    11 AnyNodes "ANY_NODES",
    12 Static "STATIC",
    13 PartitionNodes "PART_NODES",
    14 ReplaceDown "REPLACE_DOWN",
    15 NoHoldAfter "NO_HOLD_JOBS_AFTER_END",
    16 Magnetic "MAGNETIC",
}

impl ReservationFlag {
    pub const RECURRING: [Self; 5] = [
        Self::Hourly,
        Self::Daily,
        Self::Weekday,
        Self::Weekend,
        Self::Weekly,
    ];
}

/// One key of `scontrol create reservation` or `scontrol update ReservationName=`.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum ReservationSetting {
    #[n(0)]
    Start(#[n(0)] Timestamp),
    #[n(1)]
    End(#[n(0)] Timestamp),
    /// In seconds.
    #[n(2)]
    Length(#[n(0)] ListChange, #[n(1)] i64),
    /// Expanded, or just `ALL`.
    #[n(3)]
    Nodes(#[n(0)] ListChange, #[n(1)] Vec<String>),
    #[n(4)]
    NodeCount(#[n(0)] u32),
    #[n(5)]
    CoreCounts(#[n(0)] Vec<u32>),
    #[n(6)]
    Partition(#[n(0)] Option<String>),
    #[n(7)]
    Features(#[n(0)] Option<Constraint>),
    #[n(8)]
    Licenses(#[n(0)] Vec<LicenseCount>),
    #[n(9)]
    Users(#[n(0)] ListChange, #[n(1)] Vec<String>),
    #[n(10)]
    Accounts(#[n(0)] ListChange, #[n(1)] Vec<String>),
    #[n(11)]
    Groups(#[n(0)] ListChange, #[n(1)] Vec<String>),
    /// The controller adds this one.
    #[n(12)]
    GroupMembers(#[n(0)] BTreeSet<String>),
    /// On or off.
    #[n(13)]
    Flag(#[n(0)] ReservationFlag, #[n(1)] bool),
    #[n(14)]
    Purge(#[n(0)] Option<u32>),
    /// Move a recurring reservation on to its next occurrence.
    #[n(15)]
    Skip,
}

impl Period {
    pub fn contains(self, at: Timestamp) -> bool {
        self.start <= at && at < self.end
    }

    pub fn seconds(self) -> i64 {
        self.end.seconds() - self.start.seconds()
    }
}

impl AccessList {
    fn allows(&self, is_named: impl Fn(&String) -> bool) -> bool {
        self.names.is_empty() || self.names.iter().any(is_named) != self.is_denied
    }

    /// `ann`, or `-ann` for one that is denied.
    pub fn signed(&self) -> impl Iterator<Item = String> {
        self.names
            .iter()
            .map(|name| format!("{}{name}", if self.is_denied { "-" } else { "" }))
    }
}

impl Reservation {
    pub fn has(&self, flag: ReservationFlag) -> bool {
        self.flags.contains(&flag)
    }

    /// The flag, such as DAILY, that makes it recur.
    pub fn recurrence(&self) -> Option<ReservationFlag> {
        ReservationFlag::RECURRING
            .into_iter()
            .find(|flag| self.has(*flag))
    }

    /// Whether the job may use it. `groups` are the owner's groups, as far as they are known.
    /// `is_within` says whether the job's account is the one named, or is below it.
    pub fn allows(
        &self,
        job: &Job,
        groups: &[String],
        is_within: impl Fn(&String) -> bool,
    ) -> bool {
        self.allows_user(&job.owner, groups, is_within)
    }

    /// Like [`Self::allows`], for any job of this user's under one account.
    pub fn allows_user(
        &self,
        owner: &Owner,
        groups: &[String],
        is_within: impl Fn(&String) -> bool,
    ) -> bool {
        let is_in_group = self.groups.is_empty()
            || self.group_members.contains(&owner.user)
            || self
                .groups
                .iter()
                .any(|group| *group == owner.group || groups.contains(group));
        is_in_group
            && self.users.allows(|name| *name == owner.user)
            && self.accounts.allows(is_within)
    }

    /// Its occurrences that end after `after`, in order. Days are those of `zone`, so each starts
    /// at the same time on the clock, whatever daylight saving does.
    pub fn periods(&self, after: Timestamp, zone: &TimeZone) -> impl Iterator<Item = Period> {
        let first = self.period;
        let recurrence = self.recurrence();
        let first_local_start = jiff::Timestamp::from_millisecond(first.start.0)
            .ok()
            .map(|start| zone.to_datetime(start));
        // What there is `count` hours or days after the first. `None` ends the series.
        let candidate = move |count: i64| {
            let (start, occurs) = match recurrence {
                _ if count == 0 => (first.start.0, true),
                None => return None,
                Some(ReservationFlag::Hourly) => (first.start.0 + count * HOUR_MS, true),
                Some(rule) => {
                    let days = jiff::Span::new().try_days(count).ok()?;
                    let local_start = first_local_start?.checked_add(days).ok()?;
                    let start = zone.to_timestamp(local_start).ok()?.as_millisecond();
                    (start, occurs_on(rule, local_start.weekday(), count))
                }
            };
            let period = Period {
                start: Timestamp(start),
                end: Timestamp(start + first.end.0 - first.start.0),
            };
            Some((period, occurs))
        };
        let is_hourly = recurrence == Some(ReservationFlag::Hourly);
        let interval = if is_hourly { HOUR_MS } else { DAY_MS };
        // Skip those that are over, but for one: a day is not always 24 hours long.
        let skipped = (after.0.saturating_sub(first.end.0) / interval - 1).max(0);
        (skipped..)
            .map_while(candidate)
            .filter(move |(period, occurs)| *occurs && period.end > after)
            .map(|(period, _)| period)
    }
}

/// Whether a reservation that recurs by `rule` takes place on that day.
fn occurs_on(rule: ReservationFlag, weekday: Weekday, days_since_first: i64) -> bool {
    const DAYS_PER_WEEK: i64 = 7;
    let is_weekend = matches!(weekday, Weekday::Saturday | Weekday::Sunday);
    match rule {
        ReservationFlag::Weekday => !is_weekend,
        ReservationFlag::Weekend => is_weekend,
        ReservationFlag::Weekly => days_since_first % DAYS_PER_WEEK == 0,
        _ => true,
    }
}
