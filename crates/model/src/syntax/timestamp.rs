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

/// Which way to look from now for a time that names no day, or a day that names no year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum Lean {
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
const UNIT_SECONDS: [(&str, i64); 5] = [
    ("seconds", 1),
    ("minutes", 60),
    ("hours", 3600),
    ("days", 86_400),
    ("weeks", 604_800),
];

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

    /// `2099-03-04T05:06:07`, or `Unknown` outside the calendar, where [`Self::NEVER`] lies.
    pub fn iso(self, zone: &TimeZone) -> String {
        match jiff::Timestamp::from_second(self.seconds()) {
            Ok(moment) => zone.to_datetime(moment).to_string(),
            Err(_) => "Unknown".to_owned(),
        }
    }

    pub fn parse(
        text: &str,
        now: Timestamp,
        zone: &TimeZone,
        lean: Lean,
    ) -> Result<Self, SyntaxError> {
        let lower = text.trim().to_ascii_lowercase();
        let moment = if let Some(offset) = lower.strip_prefix("now") {
            offset_seconds(offset.trim_start()).map(|seconds| now.plus_seconds(seconds))
        } else if let Some(seconds) = lower.strip_prefix("uts") {
            digits(seconds).map(Self::from_seconds)
        } else {
            on_the_calendar(&lower, now, zone, lean)
        };
        moment
            .filter(|moment| jiff::Timestamp::from_millisecond(moment.0).is_ok())
            .ok_or_else(|| {
                SyntaxError::not(
                    text,
                    "a date or time: write YYYY-MM-DD[THH:MM[:SS]], HH:MM, tomorrow or now+2hours",
                )
            })
    }
}

/// What follows `now`: nothing, `+90` or `-1hour`.
fn offset_seconds(text: &str) -> Option<i64> {
    let (sign, rest) = match text.split_at_checked(1) {
        Some(("+", rest)) => (1, rest),
        Some(("-", rest)) => (-1, rest),
        _ => return text.is_empty().then_some(0),
    };
    let (count, unit) = split_digits(rest.trim_start());
    let (_, unit_seconds) = UNIT_SECONDS
        .iter()
        .find(|(name, _)| name.starts_with(unit.trim_start()))?;
    count.parse::<i64>().ok()?.checked_mul(sign * unit_seconds)
}

/// A day, a time of day, or both.
fn on_the_calendar(text: &str, now: Timestamp, zone: &TimeZone, lean: Lean) -> Option<Timestamp> {
    let now = zone.to_datetime(jiff::Timestamp::from_second(now.seconds()).ok()?);
    let day = |text: &str| date(text.trim(), now.date(), lean);
    let moment = if let Some(time) = time_of_day(text) {
        let has_passed = lean == Lean::Future && time < now.time();
        (if has_passed {
            now.date().tomorrow().ok()?
        } else {
            now.date()
        })
        .to_datetime(time)
    } else if let Some(date) = day(text) {
        date.to_datetime(Time::midnight())
    } else {
        // Each joiner may also occur inside a day or a time, so try every place. Real input has at most five.
        let mut halves = text
            .match_indices(['t', '-', ' '])
            .take(8)
            .map(|(at, _)| (&text[..at], &text[at + 1..]));
        let both = |date: &str, time: &str| Some(day(date)?.to_datetime(time_of_day(time.trim())?));
        halves.find_map(|(left, right)| both(left, right).or_else(|| both(right, left)))?
    };
    Some(Timestamp(zone.to_timestamp(moment).ok()?.as_millisecond()))
}

fn time_of_day(text: &str) -> Option<Time> {
    if let Some((_, hour)) = NAMED_HOURS.iter().find(|(name, _)| *name == text) {
        return Time::new(*hour, 0, 0, 0).ok();
    }
    let half_day = [("am", 0), ("pm", 12)]
        .iter()
        .find_map(|(mark, hours)| Some((text.strip_suffix(mark)?, *hours)));
    let clock = half_day.map_or(text, |(clock, _)| clock.trim_end());
    let (hour, minute, second) = match clock.split(':').map(digits).collect::<Option<Vec<i8>>>()?[..]
    {
        [hour] if half_day.is_some() => (hour, 0, 0),
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let hour = match half_day {
        Some((_, hours)) => (hour <= 12).then_some(hour % 12 + hours)?,
        None => hour,
    };
    Time::new(hour, minute, second, 0).ok()
}

fn date(text: &str, today: Date, lean: Lean) -> Option<Date> {
    let fields: Vec<&str> = match text {
        "today" => return Some(today),
        "tomorrow" => return today.tomorrow().ok(),
        "yesterday" => return today.yesterday().ok(),
        _ if matches!(text.len(), 4 | 6) && digits::<u32>(text).is_some() => (0..text.len())
            .step_by(2)
            .map(|at| &text[at..at + 2])
            .collect(),
        _ => text.split(['/', '.', '-']).collect(),
    };
    let in_year =
        |year: i16, month: &str, day: &str| Date::new(year, digits(month)?, digits(day)?).ok();
    match fields[..] {
        [year, month, day] if year.len() == 4 => in_year(digits(year)?, month, day),
        _ if text.contains('-') => None,
        [month, day, year] if year.len() == 4 => in_year(digits(year)?, month, day),
        [month, day, year] if year.len() == 2 => in_year(2000 + digits::<i16>(year)?, month, day),
        // Eight years is the longest wait for a 29 February.
        [month, day] => (0..=8).find_map(|years| match lean {
            Lean::Future => in_year(today.year() + years, month, day).filter(|date| *date >= today),
            // A later day of this month is a common end for a report, so it stays in this year.
            Lean::Past => in_year(today.year() - years, month, day)
                .filter(|date| *date <= today.last_of_month()),
        }),
        _ => None,
    }
}
