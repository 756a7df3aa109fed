//! Moments, and the ways to name one in `sbatch --begin` and `sacct --starttime`.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use minicbor::{Decode, Encode};

use super::SyntaxError;
use super::number::{digits, split_digits};

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct Timestamp(#[n(0)] pub i64);

/// Whether to look forward or back from now, for a time that names no day or a day that names no
/// year. `--begin` looks forward, and sacct looks back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum TimeDirection {
    #[n(0)]
    Future,
    #[n(1)]
    Past,
}

const NAMED_HOURS: [(&str, i8); 5] = [
    ("midnight", 0),
    ("elevenses", 11),
    ("noon", 12),
    ("fika", 15),
    ("teatime", 16),
];

/// The units of an offset. Any beginning of a name will do, and no name at all is seconds.
const UNIT_SECONDS: [(&str, i64); 5] = [
    ("seconds", 1),
    ("minutes", 60),
    ("hours", 3600),
    ("days", 86_400),
    ("weeks", 604_800),
];

/// The longest wait for a 29th of February.
const MAX_YEARS_BETWEEN_LEAP_DAYS: i16 = 8;
/// Real input has at most five characters that could separate the day from the time.
const MAX_SEPARATORS_TRIED: usize = 8;

impl Timestamp {
    pub const NEVER: Self = Self(i64::MAX);

    pub const fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    pub const fn seconds(self) -> i64 {
        self.0.div_euclid(1000)
    }

    pub const fn plus_seconds(self, seconds: i64) -> Self {
        Self(self.0.saturating_add(seconds.saturating_mul(1000)))
    }

    /// Shows it as `2099-03-04T05:06:07`. One beyond the calendar, such as [`Self::NEVER`], is
    /// `Unknown`.
    pub fn iso(self, zone: &TimeZone) -> String {
        match jiff::Timestamp::from_second(self.seconds()) {
            Ok(moment) => zone.to_datetime(moment).to_string(),
            Err(_) => "Unknown".to_owned(),
        }
    }

    /// Parses `now` with an optional offset, `uts` with seconds since the epoch, or a day and a
    /// time of day.
    pub fn parse(
        text: &str,
        now: Timestamp,
        zone: &TimeZone,
        lean: TimeDirection,
    ) -> Result<Self, SyntaxError> {
        let lower = text.trim().to_ascii_lowercase();
        let moment = if let Some(offset) = lower.strip_prefix("now") {
            offset_seconds(offset.trim_start()).map(|seconds| now.plus_seconds(seconds))
        } else if let Some(seconds) = lower.strip_prefix("uts") {
            digits(seconds).map(Self::from_seconds)
        } else {
            parse_day_and_time(&lower, now, zone, lean)
        };
        match moment {
            Some(moment) if jiff::Timestamp::from_millisecond(moment.0).is_ok() => Ok(moment),
            _ => Err(SyntaxError::not(
                text,
                "a date or time: write YYYY-MM-DD[THH:MM[:SS]], HH:MM, tomorrow or now+2hours",
            )),
        }
    }
}

/// Parses what follows `now`: nothing, `+90` or `-1hour`.
fn offset_seconds(text: &str) -> Option<i64> {
    if text.is_empty() {
        return Some(0);
    }
    let (sign, rest) = match text.split_at_checked(1)? {
        ("+", rest) => (1, rest),
        ("-", rest) => (-1, rest),
        _ => return None,
    };
    let (count, unit) = split_digits(rest.trim_start());
    let (_, unit_seconds) = UNIT_SECONDS
        .iter()
        .find(|(name, _)| name.starts_with(unit.trim_start()))?;
    count.parse::<i64>().ok()?.checked_mul(sign * unit_seconds)
}

/// Parses a day, a time of day, or both in either order.
fn parse_day_and_time(
    text: &str,
    now: Timestamp,
    zone: &TimeZone,
    lean: TimeDirection,
) -> Option<Timestamp> {
    let now = zone.to_datetime(jiff::Timestamp::from_second(now.seconds()).ok()?);
    let today = now.date();
    let (day, time) = if let Some(time) = parse_time_of_day(text) {
        if lean == TimeDirection::Future && time < now.time() {
            (today.tomorrow().ok()?, time)
        } else {
            (today, time)
        }
    } else if let Some(day) = parse_day(text.trim(), today, lean) {
        (day, Time::midnight())
    } else {
        split_day_and_time(text, today, lean)?
    };
    let moment = zone.to_timestamp(day.to_datetime(time)).ok()?;
    Some(Timestamp(moment.as_millisecond()))
}

