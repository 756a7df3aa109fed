//! The state names that Slurm's commands print and filter by.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use crate::SyntaxError;

macro_rules! phases {
    ($($number:tt $variant:ident $name:literal $code:literal,)*) => {
        /// A job's or step's state, as Slurm names it. Some never occur in Slalom, but tools name
        /// them in filters.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
        #[cbor(index_only)]
        pub enum Phase {
            $(#[n($number)] $variant,)*
        }

        impl Phase {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The one or two letters of squeue's ST column.
            pub fn code(self) -> &'static str {
                match self { $(Self::$variant => $code,)* }
            }
        }
    };
}

// The CBOR number, the variant, the name and the short code.
phases! {
    0 Pending "PENDING" "PD",
    1 Running "RUNNING" "R",
    2 Suspended "SUSPENDED" "S",
    3 Completed "COMPLETED" "CD",
    4 Cancelled "CANCELLED" "CA",
    5 Failed "FAILED" "F",
    6 Timeout "TIMEOUT" "TO",
    7 NodeFail "NODE_FAIL" "NF",
    8 Preempted "PREEMPTED" "PR",
    9 BootFail "BOOT_FAIL" "BF",
    10 Deadline "DEADLINE" "DL",
    11 OutOfMemory "OUT_OF_MEMORY" "OOM",
    12 Completing "COMPLETING" "CG",
    13 Configuring "CONFIGURING" "CF",
    14 Requeued "REQUEUED" "RQ",
    15 RequeueHold "REQUEUE_HOLD" "RH",
    16 RequeueFed "REQUEUE_FED" "RF",
    17 Resizing "RESIZING" "RS",
    18 ReservationDeleted "RESV_DEL_HOLD" "RD",
    19 Revoked "REVOKED" "RV",
    20 Signaling "SIGNALING" "SI",
    21 SpecialExit "SPECIAL_EXIT" "SE",
    22 StageOut "STAGE_OUT" "SO",
    23 Stopped "STOPPED" "ST",
}

impl Phase {
    /// The phases of a job that is still in the queue.
    pub const LIVE: &[Self] = &[
        Self::Pending,
        Self::Running,
        Self::Suspended,
        Self::Completing,
        Self::Configuring,
        Self::SpecialExit,
    ];
}

impl FromStr for Phase {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let is_named = |phase: &Self| {
            text.eq_ignore_ascii_case(phase.name()) || text.eq_ignore_ascii_case(phase.code())
        };
        Self::ALL.iter().copied().find(is_named).ok_or_else(|| {
            SyntaxError::new(format!(
                "{text:?} is not a job state such as PENDING, R or completed"
            ))
        })
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.name())
    }
}
