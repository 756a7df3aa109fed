//! How the values of keys are read and shown.

use std::path::PathBuf;

use slalom_model::{LicenseCount, Megabytes, MemoryRequest, SyntaxError, TimeLimit, duration};

/// A type that a key can set directly.
pub(crate) trait Value: Sized {
    fn read(text: &str) -> Result<Self, SyntaxError>;
    /// As `scontrol show config` prints it.
    fn show(&self) -> String;
}

pub(crate) const NULL: &str = "(null)";

pub(crate) fn is_any_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn is_unlimited(text: &str) -> bool {
    is_any_of(text, &["UNLIMITED", "INFINITE", "-1"])
}

/// The items of a list, without empty ones.
pub(crate) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

/// Slurm lets any number be UNLIMITED, which is `most`, or end in `k` for 1024.
pub(crate) fn number<T: TryFrom<u64> + Into<u64> + Copy>(
    text: &str,
    least: T,
    most: T,
) -> Result<T, SyntaxError> {
    if is_unlimited(text) {
        return Ok(most);
    }
    let (digits, multiplier) = text
        .strip_suffix(['k', 'K'])
        .map_or((text, 1), |digits| (digits, 1024));
    let (least, most) = (least.into(), most.into());
    let number = digits
        .parse::<u64>()
        .ok()
        .and_then(|number| number.checked_mul(multiplier));
    let number = number
        .filter(|number| (least..=most).contains(number))
        .and_then(|number| number.try_into().ok());
    number.ok_or_else(|| {
        SyntaxError::not(text, format_args!("a whole number from {least} to {most}"))
    })
}

/// A count for which zero and UNLIMITED both mean that there is none.
pub(crate) fn optional_count(text: &str) -> Result<Option<u32>, SyntaxError> {
    Ok(Some(u32::read(text)?).filter(|count| !matches!(*count, 0 | u32::MAX)))
}

/// A size for which zero and UNLIMITED both mean that there is none.
pub(crate) fn optional_size(text: &str) -> Result<Option<Megabytes>, SyntaxError> {
    Ok(if is_unlimited(text) {
        None
    } else {
        Some(Megabytes::read(text)?).filter(|size| size.0 > 0)
    })
}

/// One of the two keys, per CPU and per node, that share a field. Turning one off leaves the other in force.
pub(crate) fn set_memory(
    field: &mut Option<MemoryRequest>,
    per: fn(Megabytes) -> MemoryRequest,
    text: &str,
) -> Result<(), SyntaxError> {
    let is_other = |old: &MemoryRequest| {
        std::mem::discriminant(old) != std::mem::discriminant(&per(Megabytes(0)))
    };
    *field = optional_size(text)?.map(per).or(field.filter(is_other));
    Ok(())
}

/// Minutes past a job's limit. Unlike in a time limit, zero means zero.
pub(crate) fn grace_minutes(text: &str) -> Result<TimeLimit, SyntaxError> {
    Ok(if duration::parse_seconds(text)? == Some(0) {
        TimeLimit::Minutes(0)
    } else {
        text.parse()?
    })
}

/// A length of time. UNLIMITED is over a century.
pub(crate) fn seconds(text: &str) -> Result<u32, SyntaxError> {
    Ok(duration::parse_seconds(text)?
        .map_or(u32::MAX, |seconds| seconds.try_into().unwrap_or(u32::MAX)))
}

/// Long enough to renew within.
pub(crate) fn lifetime_seconds(text: &str) -> Result<u32, SyntaxError> {
    let seconds = seconds(text)?;
    if seconds >= 3 {
        Ok(seconds)
    } else {
        Err(SyntaxError::not(
            text,
            "a time of 3 seconds or more, such as 90-0",
        ))
    }
}

/// Accounts' names are kept in lower case.
pub(crate) fn account(text: &str) -> Result<Option<String>, SyntaxError> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
    match (1..=128).contains(&text.len()) && text.chars().all(is_plain) && !text.starts_with('-') {
        true => Ok(Some(text.to_lowercase())),
        false => Err(SyntaxError::not(
            text,
            "an account's name, of letters, digits and any of _ - .",
        )),
    }
}

pub(crate) fn absolute_path(text: &str) -> Result<Option<PathBuf>, SyntaxError> {
    if text.starts_with('/') {
        Ok(Some(text.into()))
    } else {
        Err(SyntaxError::not(text, "an absolute path"))
    }
}

