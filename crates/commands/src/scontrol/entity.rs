//! `update`, `create` and `delete`: which of their words names the thing, and what kind it is.

use slalom_console::Failure;

use super::assignment::Assignment;
use super::options::Options;
use super::{jobs, nodes, partitions, reservations};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    JobId,
    JobName,
    Node,
    Partition,
    Reservation,
    /// Slalom has no such thing to change, for this reason.
    Unsupported(&'static str),
}

/// The first that any word names decides: beside `JobId=`, `Partition=` is one of the job's keys.
const KINDS: &[(&str, usize, Kind)] = &[
    ("JobId", 3, Kind::JobId),
    ("JobName", 4, Kind::JobName),
    ("Name", 3, Kind::JobName),
    (
        "StepId",
        4,
        Kind::Unsupported("a step keeps the time limit that srun gave it; change the job's"),
    ),
    ("ReservationName", 3, Kind::Reservation),
    ("NodeName", 3, Kind::Node),
    ("PartitionName", 3, Kind::Partition),
    (
        "FrontendName",
        2,
        Kind::Unsupported("Slalom has no front-end nodes"),
    ),
    (
        "SlurmctldDebug",
        2,
        Kind::Unsupported("set it in slurm.conf, and restart the controller"),
    ),
    ("SuspendExcNodes", 11, Kind::Unsupported(NO_POWER_SAVING)),
    ("SuspendExcParts", 11, Kind::Unsupported(NO_POWER_SAVING)),
    ("SuspendExcStates", 11, Kind::Unsupported(NO_POWER_SAVING)),
];
const NO_POWER_SAVING: &str = "Slalom does not power nodes up or down";
const FIXED_NODES: &str =
    "nodes are added and removed in slurm.conf, followed by `scontrol reconfigure`";

#[derive(Debug, PartialEq, Eq)]
struct Subject<'a> {
    kind: Kind,
    naming: Assignment<'a>,
    rest: Vec<Assignment<'a>>,
}

/// The thing is named as `JobId=12` or as `job 12`.
fn subject(words: &[String]) -> Option<Subject<'_>> {
    let mut rest = Vec::new();
    let mut words = words.iter().peekable();
    while let Some(word) = words.next() {
        let mut assignment = Assignment::of(word);
        if !word.contains('=')
            && KINDS
                .iter()
                .any(|(name, shortest, _)| assignment.is(name, *shortest))
        {
            assignment.value = words
                .next_if(|next| !next.contains('='))
                .map_or("", String::as_str);
        }
        rest.push(assignment);
    }
    let (kind, place) = KINDS.iter().find_map(|(name, shortest, kind)| {
        Some((
            *kind,
            rest.iter()
                .position(|assignment| assignment.is(name, *shortest))?,
        ))
    })?;
    Some(Subject {
        kind,
        naming: rest.remove(place),
        rest,
    })
}

fn unsupported(verb: &str, naming: Assignment, why: &str) -> Failure {
    Failure::error(format_args!("{verb} {} is not supported", naming.key)).hint(why)
}

pub fn update(options: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let Some(Subject { kind, naming, rest }) = subject(words) else {
        return Err(Failure::bare("No valid entity in update command")
            .hint("say what to change with JobId=, JobName=, NodeName=, PartitionName= or ReservationName="));
    };
    match kind {
        Kind::Unsupported(why) => Err(unsupported("update", naming, why)),
        _ if rest.is_empty() => Err(Failure::bare("No changes specified")),
        Kind::JobId => jobs::update_by_id(options, naming.value, &rest),
        Kind::JobName => jobs::update_by_name(options, naming.value, rest),
        Kind::Node => nodes::update(naming.value, &rest),
        Kind::Partition => partitions::update(naming.value, &rest),
        Kind::Reservation => reservations::update(naming.value, &rest),
    }
}

pub fn create(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    match subject(words) {
        Some(Subject {
            kind: Kind::Reservation,
            naming,
            rest,
        }) => reservations::create(naming.value, &rest),
        Some(Subject {
            kind: Kind::Partition,
            naming,
            rest,
        }) => partitions::create(naming.value, &rest),
        Some(Subject {
            kind: Kind::Node,
            naming,
            ..
        }) => Err(unsupported("create", naming, FIXED_NODES)),
        Some(Subject {
            kind: Kind::Unsupported(why),
            naming,
            ..
        }) => Err(unsupported("create", naming, why)),
        _ => Err(
            Failure::error(format_args!("Invalid creation entity: {}", words.join(" ")))
                .hint("write PartitionName=NAME or ReservationName=NAME"),
        ),
    }
}

pub fn delete(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    match subject(words) {
        Some(Subject { rest, .. }) if !rest.is_empty() => {
            Err(Failure::bare("too many arguments for keyword:delete"))
        }
        Some(Subject {
            kind: Kind::Partition,
            naming,
            ..
        }) => partitions::delete(naming.value, &words.join(" ")),
        Some(Subject {
            kind: Kind::Reservation,
            naming,
            ..
        }) => reservations::delete(naming.value, &words.join(" ")),
        Some(Subject {
            kind: Kind::Node,
            naming,
            ..
        }) => Err(unsupported("delete", naming, FIXED_NODES)),
        Some(Subject {
            kind: Kind::Unsupported(why),
            naming,
            ..
        }) => Err(unsupported("delete", naming, why)),
        _ => Err(
            Failure::bare(format_args!("Invalid deletion entity: {}", words.join(" "))).hint(
                "write PartitionName=NAME or ReservationName=NAME; jobs are removed with scancel",
            ),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Option<(Kind, String, usize)> {
        let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
        subject(&words).map(|subject| {
            (
                subject.kind,
                subject.naming.value.to_owned(),
                subject.rest.len(),
            )
        })
    }

    #[test]
    fn the_subject_may_stand_anywhere_and_in_either_form() {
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
