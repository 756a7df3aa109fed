//! The columns of `sacctmgr show`. A condition after `where` tests the column of that name.

use std::collections::BTreeSet;

use slalom_model::accounting::{Account, Amounts, Association, Factor, Limit, Qos, User};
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
    pub resource: Option<(u32, &'a str)>,
    pub problem: &'a str,
    pub indent: usize,
    /// Otherwise only what the association itself sets.
    pub inherits_limits: bool,
    pub inherits_qos: bool,
}

const RESOURCE_NAME_WIDTH: i16 = 15;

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
    ("Clusters", "Cluster", 10, |row| row.association.map(|_| row.session.about.cluster_name.clone())),
    ("Coordinators", "Coord Accounts", 20, coordination),
    ("Comment", "Comment", 20, |row| Some(row.association?.comment.clone())),
    ("ControlHost", "ControlHost", 15, |row| Some(row.session.client.contact().controllers.first()?.address.clone())),
    ("ControlPort", "ControlPort", 12, |row| Some(row.session.client.contact().controller_port.to_string())),
    ("DefaultAccount DefAcct", "Def Acct", 10, |row| Some(row.user?.default_account.clone())),
    ("DefaultQOS DefQOS", "Def QOS", 9, default_qos),
    ("DefaultWCKey", "Def WCKey", 10, |_| None),
    ("Descriptions", "Descr", 20, description),
    ("Fairshare Shares", "Share", 9, |row| Some(row.association?.shares.to_string())),
    ("Flags", "Flags", 20, |row| joined(row.qos?.flags.iter().map(|flag| flag.name()))),
    ("GraceTime", "GraceTime", 10, |row| Some(duration::long(row.qos?.grace_seconds.into()))),
    ("IDs", "ID", 6, id),
    ("LimitFactor", "LimitFactor", 11, |row| factor(row.qos?.limit_factor)),
    ("Lineage", "Lineage", -20, lineage),
    ("Names", "Name", 10, name),
    ("Organizations", "Org", 20, |row| Some(row.account?.organization.clone())),
    ("ParentName", "ParentName", 10, |row| row.association.filter(|association| !association.key.is_user())?.parent.clone()),
    ("ParentID", "ParentID", 8, |row| Some(row.session.directory.parent(row.association?).map_or(0, |parent| parent.id).to_string())),
    ("Partitions", "Partition", 10, |row| Some(row.association?.key.partition.clone())),
    ("Preempt", "Preempt", 10, |row| joined(&row.qos?.preempts)),
    ("PreemptMode", "PreemptMode", 11, |row| {
        let modes = joined(row.qos?.preempt_mode.iter().map(|mode| mode.name().to_lowercase()));
        modes.filter(|modes| !modes.is_empty()).or_else(|| Some("cluster".to_owned()))
    }),
    ("PreemptExemptTime", "PreemptExemptTime", 19, |row| Some(duration::long(row.qos?.preempt_exempt_seconds?.into()))),
    ("Priority", "Priority", 10, priority),
    ("Problem", "Problem", 40, |row| Some(row.problem.to_owned())),
    ("QOS QOSLevel", "QOS", 20, qos_list),
    ("QOSRAW", "QOS_RAW", 10, |row| {
        let directory = &row.session.directory;
        joined(directory.allowed_qos(row.association?).iter().filter_map(|name| Some(directory.qos.get(*name)?.id)))
    }),
    ("RPC", "RPC", 5, |_| None),
    ("Type", "Type", 8, |row| row.resource?.1.split('/').next().map(str::to_owned)),
    ("Users", "User", 10, user_name),
    ("UsageFactor", "UsageFactor", 11, |row| factor(Some(Factor(row.qos?.usage_factor())))),
    ("UsageThreshold", "UsageThres", 10, |row| factor(row.qos?.usage_threshold)),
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
    ("MaxTRESRunMinsPerUser", "MaxTRESRunMinsPU", 15), ("MaxJobsPerAccount", "MaxJobsPA", 9),
    ("MaxJobsAccruePerAccount", "MaxJobsAccruePA", 15), ("MaxSubmitJobsPerAccount", "MaxSubmitPA", 11),
    ("MaxTRESPerAccount", "MaxTRESPA", 13), ("MaxTRESRunMinsPerAccount", "MaxTRESRunMinsPA", 15),
    ("MinTRESPerJob", "MinTRES", 13), ("GrpCPUs", "GrpCPUs", 8), ("GrpMemory", "GrpMem", 7), ("GrpNodes", "GrpNodes", 8),
    ("GrpCPUMins", "GrpCPUMins", 11), ("GrpCPURunMins", "GrpCPURunMins", 13), ("MaxCPUsPerJob", "MaxCPUs", 8),
    ("MaxNodesPerJob", "MaxNodes", 8), ("MaxCPUMinsPerJob", "MaxCPUMins", 11), ("MaxCPUsPerUser", "MaxCPUsPU", 9),
    ("MaxNodesPerUser", "MaxNodesPU", 10), ("MinCPUsPerJob", "MinCPUs", 8),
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

fn name(row: &Row) -> Option<String> {
    if let Some((_, resource)) = row.resource {
        return resource.split_once('/').map(|(_, name)| name.to_owned());
    }
    let of_qos = row.qos.map(|qos| &qos.name);
    let of_user = row.user.map(|user| &user.name);
    let of_account = row.account.map(|account| &account.name);
    of_qos.or(of_user).or(of_account).cloned()
}

fn id(row: &Row) -> Option<String> {
    let of_association = row.association.map(|association| association.id);
    let of_qos = row.qos.map(|qos| qos.id);
    let of_resource = row.resource.map(|(id, _)| id);
    Some(of_association.or(of_qos).or(of_resource)?.to_string())
}

fn description(row: &Row) -> Option<String> {
    match row.qos {
        Some(qos) => Some(qos.description.clone()),
        None => Some(row.account?.description.clone()),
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

fn qos_list(row: &Row) -> Option<String> {
    let association = row.association?;
    if row.inherits_qos {
        joined(row.session.directory.allowed_qos(association))
    } else {
        Some(association.qos.to_string())
    }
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
    let mut accounts = BTreeSet::new();
    for top in directory.accounts_coordinated_by(&row.user?.name) {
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
    if name == "Name" && entity == Entity::Resource {
        field.width = RESOURCE_NAME_WIDTH;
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
                .and_then(|amounts| Some(Amounts::show_one(resource, *amounts.0.get(resource)?))),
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
