//! A quality of service: limits, a priority and rights of preemption that a job or a partition can
//! take on.

use std::collections::BTreeSet;

use minicbor::{Decode, Encode};

use super::{Factor, Limits};

/// It exists from the start, and is what a job gets if nothing says otherwise.
pub const DEFAULT_QOS: &str = "normal";

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(map)]
pub struct Qos {
    /// Never used twice.
    #[n(0)]
    pub id: u32,
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub description: String,
    #[n(3)]
    pub priority: u32,
    /// See [`Self::flags`].
    #[n(4)]
    flags: BTreeSet<QosFlag>,
    #[n(5)]
    pub limits: Limits,
    /// Scales what its jobs are charged. `None` is 1.
    #[n(6)]
    pub usage_factor: Option<Factor>,
    /// With [`QosFlag::EnforceUsageThreshold`], the fair share below which its jobs wait.
    #[n(7)]
    pub usage_threshold: Option<Factor>,
    /// Scales the limits on resources of its jobs' associations.
    #[n(8)]
    pub limit_factor: Option<Factor>,
    /// The QOS whose jobs this one's may preempt.
    #[n(9)]
    pub preempts: BTreeSet<String>,
    /// See [`Self::preempt_mode`].
    #[n(10)]
    preempt_mode: BTreeSet<QosPreemption>,
    #[n(11)]
    pub grace_seconds: u32,
    /// `None` leaves it to the cluster's PreemptExemptTime.
    #[n(12)]
    pub preempt_exempt_seconds: Option<u32>,
    /// These two words are kept out of their sets, which release 0.1.0 could not read with them.
    #[cbor(n(13), default)]
    is_relative: bool,
    #[cbor(n(14), default)]
    preempts_by_priority: bool,
}

macro_rules! words {
    ($(#[$about:meta])* $name:ident { $($number:tt $variant:ident,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
        #[cbor(index_only)]
        pub enum $name {
            $(#[n($number)] $variant,)*
        }

        impl $name {
            /// Each with Slurm's name for it.
            pub const ALL: &[(Self, &str)] = &[$((Self::$variant, stringify!($variant)),)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => stringify!($variant),)* }
            }
        }
    };
}

words! {
    /// In the order in which they are shown.
    QosFlag {
        0 DenyOnLimit,
        1 EnforceUsageThreshold,
        4 PartitionMinNodes,
        3 PartitionMaxNodes,
        6 PartitionTimeLimit,
        7 RequiresReservation,
        5 OverPartQOS,
        2 NoReserve,
        8 NoDecay,
        10 Relative,
        9 UsageFactorSafe,
    }
}

words! {
    /// A flag of a [`super::Resource`].
    ResourceFlag {
        0 Absolute,
        1 SharedPool,
    }
}

words! {
    /// A word of a QOS's PreemptMode.
    QosPreemption {
        0 Gang,
        1 Within,
        5 Priority,
        2 Cancel,
        3 Requeue,
        4 Suspend,
    }
}

impl Qos {
    pub fn new(id: u32, name: &str, description: &str) -> Self {
        Self {
            id,
            name: name.to_owned(),
            description: description.to_owned(),
            ..Self::default()
        }
    }

    pub fn has(&self, flag: QosFlag) -> bool {
        match flag {
            QosFlag::Relative => self.is_relative,
            _ => self.flags.contains(&flag),
        }
    }

    pub fn flags(&self) -> BTreeSet<QosFlag> {
        let mut flags = self.flags.clone();
        flags.extend(self.is_relative.then_some(QosFlag::Relative));
        flags
    }

    pub fn set_flags(&mut self, mut flags: BTreeSet<QosFlag>) {
        self.is_relative = flags.remove(&QosFlag::Relative);
        self.flags = flags;
    }

    /// How its own jobs are preempted. Empty means as the cluster's PreemptMode says.
    pub fn preempt_mode(&self) -> impl Iterator<Item = QosPreemption> {
        let all = QosPreemption::ALL.iter().map(|(word, _)| *word);
        all.filter(|word| self.has_preempt_mode(*word))
    }

    pub fn has_preempt_mode(&self, word: QosPreemption) -> bool {
        match word {
            QosPreemption::Priority => self.preempts_by_priority,
            _ => self.preempt_mode.contains(&word),
        }
    }

    pub fn set_preempt_mode(&mut self, mut words: BTreeSet<QosPreemption>) {
        self.preempts_by_priority = words.remove(&QosPreemption::Priority);
        self.preempt_mode = words;
    }

    pub fn usage_factor(&self) -> f64 {
        self.usage_factor.map_or(1.0, |factor| factor.0)
    }
}
