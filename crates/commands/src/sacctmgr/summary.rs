//! The lines that say what a command is about to change, laid out as Slurm's are.

use std::collections::BTreeMap;

use slalom_model::accounting::{
    Amounts, AssociationKey, Factor, Limit, ListChange, NO_RESOURCE, Setting,
};
use slalom_model::duration;

use super::Session;

/// Stands for a value that is lifted.
const LIFTED: &str = "NONE";

/// Which settings are echoed, in what order, and after what text. They go by the names that
/// `name_and_value` gives them.
pub type Labels = &'static [(&'static str, &'static str)];

#[rustfmt::skip]
pub const OF_ASSOCIATION: Labels = &[
    ("Fairshare", "Fairshare     "),
    ("GrpJobs", "GrpJobs       "),
    ("GrpJobsAccrue", "GrpJobsAccrue            "),
    ("GrpSubmitJobs", "GrpSubmitJobs "),
    ("GrpTRES", "GrpTRES       "),
    ("GrpTRESMins", "GrpTRESMins   "),
    ("GrpTRESRunMins", "GrpTRESRunMins"),
    ("GrpWall", "GrpWall       "),
    ("MaxJobs", "MaxJobs       "),
    ("MaxJobsAccrue", "MaxJobsPrioAcc"),
    ("MaxSubmitJobs", "MaxSubmitJobs "),
    ("MaxTRES", "MaxTRES       "),
    ("MaxTRESPerNode", "MaxTRESPerNode"),
    ("MaxTRESMins", "MaxTRESMins   "),
    ("MaxTRESRunMinsPerUser", "MaxTRESRUNMins"),
    ("MaxWall", "MaxWall       "),
    ("MinPrioThreshold", "MinPrioThresh "),
    ("Parent", "Parent        "),
    ("Priority", "Priority      "),
    ("QOS", "QOS           "),
    ("DefaultQOS", "DefQOS        "),
    ("Comment", "Comment       "),
];

#[rustfmt::skip]
pub const OF_QOS: Labels = &[
    ("Description", "Description    "),
    ("Flags", "Flags                    "),
    ("GraceTime", "GraceTime                "),
    ("GrpJobs", "GrpJobs                  "),
    ("GrpJobsAccrue", "GrpJobsAccrue            "),
    ("GrpSubmitJobs", "GrpSubmitJobs            "),
    ("GrpTRES", "GrpTRES                  "),
    ("GrpTRESMins", "GrpTRESMins              "),
    ("GrpTRESRunMins", "GrpTRESRunMins           "),
    ("GrpWall", "GrpWall                  "),
    ("MaxJobsAccruePerAccount", "MaxJobsAccruePerAccount  "),
    ("MaxJobsAccrue", "MaxJobsAccruePerUser     "),
    ("MaxJobsPerAccount", "MaxJobsPerAccount        "),
    ("MaxJobs", "MaxJobsPerUser "),
    ("MaxSubmitJobsPerAccount", "MaxSubmitJobsPerAccount  "),
    ("MaxSubmitJobs", "MaxSubmitJobsPerUser     "),
    ("MaxTRESPerAccount", "MaxTRESPerAccount        "),
    ("MaxTRES", "MaxTRESPerJob            "),
    ("MaxTRESPerNode", "MaxTRESPerNode           "),
    ("MaxTRESPerUser", "MaxTRESPerUser           "),
    ("MinPrioThreshold", "MinPrioThresh            "),
    ("MinTRES", "MinTRESPerJob            "),
    ("MaxTRESMins", "MaxTRESMins              "),
    ("MaxTRESRunMinsPerAccount", "MaxTRESRUNMinsPerAccount "),
    ("MaxTRESRunMinsPerUser", "MaxTRESRUNMinsPerUser    "),
    ("MaxWall", "MaxWall                  "),
    ("Preempt", "Preempt                  "),
    ("PreemptMode", "PreemptMode              "),
    ("PreemptExemptTime", "PreemptExemptTime        "),
    ("Priority", "Priority                 "),
    ("UsageFactor", "UsageFactor              "),
    ("UsageThreshold", "UsageThreshold           "),
    ("LimitFactor", "LimitFactor              "),
];

