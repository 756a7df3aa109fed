//! The parts of a job's priority.

use minicbor::{Decode, Encode};

use super::ResourceWeights;
use crate::{Job, Shared, Timestamp, Totals};

/// What accounting records about a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct JobAccounting {
    /// The id of its association, or zero if it has none.
    #[n(0)]
    pub association: u32,
    /// The id of its QOS, or zero if it has none.
    #[n(1)]
    pub qos: u32,
    /// From the weighted factors: as it was when the job started or, in a listing, as it is now.
    #[n(2)]
    pub priority: Option<u32>,
    /// What its allocation is billed, in thousandths, if the partition has TRESBillingWeights.
    #[n(3)]
    pub billed_thousandths: Option<u64>,
    /// When it began to gain priority with age, if a limit held that up or scontrol reset it.
    /// [`Timestamp::NEVER`] while the limit still does.
    #[n(4)]
    pub ages_from: Option<Timestamp>,
    /// The id of its wckey, or zero if that is not one of its owner's.
    #[cbor(n(5), default)]
    pub wckey: u32,
    /// It started ahead of a waiting job that could have used its nodes.
    #[cbor(n(7), default)]
    pub was_backfilled: bool,
    /// The last thing that kept it out of the queue, once that no longer does.
    #[n(8)]
    pub waited_for: Option<crate::Obstacle>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct PriorityWeights {
    #[n(0)]
    pub age: u32,
    #[n(1)]
    pub association: u32,
    #[n(2)]
    pub fair_share: u32,
    #[n(3)]
    pub size: u32,
    #[n(4)]
    pub partition: u32,
    #[n(5)]
    pub qos: u32,
    #[n(6)]
    pub resources: ResourceWeights,
}

/// Each is from 0 to 1, unless PriorityFlags say that it is not to be normalised.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct PriorityFactors {
    #[n(0)]
    pub age: f64,
    #[n(1)]
    pub association: f64,
    #[n(2)]
    pub fair_share: f64,
    #[n(3)]
    pub size: f64,
    #[n(4)]
    pub partition: f64,
    #[n(5)]
    pub qos: f64,
    /// In the order of their weights.
    #[n(6)]
    pub resources: Vec<f64>,
}

/// A waiting job in one of its partitions.
#[derive(Clone, Debug, Encode, Decode)]
pub struct RankedJob {
    #[n(0)]
    pub job: Shared<Job>,
    #[n(1)]
    pub partition: String,
    #[n(2)]
    pub factors: PriorityFactors,
}

impl PriorityWeights {
    pub fn are_all_zero(&self) -> bool {
        [
            self.age,
            self.association,
            self.fair_share,
            self.size,
            self.partition,
            self.qos,
        ] == [0; 6]
            && self.resources.is_empty()
    }

    /// At least 1, because 0 means that a job is held.
    /// `adjustment` is [`crate::JobOptions::priority_adjustment`].
    pub fn priority(&self, factors: &PriorityFactors, adjustment: i64) -> u32 {
        let weighted = [
            (self.age, factors.age),
            (self.association, factors.association),
            (self.fair_share, factors.fair_share),
            (self.size, factors.size),
            (self.partition, factors.partition),
            (self.qos, factors.qos),
        ];
        let resources = self
            .resources
            .iter()
            .zip(&factors.resources)
            .map(|((_, weight), factor)| weight * factor);
        let sum: f64 = weighted
            .into_iter()
            .map(|(weight, factor)| f64::from(weight) * factor)
            .chain(resources)
            .sum();
        ((sum + adjustment as f64) as u32).max(1)
    }
}

impl Job {
    /// What it was given, with what that is billed.
    pub fn allocated(&self) -> Option<Totals> {
        let billing = self
            .accounting
            .billed_thousandths
            .map(|thousandths| thousandths / 1000);
        self.allocation().map(|allocation| Totals {
            billing,
            ..allocation.totals()
        })
    }
}
