//! The columns of `sacctmgr show`. A condition after `where` tests the column of that name.

use std::collections::BTreeSet;

use slalom_model::accounting::{Account, Amounts, Association, Factor, Limit, Qos, Resource, User};
use slalom_model::duration;
use slalom_options::words;
use slalom_render::columns::{self, Overflow};

use super::entity::Entity;
use super::{Session, keys};

/// One line of a listing. A column of something that it lacks is empty.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(super) session: &'a Session<'a>,
    pub account: Option<&'a Account>,
    pub user: Option<&'a User>,
    pub association: Option<&'a Association>,
    pub qos: Option<&'a Qos>,
    /// With its id.
    pub tres: Option<(u32, &'a str)>,
    pub resource: Option<&'a Resource>,
    /// With its id.
    pub wckey: Option<(u32, &'a str)>,
    pub cluster: Option<&'a ClusterSize>,
    pub problem: &'a str,
    pub indent: usize,
    /// Otherwise only what the association itself sets.
    pub inherits_limits: bool,
    /// QOS lists as they were set, with their signs.
    pub shows_raw_qos: bool,
    pub shows_parent: bool,
    /// With a resource, the cluster's part of it.
    pub with_clusters: bool,
}

pub struct ClusterSize {
    pub resources: Amounts,
    pub node_count: usize,
    pub node_list: String,
}

const TRES_NAME_WIDTH: i16 = 15;
const WCKEY_WIDTH: i16 = 10;
/// The number of the protocol of the Slurm release that Slalom follows.
const RPC_VERSION: u32 = 11520;

type Text = fn(&Row) -> Option<String>;

#[derive(Clone, Copy)]
pub enum Value {
    Plain(Text),
    Limit(Limit, Option<&'static str>),
}

pub type Field = columns::Field<Value>;

fn joined(items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    Some(texts.join(","))
}

fn factor(factor: Option<Factor>) -> Option<String> {
    factor.map(|factor| format!("{:.6}", factor.0))
}

/// Names, title, width and value. A shortened name means the first row that it fits.
#[rustfmt::skip]
const PLAIN: &[(&str, &str, i16, Text)] = &[
    ("Accounts Acct", "Account", 10, account_name),
    ("AdminLevel", "Admin", 9, |row| Some(row.user?.level.to_string())),
    ("Clusters", "Cluster", 10, cluster_name),
    ("Classification", "Class", 9, |_| None),
    ("Allocated", "Allocated", 9, |row| Some(row.resource?.allowed.unwrap_or(0).to_string())),
    ("Allowed PercentAllowed", "Allowed", 8, |row| Some(row.resource?.allowed.filter(|_| row.with_clusters).unwrap_or(0).to_string())),
    ("Coordinators", "Coord Accounts", 20, coordination),
    ("Comment", "Comment", 20, |row| Some(row.association?.comment.clone())),
    ("ControlHost", "ControlHost", 15, |row| Some(row.session.client.contact().controllers.first()?.address.clone())),
    ("ControlPort", "ControlPort", 12, |row| Some(row.session.client.contact().controller_port.to_string())),
    ("Count", "Count", 6, |row| Some(row.resource?.count.to_string())),
    ("DefaultAccount DefAcct", "Def Acct", 10, |row| Some(row.user?.default_account.clone())),
    ("DefaultQOS DefQOS", "Def QOS", 9, default_qos),
    ("DefaultWCKey", "Def WCKey", 10, |row| row.user?.default_wckey.clone()),
    ("Descriptions", "Descr", 20, description),
    ("Fairshare Shares", "Share", 9, |row| Some(row.association?.shares.to_string())),
    ("Flags", "Flags", 20, flags),
    ("Features", "Features", 20, |_| None),
    ("Federation", "Federation", 10, |_| None),
    ("FedState", "FedState", 12, |row| row.cluster.map(|_| "NA".to_owned())),
    ("FedStateRaw", "FedStateRaw", 11, |row| row.cluster.map(|_| "0".to_owned())),
    ("GraceTime", "GraceTime", 10, |row| Some(duration::long(row.qos?.grace_seconds.into()))),
    ("IDs", "ID", 6, id),
    ("LimitFactor", "LimitFactor", 11, |row| factor(row.qos?.limit_factor)),
    ("LastConsumed", "LastConsumed", 12, |row| Some(row.resource?.last_consumed.to_string())),
    ("Lineage", "Lineage", -20, lineage),
    ("Names", "Name", 10, name),
    ("NodeCount", "NodeCount", 9, |row| Some(row.cluster?.node_count.to_string())),
    ("NodeNames", "NodeName", -15, |row| Some(row.cluster?.node_list.clone())),
    ("Organizations", "Org", 20, |row| Some(row.account?.organization.clone())),
    ("ParentName", "ParentName", 10, |row| row.association.filter(|association| row.shows_parent && !association.key.is_user())?.parent.clone()),
    ("ParentID", "ParentID", 8, |row| Some(row.session.directory.parent(row.association?).map_or(0, |parent| parent.id).to_string())),
    ("Partitions", "Partition", 10, |row| Some(row.association?.key.partition.clone())),
    ("Preempt", "Preempt", 10, |row| joined(&row.qos?.preempts)),
    ("PreemptMode", "PreemptMode", 11, |row| {
        let modes = joined(row.qos?.preempt_mode().map(|mode| mode.name().to_lowercase()));
        modes.filter(|modes| !modes.is_empty()).or_else(|| Some("cluster".to_owned()))
    }),
    ("PreemptExemptTime", "PreemptExemptTime", 19, |row| Some(duration::long(row.qos?.preempt_exempt_seconds?.into()))),
    ("Priority", "Priority", 10, priority),
    ("Problem", "Problem", 40, |row| Some(row.problem.to_owned())),
    ("QOS QOSLevel", "QOS", 20, qos_list),
    ("QOSRAW", "QOS_RAW", 10, qos_ids),
    ("RPC", "RPC", 5, |row| row.cluster.map(|_| RPC_VERSION.to_string())),
    ("Server", "Server", 10, |row| Some(row.resource?.server.clone())),
    ("ServerType", "ServerType", 10, |row| Some(row.resource?.server_type.clone())),
    ("Type", "Type", 8, kind),
    ("TRES", "TRES", 20, |row| Some(row.cluster?.resources.to_string())),
    ("Users", "User", 10, user_name),
    ("UsageFactor", "UsageFactor", 11, |row| factor(Some(Factor(row.qos?.usage_factor())))),
    ("UsageThreshold", "UsageThres", 10, |row| factor(row.qos?.usage_threshold)),
    ("WCKeys", "WCKeys", 20, wckeys),
    // Those of cloud nodes, of which there are none.
    ("InstanceId", "InstanceId", 20, |_| None),
    ("InstanceType", "InstanceType", 20, |_| None),
    ("Extra", "Extra", 20, |_| None),
    ("TimeStart Start", "TimeStart", 19, |_| None),
    ("TimeEnd End", "TimeEnd", 19, |_| None),
];

/// The titles and widths of the limits, by their first names in [`keys`].
#[rustfmt::skip]
const LIMITS: &[(&str, &str, i16)] = &[
    ("GrpJobs", "GrpJobs", 7), ("GrpJobsAccrue", "GrpJobsAccrue", 13), ("GrpSubmitJobs", "GrpSubmit", 9),
    ("GrpWall", "GrpWall", 11), ("GrpTRES", "GrpTRES", 13), ("GrpTRESMins", "GrpTRESMins", 13),
    ("GrpTRESRunMins", "GrpTRESRunMins", 13), ("MaxJobs", "MaxJobs", 7), ("MaxJobsAccrue", "MaxJobsAccrue", 13),
    ("MaxSubmitJobs", "MaxSubmit", 9), ("MaxWallDurationPerJob", "MaxWall", 11), ("MaxTRESPerJob", "MaxTRES", 13),
    ("MaxTRESPerNode", "MaxTRESPerNode", 14), ("MaxTRESMinsPerJob", "MaxTRESMins", 13),
    ("MinPrioThreshold", "MinPrioThres", 12), ("MaxTRESPerUser", "MaxTRESPU", 13),
    ("MaxTRESRunMinsPerUser", "MaxTRESRunMinsPU", 16), ("MaxJobsPerAccount", "MaxJobsPA", 9),
    ("MaxJobsAccruePerAccount", "MaxJobsAccruePA", 15), ("MaxSubmitJobsPerAccount", "MaxSubmitPA", 11),
    ("MaxTRESPerAccount", "MaxTRESPA", 13), ("MaxTRESRunMinsPerAccount", "MaxTRESRunMinsPA", 16),
    ("MinTRESPerJob", "MinTRES", 13), ("GrpCPUs", "GrpCPUs", 8), ("GrpMemory", "GrpMem", 7), ("GrpNodes", "GrpNodes", 8),
    ("GrpCPUMins", "GrpCPUMins", 11), ("GrpCPURunMins", "GrpCPURunMins", 13), ("MaxCPUsPerJob", "MaxCPUs", 8),
    ("MaxNodesPerJob", "MaxNodes", 8), ("MaxCPUMinsPerJob", "MaxCPUMins", 11), ("MaxCPUsPerUser", "MaxCPUsPU", 9),
    ("MaxNodesPerUser", "MaxNodesPU", 10), ("MinCPUsPerJob", "MinCPUs", 8),
    ("MaxCPURunMinsPerUser", "MaxCPURunMinsPU", 15),
];

/// The titles and widths that three of the limits have when their name is typed with `PerUser`.
const PER_USER: &[(Limit, &str, i16)] = &[
    (Limit::MaxJobs, "MaxJobsPU", 9),
    (Limit::MaxJobsAccrue, "MaxJobsAccruePU", 15),
    (Limit::MaxSubmit, "MaxSubmitPU", 11),
];

fn account_name(row: &Row) -> Option<String> {
    let name = match row.association {
        Some(association) => &association.key.account,
        None => &row.account?.name,
    };
    Some(" ".repeat(row.indent) + name)
}

fn user_name(row: &Row) -> Option<String> {
    match row.association {
        Some(association) => Some(association.key.user.clone()),
        None => Some(row.user?.name.clone()),
    }
}

fn cluster_name(row: &Row) -> Option<String> {
    let is_in_cluster = row.association.is_some()
        || row.wckey.is_some()
        || (row.resource.is_some() && row.with_clusters);
    is_in_cluster.then(|| row.session.about.cluster_name.clone())
}

fn name(row: &Row) -> Option<String> {
    if let Some((_, tres)) = row.tres {
        return tres.split_once('/').map(|(_, name)| name.to_owned());
    }
    let of_qos = row.qos.map(|qos| &qos.name);
    let of_resource = row.resource.map(|resource| &resource.name);
    let of_user = row.user.map(|user| &user.name);
    let of_account = row.account.map(|account| &account.name);
    of_qos.or(of_resource).or(of_user).or(of_account).cloned()
}

fn id(row: &Row) -> Option<String> {
    // A cluster's id is that in its federation.
    let of_cluster = row.cluster.map(|_| 0);
    let of_association = row.association.map(|association| association.id);
    let of_qos = row.qos.map(|qos| qos.id);
    let of_resource = row.resource.map(|resource| resource.id);
    let of_tres_or_wckey = row.tres.or(row.wckey).map(|(id, _)| id);
    let id = of_cluster
        .or(of_association)
        .or(of_qos)
        .or(of_resource)
        .or(of_tres_or_wckey)?;
    Some(id.to_string())
}

fn kind(row: &Row) -> Option<String> {
    if row.resource.is_some() {
        return Some("License".to_owned());
    }
    row.tres?.1.split('/').next().map(str::to_owned)
}

fn description(row: &Row) -> Option<String> {
    let of_qos = row.qos.map(|qos| &qos.description);
    let of_resource = row.resource.map(|resource| &resource.description);
    let of_account = row.account.map(|account| &account.description);
    of_qos.or(of_resource).or(of_account).cloned()
}

fn flags(row: &Row) -> Option<String> {
    if let Some(qos) = row.qos {
        return joined(qos.flags().iter().map(|flag| flag.name()));
    }
    if let Some(resource) = row.resource {
        return joined(resource.flags.iter().map(|flag| flag.name()));
    }
    if row.cluster.is_some() || (row.account.is_none() && row.association.is_none()) {
        return None;
    }
    let is_of_user = row
        .association
        .is_some_and(|association| association.key.is_user());
    let has_flag = !is_of_user
        && row
            .account
            .is_some_and(|account| account.users_are_coordinators);
    Some(if has_flag { "UsersAreCoords" } else { "None" }.to_owned())
}

fn wckeys(row: &Row) -> Option<String> {
    match row.wckey {
        Some((_, name)) => Some(name.to_owned()),
        None => joined(row.user?.wckeys.keys()),
    }
}

fn default_qos(row: &Row) -> Option<String> {
    let association = row.association?;
    if row.inherits_limits {
        row.session
            .directory
            .default_qos(association)
            .map(str::to_owned)
    } else {
        association.default_qos.clone()
    }
}

/// The association's QOS, each after its sign. Only a raw list has signs.
fn signed_qos<'a>(row: &Row<'a>) -> Option<Vec<(&'static str, &'a str)>> {
    let directory = &row.session.directory;
    let association = row.association?;
    if row.inherits_limits && !row.shows_raw_qos {
        let allowed = directory.allowed_qos(association).into_iter();
        return Some(allowed.map(|name| ("", name)).collect());
    }
    let mut listed = BTreeSet::new();
    for Association { qos: list, .. } in directory.lineage(association) {
        let sign = if row.shows_raw_qos && !list.is_own {
            "+"
        } else {
            ""
        };
        listed.extend(list.added.iter().map(|name| (sign, name.as_str())));
        if row.shows_raw_qos {
            listed.extend(list.removed.iter().map(|name| ("-", name.as_str())));
        }
        if list.is_own || !row.inherits_limits {
            break;
        }
    }
    Some(listed.into_iter().collect())
}

/// Sorted as text, which puts those with a sign first.
fn sorted(items: impl Iterator<Item = String>) -> Option<String> {
    joined(BTreeSet::from_iter(items))
}

fn qos_list(row: &Row) -> Option<String> {
    sorted(
        signed_qos(row)?
            .iter()
            .map(|(sign, name)| format!("{sign}{name}")),
    )
}

fn qos_ids(row: &Row) -> Option<String> {
    let all = &row.session.directory.qos;
    let with_id = |(sign, name): &(&str, &str)| Some(format!("{sign}{}", all.get(*name)?.id));
    sorted(signed_qos(row)?.iter().filter_map(with_id))
}

fn priority(row: &Row) -> Option<String> {
    let priority = if let Some(qos) = row.qos {
        qos.priority
    } else if row.inherits_limits {
        let directory = &row.session.directory;
        directory.inherited(row.association?, |source| source.priority)?
    } else {
        row.association?.priority?
    };
    Some(priority.to_string())
}

/// For an account its coordinators, and for a user the accounts that they coordinate.
fn coordination(row: &Row) -> Option<String> {
    let directory = &row.session.directory;
    if let Some(account) = row.account {
        return joined(directory.coordinators(&account.name));
    }
    let user = &row.user?.name;
    let by_flag = directory
        .associations_of_user(user)
        .map(|key| &key.account)
        .filter(|name| !directory.accounts_of_coordinating_users(name).is_empty());
    let mut accounts = BTreeSet::new();
    for top in directory.accounts_coordinated_by(user).chain(by_flag) {
        for (_, below) in directory.subtree(top) {
            accounts.insert(&below.key.account);
        }
    }
    // PrivateData may have hidden some.
    accounts.retain(|name| directory.accounts.contains_key(*name));
    joined(accounts)
}

/// Such as `/science/lab/0-ada/`.
fn lineage(row: &Row) -> Option<String> {
    let upwards: Vec<_> = row.session.directory.lineage(row.association?).collect();
    let mut path = String::new();
    for Association { key, parent, .. } in upwards.into_iter().rev() {
        if key.is_user() {
            path += &format!("0-{}/", key.user);
            if !key.partition.is_empty() {
                path += &format!("{}/", key.partition);
            }
        } else if parent.is_some() {
            path += &format!("{}/", key.account);
        } else {
            path += "/";
        }
    }
    Some(path)
}

/// The column of that name, which may be shortened.
pub fn find(typed: &str, entity: Entity) -> Option<Field> {
    let plain = PLAIN
        .iter()
        .map(|(names, title, width, value)| (*names, *title, *width, Value::Plain(*value)));
    let limits = keys::limits().filter_map(|(names, limit, resource)| {
        let first_name = names.split(' ').next()?;
        let (_, title, width) = LIMITS.iter().find(|(name, ..)| *name == first_name)?;
        Some((names, *title, *width, Value::Limit(limit, resource)))
    });
    let (_, name, width, value) = words::find(typed, plain.chain(limits), |(names, ..)| names)?;
    let mut field = Field {
        name,
        width,
        overflow: Overflow::Marked,
        value,
    };

    if let Value::Limit(limit, resource) = value {
        let is_one_number = resource.is_some() || !limit.is_by_resource();
        if is_one_number {
            field.overflow = Overflow::Whole;
        }
        let typed = typed.to_lowercase();
        if (typed.ends_with("pu") || typed.ends_with("peruser"))
            && let Some((_, title, width)) = PER_USER.iter().find(|(of_row, ..)| *of_row == limit)
        {
            field.name = title;
            field.width = *width;
        }
    }
    if name == "Name" && entity == Entity::Tres {
        field.width = TRES_NAME_WIDTH;
    }
    if entity == Entity::Wckey && matches!(name, "Name" | "WCKeys") {
        field.name = "WCKey";
        field.width = WCKEY_WIDTH;
        field.value = Value::Plain(wckeys);
    }
    Some(field)
}

impl Row<'_> {
    pub fn text(&self, value: Value) -> String {
        let text = match value {
            Value::Plain(text) => text(self),
            Value::Limit(limit, None) => self.limit(limit).map(|amounts| limit.show(&amounts)),
            Value::Limit(limit, Some(resource)) => self
                .limit(limit)
                .and_then(|amounts| Some(amounts.0.get(resource)?.to_string())),
        };
        text.unwrap_or_default()
    }

    fn limit(&self, limit: Limit) -> Option<Amounts> {
        if let Some(qos) = self.qos {
            qos.limits.of(limit).cloned()
        } else if self.inherits_limits {
            Some(self.session.directory.limit(self.association?, limit))
        } else {
            self.association?.limits.of(limit).cloned()
        }
    }
}
