//! The keys of a reservation, one row each, and the syntax of their values.

use std::num::NonZero;

use slalom_console::Failure;
use slalom_model::ReservationSetting::{self, *};
use slalom_model::accounting::ListChange;
use slalom_model::{
    GresRequest, LicenseCount, SyntaxError, TimeDirection, Timestamp, duration, hostlist,
};
use slalom_options::words::shortens;
use slalom_render::time::Clock;

use self::Reader::{Flags, Plain, Refused, Several, Signed};
use super::flags;
use crate::scontrol::assignment::{Assignment, invalid_time_line, list, number};

/// Slurm takes an unlimited reservation to last a year.
const UNLIMITED_SECONDS: i64 = 365 * 86_400;

type Setting = Result<ReservationSetting, SyntaxError>;
type Settings = Result<Vec<ReservationSetting>, SyntaxError>;

/// How a key's value is read.
enum Reader {
    /// The key takes only `=`.
    Plain(fn(&str) -> Setting),
    /// The same, for a value that stands for several settings.
    Several(fn(&str) -> Settings),
    /// The key takes `+=` and `-=` too, or a sign before each item of its value.
    Signed(fn(ListChange, &str) -> Setting),
    Flags,
    /// With the reason.
    Refused(&'static str),
}

/// Each key has the length of its shortest abbreviation. The first row that matches counts.
#[rustfmt::skip]
const KEYS: &[(&str, usize, Reader)] = &[
    ("StartTime", 2, Plain(|text| parse_time(text).map(Start))),
    ("EndTime", 1, Plain(|text| parse_time(text).map(End))),
    ("Duration", 1, Signed(|change, text| Ok(Length(change, parse_duration(text)?)))),
    ("Nodes", 5, Signed(|change, text| Ok(Nodes(change, hostlist::expand(text)?)))),
    ("NodeCnt", 5, Plain(node_count)),
    ("NodeCount", 6, Plain(node_count)),
    ("CoreCnt", 2, Plain(core_counts)),
    ("CoreCount", 6, Plain(core_counts)),
    ("PartitionName", 1, Plain(partition)),
    ("Features", 2, Plain(features)),
    ("Licenses", 1, Plain(|text| LicenseCount::parse_list(text).map(Licenses))),
    ("Users", 1, Signed(|change, text| Ok(Users(change, list(text))))),
    ("Groups", 1, Signed(|change, text| Ok(Groups(change, list(text))))),
    ("Accounts", 1, Signed(|change, text| Ok(Accounts(change, list(&text.to_lowercase()))))),
    ("Flags", 2, Flags),
    ("Skip", 2, Plain(|_| Ok(Skip))),
    ("AllowedPartitions", 2, Signed(|change, text| Ok(AllowedPartitions(change, list(text))))),
    ("QOS", 1, Signed(|change, text| Ok(Qos(change, list(&text.to_lowercase()))))),
    ("BurstBuffer", 1, Refused("Slalom has no burst buffers")),
    ("Comment", 3, Plain(|text| Ok(Comment((!text.is_empty()).then(|| text.to_owned()))))),
    ("MaxStartDelay", 1, Plain(|text| Ok(MaxStartDelay(Some(parse_seconds(text)?).filter(|seconds| *seconds > 0))))),
    ("TRES", 1, Several(|text| tres(text, Scope::Total))),
    ("TRESPerNode", 5, Several(|text| tres(text, Scope::EachNode))),
    ("Watts", 1, Refused("Slalom does not budget power")),
];

/// `suffix` ends any error line, as in `No reservation created.`
pub fn parse(assignments: &[Assignment], suffix: &str) -> Result<Vec<ReservationSetting>, Failure> {
    let mut settings = Vec::new();
    for assignment in assignments {
        settings.extend(parse_one(assignment, suffix)?);
    }
    Ok(settings)
}

fn parse_one(assignment: &Assignment, suffix: &str) -> Result<Vec<ReservationSetting>, Failure> {
    let failure = |problem: String| Failure::error(format_args!("{problem}.  {suffix}"));
    let (key, change) = split_operator(assignment.key);
    let row = KEYS
        .iter()
        .find(|(name, shortest, _)| shortens(key, name, *shortest));
    let Some((name, _, reader)) = row else {
        let hint = format!("write one of {}", usable_keys().join(", "));
        return Err(failure(format!("Unknown parameter {assignment}")).hint(hint));
    };

    let value = assignment.value;
    let result = match reader {
        Plain(_) | Several(_) if change != ListChange::Set => {
            Err(SyntaxError::new(format!("{name} takes = but not += or -=")))
        }
        Plain(read) => read(value).map(|setting| vec![setting]),
        Several(read) => read(value),
        Signed(read) => read_signed(change, value, *read),
        Flags => flags::parse(change, value),
        Refused(why) => return Err(failure(format!("{name} is not supported")).hint(why)),
    };
    let problem = match *name {
        "Flags" => format!("Error parsing flags {value}"),
        "StartTime" => format!("Invalid start time {assignment}"),
        "EndTime" => format!("Invalid end time {assignment}"),
        "Duration" | "MaxStartDelay" => format!("Invalid duration {assignment}"),
        _ => format!("Invalid {name} {value}"),
    };
    result.map_err(|cause| {
        let mut failure = failure(problem).hint(cause);
        if name.ends_with("Time") {
            failure.lines.insert(0, invalid_time_line(value));
        }
        failure
    })
}

/// The key of `Users+=ann` is `Users+`. This takes the sign off.
fn split_operator(key: &str) -> (&str, ListChange) {
    if let Some(key) = key.strip_suffix('+') {
        (key, ListChange::Add)
    } else if let Some(key) = key.strip_suffix('-') {
        (key, ListChange::Remove)
    } else {
        (key, ListChange::Set)
    }
}

fn usable_keys() -> Vec<&'static str> {
    KEYS.iter()
        .filter(|(_, _, reader)| !matches!(reader, Refused(_)))
        .map(|(name, _, _)| *name)
        .collect()
}