pub const OF_ACCOUNT: Labels = &[
    ("Description", "Description     "),
    ("Organization", "Organization    "),
];

pub const OF_USER: Labels = &[
    ("DefaultAccount", "Default Account "),
    ("DefaultWCKey", "Default WCKey   "),
    ("AdminLevel", "Admin Level     "),
];

pub const OF_RESOURCE: Labels = &[
    ("Description", "Description    "),
    ("ServerType", "ServerType     "),
    ("Count", "Count          "),
    ("LastConsumed", "LastConsumed   "),
    ("Flags", "Flags          "),
];

/// A heading, and a line for each name. Nothing at all, if there are no names.
pub fn listed<'a>(heading: &str, names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    headed(heading, names.into_iter().map(|name| format!("  {name}")))
}

/// A heading, and the lines. Nothing at all, if there are no lines.
pub fn headed(heading: &str, lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lines = Vec::from_iter(lines);
    if !lines.is_empty() {
        lines.insert(0, heading.to_owned());
    }
    lines
}

/// Such as `C = cluster A = lab U = ada`. Each name that is not empty is padded to its width.
fn in_columns(session: &Session, columns: &[(&str, &str, usize)]) -> String {
    let mut line = format!("  C = {:10}", session.about.cluster_name);
    for (letter, name, width) in columns {
        if !name.is_empty() {
            line += &format!(" {letter} = {name:width$}");
        }
    }
    line
}

/// An association that is added or changed.
pub(super) fn association_line(session: &Session, key: &AssociationKey) -> String {
    let columns = [
        ("A", &*key.account, 20),
        ("U", &key.user, 9),
        ("P", &key.partition, 0),
    ];
    in_columns(session, &columns)
}

/// A user's association that is removed.
pub(super) fn removal_line(session: &Session, key: &AssociationKey) -> String {
    let columns = [
        ("A", &*key.account, 10),
        ("U", &key.user, 9),
        ("P", &key.partition, 0),
    ];
    in_columns(session, &columns)
}

/// The association of an account that the command names: `A = lab of science`.
pub(super) fn account_line(session: &Session, account: &str) -> String {
    let mut line = in_columns(session, &[("A", account, 0)]);
    if let Some(association) = session.directory.of_account(account)
        && let Some(parent) = &association.parent
    {
        line += &format!(" of {parent}");
    }
    line
}

pub(super) fn wckey_line(session: &Session, wckey: &str, width: usize, user: &str) -> String {
    in_columns(session, &[("W", wckey, width), ("U", user, 9)])
}

/// A line for each of the settings that has a label. The last value of a key stands, but the parts of
/// a list add up.
pub fn settings_lines(labels: Labels, settings: &[Setting]) -> Vec<String> {
    let mut values: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for setting in settings {
        let Some((name, value)) = name_and_value(setting) else {
            continue;
        };
        let is_part = match setting {
            Setting::Limit(limit, _) => limit.is_by_resource(),
            Setting::LimitBy(..)
            | Setting::Qos(..)
            | Setting::Flags(..)
            | Setting::Preempts(..) => true,
            _ => false,
        };
        let parts = values.entry(name).or_default();
        if !is_part {
            parts.clear();
        }
        parts.push(value);
    }
    let mut lines = Vec::new();
    for (name, label) in labels {
        if let Some(parts) = values.get_mut(name) {
            parts.sort();
            lines.push(format!("  {label}= {}", parts.join(",")));
        }
    }
    lines
}

