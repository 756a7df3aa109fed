//! The JSON of accounts, users, associations, QOS and shares, for slurmrestd and for `--json` of
//! sacctmgr and sshare.
//!
//! Start at [`DirectoryView`]. `limits.rs` says where each limit is in an object, and serves the
//! requests that change limits too. `shares.rs` is sshare's.

pub mod limits;
pub mod shares;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use slalom_model::accounting::{
    Account, Association, AssociationKey, Directory, Factor, Qos, QosFlag, QosPreemption, ROOT,
    Shares, User,
};
use slalom_model::hostlist;
use slalom_protocol::{About, Cluster};

use self::limits::{ASSOCIATION_LIMITS, QOS_LIMITS};
use crate::json::{infinite, number, text};
use crate::tres;

/// How `Fairshare=parent` is spelt as a number.
pub const PARENT_SHARES: u32 = i32::MAX.unsigned_abs();
/// Slurm's number for the protocol of the release that Slalom stands in for.
const RPC_VERSION: u32 = 11_520;

pub const USERS_ARE_COORDINATORS: &str = "UsersAreCoords";

/// In the order in which they are listed.
pub const QOS_FLAGS: &[(QosFlag, &str)] = &[
    (QosFlag::PartitionMinNodes, "PARTITION_MINIMUM_NODE"),
    (QosFlag::PartitionMaxNodes, "PARTITION_MAXIMUM_NODE"),
    (QosFlag::PartitionTimeLimit, "PARTITION_TIME_LIMIT"),
    (QosFlag::EnforceUsageThreshold, "ENFORCE_USAGE_THRESHOLD"),
    (QosFlag::NoReserve, "NO_RESERVE"),
    (QosFlag::RequiresReservation, "REQUIRED_RESERVATION"),
    (QosFlag::DenyOnLimit, "DENY_LIMIT"),
    (QosFlag::OverPartQOS, "OVERRIDE_PARTITION_QOS"),
    (QosFlag::NoDecay, "NO_DECAY"),
    (QosFlag::UsageFactorSafe, "USAGE_FACTOR_SAFE"),
    (QosFlag::Relative, "RELATIVE"),
];

/// Slurm's JSON has no word for the others.
pub const PREEMPT_MODES: &[(QosPreemption, &str)] = &[
    (QosPreemption::Suspend, "SUSPEND"),
    (QosPreemption::Requeue, "REQUEUE"),
    (QosPreemption::Cancel, "CANCEL"),
    (QosPreemption::Gang, "GANG"),
];
pub const NO_PREEMPT_MODE: &str = "DISABLED";

#[derive(Clone, Copy)]
pub struct DirectoryView<'a> {
    pub directory: &'a Directory,
    pub about: &'a About,
}

/// Which of the lists in an account or a user are filled in.
#[derive(Clone, Copy, Default)]
pub struct Details {
    pub associations: bool,
    pub coordinators: bool,
    pub wckeys: bool,
}

/// What an association is shown to take from those above it.
#[derive(Clone, Copy, Default)]
pub struct Inheritance {
    /// Only its own limits, priority and default QOS.
    pub omits_limits: bool,
    /// No parent either.
    pub omits_parent: bool,
    /// Its QOS as they were set, such as `+high`, rather than all that it may use.
    pub has_raw_qos: bool,
}

