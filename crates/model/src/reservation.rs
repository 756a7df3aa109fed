//! A reservation: nodes, cores, GPUs or licenses that are set aside for some people for some time.

use std::collections::BTreeSet;

use jiff::civil::Weekday;
use jiff::tz::TimeZone;
use minicbor::{Decode, Encode};

use crate::accounting::ListChange;
use crate::{Constraint, GresRequest, GresShare, IndexSet, Job, LicenseCount, Owner, Timestamp};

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
    /// Only some of its flags: see [`Self::all_flags`].
    #[n(12)]
    pub flags: BTreeSet<ReservationFlag>,
    /// PURGE_COMP: it ends once it has had no jobs for this long.
    #[n(13)]
    pub purge_seconds: Option<u32>,
    /// The flags that a command of an earlier release would fail to decode, and so skips here.
    #[cbor(n(14), default)]
    pub later_flags: BTreeSet<ReservationFlag>,
    #[cbor(n(15), default)]
    pub qos: AccessList,
    #[cbor(n(16), default)]
    pub allowed_partitions: AccessList,
    #[n(17)]
    pub comment: Option<String>,
    /// MaxStartDelay. See [`Self::lends_with`].
    #[n(18)]
    pub max_start_delay_seconds: Option<u32>,
    /// The GPUs and other devices that it asked for with TRES or TRESPerNode.
    #[cbor(n(19), default)]
    pub gres: Vec<GresRequest>,
    /// `gres` is for each node, rather than for all together.
    #[cbor(n(20), default)]
    pub gres_is_per_node: bool,
    /// TRESPerNode's `cpu=`.
    #[n(21)]
    pub cores_per_node: Option<u32>,
    /// For TIME_FLOAT.
    #[n(22)]
    pub floating: Option<Floating>,
}

/// How a reservation keeps ahead of the present.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Floating {
    /// It always starts this long from now.
    #[n(0)]
    pub lead_seconds: i64,
    /// It was given an end rather than a length, and so shrinks until nothing is left.
    #[n(1)]
    pub has_fixed_end: bool,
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
    /// The devices that it has, if it has only part of the node.
    #[cbor(n(2), default)]
    pub gres: Vec<GresShare>,
}

/// The users, accounts, QOS or partitions that may use a reservation or, with `is_denied`, those
/// that may not. An empty list excludes nobody.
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
    17 TimeFloat "TIME_FLOAT",
    18 Replace "REPLACE",
    14 ReplaceDown "REPLACE_DOWN",
    15 NoHoldAfter "NO_HOLD_JOBS_AFTER_END",
    16 Magnetic "MAGNETIC",
    19 UserDelete "USER_DELETE",
    20 ForceStart "FORCE_START",
}

impl ReservationFlag {
    pub const RECURRING: [Self; 5] = [
        Self::Hourly,
        Self::Daily,
        Self::Weekday,
        Self::Weekend,
        Self::Weekly,
    ];

    /// Those that are kept in [`Reservation::later_flags`].
    const LATER: [Self; 4] = [
        Self::TimeFloat,
        Self::Replace,
        Self::UserDelete,
        Self::ForceStart,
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
    #[n(16)]
    Qos(#[n(0)] ListChange, #[n(1)] Vec<String>),
    #[n(17)]
    AllowedPartitions(#[n(0)] ListChange, #[n(1)] Vec<String>),
    #[n(18)]
    Comment(#[n(0)] Option<String>),
    /// In seconds.
    #[n(19)]
    MaxStartDelay(#[n(0)] Option<u32>),
    #[n(20)]
    Gres(#[n(0)] Vec<GresRequest>),
    #[n(21)]
    GresPerNode(#[n(0)] Vec<GresRequest>),
    #[n(22)]
    CoresPerNode(#[n(0)] u32),
}

impl ReservedNode {
    pub fn whole(name: String) -> Self {
        Self {
            name,
            cpus: None,
            gres: Vec::new(),
        }
    }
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
    pub fn allows(&self, is_named: impl Fn(&String) -> bool) -> bool {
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
        self.flags.contains(&flag) || self.later_flags.contains(&flag)
    }

    pub fn set_flag(&mut self, flag: ReservationFlag, is_on: bool) {
        let flags = if ReservationFlag::LATER.contains(&flag) {
            &mut self.later_flags
        } else {
            &mut self.flags
        };
        if is_on {
            flags.insert(flag);
        } else {
            flags.remove(&flag);
        }
    }

    /// In the order that Slurm shows them.
    pub fn all_flags(&self) -> impl Iterator<Item = ReservationFlag> {
        self.flags.union(&self.later_flags).copied()
    }

    /// Whether AllowedPartitions alone says whom it is for, so that it is no user's own.
    pub fn is_only_for_partitions(&self) -> bool {
        !self.allowed_partitions.names.is_empty()
            && self.users.names.is_empty()
            && self.accounts.names.is_empty()
            && self.qos.names.is_empty()
            && self.groups.is_empty()
    }

    /// Whether it takes its nodes whole, rather than some of their cores and devices.
    pub fn has_whole_nodes(&self) -> bool {
        self.core_counts.is_empty() && self.cores_per_node.is_none() && self.gres.is_empty()
    }

    /// Its period as it stands at that moment, which only TIME_FLOAT makes differ from the stored
    /// one.
    pub fn period_at(&self, now: Timestamp) -> Period {
        let Some(floating) = self.floating else {
            return self.period;
        };
        let start = now.plus_seconds(floating.lead_seconds);
        if floating.has_fixed_end {
            let end = self.period.end;
            return Period {
                start: start.min(end),
                end,
            };
        }
        let end = start.plus_seconds(self.period.seconds());
        Period { start, end }
    }

    /// Whether a job that is not in it may run there until one of its own jobs wants the room. That
    /// is so for a job that has promised to leave within MaxStartDelay.
    /// `notice_seconds` is that job's [`Job::notice_seconds`].
    pub fn lends_with(&self, notice_seconds: Option<u32>) -> bool {
        notice_seconds.is_some() && notice_seconds <= self.max_start_delay_seconds
    }

    /// Whether the job's QOS, and each of its partitions, may use it.
    pub fn allows_qos_and_partitions(&self, job: &Job) -> bool {
        let allows_partition = |partition| self.allowed_partitions.allows(|name| name == partition);
        self.qos
            .allows(|name| job.admitted.qos.as_ref() == Some(name))
            && job.admitted.partitions.iter().all(allows_partition)
    }

    /// The flag, such as DAILY, that makes it recur.
    pub fn recurrence(&self) -> Option<ReservationFlag> {
        ReservationFlag::RECURRING
            .into_iter()
            .find(|flag| self.has(*flag))
    }

    /// Whether the job's owner and account may use it. `groups` are the owner's groups, as far as
    /// they are known. `is_within` says whether the job's account is the one named, or is below it.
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

impl Job {
    /// For a job with `--signal=R:`, how much notice it wants before it makes way for a
    /// reservation.
    pub fn notice_seconds(&self) -> Option<u32> {
        let warning = self.request.warning?;
        warning.on_reservation_end.then_some(warning.seconds_before)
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
