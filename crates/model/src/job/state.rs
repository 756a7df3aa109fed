//! The states of a job, and what is known of it once it has started.

use minicbor::{Decode, Encode};

use crate::{Allocation, ExitStatus, Outcome, PendingReason, Shared, TimeLimit, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum JobState {
    #[n(0)]
    Pending {
        #[n(0)]
        reason: PendingReason,
        #[n(1)]
        expected_start: Option<PlannedStart>,
    },
    #[n(1)]
    Running {
        #[n(0)]
        run: Box<Run>,
    },
    /// The outcome is decided, but the job keeps each node until its processes there and the Epilog
    /// have ended.
    #[n(2)]
    Completing {
        #[n(0)]
        run: Box<Run>,
        #[n(1)]
        outcome: Outcome,
        /// Afterwards the job waits again, as its next attempt.
        #[n(2)]
        requeue: bool,
    },
    #[n(3)]
    Ended {
        /// `None` if it never started.
        #[n(0)]
        run: Option<Box<Run>>,
        #[n(1)]
        outcome: Outcome,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct PlannedStart {
    /// `None` if a job in the way has no time limit.
    #[n(0)]
    pub at: Option<Timestamp>,
    /// A folded host list. `None` for a job that waits for its `--begin` time.
    #[n(1)]
    pub nodes: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Run {
    #[n(0)]
    pub allocation: Shared<Allocation>,
    #[n(1)]
    pub started_at: Timestamp,
    #[n(2)]
    pub suspended_since: Option<Timestamp>,
    /// Earlier suspensions, which do not count against the time limit.
    #[n(3)]
    pub suspended_seconds: i64,
    #[n(4)]
    pub steps_started: u32,
    /// The position in the allocation from which the next step's nodes are chosen.
    #[cbor(n(31), default)]
    pub next_step_node: u32,
    /// The worst exit among the numbered steps.
    #[n(5)]
    pub derived_exit: ExitStatus,
    /// The `--signal` warning has been sent.
    #[n(6)]
    pub warned: bool,
    /// The share of the time limit that the last mail reported.
    #[n(7)]
    pub mailed_percent: u8,
    /// `None` once every prolog has succeeded.
    #[n(9)]
    pub preparation: Option<Shared<crate::PendingPrologs>>,
    #[cbor(n(10), default)]
    pub broadcasts_started: u32,
    /// There is at most one in the job's life.
    #[cbor(n(20), default)]
    pub has_started_interactive_step: bool,
    /// For salloc, when there was no step to show it: how many `scontrol notify` has sent, and the
    /// last.
    #[n(21)]
    pub notice: Option<Shared<(u32, String)>>,
    #[n(15)]
    pub preemption: Option<crate::Preemption>,
    /// When it is ended because its reservation is over.
    #[n(16)]
    pub reservation_ends_at: Option<Timestamp>,
    /// How many jobs OverSubscribe allowed on each of its CPUs when it started.
    #[cbor(n(17), default)]
    pub jobs_per_cpu: u16,
    /// Others have been free to take its CPUs while it was suspended, and may still have them.
    #[cbor(n(18), default)]
    pub has_lent_cpus: bool,
    /// While the job is completing: the nodes that it has given back, by their positions in the
    /// allocation.
    #[cbor(n(22), default)]
    pub released_nodes: crate::IndexSet,
    /// Each time that it shrank, the earliest first.
    #[cbor(n(23), default)]
    pub resizes: Vec<crate::Resize>,
    /// How its script ended, if that was after the job's outcome had been decided.
    #[n(24)]
    pub script_exit: Option<ExitStatus>,
    /// How much sooner than its time limit, which is in whole minutes, the job reaches the
    /// `EndTime` that scontrol gave it.
    #[cbor(n(25), default)]
    pub seconds_short_of_limit: u8,
    /// The node that `--batch` chose for the script. `None` means the first.
    #[n(30)]
    pub batch_host: Option<Box<str>>,
    /// When it last went on after a suspension.
    #[n(26)]
    pub resumed_at: Option<Timestamp>,
    /// When it was suspended, for reports on a part of its run. It has only the first
    /// [`Self::MAX_SUSPENSIONS`], since a gang's jobs are suspended for ever.
    #[cbor(n(27), default)]
    pub suspensions: Vec<crate::Period>,
}

impl Run {
    pub const MAX_SUSPENSIONS: usize = 32;

    /// One that starts at that time, with no prolog to wait for.
    pub fn new(allocation: Shared<Allocation>, started_at: Timestamp) -> Self {
        Self {
            allocation,
            started_at,
            preparation: None,
            reservation_ends_at: None,
            jobs_per_cpu: 1,
            suspended_since: None,
            suspended_seconds: 0,
            steps_started: 0,
            next_step_node: 0,
            broadcasts_started: 0,
            has_started_interactive_step: false,
            notice: None,
            derived_exit: ExitStatus::default(),
            warned: false,
            mailed_percent: 0,
            preemption: None,
            has_lent_cpus: false,
            released_nodes: crate::IndexSet::default(),
            seconds_short_of_limit: 0,
            batch_host: None,
            resizes: Vec::new(),
            suspensions: Vec::new(),
            script_exit: None,
            resumed_at: None,
        }
    }

    /// The job's share of the node that runs its script, if it has one.
    pub fn batch_share(&self) -> Option<&crate::NodeShare> {
        let nodes = &self.allocation.nodes;
        let chosen = self.batch_host.as_deref();
        let named = chosen.and_then(|name| nodes.iter().find(|share| share.node == name));
        named.or(nodes.first())
    }

    /// The positions in the allocation of the nodes that have not been given back.
    pub fn held_positions(&self) -> crate::IndexSet {
        crate::IndexSet::below(self.allocation.nodes.len() as u32).difference(&self.released_nodes)
    }

    /// Its shares of the nodes that have not been given back.
    pub fn held_shares(&self) -> impl Iterator<Item = &crate::NodeShare> + Clone {
        let numbered = (0..).zip(&self.allocation.nodes);
        numbered
            .filter(|(position, _)| !self.released_nodes.contains(*position))
            .map(|(_, share)| share)
    }

    /// Seconds spent running up to `until`.
    pub fn elapsed_seconds(&self, until: Timestamp) -> i64 {
        let until = self.suspended_since.unwrap_or(until);
        (until.seconds() - self.started_at.seconds() - self.suspended_seconds).max(0)
    }

    /// When `limit` is reached, if the job is not suspended again.
    pub fn limit_reached_at(&self, limit: TimeLimit) -> Option<Timestamp> {
        let seconds = limit.seconds()? - i64::from(self.seconds_short_of_limit);
        Some(
            self.started_at
                .plus_seconds(seconds + self.suspended_seconds),
        )
    }
}
