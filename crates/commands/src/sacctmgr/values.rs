//! Reads the value of a `KEY=VALUE` word. An error says what is wrong with it.
//!
//! Where a function gives `None`, the value was `-1` or the like, which lifts the setting.

use slalom_model::accounting::{
    AdminLevel, Factor, ListChange, MEMORY, QosPreemption, Setting, Shares,
};
use slalom_model::{Megabytes, SizeUnit, duration};
use slalom_options::words::{self, items, shortens};

/// How Slurm writes `Fairshare=parent` in a dump.
pub const PARENT_SHARES: u32 = 0x7fff_ffff;

const LIFTING_NUMBER: &str = "-1";
const LIFTING_WORDS: [&str; 4] = ["", LIFTING_NUMBER, "unlimited", "infinite"];

/// Makes the setting for one change to a list.
pub type ListReader = fn(ListChange, &[&str]) -> Result<Setting, String>;

/// An item may have a sign of its own, as in `QOS=+high,-normal`. The others undergo `change`.
pub fn list(read: ListReader, change: ListChange, text: &str) -> Result<Vec<Setting>, String> {
    let mut unsigned = Vec::new();
    let mut added = Vec::new();
    let mut removed = Vec::new();
    for item in items(text).filter(|item| *item != LIFTING_NUMBER) {
        if let Some(name) = item.strip_prefix('+') {
            added.push(name);
        } else if let Some(name) = item.strip_prefix('-') {
            removed.push(name);
        } else {
            unsigned.push(item);
        }
    }
    let mut settings = Vec::new();
    // With no item at all, `=` empties the list.
    if !unsigned.is_empty() || (added.is_empty() && removed.is_empty()) {
        settings.push(read(change, &unsigned)?);
    }
    if !added.is_empty() {
        settings.push(read(ListChange::Add, &added)?);
    }
    if !removed.is_empty() {
        settings.push(read(ListChange::Remove, &removed)?);
    }
    Ok(settings)
}

pub fn lower(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_lowercase()).collect()
}

/// The choices with these names, which may be shortened.
pub fn chosen<T: Copy>(choices: &[(T, &str)], names: &[&str]) -> Result<Vec<T>, String> {
    let mut found = Vec::new();
    for name in names {
        let Some((choice, _)) = words::find(name, choices.iter(), |(_, name)| name) else {
            let known: Vec<&str> = choices.iter().map(|(_, name)| *name).collect();
            return Err(format!("{name:.60?} is not one of {}", known.join(", ")));
        };
        found.push(*choice);
    }
    Ok(found)
}

/// Text as Slurm keeps it: in lower case, and with backticks for quotation marks.
pub fn stored_text(text: &str) -> String {
    text.to_lowercase().replace(['\'', '"'], "`")
}

/// A name in lower case. Unlike a number it is not lifted by `unlimited`, which can be a QOS.
pub fn name_unless_lifted(text: &str) -> Option<String> {
    (!text.is_empty() && text != LIFTING_NUMBER).then(|| text.to_lowercase())
}

pub fn account_flags(text: &str) -> Result<Setting, String> {
    const FLAGS: &[(bool, &str)] = &[(true, "UsersAreCoords"), (false, "NoUsersAreCoords")];
    match chosen(FLAGS, &Vec::from_iter(items(text)))?[..] {
        [is_set] => Ok(Setting::UsersAreCoordinators(is_set)),
        _ => Err("it takes one of UsersAreCoords and NoUsersAreCoords".to_owned()),
    }
}

/// A [`small`] number that cannot be lifted.
pub fn whole(text: &str) -> Result<u32, String> {
    small(text)?.ok_or_else(|| format!("{text:.60?} is not a whole number"))
}

pub fn unless_lifted(text: &str) -> Option<&str> {
    let is_lifted = LIFTING_WORDS
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word));
    (!is_lifted).then_some(text)
}

/// A whole number, which may end in K, M, G and so on.
pub fn count(text: &str) -> Result<Option<u64>, String> {
    let Some(text) = unless_lifted(text) else {
        return Ok(None);
    };
    let wrong = || format!("{text:.60?} is not a whole number, or -1 for none");
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[digits.len()..] {
        "" => SizeUnit::Bytes,
        suffix => suffix.parse().map_err(|_| wrong())?,
    };
    let number: u64 = digits.parse().map_err(|_| wrong())?;
    number.checked_mul(unit.bytes()).map(Some).ok_or_else(wrong)
}

/// A [`count`] that fits in 32 bits.
pub fn small(text: &str) -> Result<Option<u32>, String> {
    let Some(number) = count(text)? else {
        return Ok(None);
    };
    u32::try_from(number)
        .map(Some)
        .map_err(|_| format!("{number} is too large"))
}

/// So much of a resource. Memory is in megabytes.
pub fn amount(resource: &str, text: &str) -> Result<Option<u64>, String> {
    if resource == MEMORY && unless_lifted(text).is_some() {
        let size = text
            .parse::<Megabytes>()
            .map_err(|cause| cause.to_string())?;
        return Ok(Some(size.0));
    }
    count(text)
}

/// A duration, in which a bare number is minutes.
pub fn seconds(text: &str) -> Result<Option<u32>, String> {
    if unless_lifted(text).is_none() {
        return Ok(None);
    }
    let Some(seconds) = duration::parse_seconds(text).map_err(|cause| cause.to_string())? else {
        return Ok(None);
    };
    u32::try_from(seconds)
        .map(Some)
        .map_err(|_| format!("{text:.60?} is too long"))
}

/// A bare number is seconds here.
pub fn grace(text: &str) -> Result<Setting, String> {
    let seconds = if text.contains(':') {
        seconds(text)?
    } else {
        small(text)?
    };
    Ok(Setting::GraceSeconds(seconds.unwrap_or(0)))
}

pub fn factor(text: &str) -> Result<Option<Factor>, String> {
    let factor = unless_lifted(text).map(str::parse::<Factor>);
    factor.transpose().map_err(|cause| cause.to_string())
}

pub fn shares(text: &str) -> Result<Setting, String> {
    if text.eq_ignore_ascii_case("parent") {
        return Ok(Setting::Shares(Shares::Parent));
    }
    Ok(Setting::Shares(match small(text)? {
        Some(PARENT_SHARES) => Shares::Parent,
        Some(shares) => Shares::Own(shares),
        None => Shares::default(),
    }))
}

pub fn level(text: &str) -> Result<AdminLevel, String> {
    for (names, level) in [
        ("none", AdminLevel::None),
        ("operator", AdminLevel::Operator),
        ("administrator superuser", AdminLevel::Administrator),
    ] {
        if shortens(text, names, 1) {
            return Ok(level);
        }
    }
    Err(format!(
        "{text:.60?} is not None, Operator or Administrator"
    ))
}

pub fn preempt_mode(text: &str) -> Result<Setting, String> {
    let names: Vec<_> = items(text)
        .filter(|name| !shortens(name, "cluster off -1", usize::MAX))
        .collect();
    let modes = chosen(QosPreemption::ALL, &names)?;
    let is_action = |mode: &&QosPreemption| {
        !matches!(
            mode,
            QosPreemption::Gang | QosPreemption::Within | QosPreemption::Priority
        )
    };
    if modes.iter().filter(is_action).count() > 1 {
        return Err("it takes only one of cancel, requeue and suspend".to_owned());
    }
    Ok(Setting::PreemptMode(modes))
}
