//! What sacctmgr, sshare, sprio and sreport ask, and are told.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use slalom_model::accounting::{
    Amendment, AssociationShares, Consumption, Directory, DirectoryFilter, Edit, PriorityWeights,
    Qos, QosUse, RankedJob, Report, ReservationUse,
};
use slalom_model::{HistoryFilter, JobFilter, JobId, Shared, SiteRecordPage, SiteRecordQuery};

use crate::About;

/// Each is answered by the reply of its name, with only what PrivateData lets the caller see.
#[derive(Clone, Debug, Encode, Decode)]
pub enum AccountingRequest {
    #[n(0)]
    Directory {
        /// `None` asks for all of it, which is also what an earlier release sends back.
        #[n(0)]
        filter: Option<DirectoryFilter>,
    },
    /// Answered by `Reply::Done`.
    #[n(1)]
    Edit {
        #[n(0)]
        edits: Vec<Edit>,
        /// Only say whether they would be refused.
        #[n(1)]
        is_trial: bool,
    },
    /// An empty list means all.
    #[n(2)]
    Shares {
        #[n(0)]
        accounts: Vec<String>,
        #[n(1)]
        users: Vec<String>,
        /// Also what costs a look at every job: see [`ShareListing::qos_use`] and
        /// [`Consumption::accruing`].
        #[cbor(n(2), default)]
        in_detail: bool,
    },
    #[n(3)]
    Priorities(#[n(0)] JobFilter),
    #[n(4)]
    Report(#[n(0)] HistoryFilter),
    /// Changes the last attempt of each job, or of none. Answered by `Reply::Done`.
    #[n(12)]
    Amend {
        /// At most [`slalom_model::accounting::AMENDED_AT_A_TIME`].
        #[n(0)]
        jobs: Vec<JobId>,
        #[n(1)]
        amendments: Vec<Amendment>,
        /// Only say whether they would be refused.
        #[n(2)]
        is_trial: bool,
    },
    #[n(5)]
    SiteRecords(#[n(0)] SiteRecordQuery),
    /// A page of reservations' records, with what their jobs used.
    #[n(6)]
    ReservationUse(#[n(0)] SiteRecordQuery),
    /// What the directory would be after these edits. Nothing changes.
    #[n(13)]
    Preview(#[n(0)] Vec<Edit>),
    /// What Slurm has in slurmdbd.conf. Answered by `Reply::Settings`.
    #[n(14)]
    Settings,
    /// Reads those settings again, and no others. Answered by `Reply::Done`.
    #[n(15)]
    Reconfigure,
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum AccountingReply {
    #[n(0)]
    Directory(#[n(0)] Shared<Directory>, #[n(1)] About),
    #[n(1)]
    Shares(#[n(0)] ShareListing),
    /// No weights under priority/basic.
    #[n(2)]
    Priorities(#[n(0)] Option<PriorityWeights>, #[n(1)] Vec<RankedJob>),
    #[n(3)]
    Report(#[n(0)] Report),
    #[n(4)]
    SiteRecords(#[n(0)] SiteRecordPage),
    #[n(5)]
    ReservationUse(#[n(0)] Vec<ReservationUse>),
    /// `None` if the edits would change nothing.
    #[n(6)]
    Preview(#[n(0)] Option<Shared<Directory>>),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct ShareListing {
    /// In the order of the tree.
    #[n(0)]
    pub holders: Vec<AssociationShares>,
    #[n(1)]
    pub qos: Vec<(Shared<Qos>, Consumption)>,
    #[n(2)]
    pub is_fair_tree: bool,
    #[n(3)]
    pub about: About,
    /// By the id of the QOS.
    #[cbor(n(4), default)]
    pub qos_use: BTreeMap<u32, QosUse>,
}
