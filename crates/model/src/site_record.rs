//! What a site keeps on record beside its jobs: its nodes' time out of service, its size over time,
//! its reservations, and who changed its accounts.
//!
//! Each record says all that it needs to in its own words and numbers. So it means the same after
//! its node or account is gone, and one that Slurm made fits as well.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};

use crate::accounting::{Amounts, AssociationKey};
use crate::{Period, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct SiteRecord {
    /// An event that still lasts ends at [`Timestamp::NEVER`]. A transaction ends as it starts.
    #[n(0)]
    pub period: Period,
    #[n(1)]
    pub fact: Fact,
}

/// What a record says about its period.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Fact {
    #[n(0)]
    ClusterSize(#[n(0)] ClusterSize),
    #[n(1)]
    Outage(#[n(0)] Outage),
    #[n(2)]
    Reservation(#[n(0)] ReservationTerms),
    #[n(3)]
    Transaction(#[n(0)] Transaction),
}

/// The variants of [`Fact`]. Their numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum FactKind {
    #[n(0)]
    ClusterSize = 0,
    #[n(1)]
    Outage = 1,
    #[n(2)]
    Reservation = 2,
    #[n(3)]
    Transaction = 3,
}

/// All that the cluster has, in service or not: Slurm's cluster event.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct ClusterSize {
    /// A folded host list.
    #[n(0)]
    pub nodes: String,
    #[n(1)]
    pub resources: Amounts,
}

/// A node is out of service: Slurm's node event.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Outage {
    #[n(0)]
    pub node: String,
    /// As sacctmgr shows it: `DRAIN`, `DOWN*`.
    #[n(1)]
    pub state: String,
    /// Slurm's number for that state, made of [`Outage::BASE_BITS`] and flags.
    #[n(2)]
    pub state_number: u32,
    #[n(3)]
    pub reason: String,
    /// Who gave the reason. Empty if there is none.
    #[n(4)]
    pub user: String,
    #[n(5)]
    pub uid: Option<u32>,
    /// What the node has.
    #[n(6)]
    pub resources: Amounts,
    /// Reports count it as PlannedDown rather than Down, as for a node in the state FUTURE.
    #[n(7)]
    pub is_planned: bool,
}

impl Outage {
    // The parts of `state_number`, as `sacctmgr show event format=StateRaw` prints them.
    pub const BASE_BITS: u32 = 0xf;
    pub const UNKNOWN: u32 = 0;
    pub const DOWN: u32 = 1;
    pub const IDLE: u32 = 2;
    pub const ALLOCATED: u32 = 3;
    pub const MIXED: u32 = 5;
    pub const FUTURE: u32 = 6;
    pub const DRAIN_FLAG: u32 = 1 << 9;
    pub const NOT_RESPONDING_FLAG: u32 = 1 << 11;
    pub const FAIL_FLAG: u32 = 1 << 13;
}

/// What a reservation held, and for whom. It has a record for each occurrence, and a new one
/// whenever these terms change while it is in force.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct ReservationTerms {
    /// The same in all the records of one reservation.
    #[n(0)]
    pub id: u32,
    #[n(1)]
    pub name: String,
    /// A folded host list.
    #[n(2)]
    pub nodes: String,
    #[n(3)]
    pub resources: Amounts,
    /// By Slurm's names, such as `MAINT`.
    #[n(4)]
    pub flags: Vec<String>,
    /// Those that it was made for. Reports charge them its idle time.
    #[n(5)]
    pub associations: Vec<NamedAssociation>,
}

impl ReservationTerms {
    pub fn has(&self, flag: crate::ReservationFlag) -> bool {
        self.flags.iter().any(|name| name == flag.name())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct NamedAssociation {
    #[n(0)]
    pub id: u32,
    #[n(1)]
    pub key: AssociationKey,
}

/// One change to accounts, users, associations or QOS: a line of the audit trail.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Transaction {
    /// In Slurm's words: `Add Users`, `Modify Associations`.
    #[n(0)]
    pub action: String,
    /// Who made it. Where only `actor_uid` was known, this is empty.
    #[n(1)]
    pub actor: String,
    #[n(2)]
    pub actor_uid: Option<u32>,
    /// What it was made to: the column `Where`.
    #[n(3)]
    pub target: String,
    /// What was set: the column `Info`.
    #[n(4)]
    pub info: String,
    /// The associations that it touched.
    #[n(5)]
    pub associations: Vec<NamedAssociation>,
    /// The accounts and users that it touched apart from those.
    #[n(6)]
    pub accounts: Vec<String>,
    #[n(7)]
    pub users: Vec<String>,
}

impl Fact {
    pub fn kind(&self) -> FactKind {
        match self {
            Self::ClusterSize(_) => FactKind::ClusterSize,
            Self::Outage(_) => FactKind::Outage,
            Self::Reservation(_) => FactKind::Reservation,
            Self::Transaction(_) => FactKind::Transaction,
        }
    }
}

/// A record's key. This cluster's own count up from 1, and those of another origin are negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct SiteRecordId(#[n(0)] pub i64);

/// Asks for the records of some kinds whose periods touch a span of time, a page at a time.
#[derive(Clone, Debug, Encode, Decode)]
pub struct SiteRecordQuery {
    #[n(0)]
    pub kinds: Vec<FactKind>,
    /// A record that ends at this very moment is included, as is one that starts at `until`.
    #[n(1)]
    pub from: Timestamp,
    #[n(2)]
    pub until: Timestamp,
    /// The start and the id of the last record of the page before.
    #[n(3)]
    pub after: Option<(Timestamp, SiteRecordId)>,
}

/// In the order of their starts. An empty page is the last.
pub type SiteRecordPage = Vec<(SiteRecordId, SiteRecord)>;

impl SiteRecordQuery {
    pub fn new(kinds: &[FactKind], from: Timestamp, until: Timestamp) -> Self {
        Self {
            kinds: kinds.to_vec(),
            from,
            until,
            after: None,
        }
    }

    /// Moves on to the page after this one.
    pub fn pass(&mut self, page: &SiteRecordPage) {
        if let Some((id, record)) = page.last() {
            self.after = Some((record.period.start, *id));
        }
    }
}

/// Rows of site records: those that a batch changed, or those that are open at a restart.
#[derive(Clone, Debug, Default)]
pub struct SiteRecordRows {
    /// `None` deletes the row.
    pub rows: BTreeMap<SiteRecordId, Option<SiteRecordRow>>,
    pub last_ids: LastSiteIds,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SiteRecordRow {
    pub record: SiteRecord,
    /// It describes the present, so the scheduler may yet change it.
    pub is_open: bool,
}

/// The highest ids that have been given, so that none is given twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct LastSiteIds {
    #[n(0)]
    pub record: SiteRecordId,
    #[n(1)]
    pub reservation: u32,
}
