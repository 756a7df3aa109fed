//! `update`, `create` and `delete`: finds the word that names the job, node, partition or
//! reservation, and hands the other words to that kind's module. Slurm calls the thing an *entity*.

use slalom_console::Failure;

use super::assignment::Assignment;
use super::options::Options;
use super::{daemons, job_update, nodes, partitions, reservations, step_update};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    JobId,
    JobName,
    Step,
    Node,
    Partition,
    Reservation,
    LogLevel,
    /// Slalom has no such thing to change, for this reason.
    Unsupported(&'static str),
}

const NO_POWER_SAVING: &str = "Slalom does not power nodes up or down";
const NODES_ARE_CONFIGURED: &str =
    "nodes are added and removed in slurm.conf, followed by `scontrol reconfigure`";

/// The keys that name an entity, each with its shortest abbreviation.
///
/// The first row that any word matches decides. So beside `JobId=`, `Partition=` is a job's key.
#[rustfmt::skip]
const NAMING_KEYS: &[(&str, usize, Kind)] = &[
    ("JobId", 3, Kind::JobId),
    ("StepId", 4, Kind::Step),
    ("JobName", 4, Kind::JobName),
    ("Name", 3, Kind::JobName),
    ("ReservationName", 3, Kind::Reservation),
    ("NodeName", 3, Kind::Node),
    ("PartitionName", 3, Kind::Partition),
    ("FrontendName", 2, Kind::Unsupported("Slalom has no front-end nodes")),
    ("SlurmctldDebug", 2, Kind::LogLevel),
    ("SuspendExcNodes", 11, Kind::Unsupported(NO_POWER_SAVING)),
    ("SuspendExcParts", 11, Kind::Unsupported(NO_POWER_SAVING)),
    ("SuspendExcStates", 11, Kind::Unsupported(NO_POWER_SAVING)),
];

#[derive(Debug, PartialEq, Eq)]
struct Entity<'a> {
    kind: Kind,
    /// The naming key as it was typed.
    key: &'a str,
    name: &'a str,
    /// All the other words.
    changes: Vec<Assignment<'a>>,
}

/// The keys that need no `=`, each with its shortest abbreviation.
const KEYS_WITHOUT_VALUE: [(&str, usize); 3] = [("Nice", 2), ("ResetAccrueTime", 5), ("Skip", 2)];

impl<'a> Entity<'a> {
    fn find(words: &'a [String]) -> Option<Self> {
        let mut changes = assignments(words);
        for &(key, shortest, kind) in NAMING_KEYS {
            if let Some(index) = changes.iter().position(|word| word.is(key, shortest)) {
                let naming = changes.remove(index);
                return Some(Self {
                    kind,
                    key: naming.key,
                    name: naming.value,
                    changes,
                });
            }
        }
        None
    }

    /// Refuses a change that lacks its `=`, since an empty value would clear the field.
    fn check_values(&self, words: &[String], reservation_suffix: &str) -> Result<(), Failure> {
        for change in &self.changes {
            let key = change.key;
            let needs_none = KEYS_WITHOUT_VALUE
                .iter()
                .any(|(name, shortest)| change.is(name, *shortest));
            let lacks_value = change.value.is_empty() && words.iter().any(|word| word == key);
            if needs_none || !lacks_value {
                continue;
            }
            let failure = match self.kind {
                Kind::JobId | Kind::JobName => {
                    Failure::bare(format_args!("Invalid input: {key}")).then("Request aborted")
                }
                Kind::Reservation => Failure::error(format_args!(
                    "Misformatted parameter '{key}', most options have a parameter after '='.  {reservation_suffix}"
                )),
                _ => Failure::error(format_args!("Invalid input: {key}  Request aborted")),
            };
            return Err(failure.hint(format_args!("write {key}=VALUE")));
        }
        Ok(())
    }

    fn unsupported(&self, verb: &str, why: &str) -> Failure {
        Failure::error(format_args!("{verb} {} is not supported", self.key)).hint(why)
    }
}

/// A naming key may also be followed by its value as a word of its own: `job 12` is `JobId=12`.
fn assignments(words: &[String]) -> Vec<Assignment<'_>> {
    let mut assignments = Vec::new();
    let mut words = words.iter().peekable();
    while let Some(word) = words.next() {
        let mut assignment = Assignment::of(word);
        let is_naming_key = NAMING_KEYS
            .iter()
            .any(|(key, shortest, _)| assignment.is(key, *shortest));
        if is_naming_key
            && !word.contains('=')
            && let Some(value) = words.next_if(|next| !next.contains('='))
        {
            assignment.value = value;
        }
        assignments.push(assignment);
    }
    assignments
}

