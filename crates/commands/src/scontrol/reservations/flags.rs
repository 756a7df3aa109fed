//! The value of a reservation's `Flags=`.

use slalom_model::accounting::ListChange;
use slalom_model::{ReservationFlag, ReservationSetting, SyntaxError};
use slalom_options::words::shortens;

use super::keys::parse_duration;
use crate::scontrol::assignment::list;

/// What `PURGE_COMP` without a value means.
const DEFAULT_PURGE_SECONDS: u32 = 300;

const OTHER_SPELLINGS: [(&str, ReservationFlag); 4] = [
    ("MAINTENANCE", ReservationFlag::Maintenance),
    ("LICENSE_ONLY", ReservationFlag::AnyNodes),
    ("STATIC_ALLOC", ReservationFlag::Static),
    ("PROMISCUOUS", ReservationFlag::Magnetic),
];

const UNSUPPORTED: [&str; 5] = [
    "FIRST_CORES",
    "FORCE_START",
    "REPLACE",
    "TIME_FLOAT",
    "USER_DELETE",
];

/// As in Slurm, `Flags=` adds to the flags that are set. `Flags-=A` and `Flags=-A` remove one.
pub fn parse(change: ListChange, text: &str) -> Result<Vec<ReservationSetting>, SyntaxError> {
    let mut settings = Vec::new();
    for item in list(text) {
        let is_on = change != ListChange::Remove && !item.starts_with('-');
        settings.push(parse_flag(item.trim_start_matches(['+', '-']), is_on)?);
    }
    Ok(settings)
}

fn parse_flag(item: &str, is_on: bool) -> Result<ReservationSetting, SyntaxError> {
    let (word, value) = match item.split_once('=') {
        Some((word, value)) => (word, Some(value)),
        None => (item, None),
    };
    if shortens(word, "PURGE_COMP", 2) {
        let seconds = match value {
            Some(text) => parse_duration(text)?.try_into().unwrap_or(u32::MAX),
            None => DEFAULT_PURGE_SECONDS,
        };
        return Ok(ReservationSetting::Purge(is_on.then_some(seconds)));
    }
    if let Some(name) = UNSUPPORTED
        .iter()
        .find(|name| name.eq_ignore_ascii_case(word))
    {
        return Err(SyntaxError::new(format!("{name} is not supported")));
    }
    if value.is_none()
        && let Some(flag) = only_flag_starting_with(word)
    {
        return Ok(ReservationSetting::Flag(flag, is_on));
    }
    let names: Vec<_> = settable_flags().map(|flag| flag.name()).collect();
    let expected = format!("one of {}, PURGE_COMP", names.join(", "));
    Err(SyntaxError::not(item, expected))
}

/// `None` if no flag, or more than one, has a name that starts so.
fn only_flag_starting_with(word: &str) -> Option<ReservationFlag> {
    let mut matching = settable_flags()
        .map(|flag| (flag.name(), flag))
        .chain(OTHER_SPELLINGS)
        .filter(|(name, _)| shortens(word, name, 1))
        .map(|(_, flag)| flag);
    let first = matching.next()?;
    matching.all(|flag| flag == first).then_some(first)
}

/// The other two flags only report how the reservation's nodes were chosen.
fn settable_flags() -> impl Iterator<Item = ReservationFlag> {
    let reported = [ReservationFlag::NamedNodes, ReservationFlag::AllNodes];
    let all = ReservationFlag::ALL.iter().copied();
    all.filter(move |flag| !reported.contains(flag))
}