/// `Users=+ann,-bob` is short for `Users+=ann Users-=bob`.
fn read_signed(change: ListChange, text: &str, read: fn(ListChange, &str) -> Setting) -> Settings {
    // `Duration=-1` means unlimited.
    let has_signs = text != "-1" && hostlist::split(text).any(|item| item.starts_with(['+', '-']));
    if change != ListChange::Set || !has_signs {
        return Ok(vec![read(change, text)?]);
    }
    let mut settings = Vec::new();
    for item in hostlist::split(text) {
        if let Some(name) = item.strip_prefix('+') {
            settings.push(read(ListChange::Add, name)?);
        } else if let Some(name) = item.strip_prefix('-') {
            settings.push(read(ListChange::Remove, name)?);
        } else {
            let expected = "a list in which every name has a sign, or none has";
            return Err(SyntaxError::not(text, expected));
        }
    }
    Ok(settings)
}

fn parse_time(text: &str) -> Result<Timestamp, SyntaxError> {
    let clock = Clock::read();
    Timestamp::parse(text, clock.now, clock.zone(), TimeDirection::Future)
}

/// In seconds, rounded up to whole minutes.
fn parse_duration(text: &str) -> Result<i64, SyntaxError> {
    Ok(match duration::parse_seconds(text)? {
        Some(seconds) => (seconds + 59) / 60 * 60,
        None => UNLIMITED_SECONDS,
    })
}

/// A length of time to the second.
pub fn parse_seconds(text: &str) -> Result<u32, SyntaxError> {
    let seconds = duration::parse_seconds(text)?.unwrap_or(UNLIMITED_SECONDS);
    Ok(seconds.try_into().unwrap_or(u32::MAX))
}

/// An empty value clears it.
fn partition(text: &str) -> Setting {
    if text.is_empty() {
        return Ok(Partition(None));
    }
    Ok(Partition(Some(text.to_owned())))
}

/// An empty value clears them.
fn features(text: &str) -> Setting {
    if text.is_empty() {
        return Ok(Features(None));
    }
    Ok(Features(Some(text.parse()?)))
}

/// The sum of a list of counts, each of which may end with `k` for 1024.
fn node_count(text: &str) -> Setting {
    let mut total: u32 = 0;
    for item in text.split(',') {
        let count = match item.strip_suffix(['k', 'K']) {
            Some(digits) => number::<u32>(digits)?.saturating_mul(1024),
            None => number(item)?,
        };
        total = total.saturating_add(count);
    }
    if total == 0 {
        return Err(SyntaxError::not(text, "a number of nodes"));
    }
    Ok(NodeCount(total))
}

fn core_counts(text: &str) -> Setting {
    let mut counts = Vec::new();
    for item in list(text) {
        counts.push(number::<NonZero<u32>>(&item)?.get());
    }
    Ok(CoreCounts(counts))
}

/// What the counts of a list of TRES are for.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Total,
    EachNode,
}

/// Reads `cpu=4,node=2,gres/gpu:a100=2,license/solver=2`, in which `cpu` counts cores.
fn tres(text: &str, scope: Scope) -> Settings {
    let expected = match scope {
        Scope::Total => "a list of cpu=, node=, gres/NAME= and license/NAME=, each with a count",
        Scope::EachNode => "a list of cpu=COUNT and gres/NAME=COUNT",
    };
    let invalid = || SyntaxError::not(text, expected);

    // An item without `=` continues the value before it.
    let mut pairs: Vec<(&str, String)> = Vec::new();
    for item in text.split(',') {
        if let Some((name, value)) = item.split_once('=') {
            pairs.push((name, value.to_owned()));
        } else {
            let (_, value) = pairs.last_mut().ok_or_else(invalid)?;
            value.extend([",", item]);
        }
    }

    let mut settings = Vec::new();
    let mut licenses = Vec::new();
    let mut gres = Vec::new();
    for (resource, value) in pairs {
        let (kind, name) = resource.split_once('/').unwrap_or((resource, ""));
        match (kind.to_ascii_lowercase().as_str(), scope) {
            ("cpu", Scope::Total) => settings.push(core_counts(&value)?),
            ("cpu", Scope::EachNode) => {
                settings.push(CoresPerNode(number::<NonZero<u32>>(&value)?.get()))
            }
            ("node", Scope::Total) => settings.push(node_count(&value)?),
            ("license", Scope::Total) => {
                licenses.push(format!("{name}:{}", number::<u32>(&value)?))
            }
            ("gres", _) => {
                gres.push(format!("{name}:{}", number::<u32>(&value)?).parse::<GresRequest>()?)
            }
            _ => return Err(invalid()),
        }
    }
    if !gres.is_empty() {
        settings.push(match scope {
            Scope::Total => Gres(gres),
            Scope::EachNode => GresPerNode(gres),
        });
    }
    if !licenses.is_empty() {
        settings.push(Licenses(LicenseCount::parse_list(&licenses.join(","))?));
    }
    Ok(settings)
}