pub fn update(options: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let Some(entity) = Entity::find(words) else {
        let hint = "say what to change with JobId=, JobName=, NodeName=, PartitionName= or \
                    ReservationName=";
        let keys = r#"Input line must include "NodeName", "PartitionName", "Reservation", "JobId", or "SlurmctldDebug""#;
        return Err(Failure::bare("No valid entity in update command")
            .then(keys)
            .hint(hint));
    };
    entity.check_values(words, reservations::NOT_UPDATED)?;
    match entity.kind {
        Kind::Unsupported(why) => Err(entity.unsupported("update", why)),
        Kind::LogLevel if entity.changes.is_empty() => {
            daemons::set_log_level(options, &[entity.name.to_owned()])
        }
        Kind::LogLevel => Err(entity.changes[0].unsupported("SlurmctldDebug goes alone")),
        Kind::Partition if entity.changes.is_empty() => Err(Failure::error("No changes specified")),
        _ if entity.changes.is_empty() => Err(Failure::bare("No changes specified")),
        Kind::JobId => job_update::by_id(options, entity.name, &entity.changes),
        Kind::JobName => job_update::by_name(options, entity.name, entity.changes),
        Kind::Step => step_update::update(entity.name, &entity.changes),
        Kind::Node => nodes::update(entity.name, &entity.changes),
        Kind::Partition => partitions::update(entity.name, &entity.changes),
        Kind::Reservation => reservations::update(entity.name, &entity.changes),
    }
}

pub fn create(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let invalid = || {
        Failure::error(format_args!("Invalid creation entity: {}", words.join(" ")))
            .hint("write PartitionName=NAME or ReservationName=NAME")
    };
    let entity = Entity::find(words).ok_or_else(invalid)?;
    entity.check_values(words, reservations::NOT_CREATED)?;
    match entity.kind {
        Kind::Reservation => reservations::create(entity.name, &entity.changes),
        Kind::Partition => partitions::create(entity.name, &entity.changes),
        Kind::Node => Err(entity.unsupported("create", NODES_ARE_CONFIGURED)),
        Kind::Unsupported(why) => Err(entity.unsupported("create", why)),
        Kind::JobId | Kind::JobName | Kind::LogLevel | Kind::Step => Err(invalid()),
    }
}

pub fn delete(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let typed = words.join(" ");
    if words.len() > 2 || (words.len() == 1 && !typed.contains('=')) {
        let line = "Proper format is 'delete <ENTITY>=<ID>' or 'delete <ENTITY> <ID>'";
        return Err(Failure::error(line));
    }
    let invalid = || {
        Failure::bare(format_args!("Invalid deletion entity: {typed}"))
            .hint("write PartitionName=NAME or ReservationName=NAME; jobs are removed with scancel")
    };
    let entity = Entity::find(words).ok_or_else(invalid)?;
    if !entity.changes.is_empty() {
        return Err(Failure::bare("too many arguments for keyword:delete"));
    }
    match entity.kind {
        Kind::Partition => partitions::delete(entity.name, &typed),
        Kind::Reservation => reservations::delete(entity.name, &typed),
        Kind::Node => Err(entity.unsupported("delete", NODES_ARE_CONFIGURED)),
        Kind::Unsupported(why) => Err(entity.unsupported("delete", why)),
        Kind::JobId | Kind::JobName | Kind::LogLevel | Kind::Step => Err(invalid()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Option<(Kind, String, usize)> {
        let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
        let entity = Entity::find(&words)?;
        Some((entity.kind, entity.name.to_owned(), entity.changes.len()))
    }

    #[test]
    fn the_entity_may_be_named_anywhere_and_in_either_form() {
        assert_eq!(read("job 12 nice"), Some((Kind::JobId, "12".into(), 1)));
        assert_eq!(
            read("Partition=gpu JobName=new jobid=12"),
            Some((Kind::JobId, "12".into(), 2))
        );
        assert_eq!(
            read("name=old Partition=gpu"),
            Some((Kind::JobName, "old".into(), 1))
        );
        assert_eq!(
            read("Nodes=n1 part=debug"),
            Some((Kind::Partition, "debug".into(), 1))
        );
        assert_eq!(
            read("node=n1 State=RESUME ResumeAfter=5"),
            Some((Kind::Node, "n1".into(), 2))
        );
        assert_eq!(read("colour=red"), None);
    }
}
