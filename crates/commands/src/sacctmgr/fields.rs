//! The columns of `sacctmgr show`. A condition after `where` tests the column of that name.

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

type Text = fn(&Row) -> Option<String>;

#[derive(Clone, Copy)]
pub enum Value {
    Plain(Text),
    Limit(Limit, Option<&'static str>),
}

pub type Field = columns::Field<Value>;

fn joined(items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    Some(
        items
            .into_iter()
            .map(|item| item.to_string())
            .collect::<Vec<_>>()
            .join(","),
    )
}

fn factor(factor: Option<Factor>) -> Option<String> {
    factor.map(|factor| format!("{:.6}", factor.0))
}

/// Names, title, width and value. A shortened name means the first row that it fits.
#[rustfmt::skip]
const PLAIN: &[(&str, &str, i16, Text)] = &[
    ("Accounts Acct", "Account", 10, |row| {
        let name = row.association.map(|own| &own.key.account).or(row.account.map(|own| &own.name))?;
        Some(" ".repeat(row.indent) + name)
    }),
    ("AdminLevel", "Admin", 9, |row| Some(row.user?.level.to_string())),
    ("Clusters", "Cluster", 10, |row| row.association.map(|_| row.session.about.cluster_name.clone())),
    ("Coordinators", "Coord Accounts", 20, coordination),
    ("Comment", "Comment", 20, |row| Some(row.association?.comment.clone())),
    ("ControlHost", "ControlHost", 15, |row| Some(row.session.client.contact().controllers.first()?.address.clone())),
    ("ControlPort", "ControlPort", 12, |row| Some(row.session.client.contact().controller_port.to_string())),
    ("DefaultAccount DefAcct", "Def Acct", 10, |row| Some(row.user?.default_account.clone())),
    ("DefaultQOS DefQOS", "Def QOS", 9, |row| match row.inherits_limits {
        true => row.session.directory.default_qos(row.association?).map(str::to_owned),
        false => row.association?.default_qos.clone(),
    }),
    ("DefaultWCKey", "Def WCKey", 10, |_| None),
    ("Descriptions", "Descr", 20, |row| row.qos.map(|own| &own.description).or(row.account.map(|own| &own.description)).cloned()),
    ("Fairshare Shares", "Share", 9, |row| Some(row.association?.shares.to_string())),
    ("Flags", "Flags", 20, |row| joined(row.qos?.flags.iter().map(|flag| flag.name()))),
    ("GraceTime", "GraceTime", 10, |row| Some(duration::long(row.qos?.grace_seconds.into()))),
    ("IDs", "ID", 6, |row| {
        let id = row.association.map(|own| own.id).or(row.qos.map(|own| own.id)).or(row.resource.map(|own| own.0));
        id.map(|id| id.to_string())
    }),
    ("LimitFactor", "LimitFactor", 11, |row| factor(row.qos?.limit_factor)),
    ("Lineage", "Lineage", -20, lineage),
    ("Names", "Name", 10, |row| match row.resource {
        Some((_, resource)) => resource.split_once('/').map(|(_, name)| name.to_owned()),
        None => row.qos.map(|own| &own.name).or(row.user.map(|own| &own.name)).or(row.account.map(|own| &own.name)).cloned(),
    }),
    ("Organizations", "Org", 20, |row| Some(row.account?.organization.clone())),
    ("ParentName", "ParentName", 10, |row| row.association.filter(|own| !own.key.is_user())?.parent.clone()),
    ("ParentID", "ParentID", 8, |row| Some(row.session.directory.parent(row.association?).map_or(0, |own| own.id).to_string())),
    ("Partitions", "Partition", 10, |row| Some(row.association?.key.partition.clone())),
    ("Preempt", "Preempt", 10, |row| joined(&row.qos?.preempts)),
    ("PreemptMode", "PreemptMode", 11, |row| {
        let modes = joined(row.qos?.preempt_mode.iter().map(|mode| mode.name().to_lowercase()));
        modes.filter(|modes| !modes.is_empty()).or_else(|| Some("cluster".to_owned()))
    }),
    ("PreemptExemptTime", "PreemptExemptTime", 19, |row| Some(duration::long(row.qos?.preempt_exempt_seconds?.into()))),
    ("Priority", "Priority", 10, |row| {
        let of_association = |own| match row.inherits_limits {
            true => row.session.directory.inherited(own, |own| own.priority),
            false => own.priority,
        };
        row.qos.map(|own| own.priority).or_else(|| of_association(row.association?)).map(|priority| priority.to_string())
    }),
    ("Problem", "Problem", 40, |row| Some(row.problem.to_owned())),
    ("QOS QOSLevel", "QOS", 20, |row| match row.inherits_qos {
        true => joined(row.session.directory.allowed_qos(row.association?)),
        false => Some(row.association?.qos.to_string()),
    }),
    ("QOSRAW", "QOS_RAW", 10, |row| {
        let directory = &row.session.directory;
        joined(directory.allowed_qos(row.association?).iter().filter_map(|name| Some(directory.qos.get(*name)?.id)))
    }),
    ("RPC", "RPC", 5, |_| None),
    ("Type", "Type", 8, |row| row.resource?.1.split('/').next().map(str::to_owned)),
    ("Users", "User", 10, |row| row.association.map(|own| &own.key.user).or(row.user.map(|own| &own.name)).cloned()),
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

/// The same limits as three of those, under the titles that they have when they are asked for by user.
const PER_USER: &[(Limit, &str, i16)] = &[
    (Limit::MaxJobs, "MaxJobsPU", 9),
    (Limit::MaxJobsAccrue, "MaxJobsAccruePU", 15),
    (Limit::MaxSubmit, "MaxSubmitPU", 11),
];

/// For an account its coordinators, and for a user the accounts that they coordinate.
fn coordination(row: &Row) -> Option<String> {
    let directory = &row.session.directory;
    match (row.account, row.user) {
        (Some(account), _) => joined(std::collections::BTreeSet::from_iter(
            directory.coordinators(&account.name),
        )),
        (None, user) => {
            let user = &user?.name;
            let is_one = directory
                .accounts
                .values()
                .any(|account| account.coordinators.contains(user));
            joined(
                directory
                    .accounts
                    .keys()
                    .filter(|account| is_one && directory.coordinates(user, account)),
            )
        }
    }
}

fn lineage(row: &Row) -> Option<String> {
    let part = |own: &Association| match (own.key.is_user(), own.key.partition.as_str()) {
        (true, "") => format!("0-{}/", own.key.user),
        (true, partition) => format!("0-{}/{partition}/", own.key.user),
        (false, _) if own.parent.is_none() => "/".to_owned(),
        (false, _) => format!("{}/", own.key.account),
    };
    let parts: Vec<_> = row
        .session
        .directory
        .lineage(row.association?)
        .map(part)
        .collect();
    Some(parts.into_iter().rev().collect())
}

pub fn find(typed: &str, entity: Entity) -> Option<Field> {
    let plain = PLAIN
        .iter()
        .map(|(names, title, width, value)| (*names, *title, *width, Value::Plain(*value)));
    let limits = keys::limits().filter_map(|(names, limit, resource)| {
        let (_, title, width) = LIMITS
            .iter()
            .find(|own| names.split(' ').next() == Some(own.0))?;
        Some((names, *title, *width, Value::Limit(limit, resource)))
    });
    let (_, mut name, mut width, value) = words::find(typed, plain.chain(limits), |row| row.0)?;
    let is_by_user = ["pu", "peruser"]
        .iter()
        .any(|end| typed.to_lowercase().ends_with(end));
    if let Value::Limit(limit, None) = value {
        (name, width) = PER_USER
            .iter()
            .find(|own| is_by_user && own.0 == limit)
            .map_or((name, width), |own| (own.1, own.2));
    }
    let is_number = matches!(value, Value::Limit(limit, resource) if resource.is_some() || !limit.is_by_resource());
    let width = if name == "Name" && entity == Entity::Resource {
        15
    } else {
        width
    };
    Some(Field {
        name,
        width,
        overflow: if is_number {
            Overflow::Whole
        } else {
            Overflow::Marked
        },
        value,
    })
}

impl Row<'_> {
    pub fn text(&self, value: Value) -> String {
        let (limit, resource) = match value {
            Value::Plain(value) => return value(self).unwrap_or_default(),
            Value::Limit(limit, resource) => (limit, resource),
        };
        let amounts = match (self.qos, self.association) {
            (Some(qos), _) => qos.limits.of(limit).cloned(),
            (None, Some(own)) if self.inherits_limits => {
                Some(self.session.directory.limit(own, limit))
            }
            (None, own) => own.and_then(|own| own.limits.of(limit).cloned()),
        };
        let amounts = amounts.unwrap_or_default();
        match resource {
            None => limit.show(&amounts),
            Some(resource) => amounts
                .0
                .get(resource)
                .map(|count| Amounts::show_one(resource, *count))
                .unwrap_or_default(),
        }
    }
}
