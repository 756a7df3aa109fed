//! Turns `KEY=VALUE` words into settings, by the table in `keys.rs`, and says what is wrong with one.

use std::collections::BTreeSet;

use slalom_console::{Failure, output};
use slalom_model::accounting::{Limit, ListChange, Measure, NO_RESOURCE, Setting};
use slalom_options::words::{self, Word, items};
use slalom_protocol::About;
use slalom_render::tres;
use slalom_render::tres::every_resource;

use super::Session;
use super::entity::Entity;
use super::keys::{KEYS, Reader};
use super::values::{amount, count, list, seconds, unless_lifted};

/// How much of an unknown key is repeated in the error.
const KEY_SHOWN_CHARACTERS: usize = 40;

/// What is wrong with a word.
pub struct BadWord {
    /// In Slalom's words.
    pub cause: String,
    complaint: Complaint,
}

/// In Slurm's words.
enum Complaint {
    /// `Unknown option`, after this error if there is one.
    UnknownOption(Option<String>),
    /// `Unknown option`, after this bare line.
    UnknownOptionAfter(String),
    Only(String),
}

impl BadWord {
    fn unknown(error: Option<String>, cause: String) -> Self {
        Self {
            cause,
            complaint: Complaint::UnknownOption(error),
        }
    }

    fn failure(self, word: &Word) -> Failure {
        let failure = Failure::silent(1).hint(self.cause);
        let failure = match self.complaint {
            Complaint::Only(line) => return failure.then(line),
            Complaint::UnknownOption(None) => failure,
            Complaint::UnknownOption(Some(error)) => failure.then_error(error),
            Complaint::UnknownOptionAfter(line) => failure.then(line),
        };
        unknown_option(failure, word)
    }
}

/// Adds Slurm's two lines for a word that cannot be set.
pub fn unknown_option(failure: Failure, word: &Word) -> Failure {
    failure
        .then(format_args!(" Unknown option: {}", word.text))
        .then(" Use keyword 'where' to modify condition")
}

/// The settings of a command line. It prints their warnings.
pub(super) fn read_settings(
    session: &Session,
    entity: Entity,
    words: &[Word],
) -> Result<Vec<Setting>, Failure> {
    let mut reader = SettingReader::new(&session.about);
    let mut settings = Vec::new();
    for word in words {
        for setting in reader.read(entity, word).map_err(|bad| bad.failure(word))? {
            check_qos_exist(session, &setting).map_err(|bad| bad.failure(word))?;
            settings.push(setting);
        }
    }
    for warning in reader.warnings {
        output::hint(warning);
    }
    Ok(settings)
}

/// The QOS that a setting names.
pub fn qos_named_by(setting: &Setting) -> &[String] {
    match setting {
        Setting::Qos(_, names) | Setting::Preempts(_, names) => names,
        Setting::DefaultQos(name) => name.as_slice(),
        _ => &[],
    }
}

fn check_qos_exist(session: &Session, setting: &Setting) -> Result<(), BadWord> {
    let all = &session.directory.qos;
    let Some(name) = qos_named_by(setting)
        .iter()
        .find(|name| !all.contains_key(*name))
    else {
        return Ok(());
    };
    let cause = format!("`sacctmgr add qos {name}` adds it");
    if let Setting::DefaultQos(_) = setting {
        let line =
            format!("You gave a bad default qos '{name}'.  Use 'list qos' to get complete list.");
        return Err(BadWord {
            cause,
            complaint: Complaint::Only(line),
        });
    }
    let mut valid: Vec<_> = all.values().collect();
    valid.sort_by_key(|qos| qos.id);
    let valid: Vec<&str> = valid.iter().map(|qos| qos.name.as_str()).collect();
    let error = format!(
        "You gave a bad qos '{name}'. Valid QOS's are {}",
        valid.join(",")
    );
    Err(BadWord::unknown(Some(error), cause))
}

/// Reads the words that set things, and gathers the warnings that they draw.
pub struct SettingReader<'a> {
    about: &'a About,
    pub warnings: BTreeSet<String>,
}

impl<'a> SettingReader<'a> {
    pub fn new(about: &'a About) -> Self {
        Self {
            about,
            warnings: BTreeSet::new(),
        }
    }

