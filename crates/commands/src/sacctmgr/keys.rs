//! What can be set: one row for each key, on the command line and in a dump.

use std::collections::BTreeSet;

use slalom_console::{Failure, output};
use slalom_model::accounting::{
    CPU, Limit, ListChange, MEMORY, Measure, NO_RESOURCE, NODE, QosFlag, Setting,
};
use slalom_options::words::{self, Word, items};
use slalom_protocol::About;
use slalom_render::tres::every_resource;

use super::entity::Entity;
use super::values::{
    ListReader, amount, chosen, count, factor, grace, level, list, lower, preempt_mode, seconds,
    shares, small, unless_lifted,
};

/// How much of an unknown key is repeated in the error.
const KEY_SHOWN_CHARACTERS: usize = 40;

/// How a key's value is read.
#[derive(Clone, Copy)]
enum Reader {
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

/// Whether it is a setting of a user, rather than of one of their associations.
pub fn is_about_user(setting: &Setting) -> bool {
    matches!(setting, Setting::DefaultAccount(_) | Setting::Level(_))
}

/// The key of a limit in a dump.
pub fn name_of(limit: Limit) -> &'static str {
    let row = KEYS
        .iter()
        .find(|(_, _, reader)| matches!(reader, Reader::Limit(of_row) if *of_row == limit));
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
    warnings: BTreeSet<String>,
}

impl<'a> SettingReader<'a> {
    pub fn new(about: &'a About) -> Self {
        Self {
            about,
            warnings: BTreeSet::new(),
        }
    }

    /// Reads the words of a command line, and prints their warnings.
    pub fn read_all(
        about: &'a About,
        entity: Entity,
        words: &[Word],
    ) -> Result<Vec<Setting>, Failure> {
        let mut reader = Self::new(about);
        let mut settings = Vec::new();
        for word in words {
            let unknown =
                |cause| Failure::bare(format_args!(" Unknown option: {}", word.text)).hint(cause);
            settings.extend(reader.read(entity, word).map_err(unknown)?);
        }
        reader.warn();
        Ok(settings)
    }

    pub fn warn(&self) {
        for warning in &self.warnings {
            output::hint(warning);
        }
    }

    pub fn read(&mut self, entity: Entity, word: &Word) -> Result<Vec<Setting>, String> {
        let rows = KEYS
            .iter()
            .filter(|(_, entities, _)| entities.contains(&entity));
        let (Some((names, _, reader)), Some(value)) =
            (words::find(word.key, rows.clone(), |row| row.0), word.value)
        else {
            let typed: String = word
                .key
                .chars()
                .take(KEY_SHOWN_CHARACTERS)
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

    /// The limit's new value for each resource that the text is about. `None` lifts it.
    fn limit(&self, limit: Limit, text: &str) -> Result<Vec<(String, Option<u64>)>, String> {
        if !limit.is_by_resource() {
            let value = if limit.measure() == Measure::Wall {
                seconds(text)?.map(|seconds| seconds.div_ceil(60).into())
            } else {
                count(text)?
            };
            return Ok(vec![(NO_RESOURCE.to_owned(), value)]);
        }
        if unless_lifted(text).is_none() {
            let resources = every_resource(self.about);
            return Ok(resources
                .map(|resource| (resource.to_owned(), None))
                .collect());
        }
        let mut values = Vec::new();
        for item in items(text) {
            let (resource, value) = item
                .split_once('=')
                .ok_or("write RESOURCE=COUNT, as in cpu=8,mem=4G,gres/gpu=2")?;
            let resource = resource.trim().to_lowercase();
            let value = amount(&resource, value.trim())?;
            if value.is_some() && !every_resource(self.about).any(|tracked| tracked == resource) {
                return Err(format!(
                    "{resource:.60?} is not tracked; AccountingStorageTRES in slurm.conf adds it"
                ));
            }
            values.push((resource, value));
        }
        Ok(values)
    }
}
