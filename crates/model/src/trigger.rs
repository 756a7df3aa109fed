//! strigger's triggers, each of which runs a program when something happens to a job or a node.

use minicbor::{Decode, Encode};

use crate::{JobId, Owner, Shared, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum TriggerEvent {
    #[n(0)]
    Finished,
    #[n(1)]
    TimeLimit,
    #[n(2)]
    Down,
    #[n(3)]
    Drained,
    #[n(4)]
    Draining,
    #[n(5)]
    Failing,
    #[n(6)]
    Idle,
    /// No longer down.
    #[n(7)]
    Up,
    /// No longer down, drained or failing.
    #[n(8)]
    Resumed,
    #[n(9)]
    Reconfigured,
}

impl TriggerEvent {
    /// As strigger spells it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Finished => "fini",
            Self::TimeLimit => "time",
            Self::Down => "down",
            Self::Drained => "drained",
            Self::Draining => "draining",
            Self::Failing => "fail",
            Self::Idle => "idle",
            Self::Up => "up",
            Self::Resumed => "resume",
            Self::Reconfigured => "reconfig",
        }
    }

    pub fn needs_job(self) -> bool {
        matches!(self, Self::Finished | Self::TimeLimit)
    }
}

/// What `strigger --set` asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct TriggerSpec {
    /// Any one of them sets it off.
    #[n(0)]
    pub events: Vec<TriggerEvent>,
    /// With a job, the events of nodes are those of its nodes.
    #[n(1)]
    pub job: Option<JobId>,
    /// Sorted as text. Empty means all.
    #[n(2)]
    pub nodes: Vec<String>,
    /// `--offset`: how long after the event the program runs, or before it if negative.
    #[n(3)]
    pub offset_seconds: i32,
    /// A full path, and any arguments after it.
    #[n(4)]
    pub program: String,
    /// `--flags=PERM`: it stays after it has fired.
    #[n(5)]
    pub is_permanent: bool,
}

/// A trigger that has been set, and how far it has got.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Trigger {
    #[n(0)]
    pub id: u32,
    #[n(1)]
    pub owner: Shared<Owner>,
    #[n(2)]
    pub spec: TriggerSpec,
    /// The runs whose event has happened and whose offset has not yet passed: when each is due, and
    /// the program's last argument.
    #[n(3)]
    pub due: Vec<(Timestamp, String)>,
    /// It waits for no more events, and is deleted once nothing is due.
    #[n(4)]
    pub is_spent: bool,
    /// The attempt of its job whose time limit has set it off.
    #[n(5)]
    pub timed_attempt: Option<u32>,
}

/// Which triggers `strigger --get` or `--clear` means.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct TriggerFilter {
    #[n(0)]
    pub id: Option<u32>,
    #[n(1)]
    pub job: Option<JobId>,
    #[n(2)]
    pub user: Option<u32>,
    /// Triggers for all of these.
    #[n(3)]
    pub events: Vec<TriggerEvent>,
    /// Triggers that watch any of these, or with an empty list any node at all.
    #[n(4)]
    pub nodes: Option<Vec<String>>,
}

impl TriggerSpec {
    pub fn watches(&self, node: &String) -> bool {
        self.nodes.is_empty() || self.nodes.binary_search(node).is_ok()
    }
}

impl TriggerFilter {
    pub fn matches(&self, trigger: &Trigger) -> bool {
        let spec = &trigger.spec;
        let is_watched =
            |nodes: &Vec<String>| nodes.is_empty() || nodes.iter().any(|node| spec.watches(node));
        self.id.is_none_or(|id| id == trigger.id)
            && self.job.is_none_or(|job| Some(job) == spec.job)
            && self.user.is_none_or(|uid| uid == trigger.owner.uid)
            && self.events.iter().all(|event| spec.events.contains(event))
            && self
                .nodes
                .as_ref()
                .is_none_or(|nodes| spec.job.is_none() && is_watched(nodes))
    }
}
