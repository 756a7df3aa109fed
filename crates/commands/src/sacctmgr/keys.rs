//! What can be set: one row for each key, on the command line and in a dump.

use slalom_console::Failure;
use slalom_model::accounting::{
    AdminLevel, CPU, Factor, Limit, ListChange, MEMORY, Measure, NO_RESOURCE, NODE, QosFlag,
    QosPreemption, Setting, Shares,
};
use slalom_model::{Megabytes, SizeUnit, duration};
use slalom_options::words::{self, Word, items, shortens};
use slalom_protocol::About;
use slalom_render::tres::every_resource;

use super::entity::Entity;

/// How Slurm writes `Fairshare=parent` in a dump.
pub const PARENT_SHARES: u32 = 0x7fff_ffff;

type Settings = Result<Vec<Setting>, String>;

#[derive(Clone, Copy)]
enum Reader {
    Plain(fn(&str) -> Result<Setting, String>),
    /// It takes `+=` and `-=` too.
    List(fn(ListChange, &[&str]) -> Result<Setting, String>),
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

/// The first name is the one that a dump has. A shortened key means the first row that it fits.
#[rustfmt::skip]
const KEYS: &[(&str, &[Entity], Reader)] = &[
    ("Description", &[Entity::Account, Entity::Qos], Reader::Plain(|text| Ok(Setting::Description(text.to_lowercase())))),
    ("Organization", ACCOUNT, Reader::Plain(|text| Ok(Setting::Organization(text.to_lowercase())))),
    ("Parent", ACCOUNT, Reader::Plain(|text| Ok(Setting::Parent(text.to_lowercase())))),
    ("DefaultAccount DefAcct", USER, Reader::Plain(|text| Ok(Setting::DefaultAccount(text.to_lowercase())))),
    ("AdminLevel", USER, Reader::Plain(|text| level(text).map(Setting::Level))),
    ("Fairshare Shares", ASSOCIATIONS, Reader::Plain(shares)),
    ("Priority", ALL, Reader::Plain(|text| small(text).map(Setting::Priority))),
    ("QOS QosLevel", ASSOCIATIONS, Reader::List(|change, names| Ok(Setting::Qos(change, lower(names))))),
    ("DefaultQOS DefQOS", ASSOCIATIONS, Reader::Plain(|text| Ok(Setting::DefaultQos(unless_lifted(text).map(str::to_lowercase))))),
    ("Comment", ASSOCIATIONS, Reader::Plain(|text| Ok(Setting::Comment(text.to_owned())))),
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
    ("MaxTRESRunMinsPerUser MaxTRESRunMinsPU", QOS, Reader::Limit(Limit::MaxTresRunMinsPerUser)),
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
    ("MinCPUsPerJob", QOS, Reader::LimitOn(Limit::MinTres, CPU)),
    ("Flags", QOS, Reader::List(|change, names| Ok(Setting::Flags(change, chosen(QosFlag::ALL, names)?)))),
    ("UsageFactor", QOS, Reader::Plain(|text| factor(text).map(Setting::UsageFactor))),
    ("UsageThreshold", QOS, Reader::Plain(|text| factor(text).map(Setting::UsageThreshold))),
    ("LimitFactor", QOS, Reader::Plain(|text| factor(text).map(Setting::LimitFactor))),
    ("Preempt", QOS, Reader::List(|change, names| Ok(Setting::Preempts(change, lower(names))))),
    ("PreemptMode", QOS, Reader::Plain(preempt_mode)),
    ("PreemptExemptTime", QOS, Reader::Plain(|text| seconds(text).map(Setting::PreemptExemptSeconds))),
    ("GraceTime", QOS, Reader::Plain(grace)),
    ("DefaultWCKey WCKeys", USER, Reader::Advisory("wckeys are not tracked")),
    ("Classification", &[Entity::Cluster], Reader::Advisory("clusters are not classified")),
    ("Flags", ASSOCIATIONS, Reader::Refused("accounts have no flags; name each coordinator with `add coordinator`")),
    ("NewName", USER, Reader::Refused("add the user under the new name, and delete the old one")),
    ("Federation FedState Features", &[Entity::Cluster], Reader::Refused("there are no federations")),
];

/// Rather than about one of their associations.
pub fn is_about_user(setting: &Setting) -> bool {
    matches!(setting, Setting::DefaultAccount(_) | Setting::Level(_))
}

/// The key of a limit in a dump.
pub fn name_of(limit: Limit) -> &'static str {
    let row = KEYS
        .iter()
        .find(|(_, _, reader)| matches!(reader, Reader::Limit(own) if *own == limit));
    row.and_then(|(names, ..)| names.split(' ').next())
        .unwrap_or(limit.name())
}