/// `None` for a setting that Slurm does not echo.
#[rustfmt::skip]
fn name_and_value(setting: &Setting) -> Option<(&'static str, String)> {
    Some(match setting {
        Setting::Description(text) => ("Description", text.clone()),
        Setting::Organization(text) => ("Organization", text.clone()),
        Setting::Comment(text) => ("Comment", text.clone()),
        Setting::Parent(name) => ("Parent", name.clone()),
        Setting::DefaultAccount(name) => ("DefaultAccount", name.clone()),
        Setting::DefaultWckey(name) => ("DefaultWCKey", name.clone()?),
        Setting::Level(level) => ("AdminLevel", level.to_string()),
        Setting::Shares(shares) => ("Fairshare", shares.to_string()),
        Setting::Priority(priority) => ("Priority", or_lifted(*priority)),
        Setting::Limit(limit, values) => (limit.name(), limit_text(*limit, values)),
        Setting::LimitBy(limit, change, steps) => (limit.name(), steps_text(*change, steps)),
        Setting::Qos(change, names) => ("QOS", signed(*change, names)),
        Setting::DefaultQos(name) => ("DefaultQOS", or_lifted(name.as_ref())),
        Setting::Flags(change, flags) if !flags.is_empty() => {
            ("Flags", signed(*change, sorted(flags).map(|flag| flag.name())))
        }
        Setting::ResourceFlags(change, flags) => {
            ("Flags", signed(*change, sorted(flags).map(|flag| flag.name())))
        }
        Setting::UsageFactor(factor) => ("UsageFactor", factor_text(*factor)),
        Setting::UsageThreshold(factor) => ("UsageThreshold", factor_text(*factor)),
        Setting::LimitFactor(factor) => ("LimitFactor", factor_text(*factor)),
        Setting::Preempts(change, names) => ("Preempt", signed(*change, names)),
        Setting::PreemptMode(modes) if !modes.is_empty() => {
            let names = sorted(modes).map(|mode| mode.name().to_uppercase());
            ("PreemptMode", signed(ListChange::Set, names))
        }
        Setting::GraceSeconds(seconds) => ("GraceTime", seconds.to_string()),
        Setting::PreemptExemptSeconds(seconds) => {
            ("PreemptExemptTime", or_lifted(seconds.map(|seconds| duration::long(seconds.into()))))
        }
        Setting::Count(count) => ("Count", count.to_string()),
        Setting::LastConsumed(count) => ("LastConsumed", count.to_string()),
        Setting::ServerType(text) => ("ServerType", text.clone()),
        _ => return None,
    })
}

fn sorted<T: Ord>(items: &[T]) -> impl Iterator<Item = &T> {
    std::collections::BTreeSet::from_iter(items).into_iter()
}

fn or_lifted(value: Option<impl ToString>) -> String {
    value.map_or_else(|| LIFTED.to_owned(), |value| value.to_string())
}

fn factor_text(factor: Option<Factor>) -> String {
    or_lifted(factor.map(|factor| format!("{:.4}", factor.0)))
}

fn sign(change: ListChange) -> &'static str {
    match change {
        ListChange::Set => "",
        ListChange::Add => "+",
        ListChange::Remove => "-",
    }
}

fn signed(change: ListChange, names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let names = names
        .into_iter()
        .map(|name| format!("{}{name}", sign(change)));
    Vec::from_iter(names).join(",")
}

fn limit_text(limit: Limit, values: &[(String, Option<u64>)]) -> String {
    let mut parts = Vec::new();
    for (resource, value) in values {
        parts.push(match value {
            Some(value) => limit.show(&Amounts([(resource.clone(), *value)].into())),
            None if resource == NO_RESOURCE => LIFTED.to_owned(),
            None => format!("{resource}={LIFTED}"),
        });
    }
    parts.join(",")
}

fn steps_text(change: ListChange, steps: &[(String, u64)]) -> String {
    let parts = steps.iter().map(|(resource, step)| {
        format!(
            "{resource}{}={}",
            sign(change),
            Amounts::show_one(resource, *step)
        )
    });
    Vec::from_iter(parts).join(",")
}
