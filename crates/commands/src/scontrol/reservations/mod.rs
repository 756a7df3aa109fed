//! Creating, changing and deleting reservations.

use ReservationSetting::*;
use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::accounting::ListChange;
use slalom_model::{
    Lean, LicenseCount, ReservationFlag, ReservationSetting, SyntaxError, Timestamp, duration,
    hostlist,
};
use slalom_options::words::shortens;
use slalom_protocol::calls;
use slalom_render::time::Clock;

use super::assignment::{Assignment, list, number};
use super::order;

/// What Slurm takes an unlimited reservation to last.
const YEAR_SECONDS: i64 = 365 * 86_400;
const PURGE_SECONDS: u32 = 300;

type Settings = Result<Vec<ReservationSetting>, SyntaxError>;

enum Reader {
    Plain(fn(&str) -> Result<ReservationSetting, SyntaxError>),
    Several(fn(&str) -> Settings),
    /// It takes `+=` and `-=` too.
    Relative(fn(ListChange, &str) -> Settings),
    Refused(&'static str),
}
use Reader::{Plain, Refused, Relative, Several};

/// Each with how many letters of it are enough.
const KEYS: &[(&str, usize, Reader)] = &[
    ("StartTime", 2, Plain(|text| moment(text).map(Start))),
    ("EndTime", 1, Plain(|text| moment(text).map(End))),
    (
        "Duration",
        1,
        Relative(|change, text| {
            signed(change, text, |change, text| {
                Ok(Length(change, length(text)?))
            })
        }),
    ),
    (
        "Nodes",
        5,
        Relative(|change, text| {
            signed(change, text, |change, text| {
                Ok(Nodes(change, hostlist::expand(text)?))
            })
        }),
    ),
    ("NodeCnt", 5, Plain(|text| node_count(text).map(NodeCount))),
    (
        "NodeCount",
        6,
        Plain(|text| node_count(text).map(NodeCount)),
    ),
    ("CoreCnt", 2, Plain(core_counts)),
    ("CoreCount", 6, Plain(core_counts)),
    (
        "PartitionName",
        1,
        Plain(|text| {
            Ok(Partition(
                Some(text.to_owned()).filter(|name| !name.is_empty()),
            ))
        }),
    ),
    (
        "Features",
        2,
        Plain(|text| {
            Ok(Features(
                (!text.is_empty()).then(|| text.parse()).transpose()?,
            ))
        }),
    ),
    (
        "Licenses",
        1,
        Plain(|text| LicenseCount::parse_list(text).map(Licenses)),
    ),
    (
        "Users",
        1,
        Relative(|change, text| signed(change, text, |change, text| Ok(Users(change, list(text))))),
    ),
    (
        "Groups",
        1,
        Relative(|change, text| {
            signed(change, text, |change, text| Ok(Groups(change, list(text))))
        }),
    ),
    (
        "Accounts",
        1,
        Relative(|change, text| {
            signed(change, text, |change, text| {
                Ok(Accounts(change, list(&text.to_lowercase())))
            })
        }),
    ),
    ("Flags", 2, Relative(flags)),
    ("Skip", 2, Plain(|_| Ok(Skip))),
    (
        "AllowedPartitions",
        2,
        Refused("a reservation is for Users, Groups or Accounts"),
    ),
    (
        "QOS",
        1,
        Refused("a reservation is for Users, Groups or Accounts"),
    ),
    ("BurstBuffer", 1, Refused("Slalom has no burst buffers")),
    ("Comment", 3, Refused("a reservation has only its name")),
    (
        "MaxStartDelay",
        1,
        Refused("no job may run into a reservation"),
    ),
    ("TRES", 1, Several(resources)),
    ("TRESPerNode", 5, Refused("write NodeCnt and CoreCnt")),
    ("Watts", 1, Refused("Slalom does not budget power")),
];

const OTHER_SPELLINGS: [(&str, ReservationFlag); 4] = [
    ("MAINTENANCE", ReservationFlag::Maintenance),
    ("LICENSE_ONLY", ReservationFlag::AnyNodes),
    ("STATIC_ALLOC", ReservationFlag::Static),
    ("PROMISCUOUS", ReservationFlag::Magnetic),
];
const REFUSED_FLAGS: [&str; 5] = [
    "FIRST_CORES",
    "FORCE_START",
    "REPLACE",
    "TIME_FLOAT",
    "USER_DELETE",
];

fn moment(text: &str) -> Result<Timestamp, SyntaxError> {
    let clock = Clock::read();
    Timestamp::parse(text, clock.now, clock.zone(), Lean::Future)
}

/// In seconds, rounded up to minutes.
fn length(text: &str) -> Result<i64, SyntaxError> {
    Ok(duration::parse_seconds(text)?.map_or(YEAR_SECONDS, |seconds| (seconds + 59) / 60 * 60))
}

fn node_count(text: &str) -> Result<u32, SyntaxError> {
    let each = |item: &str| match item.strip_suffix(['k', 'K']) {
        Some(count) => number::<u32>(count).map(|count| count.saturating_mul(1024)),
        None => number(item),
    };
    let count = text.split(',').try_fold(0_u32, |sum, item| {
        each(item).map(|count| sum.saturating_add(count))
    })?;
    Some(count)
        .filter(|count| *count > 0)
        .ok_or_else(|| SyntaxError::not(text, "a number of nodes"))
}

fn core_counts(text: &str) -> Result<ReservationSetting, SyntaxError> {
    let each = |item: &String| number::<std::num::NonZero<u32>>(item).map(u32::from);
    list(text)
        .iter()
        .map(each)
        .collect::<Result<_, _>>()
        .map(CoreCounts)
}

/// `cpu=2,2,1,node=3,license/solver=2` spells CoreCnt, NodeCnt and Licenses another way.
fn resources(text: &str) -> Settings {
    let wrong = || {
        SyntaxError::not(
            text,
            "a list of cpu=COUNT, node=COUNT and license/NAME=COUNT",
        )
    };
    let mut items: Vec<(&str, String)> = Vec::new();
    for item in text.split(',') {
        match item.split_once('=') {
            Some((name, count)) => items.push((name, count.to_owned())),
            None => items.last_mut().ok_or_else(wrong)?.1.extend([",", item]),
        }
    }
    let (mut settings, mut licenses) = (Vec::new(), Vec::new());
    for (name, count) in items {
        match name.split_once('/') {
            Some((kind, name)) if kind.eq_ignore_ascii_case("license") => {
                licenses.push(format!("{name}:{}", number::<u32>(&count)?));
            }
            None if name.eq_ignore_ascii_case("cpu") => settings.push(core_counts(&count)?),
            None if name.eq_ignore_ascii_case("node") => {
                settings.push(NodeCount(node_count(&count)?))
            }
            _ => return Err(wrong()),
        }
    }
    if !licenses.is_empty() {
        settings.push(Licenses(LicenseCount::parse_list(&licenses.join(","))?));
    }
    Ok(settings)
}

/// `Users=+ann,-bob` is short for `Users+=ann Users-=bob`.
fn signed(
    change: ListChange,
    text: &str,
    read: fn(ListChange, &str) -> Result<ReservationSetting, SyntaxError>,
) -> Settings {
    if change != ListChange::Set
        || !hostlist::split(text).any(|item| item.starts_with(['+', '-']))
        || text == "-1"
    {
        return Ok(vec![read(change, text)?]);
    }
    let item = |item: &str| match item.split_at_checked(1) {
        Some(("+", rest)) => read(ListChange::Add, rest),
        Some(("-", rest)) => read(ListChange::Remove, rest),
        _ => Err(SyntaxError::not(
            text,
            "a list in which every name has a sign, or none has",
        )),
    };
    hostlist::split(text).map(item).collect()
}

/// As in Slurm, `Flags=` adds to those that there are.
fn flags(change: ListChange, text: &str) -> Settings {
    let flag = |item: &String| {
        let is_on = change != ListChange::Remove && !item.starts_with('-');
        let item = item.trim_start_matches(['+', '-']);
        let (word, value) = item
            .split_once('=')
            .map_or((item, None), |(word, value)| (word, Some(value)));
        if shortens(word, "PURGE_COMP", 2) {
            let seconds = value
                .map(length)
                .transpose()?
                .map_or(PURGE_SECONDS, |seconds| {
                    seconds.try_into().unwrap_or(u32::MAX)
                });
            return Ok(Purge(is_on.then_some(seconds)));
        }
        if let Some(name) = REFUSED_FLAGS
            .iter()
            .find(|name| name.eq_ignore_ascii_case(word))
        {
            return Err(SyntaxError::new(format!("{name} is not supported")));
        }
        let settable = ReservationFlag::ALL.iter().filter(|flag| {
            !matches!(
                flag,
                ReservationFlag::NamedNodes | ReservationFlag::AllNodes
            )
        });
        let names = settable.map(|flag| (flag.name(), *flag));
        let mut fitting = names
            .clone()
            .chain(OTHER_SPELLINGS)
            .filter(|(name, _)| value.is_none() && shortens(word, name, 1));
        match fitting
            .next()
            .filter(|(_, first)| fitting.all(|(_, flag)| flag == *first))
        {
            Some((_, flag)) => Ok(Flag(flag, is_on)),
            None => Err(SyntaxError::not(
                item,
                format_args!(
                    "one of {}, PURGE_COMP",
                    names.map(|(name, _)| name).collect::<Vec<_>>().join(", ")
                ),
            )),
        }
    };
    list(text).iter().map(flag).collect()
}

/// `outcome` ends Slurm's error line: `No reservation created.`
fn settings(assignments: &[Assignment], outcome: &str) -> Result<Vec<ReservationSetting>, Failure> {
    let mut all = Vec::new();
    for assignment in assignments {
        let (key, change) = match assignment
            .key
            .split_at_checked(assignment.key.len().saturating_sub(1))
        {
            Some((key, "+")) => (key, ListChange::Add),
            Some((key, "-")) => (key, ListChange::Remove),
            _ => (assignment.key, ListChange::Set),
        };
        let Some((name, _, reader)) = KEYS
            .iter()
            .find(|(name, shortest, _)| shortens(key, name, *shortest))
        else {
            let usable: Vec<_> = KEYS
                .iter()
                .filter(|(.., reader)| !matches!(reader, Refused(_)))
                .map(|key| key.0)
                .collect();
            let failure =
                Failure::error(format_args!("Unknown parameter {assignment}.  {outcome}"));
            return Err(failure.hint(format_args!("write one of {}", usable.join(", "))));
        };
        let read = match reader {
            Plain(read) if change == ListChange::Set => read(assignment.value).map(|one| vec![one]),
            Several(read) if change == ListChange::Set => read(assignment.value),
            Plain(_) | Several(_) => {
                Err(SyntaxError::new(format!("{name} takes = but not += or -=")))
            }
            Relative(read) => read(change, assignment.value),
            Refused(why) => {
                return Err(
                    Failure::error(format_args!("{name} is not supported.  {outcome}")).hint(why),
                );
            }
        };
        all.extend(read.map_err(|cause| {
            match *name {
                "Flags" => Failure::error(format_args!(
                    "Error parsing flags {}.  {outcome}",
                    assignment.value
                ))
                .hint(cause),
                _ => Failure::error(format_args!(
                    "Invalid {name} {}.  {outcome}",
                    assignment.value
                ))
                .hint(cause),
            }
        })?);
    }
    Ok(all)
}

/// With all that a reservation needs.
pub fn of_new(assignments: &[Assignment]) -> Result<Vec<ReservationSetting>, Failure> {
    const OUTCOME: &str = "No reservation created.";
    let settings = settings(assignments, OUTCOME)?;
    type Meets = fn(&ReservationSetting) -> bool;
    let needs: [(&str, Meets); 4] = [
        ("A start time must be given", |one| matches!(one, Start(_))),
        ("An end time or duration must be given", |one| {
            matches!(one, End(_) | Length(..))
        }),
        (
            "CoreCnt, Nodes, NodeCnt, PartitionName or Licenses must be specified",
            |one| {
                matches!(
                    one,
                    Nodes(..) | NodeCount(_) | CoreCounts(_) | Partition(_) | Licenses(_)
                )
            },
        ),
        (
            "Either Users/Groups and/or Accounts must be specified",
            |one| matches!(one, Users(..) | Groups(..) | Accounts(..)),
        ),
    ];
    if let Some((line, _)) = needs
        .iter()
        .find(|(_, is_meant)| !settings.iter().any(is_meant))
    {
        return Err(Failure::error(format_args!("{line}.  {OUTCOME}")));
    }
    Ok(settings)
}

pub fn changes(assignments: &[Assignment]) -> Result<Vec<ReservationSetting>, Failure> {
    settings(assignments, "No reservation update.")
}

pub fn create(name: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    // In `create reservation ReservationName=NAME`, the first word only says what to create.
    let (namings, rest): (Vec<Assignment>, Vec<_>) = assignments
        .iter()
        .partition(|word| word.is("ReservationName", 3));
    let (name, settings) = (
        namings
            .last()
            .map_or(name, |naming| naming.value)
            .to_owned(),
        of_new(&rest)?,
    );
    let name = connect::client()?
        .call(calls::create_reservation(name, settings))
        .map_err(|refusal| Failure::refused_bare("Error creating the reservation", &refusal))?;
    output::line(format_args!("Reservation created: {name}"));
    Ok(0)
}

pub fn update(name: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    let settings = changes(assignments)?;
    let reply = connect::client()?.call(calls::update_reservation(name.to_owned(), settings));
    reply.map_err(|refusal| {
        let failure = Failure::refused_bare("Error updating the reservation", &refusal);
        failure.then(format_args!("slurm_update error: {refusal}"))
    })?;
    output::line("Reservation updated.");
    Ok(0)
}

/// `typed` is how the user named it, which the error line repeats.
pub fn delete(name: &str, typed: &str) -> Result<u8, Failure> {
    order(
        &format!("delete_reservation {typed}"),
        calls::delete_reservation(name.to_owned()),
    )
}