/// `T`, `-` or a space may separate the two, and a word needs no separator: `tomorrow18:00`. Each of
/// those may also occur inside a day or a time, so every position is tried.
fn split_day_and_time(text: &str, today: Date, lean: TimeDirection) -> Option<(Date, Time)> {
    let separated = text
        .match_indices(['t', '-', ' '])
        .take(MAX_SEPARATORS_TRIED)
        .map(|(at, _)| (&text[..at], &text[at + 1..]));
    let words = NAMED_HOURS
        .map(|(name, _)| name)
        .into_iter()
        .chain(["today", "tomorrow"]);
    let joined = words.filter_map(|word| {
        let rest = text.strip_prefix(word).or(text.strip_suffix(word))?;
        Some((word, rest))
    });
    for (left, right) in separated.chain(joined) {
        for (day, time) in [(left, right), (right, left)] {
            if let Some(day) = parse_day(day.trim(), today, lean)
                && let Some(time) = parse_time_of_day(time.trim())
            {
                return Some((day, time));
            }
        }
    }
    None
}

/// Parses `16:30`, `16:30:05`, `4pm`, `4:30 pm` or `teatime`.
fn parse_time_of_day(text: &str) -> Option<Time> {
    if let Some((_, hour)) = NAMED_HOURS.iter().find(|(name, _)| *name == text) {
        return Time::new(*hour, 0, 0, 0).ok();
    }
    let (clock, start_of_half_day) = if let Some(clock) = text.strip_suffix("am") {
        (clock.trim_end(), Some(0))
    } else if let Some(clock) = text.strip_suffix("pm") {
        (clock.trim_end(), Some(12))
    } else {
        (text, None)
    };
    let fields: Vec<i8> = clock.split(':').map(digits).collect::<Option<_>>()?;
    let (mut hour, minute, second) = match fields[..] {
        [hour] if start_of_half_day.is_some() => (hour, 0, 0),
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    if let Some(start) = start_of_half_day {
        if hour > 12 {
            return None;
        }
        hour = start + hour % 12;
    }
    Time::new(hour, minute, second, 0).ok()
}

/// Parses `YYYY-MM-DD`, `MM/DD[/YY]`, `MM.DD[.YY]`, `MMDD[YY]` or a word such as `tomorrow`.
fn parse_day(text: &str, today: Date, lean: TimeDirection) -> Option<Date> {
    match text {
        "today" => return Some(today),
        "tomorrow" => return today.tomorrow().ok(),
        "yesterday" => return today.yesterday().ok(),
        _ => {}
    }
    let is_pairs_of_digits = matches!(text.len(), 4 | 6) && digits::<u32>(text).is_some();
    let fields: Vec<&str> = if is_pairs_of_digits {
        (0..text.len())
            .step_by(2)
            .map(|at| &text[at..at + 2])
            .collect()
    } else {
        text.split(['/', '.', '-']).collect()
    };
    let (year, month, day) = match fields[..] {
        [year, month, day] if year.len() == 4 => (digits(year)?, month, day),
        // With hyphens, the year must come first.
        _ if text.contains('-') => return None,
        [month, day, year] if year.len() == 4 => (digits(year)?, month, day),
        [month, day, year] if year.len() == 2 => (2000 + digits::<i16>(year)?, month, day),
        [month, day] => return nearest_date(digits(month)?, digits(day)?, today, lean),
        _ => return None,
    };
    Date::new(year, digits(month)?, digits(day)?).ok()
}

/// The next or the last date with this month and day.
fn nearest_date(month: i8, day: i8, today: Date, lean: TimeDirection) -> Option<Date> {
    for years in 0..=MAX_YEARS_BETWEEN_LEAP_DAYS {
        let year = match lean {
            TimeDirection::Future => today.year() + years,
            TimeDirection::Past => today.year() - years,
        };
        let Ok(date) = Date::new(year, month, day) else {
            continue;
        };
        let is_on_right_side = match lean {
            TimeDirection::Future => date >= today,
            // A later day of this month is a common end for a report, so it stays in this year.
            TimeDirection::Past => date <= today.last_of_month(),
        };
        if is_on_right_side {
            return Some(date);
        }
    }
    None
}
