//! Accounts, users, and the associations that place both in one tree.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use minicbor::{Decode, Encode};

use super::Limits;

/// The account at the top of the tree, whose association is the cluster's own.
pub const ROOT: &str = "root";

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Account {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub description: String,
    #[n(2)]
    pub organization: String,
    /// They coordinate the accounts below it too.
    #[n(3)]
    pub coordinators: BTreeSet<String>,
    /// The flag UsersAreCoords: each user of it, or of an account below it, coordinates their account.
    #[cbor(n(4), default)]
    pub users_are_coordinators: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct User {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub default_account: String,
    #[n(2)]
    pub level: AdminLevel,
    /// The wckeys that the user's jobs may name, each with an id that is never used twice.
    #[cbor(n(3), default)]
    pub wckeys: BTreeMap<String, u32>,
    /// One of `wckeys`.
    #[n(4)]
    pub default_wckey: Option<String>,
}

/// Stands before the wckey of a job that named none: `*physics`, or alone if the user has no default.
pub const DEFAULTED_WCKEY_MARK: char = '*';

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum AdminLevel {
    #[default]
    #[n(0)]
    None,
    /// Manages accounts and everybody's jobs.
    #[n(1)]
    Operator,
    /// Nodes, partitions and the daemons too.
    #[n(2)]
    Administrator,
}

/// An account's own association has an empty user. One for every partition has an empty partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct AssociationKey {
    #[n(0)]
    pub account: String,
    #[n(1)]
    pub user: String,
    #[n(2)]
    pub partition: String,
}

/// Compares byte by byte. Most keys have an empty name, on which glibc's memcmp is a hundred times
/// slower than on others.
impl Ord for AssociationKey {
    fn cmp(&self, other: &Self) -> Ordering {
        let order = |left: &String, right: &String| left.bytes().cmp(right.bytes());
        order(&self.account, &other.account)
            .then_with(|| order(&self.user, &other.user))
            .then_with(|| order(&self.partition, &other.partition))
    }
}

impl PartialOrd for AssociationKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// An account, or one user in an account, with its shares and limits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(map)]
pub struct Association {
    /// Never used twice.
    #[n(0)]
    pub id: u32,
    #[n(1)]
    pub key: AssociationKey,
    /// The account whose association is above this one. Only the account root has none.
    #[n(2)]
    pub parent: Option<String>,
    #[n(3)]
    pub shares: Shares,
    #[n(4)]
    pub priority: Option<u32>,
    #[n(5)]
    pub limits: Limits,
    #[n(6)]
    pub qos: QosList,
    #[n(7)]
    pub default_qos: Option<String>,
    #[n(8)]
    pub comment: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Shares {
    #[n(0)]
    Own(#[n(0)] u32),
    /// A user gets their account's fair share. An account's children compete as its parent's.
    #[n(1)]
    Parent,
}

/// The QOS that an association may use: a list of its own, or else its parent's with some added and
/// some removed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct QosList {
    #[n(0)]
    pub is_own: bool,
    #[n(1)]
    pub added: BTreeSet<String>,
    #[n(2)]
    pub removed: BTreeSet<String>,
}

impl AssociationKey {
    pub fn of_account(account: &str) -> Self {
        Self {
            account: account.to_owned(),
            ..Self::default()
        }
    }

    pub fn of_user(account: &str, user: &str, partition: &str) -> Self {
        Self {
            account: account.to_owned(),
            user: user.to_owned(),
            partition: partition.to_owned(),
        }
    }

    pub fn is_user(&self) -> bool {
        !self.user.is_empty()
    }
}

impl Default for Shares {
    fn default() -> Self {
        Self::Own(1)
    }
}

/// As part of a sentence.
impl fmt::Display for AssociationKey {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.is_user() {
            write!(out, "user {} in ", self.user)?;
        }
        write!(out, "account {}", self.account)?;
        if !self.partition.is_empty() {
            write!(out, " on partition {}", self.partition)?;
        }
        Ok(())
    }
}

impl fmt::Display for AdminLevel {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}

impl fmt::Display for Shares {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Own(shares) => shares.fmt(out),
            Self::Parent => out.write_str("parent"),
        }
    }
}

/// `normal,high`, or `+high,-normal` for changes to the parent's list.
impl fmt::Display for QosList {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let added = self
            .added
            .iter()
            .map(|name| format!("{}{name}", if self.is_own { "" } else { "+" }));
        let names: Vec<_> = added
            .chain(self.removed.iter().map(|name| format!("-{name}")))
            .collect();
        out.write_str(&names.join(","))
    }
}
