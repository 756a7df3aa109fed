//! Whole numbers as the small languages write them.

use std::str::FromStr;

/// Parses a number that is digits alone. `str::parse` would also take a sign, and `+` means
/// something else in several of the languages.
pub(super) fn digits<T: FromStr>(text: &str) -> Option<T> {
    if !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    text.parse().ok()
}

/// The leading digits, and the rest.
pub(super) fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// Parses a count that may end in a power of 1024: `4`, `1k`, `10G`.
pub(super) fn scaled_count(text: &str) -> Option<u64> {
    let (number, suffix) = split_digits(text);
    let multiplier = if suffix.is_empty() {
        1
    } else {
        suffix.parse::<super::SizeUnit>().ok()?.bytes()
    };
    number.parse::<u64>().ok()?.checked_mul(multiplier)
}