    pub fn read(&mut self, entity: Entity, word: &Word) -> Result<Vec<Setting>, BadWord> {
        let rows = KEYS
            .iter()
            .filter(|(_, entities, _)| entities.contains(&entity));
        let (Some((names, _, reader)), Some(value)) =
            (words::find(word.key, rows.clone(), |row| row.0), word.value)
        else {
            let names = rows.flat_map(|row| row.0.split(' '));
            return Err(BadWord::unknown(
                None,
                advice_on_unknown_key(word.key, names),
            ));
        };
        let name = names.split(' ').next().unwrap_or_default();
        let invalid = |cause: String| BadWord {
            complaint: complaint_about_value(name, word),
            cause: format!("{name}: {cause}"),
        };
        let setting = match *reader {
            Reader::List(read) => return list(read, word.change, value).map_err(invalid),
            _ if word.change != ListChange::Set => return Err(invalid_operator(name, word)),
            Reader::Plain(read) => read(value).map_err(invalid)?,
            Reader::Limit(limit) if limit.is_by_resource() => {
                return self.limit_by_resource(name, limit, value);
            }
            Reader::Limit(limit) => {
                let most = single_value(limit, value).map_err(invalid)?;
                Setting::Limit(limit, vec![(NO_RESOURCE.to_owned(), most)])
            }
            Reader::LimitOn(limit, resource) => {
                let most = amount(resource, value).map_err(invalid)?;
                Setting::Limit(limit, vec![(resource.to_owned(), most)])
            }
            Reader::Advisory(why) => {
                self.warnings
                    .insert(format!("{} has no effect: {why}", word.key));
                return Ok(Vec::new());
            }
            Reader::Refused(why) => return Err(BadWord::unknown(None, format!("{name}: {why}"))),
        };
        Ok(vec![setting])
    }

    /// A resource goes by its name, or by the id that `show tres` lists.
    fn resource_named(&self, typed: &str) -> String {
        let id = typed.parse().ok();
        let mut all = tres::numbered(self.about);
        match all.find(|(listed, _)| Some(*listed) == id) {
            Some((_, name)) => name.to_owned(),
            None => typed.to_lowercase(),
        }
    }

    /// From such as `cpu=8,mem+=4G,gres/gpu=-1`. A bare `-1` lifts it for every resource.
    fn limit_by_resource(
        &self,
        name: &str,
        limit: Limit,
        text: &str,
    ) -> Result<Vec<Setting>, BadWord> {
        if unless_lifted(text).is_none() {
            let lifted = every_resource(self.about).map(|resource| (resource.to_owned(), None));
            return Ok(vec![Setting::Limit(limit, lifted.collect())]);
        }
        let bad = |error: String, cause: String| {
            let error = format!("slurmdb_format_tres_str: {error}");
            BadWord::unknown(Some(error), format!("{name}: {cause}"))
        };
        let mut settings = Vec::new();
        for item in items(text).map(Word::of) {
            let resource = self.resource_named(item.key);
            let Some(value) = item.value else {
                let cause = "write RESOURCE=COUNT, as in cpu=8,mem=4G,gres/gpu=2";
                return Err(bad(
                    format!("no TRES id found for {resource}"),
                    cause.to_owned(),
                ));
            };
            let value = amount(&resource, value)
                .map_err(|cause| BadWord::unknown(None, format!("{name}: {cause}")))?;
            if value.is_some() && !every_resource(self.about).any(|tracked| tracked == resource) {
                let cause = format!(
                    "{resource:.60?} is not tracked; AccountingStorageTRES in slurm.conf adds it"
                );
                return Err(bad(format!("no TRES known by type {resource}"), cause));
            }
            settings.push(match (item.change, value) {
                (ListChange::Set, _) => Setting::Limit(limit, vec![(resource, value)]),
                (change, Some(step)) => Setting::LimitBy(limit, change, vec![(resource, step)]),
                (_, None) => {
                    let cause = format!("{name}: += and -= take a number that is not negative");
                    return Err(BadWord::unknown(None, cause));
                }
            });
        }
        Ok(settings)
    }
}

/// Minutes for a limit on time, and otherwise a count. `None` lifts it.
fn single_value(limit: Limit, text: &str) -> Result<Option<u64>, String> {
    if limit.measure() == Measure::Wall {
        return Ok(seconds(text)?.map(|seconds| seconds.div_ceil(60).into()));
    }
    count(text)
}

fn advice_on_unknown_key<'a>(key: &str, names: impl Iterator<Item = &'a str>) -> String {
    if let Some(near) = words::nearest(key, names) {
        return format!("did you mean {near}=VALUE?");
    }
    let typed: String = key.chars().take(KEY_SHOWN_CHARACTERS).collect();
    format!(
        "{:?} is not something that can be set here",
        typed.to_lowercase()
    )
}

fn complaint_about_value(name: &str, word: &Word) -> Complaint {
    let text = word.text;
    let value = word.value.unwrap_or_default();
    match name {
        "GrpWall" => Complaint::UnknownOptionAfter(format!(" Bad GrpWall time format: {text}")),
        "MaxWallDurationPerJob" => {
            Complaint::UnknownOptionAfter(format!(" Bad MaxWall time format: {text}"))
        }
        "PreemptMode" => Complaint::Only(format!(" Bad Preempt Mode given: {text}")),
        "Flags" => Complaint::Only(format!(" Unknown Flag(s)={value}")),
        _ => Complaint::UnknownOption(Some(format!("Invalid value for {name} ({value})"))),
    }
}

fn invalid_operator(name: &str, word: &Word) -> BadWord {
    let operator = if word.change == ListChange::Add {
        "+="
    } else {
        "-="
    };
    BadWord {
        cause: format!("{name}: it is not a list, so it takes = alone"),
        complaint: Complaint::Only(format!(" Invalid operator '{operator}' in {}", word.text)),
    }
}
