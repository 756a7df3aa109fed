//! What has been used: with decay, for fair share and budgets; and over a period, for reports.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use minicbor::{Decode, Encode};

use super::{Amounts, Association};
use crate::{Period, ReservationTerms, Shared, SiteRecordId, Timestamp};

/// Whose usage is meant: an association or a QOS, by id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub enum Payer {
    #[n(0)]
    Association(#[n(0)] u32),
    #[n(1)]
    Qos(#[n(0)] u32),
}

/// Seconds of each resource, decayed up to a moment. Those of [`super::NO_RESOURCE`] are the time
/// that jobs ran.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct DecayedUsage {
    #[n(0)]
    pub at: Timestamp,
    #[n(1)]
    pub seconds: BTreeMap<String, f64>,
}

impl DecayedUsage {
    pub fn get(&self, resource: &str) -> f64 {
        self.seconds.get(resource).copied().unwrap_or(0.0)
    }
}

/// An association's figures in the fair-share calculation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct FairShare {
    /// Its part of the shares: among its siblings under Fair Tree, otherwise in the whole cluster.
    #[n(0)]
    pub shares: f64,
    /// Its part of the usage, likewise.
    #[n(1)]
    pub usage: f64,
    /// Its part of all the cluster's usage.
    #[n(2)]
    pub usage_overall: f64,
    /// Under Fair Tree, `shares` over `usage`.
    #[n(3)]
    pub level: Option<f64>,
    /// What goes into a job's priority. Fair Tree gives one only to users.
    #[n(4)]
    pub factor: Option<f64>,
}

/// What the jobs of an association or a QOS hold now, and have used.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Consumption {
    #[n(0)]
    pub used: DecayedUsage,
    #[n(1)]
    pub submitted: u64,
    #[n(2)]
    pub running: u64,
    #[n(3)]
    pub held: Amounts,
    #[n(4)]
    pub minutes_left: Amounts,
    /// The waiting jobs that gain priority with age. Only `scontrol show assoc_mgr` is sent this.
    #[cbor(n(5), default)]
    pub accruing: u64,
}

/// What the live jobs of each account and each user hold of one QOS.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct QosUse {
    #[n(0)]
    pub accounts: Vec<(String, Consumption)>,
    /// By uid.
    #[n(1)]
    pub users: Vec<(u32, Consumption)>,
}

/// One row of sshare.
#[derive(Clone, Debug, Encode, Decode)]
pub struct AssociationShares {
    #[n(0)]
    pub association: Shared<Association>,
    #[n(1)]
    pub share: FairShare,
    #[n(2)]
    pub consumption: Consumption,
}

/// History added up over a period.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Report {
    #[n(0)]
    pub rows: Vec<ReportRow>,
    /// Seconds of each resource that jobs and reservations held, the caller's to see or not.
    #[n(1)]
    pub allocated: Amounts,
    /// CPU seconds that eligible jobs waited for, and that were idle in the same hour.
    #[n(2)]
    pub planned: u64,
    /// The other CPU seconds that they waited for.
    #[n(3)]
    pub overcommitted: u64,
    /// What the cluster had at the end of the period.
    #[n(4)]
    pub capacity: Amounts,
    /// For how much of the period the cluster has been there.
    #[n(5)]
    pub seconds: u64,
    /// Seconds of each resource that the cluster had, in service or not.
    #[cbor(n(6), default)]
    pub reported: Amounts,
    /// Those of them on nodes that were out of service.
    #[cbor(n(7), default)]
    pub down: Amounts,
    /// Those reserved for maintenance, or on nodes in the state FUTURE.
    #[cbor(n(8), default)]
    pub planned_down: Amounts,
    /// What reservations held and no job used, split among those whom they were for. A row of an
    /// account's own has no user.
    #[cbor(n(9), default)]
    pub idle_reservation_rows: Vec<ReportRow>,
}

/// One record of a reservation, with the seconds of each resource that its jobs held.
#[derive(Clone, Debug, Encode, Decode)]
pub struct ReservationUse {
    #[n(0)]
    pub id: SiteRecordId,
    #[n(1)]
    pub period: Period,
    #[n(2)]
    pub terms: ReservationTerms,
    #[n(3)]
    pub used: Amounts,
}

/// The jobs of one user in one account that had the same QOS, wckey and number of CPUs.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct ReportRow {
    #[n(0)]
    pub account: String,
    #[n(1)]
    pub user: String,
    #[n(2)]
    pub cpus: u32,
    #[n(3)]
    pub jobs: u64,
    #[n(4)]
    pub seconds: Amounts,
    /// From root down to the account, as the tree was when the jobs started. An earlier release
    /// sends none.
    #[cbor(n(5), default)]
    pub path: Vec<String>,
    #[cbor(n(6), default)]
    pub qos: String,
    #[cbor(n(7), default)]
    pub wckey: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetPeriod {
    Daily,
    /// On Sunday.
    Weekly,
    Monthly,
    Quarterly,
    Yearly,
}

/// PriorityUsageResetPeriod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UsageReset {
    pub period: ResetPeriod,
    pub zone: TimeZone,
}

impl UsageReset {
    pub fn in_local_time(period: ResetPeriod) -> Self {
        Self {
            period,
            zone: crate::local_zone(),
        }
    }

    /// The midnight at which the period that holds `now` began.
    pub fn latest(&self, now: Timestamp) -> Option<Timestamp> {
        let now = jiff::Timestamp::from_second(now.seconds()).ok()?;
        let today = self.zone.to_datetime(now).date();
        let first = match self.period {
            ResetPeriod::Daily => today,
            ResetPeriod::Weekly => today
                .checked_sub(today.weekday().to_sunday_zero_offset().days())
                .ok()?,
            ResetPeriod::Monthly => today.first_of_month(),
            ResetPeriod::Quarterly => {
                Date::new(today.year(), (today.month() - 1) / 3 * 3 + 1, 1).ok()?
            }
            ResetPeriod::Yearly => today.first_of_year(),
        };
        let midnight = first.to_zoned(self.zone.clone()).ok()?;
        Some(Timestamp::from_seconds(midnight.timestamp().as_second()))
    }
}
