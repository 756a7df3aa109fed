//! Parses and shows the kinds of value that keys of several topics share.

use std::mem::discriminant;
use std::path::PathBuf;

use slalom_model::{
    IndexSet, LicenseCount, Megabytes, MemoryRequest, SyntaxError, TimeLimit, duration,
};

use crate::Percent;

/// How Slurm shows a key that is not set.
pub(crate) const NULL: &str = "(null)";

pub(crate) fn is_any_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether the typed text is this word, in any case. A plugin may be named without its kind:
/// `affinity` for `task/affinity`.
pub(crate) fn matches_word(typed: &str, word: &str) -> bool {
    typed.eq_ignore_ascii_case(word)
        || word
            .split_once('/')
            .is_some_and(|(_, name)| typed.eq_ignore_ascii_case(name))
}

pub(crate) fn not_one_of(text: &str, words: &[&str]) -> SyntaxError {
    SyntaxError::not(text, format_args!("one of {}", words.join(", ")))
}

/// The items between commas, without empty ones.
pub(crate) fn list_items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

fn is_unlimited(text: &str) -> bool {
    is_any_of(text, &["UNLIMITED", "INFINITE", "-1"])
}

/// A whole number from `min` to `max`. As in Slurm, UNLIMITED means `max`, and a `k` at the end
/// multiplies by 1024.
pub(crate) fn number<T: TryFrom<u64> + Into<u64> + Copy>(
    text: &str,
    min: T,
    max: T,
) -> Result<T, SyntaxError> {
    if is_unlimited(text) {
        return Ok(max);
    }
    let (digits, multiplier) = match text.strip_suffix(['k', 'K']) {
        Some(digits) => (digits, 1024),
        None => (text, 1),
    };
    let (min, max) = (min.into(), max.into());
    if let Ok(number) = digits.parse::<u64>()
        && let Some(number) = number.checked_mul(multiplier)
        && (min..=max).contains(&number)
        && let Ok(number) = T::try_from(number)
    {
        return Ok(number);
    }
    let expected = format_args!("a whole number from {min} to {max}");
    Err(SyntaxError::not(text, expected))
}

/// A count for which zero and UNLIMITED both mean that there is none.
pub(crate) fn optional_count(text: &str) -> Result<Option<u32>, SyntaxError> {
    match number(text, 0, u32::MAX)? {
        0 | u32::MAX => Ok(None),
        count => Ok(Some(count)),
    }
}

/// A size for which zero and UNLIMITED both mean that there is none.
pub(crate) fn optional_size(text: &str) -> Result<Option<Megabytes>, SyntaxError> {
    if is_unlimited(text) {
        return Ok(None);
    }
    match Megabytes::parse(text)? {
        Megabytes(0) => Ok(None),
        size => Ok(Some(size)),
    }
}

/// Applies one of two keys that share a field, such as DefMemPerCPU and DefMemPerNode. `kind` says
/// which. Turning one key off leaves the other's value in force.
pub(crate) fn set_memory(
    field: &mut Option<MemoryRequest>,
    kind: fn(Megabytes) -> MemoryRequest,
    text: &str,
) -> Result<(), SyntaxError> {
    let this_kind = discriminant(&kind(Megabytes(0)));
    if let Some(size) = optional_size(text)? {
        *field = Some(kind(size));
    } else if field.is_some_and(|memory| discriminant(&memory) == this_kind) {
        *field = None;
    }
    Ok(())
}

/// How long a job may run past its end. Zero means zero here, while in a time limit it means
/// UNLIMITED.
pub(crate) fn grace_minutes(text: &str) -> Result<TimeLimit, SyntaxError> {
    if duration::parse_seconds(text)? == Some(0) {
        return Ok(TimeLimit::Minutes(0));
    }
    text.parse()
}

/// Shows what [`grace_minutes`] parsed.
pub(crate) fn show_grace_minutes(grace: TimeLimit) -> Option<String> {
    match grace.minutes() {
        Some(minutes) => Some(format!("{minutes} min")),
        None => Some("UNLIMITED".to_owned()),
    }
}

/// A length of time, in seconds. UNLIMITED is `u32::MAX`, which is over a century.
pub(crate) fn seconds(text: &str) -> Result<u32, SyntaxError> {
    match duration::parse_seconds(text)? {
        Some(seconds) => Ok(seconds.try_into().unwrap_or(u32::MAX)),
        None => Ok(u32::MAX),
    }
}

/// `7-00:00:00`.
pub(crate) fn show_seconds(seconds: u32) -> Option<String> {
    Some(duration::long(seconds.into()))
}

/// Slurm shows some flags like this, and others as `1` or `0`.
pub(crate) fn show_yes_or_no(flag: bool) -> Option<String> {
    let word = if flag { "yes" } else { "no" };
    Some(word.to_owned())
}

pub(crate) fn absolute_path(text: &str) -> Result<Option<PathBuf>, SyntaxError> {
    if !text.starts_with('/') {
        return Err(SyntaxError::not(text, "an absolute path"));
    }
    Ok(Some(text.into()))
}