impl DirectoryView<'_> {
    pub fn account(self, account: &Account, details: Details) -> Value {
        let mut associations = Vec::new();
        if details.associations {
            let within = self.directory.within(&account.name);
            associations.extend(within.map(|association| self.short_association(association)));
        }
        let mut coordinators = Vec::new();
        if details.coordinators {
            for name in self.directory.coordinators(&account.name) {
                let is_direct = account.coordinators.contains(name);
                coordinators.push(json!({"name": name, "direct": is_direct}));
            }
        }
        json!({
            "associations": associations,
            "coordinators": coordinators,
            "description": account.description,
            "name": account.name,
            "organization": account.organization,
            "flags": account_flags(Some(account)),
        })
    }

    pub fn user(self, user: &User, details: Details) -> Value {
        let directory = self.directory;
        let mut associations = Vec::new();
        if details.associations {
            let keys = directory.associations_of_user(&user.name);
            associations
                .extend(keys.map(|key| self.short_association(&directory.associations[key])));
        }
        let mut coordinated = Vec::new();
        if details.coordinators {
            for (account, is_direct) in self.accounts_coordinated_by(&user.name) {
                coordinated.push(json!({"name": account, "direct": is_direct}));
            }
        }
        let mut wckeys = Vec::new();
        if details.wckeys {
            wckeys.extend(user.wckeys.keys().map(|name| self.wckey(user, name)));
        }
        let default_qos = directory
            .find(&user.default_account, &user.name, "")
            .and_then(|association| directory.qos.get(directory.default_qos(association)?));
        json!({
            "administrator_level": [user.level.to_string()],
            "associations": associations,
            "coordinators": coordinated,
            "default": {
                "qos": default_qos.map_or(0, |qos| qos.id),
                "account": user.default_account,
                "wckey": text(user.default_wckey.as_ref()),
            },
            "flags": ["NONE"],
            "name": user.name,
            "old_name": "",
            "wckeys": wckeys,
        })
    }

    /// Each account that the user coordinates, and whether it lists them itself.
    fn accounts_coordinated_by(self, user: &str) -> BTreeMap<String, bool> {
        let directory = self.directory;
        let mut to_visit: Vec<&String> = directory.accounts_coordinated_by(user).collect();
        for key in directory.associations_of_user(user) {
            let account = directory.accounts.get(&key.account);
            if account.is_some_and(|account| account.users_are_coordinators) {
                to_visit.push(&key.account);
            }
        }
        let mut found = BTreeMap::new();
        while let Some(name) = to_visit.pop() {
            let account = directory.accounts.get(name);
            let is_direct = account.is_some_and(|account| account.coordinators.contains(user));
            if found.insert(name.clone(), is_direct).is_none() {
                to_visit.extend(directory.subaccounts(name));
            }
        }
        found
    }

    /// `name` is one of the user's wckeys.
    pub fn wckey(self, user: &User, name: &str) -> Value {
        json!({
            "accounting": [],
            "cluster": self.about.cluster_name,
            "id": user.wckeys.get(name),
            "name": name,
            "user": user.name,
            "flags": [],
        })
    }

    /// As an account or a user lists it.
    pub fn short_association(self, association: &Association) -> Value {
        let key = &association.key;
        json!({
            "account": key.account,
            "cluster": self.about.cluster_name,
            "partition": key.partition,
            "user": key.user,
            "id": association.id,
        })
    }

    pub fn is_default(self, key: &AssociationKey) -> bool {
        let user = self.directory.users.get(&key.user);
        user.is_some_and(|user| user.default_account == key.account)
    }

    pub fn association(self, association: &Association, inheritance: Inheritance) -> Value {
        let directory = self.directory;
        let key = &association.key;
        let inherits = !inheritance.omits_limits && !inheritance.omits_parent;
        let mut default_qos = association.default_qos.as_deref();
        let mut priority = association.priority;
        if inherits {
            default_qos = directory.default_qos(association);
            priority = directory.inherited(association, |above| above.priority);
        }
        let raw_qos = association.qos.to_string();
        let qos: Vec<&str> = if inherits && !inheritance.has_raw_qos {
            directory.allowed_qos(association).into_iter().collect()
        } else {
            raw_qos.split_terminator(',').collect()
        };
        let mut parent = association.parent.as_ref();
        if key.is_user() || inheritance.omits_parent {
            parent = None;
        }
        let account = directory.accounts.get(&key.account);
        let mut object = json!({
            "accounting": [],
            "account": key.account,
            "cluster": self.about.cluster_name,
            "comment": association.comment,
            "default": {"qos": text(default_qos)},
            "flags": account_flags(account.map(|account| &**account)),
            "max": {},
            "id": association.id,
            "is_default": self.is_default(key),
            "lineage": self.lineage(association),
            "min": {},
            "parent_account": text(parent),
            "partition": key.partition,
            "priority": priority.map_or_else(infinite, number),
            "qos": qos,
            "shares_raw": raw_shares(association.shares),
            "user": key.user,
        });
        for (limit, path) in ASSOCIATION_LIMITS {
            let amounts = if inherits {
                directory.limit(association, *limit)
            } else {
                association.limits.of(*limit).cloned().unwrap_or_default()
            };
            limits::write(&mut object, path, *limit, &amounts, self.about);
        }
        object
    }

    /// `/physics/0-ann/gpu/`: the accounts below root, then the user and the partition.
    fn lineage(self, association: &Association) -> String {
        let mut parts = Vec::new();
        for Association { key, .. } in self.directory.lineage(association) {
            if !key.partition.is_empty() {
                parts.push(format!("{}/", key.partition));
            }
            if key.is_user() {
                parts.push(format!("0-{}/", key.user));
            } else if key.account != ROOT {
                parts.push(format!("{}/", key.account));
            }
        }
        parts.push("/".to_owned());
        parts.reverse();
        parts.concat()
    }

    pub fn qos(self, qos: &Qos) -> Value {
        let flags = QOS_FLAGS.iter().filter(|(flag, _)| qos.has(*flag));
        let mut modes = Vec::new();
        for (mode, name) in PREEMPT_MODES {
            if qos.has_preempt_mode(*mode) {
                modes.push(*name);
            }
        }
        if modes.is_empty() {
            modes.push(NO_PREEMPT_MODE);
        }
        let mut object = json!({
            "description": qos.description,
            "flags": flags.map(|(_, name)| *name).collect::<Vec<_>>(),
            "id": qos.id,
            "limits": {
                "grace_time": qos.grace_seconds,
                "max": {},
                "factor": factor(qos.limit_factor),
                "min": {},
            },
            "name": qos.name,
            "preempt": {
                "list": qos.preempts,
                "mode": modes,
                "exempt_time": qos.preempt_exempt_seconds.map_or_else(infinite, number),
            },
            "priority": number(qos.priority),
            "usage_factor": number(qos.usage_factor()),
            "usage_threshold": factor(qos.usage_threshold),
        });
        for (limit, path) in QOS_LIMITS {
            let amounts = qos.limits.of(*limit).cloned().unwrap_or_default();
            limits::write(&mut object, path, *limit, &amounts, self.about);
        }
        object
    }

    /// `host` and `port` are the first controller's.
    pub fn cluster(self, cluster: &Cluster, host: &str, port: u16) -> Value {
        let names = cluster.nodes.iter().map(|node| &node.spec.name);
        let root = self.directory.of_account(ROOT);
        let capacity = tres::capacity(cluster);
        let resources = tres::numbered(self.about);
        let counted = resources.map(|(id, name)| tres::entry_json(id, name, capacity.get(name)));
        json!({
            "controller": {"host": host, "port": port},
            "flags": [],
            "name": self.about.cluster_name,
            "nodes": hostlist::fold(names),
            "associations": {"root": root.map(|root| self.short_association(root))},
            "rpc_version": RPC_VERSION,
            "tres": counted.collect::<Vec<_>>(),
        })
    }
}

/// Every resource that accounting counts.
pub fn resources(about: &About) -> Vec<Value> {
    let resources = tres::numbered(about);
    resources
        .map(|(id, name)| tres::entry_json(id, name, 0))
        .collect()
}

fn account_flags(account: Option<&Account>) -> Value {
    if account.is_some_and(|account| account.users_are_coordinators) {
        json!([USERS_ARE_COORDINATORS])
    } else {
        json!([])
    }
}

fn raw_shares(shares: Shares) -> u32 {
    match shares {
        Shares::Own(count) => count,
        Shares::Parent => PARENT_SHARES,
    }
}

/// One that is not set is "infinite", as a limit that is not set is.
fn factor(factor: Option<Factor>) -> Value {
    match factor {
        Some(Factor(value)) => number(value),
        None => json!({"set": false, "infinite": true, "number": 0.0}),
    }
}
