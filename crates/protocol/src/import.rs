//! The conversation of `slalom migrate import`.
//!
//! The command sends `Request::Import`. If the answer is [`ImportReply::Ready`], it sends
//! [`ImportPart`]s on the same connection, up to [`ImportPart::Cluster`]. The controller loads
//! nothing before that last part, so a command that stops earlier has changed nothing.

use minicbor::{Decode, Encode};
use slalom_model::{
    Bytes, Context, EndedImport, ImportedCluster, Shared, SiteRecord, Step, WaitingImport,
};

#[derive(Clone, Debug, Encode, Decode)]
pub enum ImportPart {
    /// A page of encoded [`PastRecords`]. The controller puts it aside unread.
    #[n(0)]
    Past(#[n(0)] Bytes),
    #[n(1)]
    Waiting(#[n(0)] Box<WaitingPart>),
    /// The last part.
    #[n(2)]
    Cluster(#[n(0)] Box<ImportedCluster>),
}

/// A page of history.
#[derive(Clone, Debug, Encode, Decode)]
pub enum PastRecords {
    /// The attempts of one id are in the order in which they were made.
    #[n(0)]
    Jobs(#[n(0)] Vec<EndedImport>),
    #[n(1)]
    Site(#[n(0)] Vec<SiteRecord>),
    /// Of the last job that was sent.
    #[n(2)]
    MoreSteps(#[n(0)] Vec<Shared<Step>>),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct WaitingPart {
    #[n(0)]
    pub job: WaitingImport,
    #[n(1)]
    pub uid: u32,
    #[n(2)]
    pub gid: u32,
    #[n(3)]
    pub script: Bytes,
    #[n(4)]
    pub context: Context,
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum ImportReply {
    #[n(0)]
    Ready,
    /// This very export has been imported. It is a last reply.
    #[n(1)]
    ImportedBefore,
    /// Sent each second while the controller writes.
    #[n(2)]
    Progress {
        #[n(0)]
        jobs_written: u64,
    },
    /// The last reply.
    #[n(3)]
    Imported {
        /// The records of waiting jobs that were accepted.
        #[n(0)]
        waiting: u32,
        /// A sentence for each thing that did not come over as it was.
        #[n(1)]
        left_out: Vec<String>,
    },
}

/// What `slalom migrate release` has done, in records of jobs.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Released {
    #[n(0)]
    pub released: u32,
    /// These were held in Slurm too, or are left for their owners to release.
    #[n(1)]
    pub still_held: u32,
}