/// One port, or a range of them.
pub(crate) fn port_range(text: &str) -> Result<(u16, u16), SyntaxError> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let ports = first
        .parse()
        .ok()
        .zip(last.parse().ok())
        .filter(|(first, last)| first <= last);
    ports.ok_or_else(|| SyntaxError::not(text, "a port, or a range of ports such as 60001-63000"))
}

macro_rules! whole_numbers {
    ($($type:ty),*) => {$(
        impl Value for $type {
            fn read(text: &str) -> Result<Self, SyntaxError> {
                number(text, 0, Self::MAX)
            }

            fn show(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

whole_numbers!(u16, u32);

impl Value for bool {
    fn read(text: &str) -> Result<Self, SyntaxError> {
        let is_yes = is_any_of(text, &["yes", "true", "up", "1"]);
        (is_yes || is_any_of(text, &["no", "false", "down", "0"]))
            .then_some(is_yes)
            .ok_or_else(|| SyntaxError::not(text, "YES or NO"))
    }

    fn show(&self) -> String {
        u8::from(*self).to_string()
    }
}

impl Value for String {
    fn read(text: &str) -> Result<Self, SyntaxError> {
        Ok(text.to_owned())
    }

    fn show(&self) -> String {
        self.clone()
    }
}

impl Value for PathBuf {
    fn read(text: &str) -> Result<Self, SyntaxError> {
        Ok(text.into())
    }

    fn show(&self) -> String {
        self.display().to_string()
    }
}

impl Value for Megabytes {
    fn read(text: &str) -> Result<Self, SyntaxError> {
        // 64.000 is sixty-four thousand in much of the world.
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
    fn read(text: &str) -> Result<Self, SyntaxError> {
        text.parse()
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl<T: Value> Value for Option<T> {
    fn read(text: &str) -> Result<Self, SyntaxError> {
        (!text.is_empty()).then(|| T::read(text)).transpose()
    }

    fn show(&self) -> String {
        self.as_ref().map_or_else(|| NULL.to_owned(), T::show)
    }
}

fn show_list<T: ToString>(list: &[T]) -> String {
    if list.is_empty() {
        NULL.to_owned()
    } else {
        list.iter().map(T::to_string).collect::<Vec<_>>().join(",")
    }
}

impl Value for Vec<String> {
    fn read(text: &str) -> Result<Self, SyntaxError> {
        Ok(items(text).map(str::to_owned).collect())
    }

    fn show(&self) -> String {
        show_list(self)
    }
}

impl Value for Vec<LicenseCount> {
    fn read(text: &str) -> Result<Self, SyntaxError> {
        LicenseCount::parse_list(text)
    }

    fn show(&self) -> String {
        show_list(self)
    }
}

/// Exit codes: `1-9,18`.
impl Value for Vec<u8> {
    fn read(text: &str) -> Result<Self, SyntaxError> {
        let codes = text.parse::<slalom_model::IndexSet>().ok();
        let codes = codes.and_then(|codes| codes.iter().map(|code| code.try_into().ok()).collect());
        codes
            .ok_or_else(|| SyntaxError::not(text, "a list of exit codes up to 255, such as 1-9,18"))
    }

    fn show(&self) -> String {
        show_list(self)
    }
}

/// What a value must look like when nothing is set from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Text,
    Number,
    YesOrNo,
    /// A list of some of these words.
    Words(&'static [&'static str]),
}

impl Form {
    pub(crate) fn check(self, text: &str) -> Result<(), SyntaxError> {
        match self {
            Self::Text => Ok(()),
            Self::Number => number(text, 0, u64::MAX).map(drop),
            Self::YesOrNo => bool::read(text).map(drop),
            Self::Words(words) => {
                match items(text).find(|item| !words.iter().any(|word| names_word(item, word))) {
                    Some(stranger) => Err(SyntaxError::not(
                        stranger,
                        format_args!("one of {}", words.join(", ")),
                    )),
                    None => Ok(()),
                }
            }
        }
    }
}

/// A plugin may be named without its kind: `affinity` for `task/affinity`.
pub(crate) fn names_word(typed: &str, word: &str) -> bool {
    typed.eq_ignore_ascii_case(word)
        || word
            .split_once('/')
            .is_some_and(|(_, name)| typed.eq_ignore_ascii_case(name))
}
