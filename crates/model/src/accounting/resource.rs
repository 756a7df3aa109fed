//! A resource of sacctmgr's: licenses that a server outside the cluster hands out.

use std::collections::BTreeSet;

use minicbor::{Decode, Encode};

use super::ResourceFlag;
use crate::{License, RemoteLicense, Timestamp};

/// The server of a resource that names none.
pub const DEFAULT_SERVER: &str = "slurmdb";

/// All of a resource, as a percentage.
const WHOLE_PERCENT: u32 = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(map)]
pub struct Resource {
    /// Never used twice.
    #[n(0)]
    pub id: u32,
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub server: String,
    #[n(3)]
    pub server_type: String,
    #[n(4)]
    pub description: String,
    /// How many licenses the server has.
    #[n(5)]
    pub count: u32,
    /// This cluster's part of `count`: a percentage or, with [`ResourceFlag::Absolute`], a number.
    /// `None` if the resource is not given to this cluster.
    #[n(6)]
    pub allowed: Option<u32>,
    #[n(7)]
    pub flags: BTreeSet<ResourceFlag>,
    /// How many the server had handed out when it was last asked, here and elsewhere.
    #[n(8)]
    pub last_consumed: u32,
    /// How many of this cluster's part were then in use, but not by its jobs.
    #[n(9)]
    pub deficit: u32,
    #[n(10)]
    pub updated_at: Timestamp,
}

impl Resource {
    /// `NAME@SERVER`: what jobs ask for, and the resource's key in the directory.
    pub fn full_name(&self) -> String {
        format!("{}@{}", self.name, self.server)
    }

    /// The value of `allowed` that gives this cluster all of the resource.
    pub fn whole(&self) -> u32 {
        if self.flags.contains(&ResourceFlag::Absolute) {
            self.count
        } else {
            WHOLE_PERCENT
        }
    }

    /// How many licenses this cluster's part is.
    pub fn total(&self) -> u32 {
        let allowed = self.allowed.unwrap_or(0);
        if self.flags.contains(&ResourceFlag::Absolute) {
            return allowed;
        }
        let part = u64::from(self.count) * u64::from(allowed) / u64::from(WHOLE_PERCENT);
        part.try_into().unwrap_or(u32::MAX)
    }

    /// What `last_consumed` leaves unexplained, if this cluster's jobs hold `used` and the others
    /// hold all of their part.
    pub fn deficit_with(&self, used: u32) -> u32 {
        let elsewhere = self.count.saturating_sub(self.total());
        self.last_consumed
            .saturating_sub(elsewhere)
            .saturating_sub(used)
    }

    /// As one of the cluster's licenses, with none in use. `None` if it is not given to the cluster.
    pub fn license(&self) -> Option<License> {
        self.allowed?;
        Some(License {
            name: self.full_name(),
            total: self.total(),
            used: 0,
            remote: Some(RemoteLicense {
                last_consumed: self.last_consumed,
                deficit: self.deficit,
                updated_at: self.updated_at,
            }),
        })
    }
}
