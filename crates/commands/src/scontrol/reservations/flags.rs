//! The value of a reservation's `Flags=`.

use slalom_model::accounting::ListChange;
use slalom_model::{ReservationFlag, ReservationSetting, SyntaxError};
use slalom_options::words::shortens;

use super::keys::parse_seconds;
use crate::scontrol::assignment::list;

/// What `PURGE_COMP` without a value means.
const DEFAULT_PURGE_SECONDS: u32 = 300;

const OTHER_SPELLINGS: [(&str, ReservationFlag); 4] = [
    ("MAINTENANCE", ReservationFlag::Maintenance),
    ("LICENSE_ONLY", ReservationFlag::AnyNodes),
    ("STATIC_ALLOC", ReservationFlag::Static),
    ("PROMISCUOUS", ReservationFlag::Magnetic),
];

/// Where several flags begin with what was typed, Slurm takes these.
const PREFERRED: [ReservationFlag; 3] = [
    ReservationFlag::Flexible,
    ReservationFlag::Replace,
    ReservationFlag::Weekday,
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
            Some(text) => parse_seconds(text)?,
            None => DEFAULT_PURGE_SECONDS,
        };
        return Ok(ReservationSetting::Purge(is_on.then_some(seconds)));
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

/// `None` if no flag has a name that starts so, or if it is open which one is meant.
fn only_flag_starting_with(word: &str) -> Option<ReservationFlag> {
    if let Some(flag) = PREFERRED
        .into_iter()
        .find(|flag| shortens(word, flag.name(), 1))
    {
        return Some(flag);
    }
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
