//! Lengths of time: `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` and `D-H:M:S`.

use super::SyntaxError;
use super::number::digits;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// Parses a length of time into seconds. It is `None` for `UNLIMITED`, `INFINITE` and `-1`, while
/// zero is `Some(0)`.
pub fn parse_seconds(text: &str) -> Result<Option<i64>, SyntaxError> {
    let text = text.trim();
    let unlimited = ["unlimited", "infinite", "-1"];
    if unlimited.iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Ok(None);
    }
    match parse_finite(text) {
        Some(seconds) => Ok(Some(seconds)),
        None => Err(SyntaxError::not(
            text,
            "a length of time: write minutes, MM:SS, HH:MM:SS, D-HH, D-HH:MM or D-HH:MM:SS",
        )),
    }
}

fn parse_finite(text: &str) -> Option<i64> {
    match text.split_once('-') {
        Some((days, "")) => sum_fields(days, &[DAY]),
        Some((days, clock)) => {
            Some(sum_fields(days, &[DAY])? + sum_fields(clock, &[HOUR, MINUTE, 1])?)
        }
        None if text.matches(':').count() < 2 => sum_fields(text, &[MINUTE, 1]),
        None => sum_fields(text, &[HOUR, MINUTE, 1]),
    }
}

/// Adds up numbers between colons, each times its unit. There may be fewer numbers than units.
fn sum_fields(text: &str, unit_seconds: &[i64]) -> Option<i64> {
    let mut seconds = 0;
    for (index, field) in text.split(':').enumerate() {
        seconds += i64::from(digits::<u32>(field)?) * unit_seconds.get(index)?;
    }
    Some(seconds)
}

/// Days, hours, minutes and seconds. A negative length, from a clock that was set back, is zero.
fn split_into_fields(seconds: i64) -> (i64, i64, i64, i64) {
    let seconds = seconds.max(0);
    (
        seconds / DAY,
        seconds % DAY / HOUR,
        seconds % HOUR / MINUTE,
        seconds % MINUTE,
    )
}

/// As scontrol and sacct print it: `00:05:00`, `1-00:00:00`.
pub fn long(seconds: i64) -> String {
    match split_into_fields(seconds) {
        (0, hours, minutes, seconds) => format!("{hours:02}:{minutes:02}:{seconds:02}"),
        (days, hours, minutes, seconds) => format!("{days}-{hours:02}:{minutes:02}:{seconds:02}"),
    }
}

/// As squeue and sinfo print it: `5:00`, `1:30:00`, `1-00:00:00`.
pub fn short(seconds: i64) -> String {
    match split_into_fields(seconds) {
        (0, 0, minutes, seconds) => format!("{minutes}:{seconds:02}"),
        (0, hours, minutes, seconds) => format!("{hours}:{minutes:02}:{seconds:02}"),
        _ => long(seconds),
    }
}
