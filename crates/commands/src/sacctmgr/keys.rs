//! What can be set: one row for each key, on the command line and in a dump.

use slalom_model::accounting::{CPU, Limit, MEMORY, NODE, QosFlag, ResourceFlag, Setting};

use super::add::user_name;
use super::entity::Entity;
use super::values::{
    ListReader, account_flags, chosen, count, factor, grace, level, lower, name_unless_lifted,
    preempt_mode, seconds, shares, small, stored_text, whole,
};

/// How a key's value is read.
#[derive(Clone, Copy)]
pub enum Reader {
    Plain(fn(&str) -> Result<Setting, String>),
    /// It takes `+=` and `-=` too.
    List(ListReader),
    Limit(Limit),
    /// A limit on one resource, as it was written before there were others.
    LimitOn(Limit, &'static str),
    /// It is accepted with this warning.
    Advisory(&'static str),
    Refused(&'static str),
}

const ACCOUNT: &[Entity] = &[Entity::Account];
const USER: &[Entity] = &[Entity::User];
const QOS: &[Entity] = &[Entity::Qos];
const RESOURCE: &[Entity] = &[Entity::Resource];
const ASSOCIATIONS: &[Entity] = &[
    Entity::Account,
    Entity::User,
    Entity::Association,
    Entity::Cluster,
];
const ALL: &[Entity] = &[
    Entity::Account,
    Entity::User,
    Entity::Association,
    Entity::Cluster,
    Entity::Qos,
];

/// Errors call a key by its first name. A shortened key means the first row that it fits.
#[rustfmt::skip]
pub const KEYS: &[(&str, &[Entity], Reader)] = &[
    ("Description Descriptions", &[Entity::Account, Entity::Qos, Entity::Resource], Reader::Plain(|text| Ok(Setting::Description(stored_text(text))))),
    ("Organization", ACCOUNT, Reader::Plain(|text| Ok(Setting::Organization(stored_text(text))))),
    ("Parent", ACCOUNT, Reader::Plain(|text| Ok(Setting::Parent(text.to_lowercase())))),
    ("DefaultAccount DefAcct", USER, Reader::Plain(|text| Ok(Setting::DefaultAccount(text.to_lowercase())))),
    ("AdminLevel", USER, Reader::Plain(|text| level(text).map(Setting::Level))),
    ("Fairshare Shares", ASSOCIATIONS, Reader::Plain(shares)),
    ("Priority", ALL, Reader::Plain(|text| small(text).map(Setting::Priority))),
    ("QOS QosLevel", ASSOCIATIONS, Reader::List(|change, names| Ok(Setting::Qos(change, lower(names))))),
    ("DefaultQOS DefQOS", ASSOCIATIONS, Reader::Plain(|text| Ok(Setting::DefaultQos(name_unless_lifted(text))))),
    ("Comment", ASSOCIATIONS, Reader::Plain(|text| Ok(Setting::Comment(stored_text(text))))),
    ("RawUsage", ALL, Reader::Plain(|text| Ok(Setting::RawUsage(count(text)?.unwrap_or(0))))),
    ("GrpJobs", ALL, Reader::Limit(Limit::GrpJobs)),
    ("GrpJobsAccrue", ALL, Reader::Limit(Limit::GrpJobsAccrue)),
    ("GrpSubmitJobs", ALL, Reader::Limit(Limit::GrpSubmit)),
    ("GrpWall", ALL, Reader::Limit(Limit::GrpWall)),
    ("GrpTRES", ALL, Reader::Limit(Limit::GrpTres)),
    ("GrpTRESMins", ALL, Reader::Limit(Limit::GrpTresMins)),
    ("GrpTRESRunMins", ALL, Reader::Limit(Limit::GrpTresRunMins)),
    ("MaxJobs MaxJobsPerUser MaxJobsPU", ALL, Reader::Limit(Limit::MaxJobs)),
    ("MaxJobsAccrue MaxJobsAccruePerUser MaxJobsAccruePU", ALL, Reader::Limit(Limit::MaxJobsAccrue)),
    ("MaxSubmitJobs MaxSubmitJobsPerUser MaxSubmitJobsPU MaxSubmitPU", ALL, Reader::Limit(Limit::MaxSubmit)),
    ("MaxWallDurationPerJob", ALL, Reader::Limit(Limit::MaxWall)),
    ("MaxTRESPerJob MaxTRES MaxTRESPJ", ALL, Reader::Limit(Limit::MaxTres)),
    ("MaxTRESPerNode MaxTRESPN", ALL, Reader::Limit(Limit::MaxTresPerNode)),
    ("MaxTRESMinsPerJob MaxTRESMinsPJ", ALL, Reader::Limit(Limit::MaxTresMins)),
    ("MinPrioThreshold", ALL, Reader::Limit(Limit::MinPrioThreshold)),
    ("MaxTRESPerUser MaxTRESPU", QOS, Reader::Limit(Limit::MaxTresPerUser)),
    ("MaxTRESRunMinsPerUser MaxTRESRunMinsPU", ALL, Reader::Limit(Limit::MaxTresRunMinsPerUser)),
    ("MaxJobsPerAccount MaxJobsPA", QOS, Reader::Limit(Limit::MaxJobsPerAccount)),
    ("MaxJobsAccruePerAccount MaxJobsAccruePA", QOS, Reader::Limit(Limit::MaxJobsAccruePerAccount)),
    ("MaxSubmitJobsPerAccount MaxSubmitJobsPA MaxSubmitPA", QOS, Reader::Limit(Limit::MaxSubmitPerAccount)),
    ("MaxTRESPerAccount MaxTRESPA", QOS, Reader::Limit(Limit::MaxTresPerAccount)),
    ("MaxTRESRunMinsPerAccount MaxTRESRunMinsPA", QOS, Reader::Limit(Limit::MaxTresRunMinsPerAccount)),
    ("MinTRESPerJob", QOS, Reader::Limit(Limit::MinTres)),
    ("GrpCPUs", ALL, Reader::LimitOn(Limit::GrpTres, CPU)),
    ("GrpMemory", ALL, Reader::LimitOn(Limit::GrpTres, MEMORY)),
    ("GrpNodes", ALL, Reader::LimitOn(Limit::GrpTres, NODE)),
    ("GrpCPUMins", ALL, Reader::LimitOn(Limit::GrpTresMins, CPU)),
    ("GrpCPURunMins", ALL, Reader::LimitOn(Limit::GrpTresRunMins, CPU)),
    ("MaxCPUsPerJob", ALL, Reader::LimitOn(Limit::MaxTres, CPU)),
    ("MaxNodesPerJob", ALL, Reader::LimitOn(Limit::MaxTres, NODE)),
    ("MaxCPUMinsPerJob", ALL, Reader::LimitOn(Limit::MaxTresMins, CPU)),
    ("MaxCPUsPerUser MaxCPUsPU", QOS, Reader::LimitOn(Limit::MaxTresPerUser, CPU)),
    ("MaxNodesPerUser MaxNodesPU", QOS, Reader::LimitOn(Limit::MaxTresPerUser, NODE)),
    ("MaxCPURunMinsPerUser MaxCPURunMinsPU", ALL, Reader::LimitOn(Limit::MaxTresRunMinsPerUser, CPU)),
    ("MinCPUsPerJob", QOS, Reader::LimitOn(Limit::MinTres, CPU)),
    ("Flags", QOS, Reader::List(|change, names| Ok(Setting::Flags(change, chosen(QosFlag::ALL, names)?)))),
    ("UsageFactor", QOS, Reader::Plain(|text| factor(text).map(Setting::UsageFactor))),
    ("UsageThreshold", QOS, Reader::Plain(|text| factor(text).map(Setting::UsageThreshold))),
    ("LimitFactor", QOS, Reader::Plain(|text| factor(text).map(Setting::LimitFactor))),
    ("Preempt", QOS, Reader::List(|change, names| Ok(Setting::Preempts(change, lower(names))))),
    ("PreemptMode", QOS, Reader::Plain(preempt_mode)),
    ("PreemptExemptTime", QOS, Reader::Plain(|text| seconds(text).map(Setting::PreemptExemptSeconds))),
    ("GraceTime", QOS, Reader::Plain(grace)),
    ("DefaultWCKey", USER, Reader::Plain(|text| Ok(Setting::DefaultWckey(name_unless_lifted(text))))),
    ("WCKeys", USER, Reader::List(|change, names| Ok(Setting::Wckeys(change, lower(names))))),
    ("NewName", USER, Reader::Plain(|text| Ok(Setting::NewName(user_name(text))))),
    ("Flags", ACCOUNT, Reader::Plain(account_flags)),
    ("Count", RESOURCE, Reader::Plain(|text| whole(text).map(Setting::Count))),
    ("Allowed PercentAllowed", RESOURCE, Reader::Plain(|text| Ok(Setting::Allowed(Some(whole(text)?))))),
    ("LastConsumed", RESOURCE, Reader::Plain(|text| whole(text).map(Setting::LastConsumed))),
    ("Server", RESOURCE, Reader::Refused("it is part of the resource's name; add the resource anew")),
    ("ServerType", RESOURCE, Reader::Plain(|text| Ok(Setting::ServerType(stored_text(text))))),
    ("Flags", RESOURCE, Reader::List(|change, names| Ok(Setting::ResourceFlags(change, chosen(ResourceFlag::ALL, names)?)))),
    ("Classification", &[Entity::Cluster], Reader::Advisory("clusters are not classified")),
    ("Federation FedState Features", &[Entity::Cluster], Reader::Refused("there are no federations")),
];

/// Whether it is a setting of a user, rather than of one of their associations.
pub fn is_about_user(setting: &Setting) -> bool {
    matches!(
        setting,
        Setting::DefaultAccount(_)
            | Setting::Level(_)
            | Setting::Wckeys(..)
            | Setting::DefaultWckey(_)
            | Setting::NewName(_)
    )
}

/// Whether it is a setting of an account, rather than of its association.
pub fn is_about_account(setting: &Setting) -> bool {
    matches!(
        setting,
        Setting::Description(_) | Setting::Organization(_) | Setting::UsersAreCoordinators(_)
    )
}

/// Whether it also holds for the associations below that have no value of their own.
pub fn is_inherited(setting: &Setting) -> bool {
    match setting {
        Setting::Limit(limit, _) | Setting::LimitBy(limit, ..) => limit.is_inherited(),
        Setting::Parent(_) | Setting::Priority(_) | Setting::Qos(..) | Setting::DefaultQos(_) => {
            true
        }
        _ => false,
    }
}

/// Each limit's names, with the one resource that some of them are about.
pub fn limits() -> impl Iterator<Item = (&'static str, Limit, Option<&'static str>)> + Clone {
    KEYS.iter().filter_map(|(names, _, reader)| match reader {
        Reader::Limit(limit) => Some((*names, *limit, None)),
        Reader::LimitOn(limit, resource) => Some((*names, *limit, Some(*resource))),
        _ => None,
    })
}