/// Each limit's names, with the one resource that some of them are about.
pub fn limits() -> impl Iterator<Item = (&'static str, Limit, Option<&'static str>)> + Clone {
    KEYS.iter().filter_map(|(names, _, reader)| match reader {
        Reader::Limit(limit) => Some((*names, *limit, None)),
        Reader::LimitOn(limit, resource) => Some((*names, *limit, Some(*resource))),
        _ => None,
    })
}

/// Reads the words that set things, and gathers the warnings that they draw.
pub struct SettingReader<'a> {
    about: &'a About,
    warnings: std::collections::BTreeSet<String>,
}

impl<'a> SettingReader<'a> {
    pub fn new(about: &'a About) -> Self {
        Self {
            about,
            warnings: Default::default(),
        }
    }

    /// For the command line.
    pub fn read_all(
        about: &'a About,
        entity: Entity,
        words: &[Word],
    ) -> Result<Vec<Setting>, Failure> {
        let (mut setting_reader, mut settings) = (Self::new(about), Vec::new());
        for word in words {
            let unknown =
                |cause| Failure::bare(format_args!(" Unknown option: {}", word.text)).hint(cause);
            settings.extend(setting_reader.read(entity, word).map_err(unknown)?);
        }
        setting_reader.warn();
        Ok(settings)
    }

    pub fn warn(&self) {
        self.warnings.iter().for_each(slalom_console::output::hint);
    }

    pub fn read(&mut self, entity: Entity, word: &Word) -> Settings {
        let rows = KEYS
            .iter()
            .filter(|(_, entities, _)| entities.contains(&entity));
        let (Some((names, _, reader)), Some(value)) =
            (words::find(word.key, rows.clone(), |row| row.0), word.value)
        else {
            let typed: String = word
                .key
                .chars()
                .take(40)
                .flat_map(char::to_lowercase)
                .collect();
            let near = words::nearest(word.key, rows.flat_map(|row| row.0.split(' ')));
            return Err(match near {
                Some(near) => format!("did you mean {near}=VALUE?"),
                None => format!("{typed:?} is not something that can be set here"),
            });
        };
        let name = names.split(' ').next().unwrap_or_default();
        let settings = match *reader {
            Reader::List(read) => list(read, word.change, value),
            _ if word.change != ListChange::Set => {
                Err("it is not a list, so it takes = alone".to_owned())
            }
            Reader::Plain(read) => read(value).map(|setting| vec![setting]),
            Reader::Limit(limit) => self
                .limit(limit, value)
                .map(|values| vec![Setting::Limit(limit, values)]),
            Reader::LimitOn(limit, resource) => amount(resource, value)
                .map(|value| vec![Setting::Limit(limit, vec![(resource.to_owned(), value)])]),
            Reader::Advisory(why) => {
                self.warnings
                    .insert(format!("{} has no effect: {why}", word.key));
                Ok(Vec::new())
            }
            Reader::Refused(why) => Err(why.to_owned()),
        };
        settings.map_err(|cause| format!("{name}: {cause}"))
    }

    fn limit(&self, limit: Limit, text: &str) -> Result<Vec<(String, Option<u64>)>, String> {
        if !limit.is_by_resource() {
            let minutes = || Ok(seconds(text)?.map(|seconds| seconds.div_ceil(60).into()));
            let value = if limit.measure() == Measure::Wall {
                minutes()
            } else {
                count(text)
            };
            return value.map(|value| vec![(NO_RESOURCE.to_owned(), value)]);
        }
        let known = || every_resource(self.about);
        if unless_lifted(text).is_none() {
            return Ok(known()
                .map(|resource| (resource.to_owned(), None))
                .collect());
        }
        let pair = |item: &str| {
            let (resource, value) = item
                .split_once('=')
                .ok_or("write RESOURCE=COUNT, as in cpu=8,mem=4G,gres/gpu=2")?;
            let resource = resource.trim().to_lowercase();
            match amount(&resource, value.trim())? {
                Some(_) if !known().any(|own| own == resource) => Err(format!(
                    "{resource:.60?} is not tracked; AccountingStorageTRES in slurm.conf adds it"
                )),
                value => Ok((resource, value)),
            }
        };
        items(text).map(pair).collect()
    }
}

