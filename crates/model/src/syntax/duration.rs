//! Lengths of time: `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` and `D-H:M:S`.

use super::SyntaxError;
use super::number::digits;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// The exact length in seconds, or `None` for `UNLIMITED`, `INFINITE` and `-1`. Zero is `Some(0)`.
pub fn parse_seconds(text: &str) -> Result<Option<i64>, SyntaxError> {
    let text = text.trim();
    if ["unlimited", "infinite", "-1"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word))
    {
        return Ok(None);
    }
    let units: &[i64] = match (text.contains('-'), text.matches(':').count()) {
        (true, _) => &[DAY, HOUR, MINUTE, 1],
        (false, 0 | 1) => &[MINUTE, 1],
        (false, _) => &[HOUR, MINUTE, 1],
    };
    let (days, clock) = text
        .split_once('-')
        .map_or((None, text), |(days, clock)| (Some(days), clock));
    let clock = if days.is_some() && clock.is_empty() {
        "0"
    } else {
        clock
    };
    let mut fields = days.into_iter().chain(clock.split(':')).enumerate();
    let seconds = fields.try_fold(0, |sum, (place, field)| {
        Some(sum + i64::from(digits::<u32>(field)?) * units.get(place)?)
    });
    seconds.map(Some).ok_or_else(|| {
        SyntaxError::not(
            text,
            "a length of time: write minutes, MM:SS, HH:MM:SS, D-HH, D-HH:MM or D-HH:MM:SS",
        )
    })
}

fn fields(seconds: i64) -> (i64, i64, i64, i64) {
    let seconds = seconds.max(0);
    (
        seconds / DAY,
        seconds % DAY / HOUR,
        seconds % HOUR / MINUTE,
        seconds % MINUTE,
    )
}

/// As scontrol and sacct print it: `00:05:00`, `1-00:00:00`. A negative length, from a clock set back, is zero.
pub fn long(seconds: i64) -> String {
    match fields(seconds) {
        (0, hours, minutes, seconds) => format!("{hours:02}:{minutes:02}:{seconds:02}"),
        (days, hours, minutes, seconds) => format!("{days}-{hours:02}:{minutes:02}:{seconds:02}"),
    }
}

/// As squeue and sinfo print it: `5:00`, `1:30:00`, `1-00:00:00`.
pub fn short(seconds: i64) -> String {
    match fields(seconds) {
        (0, 0, minutes, seconds) => format!("{minutes}:{seconds:02}"),
        (0, hours, minutes, seconds) => format!("{hours}:{minutes:02}:{seconds:02}"),
        _ => long(seconds),
    }
}
