//! Reads the kinds of value that many shared options take.

use std::fmt::Display;
use std::str::FromStr;

use slalom_console::Failure;

use crate::request::Request;
use crate::{Given, Origin};

/// Slurm ends with this status for most values that it cannot read.
pub const BAD_VALUE_STATUS: u8 = 255;

/// The setter of an option that takes any value. It can be read later with [`Request::given`].
pub fn any_value(_: &mut Request, _: &Given) -> Result<(), Failure> {
    Ok(())
}

/// `None` for an empty value, which templates leave to say nothing.
pub fn text(given: &Given) -> Option<String> {
    Some(given.text()).filter(|text| !text.is_empty())
}

pub fn invalid(given: &Given, cause: impl Display) -> Failure {
    given.invalid(cause).status(BAD_VALUE_STATUS)
}

/// Like [`invalid`], for the options of which Slurm repeats the value.
pub fn invalid_with_value(given: &Given, cause: impl Display) -> Failure {
    let line = format!("Invalid --{} specification: {}", given.long, given.text());
    Failure::error(line)
        .hint(given.locate(cause))
        .status(BAD_VALUE_STATUS)
}

pub fn parsed<V: FromStr<Err: Display>>(given: &Given) -> Result<V, Failure> {
    given.text().parse().map_err(|cause| invalid(given, cause))
}

/// One of some words, in any letter case.
pub fn choice<V: Copy>(given: &Given, choices: &[(&str, V)]) -> Result<V, Failure> {
    let typed = given.text();
    if let Some((_, value)) = choices
        .iter()
        .find(|(word, _)| word.eq_ignore_ascii_case(&typed))
    {
        return Ok(*value);
    }
    let mut words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
    words.retain(|word| !word.is_empty());
    let cause = format!("{typed:?} is not one of: {}", words.join(", "));
    Err(invalid(given, cause))
}

/// Whether a variable merely switches its option on or off, as SBATCH_EXCLUSIVE=1 does.
pub fn switched(given: &Given) -> Option<bool> {
    match (given.origin, &*given.text().to_ascii_lowercase()) {
        (Origin::Variable(_), "1" | "yes" | "true") => Some(true),
        (Origin::Variable(_), "0" | "no" | "false") => Some(false),
        _ => None,
    }
}

/// A whole number above zero, in which `k` stands for 1024 and `m` for 1024 of those.
pub fn scaled(text: &str) -> Option<u32> {
    let text = text.trim();
    let (digits, scale) = if let Some(digits) = text.strip_suffix(['k', 'K']) {
        (digits, 1 << 10)
    } else if let Some(digits) = text.strip_suffix(['m', 'M']) {
        (digits, 1 << 20)
    } else {
        (text, 1)
    };
    let count = digits.parse::<i32>().ok()?.checked_mul(scale)?;
    u32::try_from(count).ok().filter(|count| *count > 0)
}

/// Sets a field to a [`scaled`] number.
pub fn set_count(field: &mut Option<u32>, given: &Given) -> Result<(), Failure> {
    *field = Some(scaled(&given.text()).ok_or_else(|| not_numeric(given))?);
    Ok(())
}

pub fn not_numeric(given: &Given) -> Failure {
    let line = format!(
        "Invalid numeric value \"{}\" for --{}.",
        given.text(),
        given.long
    );
    Failure::error(line).hint(given.locate("it takes a whole number from 1 to 2147483647"))
}