/// An item may have a sign of its own: `QOS=+high,-normal`.
fn list(
    read: fn(ListChange, &[&str]) -> Result<Setting, String>,
    change: ListChange,
    text: &str,
) -> Settings {
    let all: Vec<_> = unless_lifted(text).into_iter().flat_map(items).collect();
    let signed = |sign: char| {
        all.iter()
            .filter_map(|item| item.strip_prefix(sign))
            .collect::<Vec<_>>()
    };
    let plain: Vec<_> = all
        .iter()
        .copied()
        .filter(|item| !item.starts_with(['+', '-']))
        .collect();
    let parts = [
        (change, plain),
        (ListChange::Add, signed('+')),
        (ListChange::Remove, signed('-')),
    ];
    let parts = parts
        .iter()
        .enumerate()
        .filter(|(place, (_, names))| !names.is_empty() || (*place == 0 && all.is_empty()));
    parts
        .map(|(_, (change, names))| read(*change, names))
        .collect()
}

fn lower(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_lowercase()).collect()
}

fn chosen<T: Copy>(all: &[(T, &str)], names: &[&str]) -> Result<Vec<T>, String> {
    let unknown = |name| {
        format!(
            "{name:.60?} is not one of {}",
            Vec::from_iter(all.iter().map(|own| own.1)).join(", ")
        )
    };
    names
        .iter()
        .map(|name| {
            words::find(name, all.iter(), |own| own.1)
                .map(|own| own.0)
                .ok_or_else(|| unknown(name))
        })
        .collect()
}

fn unless_lifted(text: &str) -> Option<&str> {
    Some(text).filter(|text| {
        !["", "-1", "unlimited", "infinite"]
            .iter()
            .any(|word| text.eq_ignore_ascii_case(word))
    })
}

fn count(text: &str) -> Result<Option<u64>, String> {
    let wrong = || format!("{text:.60?} is not a whole number, or -1 for none");
    let Some(text) = unless_lifted(text) else {
        return Ok(None);
    };
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = if digits == text {
        Some(SizeUnit::Bytes)
    } else {
        text[digits.len()..].parse().ok()
    };
    let number = digits
        .parse::<u64>()
        .ok()
        .zip(unit)
        .and_then(|(number, unit)| number.checked_mul(unit.bytes()));
    number.map(Some).ok_or_else(wrong)
}

fn small(text: &str) -> Result<Option<u32>, String> {
    count(text)?
        .map(|number| {
            number
                .try_into()
                .map_err(|_| format!("{number} is too large"))
        })
        .transpose()
}

fn amount(resource: &str, text: &str) -> Result<Option<u64>, String> {
    match unless_lifted(text) {
        Some(text) if resource == MEMORY => text
            .parse()
            .map(|Megabytes(size)| Some(size))
            .map_err(|cause| format!("{cause}")),
        _ => count(text),
    }
}

fn seconds(text: &str) -> Result<Option<u32>, String> {
    let seconds = unless_lifted(text)
        .map(duration::parse_seconds)
        .transpose()
        .map_err(|cause| cause.to_string())?;
    seconds
        .flatten()
        .map(|seconds| {
            seconds
                .try_into()
                .map_err(|_| format!("{text:.60?} is too long"))
        })
        .transpose()
}

/// A bare number is seconds here.
fn grace(text: &str) -> Result<Setting, String> {
    Ok(Setting::GraceSeconds(
        if text.contains(':') {
            seconds(text)?
        } else {
            small(text)?
        }
        .unwrap_or(0),
    ))
}

fn factor(text: &str) -> Result<Option<Factor>, String> {
    unless_lifted(text)
        .map(str::parse)
        .transpose()
        .map_err(|cause| format!("{cause}"))
}

fn shares(text: &str) -> Result<Setting, String> {
    let number = if text.eq_ignore_ascii_case("parent") {
        Some(PARENT_SHARES)
    } else {
        small(text)?
    };
    Ok(Setting::Shares(if number == Some(PARENT_SHARES) {
        Shares::Parent
    } else {
        Shares::Own(number.unwrap_or(1))
    }))
}

pub fn level(text: &str) -> Result<AdminLevel, String> {
    let levels = [
        ("none", AdminLevel::None),
        ("operator", AdminLevel::Operator),
        ("administrator superuser", AdminLevel::Administrator),
    ];
    let found = levels
        .into_iter()
        .find(|(names, _)| shortens(text, names, 1));
    found
        .map(|(_, level)| level)
        .ok_or_else(|| format!("{text:.60?} is not None, Operator or Administrator"))
}

fn preempt_mode(text: &str) -> Result<Setting, String> {
    let names: Vec<_> = items(text)
        .filter(|name| !shortens(name, "cluster off -1", usize::MAX))
        .collect();
    let modes = chosen(QosPreemption::ALL, &names)?;
    match modes
        .iter()
        .filter(|mode| !matches!(mode, QosPreemption::Gang | QosPreemption::Within))
        .count()
    {
        0 | 1 => Ok(Setting::PreemptMode(modes)),
        _ => Err("it takes only one of cancel, requeue and suspend".to_owned()),
    }
}
