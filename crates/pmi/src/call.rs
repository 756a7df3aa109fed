//! What PMI-1, PMI-2 and PMIx ask of the exchange. Every call gets one answer.

use minicbor::{Decode, Encode};
use slalom_model::{Bytes, ExitStatus, IndexSet};
use slalom_protocol::{NameReply, NameRequest, TypedValue};

/// Which ranks can get a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum Scope {
    #[n(0)]
    World,
    #[n(1)]
    Host,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Call {
    /// A rank has called MPI_Init. A task may run several programs in turn, each from `Begin` to
    /// `Finalize`.
    #[n(0)]
    Begin(#[n(0)] u32),
    #[n(1)]
    Finalize(#[n(0)] u32),
    /// Puts and commits a value. This host sees it at once, and the others after a fence that
    /// collects, or by asking.
    #[n(2)]
    Put {
        #[n(0)]
        scope: Scope,
        #[n(1)]
        key: Bytes,
        #[n(2)]
        value: Bytes,
    },
    /// Gets a value of the world's. If this host does not have it and `owner` is given, it is
    /// fetched from that rank's host. It never waits for a put.
    #[n(3)]
    Get {
        #[n(0)]
        key: Bytes,
        #[n(1)]
        owner: Option<u32>,
    },
    /// Gets a value of this host's. With `wait`, it is answered only once that has been put.
    #[n(4)]
    GetOnHost {
        #[n(0)]
        key: Bytes,
        #[n(1)]
        wait: bool,
    },
    /// It is answered, once all `ranks` have come, with every host's attachment end to end.
    #[n(5)]
    Fence {
        #[n(0)]
        ranks: IndexSet,
        /// How many of this host's ranks the call stands for. `None` is all that take part.
        #[n(1)]
        arrivals: Option<u32>,
        /// Whether the values that have been put are shared too.
        #[n(2)]
        collect: bool,
        /// Opaque data, as libpmix gives it for this host's ranks.
        #[n(3)]
        attachment: Bytes,
    },
    /// Gets all that a rank has committed to its PMIx server (PMIx's "direct modex"). It waits for
    /// the first commit.
    #[n(6)]
    GetCommitted(#[n(0)] u32),
    /// The PMIx server's answer to [`crate::Effect::Supply`].
    #[n(7)]
    Supply {
        #[n(0)]
        rank: u32,
        #[n(1)]
        committed: Option<Bytes>,
    },
    /// MPI_Publish_name and its companions, which the controller serves.
    #[n(8)]
    Names(#[n(0)] NameRequest),
    /// Passes an event to the ranks on the other hosts.
    #[n(9)]
    Notify(#[n(0)] Event),
    #[n(10)]
    Abort {
        #[n(0)]
        rank: u32,
        #[n(1)]
        code: i32,
        #[n(2)]
        message: String,
    },
    /// This rank has called MPI_Comm_spawn, which is refused.
    #[n(11)]
    Spawn(#[n(0)] u32),
    /// For the step's error output.
    #[n(12)]
    Log(#[n(0)] String),
    /// The step cannot go on, for this cause.
    #[n(13)]
    Fail(#[n(0)] String),
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Answer {
    #[n(0)]
    Done,
    #[n(1)]
    Value(#[n(0)] Bytes),
    #[n(2)]
    Missing,
    #[n(3)]
    OverLimit,
    #[n(4)]
    Unsupported,
    #[n(5)]
    Names(#[n(0)] NameReply),
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Event {
    /// A rank ended between `Begin` and `Finalize`.
    #[n(0)]
    Death {
        #[n(0)]
        rank: u32,
        #[n(1)]
        exit: ExitStatus,
    },
    /// A rank has called PMIx_Notify_event.
    #[n(1)]
    Raised {
        #[n(0)]
        rank: u32,
        #[n(1)]
        code: i32,
        #[n(2)]
        details: Vec<(Bytes, TypedValue)>,
    },
}
