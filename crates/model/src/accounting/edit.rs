//! What sacctmgr asks for: a list of edits, which are made all together or not at all.

use std::fmt;

use minicbor::{Decode, Encode};

use super::{
    AdminLevel, AssociationKey, Factor, Limit, QosFlag, QosPreemption, ResourceFlag, Shares,
};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Edit {
    #[n(0)]
    pub verb: Verb,
    #[n(1)]
    pub subject: Subject,
    #[n(2)]
    pub settings: Vec<Setting>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Verb {
    #[n(0)]
    Add,
    #[n(1)]
    Change,
    /// An account goes with its users' associations.
    #[n(2)]
    Remove,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Subject {
    /// An account, with its own association.
    #[n(0)]
    Account(#[n(0)] String),
    /// A user exists for as long as they have an association, so is only ever changed.
    #[n(1)]
    User(#[n(0)] String),
    /// A user's association.
    #[n(2)]
    Association(#[n(0)] AssociationKey),
    #[n(3)]
    Qos(#[n(0)] String),
    /// `NAME@SERVER`.
    #[n(4)]
    Resource(#[n(0)] String),
}

/// What is done to a list: `=`, `+=` or `-=`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum ListChange {
    #[n(0)]
    Set,
    #[n(1)]
    Add,
    #[n(2)]
    Remove,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Setting {
    #[n(0)]
    Description(#[n(0)] String),
    #[n(1)]
    Organization(#[n(0)] String),
    #[n(2)]
    Parent(#[n(0)] String),
    #[n(3)]
    Coordinators(#[n(0)] ListChange, #[n(1)] Vec<String>),
    #[n(4)]
    DefaultAccount(#[n(0)] String),
    #[n(5)]
    Level(#[n(0)] AdminLevel),
    #[n(6)]
    Shares(#[n(0)] Shares),
    #[n(7)]
    Priority(#[n(0)] Option<u32>),
    /// By resource. `None` lifts it.
    #[n(8)]
    Limit(#[n(0)] Limit, #[n(1)] Vec<(String, Option<u64>)>),
    /// Set to nothing, the list is the parent's again.
    #[n(9)]
    Qos(#[n(0)] ListChange, #[n(1)] Vec<String>),
    #[n(10)]
    DefaultQos(#[n(0)] Option<String>),
    #[n(11)]
    Comment(#[n(0)] String),
    /// Forgets what has been used, and counts this many billed seconds instead.
    #[n(12)]
    RawUsage(#[n(0)] u64),
    #[n(13)]
    Flags(#[n(0)] ListChange, #[n(1)] Vec<QosFlag>),
    #[n(14)]
    UsageFactor(#[n(0)] Option<Factor>),
    #[n(15)]
    UsageThreshold(#[n(0)] Option<Factor>),
    #[n(16)]
    LimitFactor(#[n(0)] Option<Factor>),
    #[n(17)]
    Preempts(#[n(0)] ListChange, #[n(1)] Vec<String>),
    #[n(18)]
    PreemptMode(#[n(0)] Vec<QosPreemption>),
    #[n(19)]
    GraceSeconds(#[n(0)] u32),
    #[n(20)]
    PreemptExemptSeconds(#[n(0)] Option<u32>),
    /// Raises or lowers a limit by so much of each resource. One that is not set counts as zero.
    #[n(21)]
    LimitBy(
        #[n(0)] Limit,
        #[n(1)] ListChange,
        #[n(2)] Vec<(String, u64)>,
    ),
    #[n(22)]
    UsersAreCoordinators(#[n(0)] bool),
    /// Renames a user. It must be the last setting of its edit.
    #[n(23)]
    NewName(#[n(0)] String),
    /// A user's first wckey becomes their default. One that is removed stops being it.
    #[n(24)]
    Wckeys(#[n(0)] ListChange, #[n(1)] Vec<String>),
    /// It must be one of the user's wckeys.
    #[n(25)]
    DefaultWckey(#[n(0)] Option<String>),
    #[n(26)]
    Count(#[n(0)] u32),
    /// `None` takes a resource from the cluster.
    #[n(27)]
    Allowed(#[n(0)] Option<u32>),
    #[n(28)]
    LastConsumed(#[n(0)] u32),
    #[n(29)]
    ServerType(#[n(0)] String),
    #[n(30)]
    ResourceFlags(#[n(0)] ListChange, #[n(1)] Vec<ResourceFlag>),
}

impl Edit {
    /// The account that it puts its subject under, if it names one.
    pub fn new_parent(&self) -> Option<&str> {
        self.settings
            .iter()
            .rev()
            .find_map(|setting| match setting {
                Setting::Parent(name) => Some(name.as_str()),
                _ => None,
            })
    }
}

impl Subject {
    pub fn of(key: &AssociationKey) -> Self {
        if key.is_user() {
            Self::Association(key.clone())
        } else {
            Self::Account(key.account.clone())
        }
    }

    pub fn association(&self) -> Option<AssociationKey> {
        match self {
            Self::Account(name) => Some(AssociationKey::of_account(name)),
            Self::Association(key) => Some(key.clone()),
            Self::User(_) | Self::Qos(_) | Self::Resource(_) => None,
        }
    }
}

/// As part of a sentence.
impl fmt::Display for Subject {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Account(name) => write!(out, "account {name}"),
            Self::User(name) => write!(out, "user {name}"),
            Self::Association(key) => key.fmt(out),
            Self::Qos(name) => write!(out, "QOS {name}"),
            Self::Resource(name) => write!(out, "resource {name}"),
        }
    }
}