/// The first and the last port of a range. One port alone is both.
pub(crate) fn port_range(text: &str) -> Result<(u16, u16), SyntaxError> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok((first, last)),
        _ => Err(SyntaxError::not(
            text,
            "a port, or a range of ports such as 60001-63000",
        )),
    }
}

/// What the value of a key that sets nothing must look like. Checking it finds slips that Slurm
/// would refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Text,
    Number,
    YesOrNo,
}

impl Form {
    pub fn check(self, text: &str) -> Result<(), SyntaxError> {
        match self {
            Self::Text => Ok(()),
            Self::Number => number(text, 0, u64::MAX).map(drop),
            Self::YesOrNo => bool::parse(text).map(drop),
        }
    }
}

/// Checks that each item of a list is one of these words.
pub(crate) fn check_words(text: &str, words: &[&str]) -> Result<(), SyntaxError> {
    for item in list_items(text) {
        if !is_any_of(item, words) {
            return Err(not_one_of(item, words));
        }
    }
    Ok(())
}

/// The type of a field that `field!` can set with no parser of the row's own.
pub(crate) trait Value: Sized {
    fn parse(text: &str) -> Result<Self, SyntaxError>;
    /// As `scontrol show config` prints it.
    fn show(&self) -> String;
}

macro_rules! impl_value_for_numbers {
    ($($type:ty),*) => {$(
        impl Value for $type {
            fn parse(text: &str) -> Result<Self, SyntaxError> {
                number(text, 0, Self::MAX)
            }

            fn show(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

impl_value_for_numbers!(u8, u16, u32);

impl Value for bool {
    fn parse(text: &str) -> Result<Self, SyntaxError> {
        if is_any_of(text, &["yes", "true", "up", "1"]) {
            Ok(true)
        } else if is_any_of(text, &["no", "false", "down", "0"]) {
            Ok(false)
        } else {
            Err(SyntaxError::not(text, "YES or NO"))
        }
    }

    fn show(&self) -> String {
        u8::from(*self).to_string()
    }
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, SyntaxError> {
        Ok(text.to_owned())
    }

    fn show(&self) -> String {
        self.clone()
    }
}

impl Value for PathBuf {
    fn parse(text: &str) -> Result<Self, SyntaxError> {
        Ok(text.into())
    }

    fn show(&self) -> String {
        self.display().to_string()
    }
}

impl Value for Megabytes {
    fn parse(text: &str) -> Result<Self, SyntaxError> {
        // A fraction needs a unit, since 64.000 is sixty-four thousand in much of the world.
        if text.contains('.') && text.ends_with(|last: char| last.is_ascii_digit()) {
            return Err(SyntaxError::not(text, "a whole number of megabytes"));
        }
        text.parse()
    }

    fn show(&self) -> String {
        self.0.to_string()
    }
}

impl Value for TimeLimit {
    fn parse(text: &str) -> Result<Self, SyntaxError> {
        text.parse()
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl Value for Percent {
    fn parse(text: &str) -> Result<Self, SyntaxError> {
        match text.parse::<f64>() {
            Ok(percent) if (0.0..=1e6).contains(&percent) => Ok(Self {
                hundredths: (percent * 100.0).round() as u32,
            }),
            _ => Err(SyntaxError::not(
                text,
                "a percentage from 0 to 1000000, such as 101.5",
            )),
        }
    }

    fn show(&self) -> String {
        format!("{:.1}%", f64::from(self.hundredths) / 100.0)
    }
}

/// An empty value is `None`.
impl<T: Value> Value for Option<T> {
    fn parse(text: &str) -> Result<Self, SyntaxError> {
        if text.is_empty() {
            return Ok(None);
        }
        T::parse(text).map(Some)
    }

    fn show(&self) -> String {
        match self {
            Some(value) => value.show(),
            None => NULL.to_owned(),
        }
    }
}

pub(crate) fn show_list<T: ToString>(list: &[T]) -> String {
    if list.is_empty() {
        return NULL.to_owned();
    }
    list.iter().map(T::to_string).collect::<Vec<_>>().join(",")
}

impl Value for Vec<String> {
    fn parse(text: &str) -> Result<Self, SyntaxError> {
        Ok(list_items(text).map(str::to_owned).collect())
    }

    fn show(&self) -> String {
        show_list(self)
    }
}

impl Value for Vec<LicenseCount> {
    fn parse(text: &str) -> Result<Self, SyntaxError> {
        LicenseCount::parse_list(text)
    }

    fn show(&self) -> String {
        show_list(self)
    }
}

/// Exit codes: `1-9,18`.
impl Value for Vec<u8> {
    fn parse(text: &str) -> Result<Self, SyntaxError> {
        let wrong = || SyntaxError::not(text, "a list of exit codes up to 255, such as 1-9,18");
        let codes: IndexSet = text.parse().map_err(|_| wrong())?;
        codes
            .iter()
            .map(|code| u8::try_from(code).map_err(|_| wrong()))
            .collect()
    }

    fn show(&self) -> String {
        show_list(self)
    }
}
