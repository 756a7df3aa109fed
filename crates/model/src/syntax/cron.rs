//! When an entry of a crontab runs: five fields such as `*/15 8-17 * * mon-fri`, or a shorthand
//! such as `@daily`.

use std::fmt;
use std::str::FromStr;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone};
use minicbor::{Decode, Encode};

use super::number::digits;
use super::{SyntaxError, Timestamp};

const SHORTHANDS: [(&str, &str); 10] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
    ("@elevenses", "0 11 * * *"),
    ("@fika", "0 15 * * *"),
    ("@teatime", "0 16 * * *"),
];

/// The 29th of February falls on each day of the week within this long. So a schedule that has no
/// time within it never has one.
const HORIZON_DAYS: usize = 41 * 366;
/// More than clocks are ever put forward or back.
const MAX_CLOCK_CHANGE: SignedDuration = SignedDuration::from_hours(3);
const EVERY_HOUR: u64 = (1 << 24) - 1;

/// One of the five fields: which values it takes.
#[derive(PartialEq)]
struct Field {
    /// For errors.
    description: &'static str,
    min: usize,
    max: usize,
    /// Names for the values from `min` on. The first three letters of one will do.
    names: &'static [&'static str],
}

const MINUTE: Field = Field::new("a minute", 0, 59, &[]);
const HOUR: Field = Field::new("an hour", 0, 23, &[]);
const DAY: Field = Field::new("a day of the month", 1, 31, &[]);
const MONTH: Field = Field::new("a month", 1, 12, &MONTH_NAMES);
const WEEKDAY: Field = Field::new("a day of the week", 0, SECOND_SUNDAY, &WEEKDAY_NAMES);

/// Sunday may be written as 0 or as 7.
const SECOND_SUNDAY: usize = 7;
#[rustfmt::skip]
const MONTH_NAMES: [&str; 12] = [
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
];
#[rustfmt::skip]
const WEEKDAY_NAMES: [&str; 7] = [
    "sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday",
];

/// Each of the five fields is kept as a set, in which bit N stands for the value N.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct CronSchedule {
    #[n(0)]
    text: String,
    #[n(1)]
    minutes: u64,
    #[n(2)]
    hours: u64,
    #[n(3)]
    days: u64,
    #[n(4)]
    months: u64,
    /// Sunday is 0.
    #[n(5)]
    weekdays: u64,
    /// As in cron: if neither field for days starts with `*`, a day needs to match only one of
    /// them.
    #[n(6)]
    takes_either_day: bool,
}

fn contains(set: u64, value: i8) -> bool {
    set >> value & 1 == 1
}

impl Field {
    const fn new(
        description: &'static str,
        min: usize,
        max: usize,
        names: &'static [&'static str],
    ) -> Self {
        Self {
            description,
            min,
            max,
            names,
        }
    }

    /// Parses a list of items into a set.
    fn parse(&self, text: &str) -> Result<u64, SyntaxError> {
        let mut set = 0;
        for item in text.split(',') {
            let Some(values) = self.parse_item(item) else {
                let Self {
                    description,
                    min,
                    max,
                    ..
                } = self;
                let expected =
                    format_args!("{description} from {min} to {max}, a rising range of them, or *");
                return Err(SyntaxError::not(item, expected));
            };
            for value in values {
                set |= 1 << value;
            }
        }
        Ok(set)
    }

    /// `*`, `N` or `N-M`, each with an optional `/STEP`. `N/STEP` goes on to the largest value.
    fn parse_item(&self, item: &str) -> Option<impl Iterator<Item = usize>> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(digits::<usize>(step)?)),
            None => (item, None),
        };
        let (first, mut last) = if range == "*" {
            (self.min, self.max)
        } else if let Some((first, last)) = range.split_once('-') {
            (self.parse_value(first)?, self.parse_value(last)?)
        } else if step.is_some() {
            (self.parse_value(range)?, self.max)
        } else {
            let value = self.parse_value(range)?;
            (value, value)
        };
        // As in `fri-sun`.
        if *self == WEEKDAY && first > 0 && last == 0 {
            last = SECOND_SUNDAY;
        }
        if first > last || step == Some(0) {
            return None;
        }
        Some((first..=last).step_by(step.unwrap_or(1)))
    }

    fn parse_value(&self, word: &str) -> Option<usize> {
        let is_named =
            |name: &&str| word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3]);
        let value = match self.names.iter().position(is_named) {
            Some(index) => self.min + index,
            None => digits(word)?,
        };
        (self.min..=self.max).contains(&value).then_some(value)
    }
}

impl CronSchedule {
    fn runs_on(&self, date: Date) -> bool {
        if !contains(self.months, date.month()) {
            return false;
        }
        let matches_day = contains(self.days, date.day());
        let matches_weekday = contains(self.weekdays, date.weekday().to_sunday_zero_offset());
        if self.takes_either_day {
            matches_day || matches_weekday
        } else {
            matches_day && matches_weekday
        }
    }

    fn times_on(&self, date: Date) -> impl Iterator<Item = DateTime> {
        let hours = (0..24).filter(|hour| contains(self.hours, *hour));
        hours.flat_map(move |hour| {
            let minutes = (0..60).filter(|minute| contains(self.minutes, *minute));
            minutes.map(move |minute| date.at(hour, minute, 0, 0))
        })
    }

    /// The times on the clock that match, in order, from `start` to the horizon.
    fn clock_times(&self, start: DateTime) -> impl Iterator<Item = DateTime> {
        std::iter::successors(Some(start.date()), |date| date.tomorrow().ok())
            .take(HORIZON_DAYS)
            .filter(|date| self.runs_on(*date))
            .flat_map(|date| self.times_on(date))
            .skip_while(move |time| *time < start)
    }

    /// The first run that is later than `after`.
    ///
    /// A time that the clocks skip runs as much later as they were put forward. A time that they
    /// repeat runs once, unless the schedule is for every hour.
    pub fn next(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let after = jiff::Timestamp::from_millisecond(after.0).ok()?;
        // Around a change of the clocks, a later clock time can be an earlier moment. So the search
        // begins that much before `after`, and goes on for that much past the best so far.
        let start = zone.to_datetime(after).saturating_sub(MAX_CLOCK_CHANGE);
        let mut best: Option<(jiff::Timestamp, DateTime)> = None;
        for time in self.clock_times(start) {
            if let Some((_, best_time)) = best
                && time > best_time.saturating_add(MAX_CLOCK_CHANGE)
            {
                break;
            }
            let offsets = match zone.to_ambiguous_timestamp(time).offset() {
                AmbiguousOffset::Fold { before, after } if self.hours == EVERY_HOUR => {
                    [before, after]
                }
                AmbiguousOffset::Fold { before: offset, .. }
                | AmbiguousOffset::Gap { before: offset, .. }
                | AmbiguousOffset::Unambiguous { offset } => [offset; 2],
            };
            for offset in offsets {
                if let Ok(moment) = offset.to_timestamp(time)
                    && moment > after
                    && best.is_none_or(|(best_moment, _)| moment < best_moment)
                {
                    best = Some((moment, time));
                }
            }
        }
        best.map(|(moment, _)| Timestamp(moment.as_millisecond()))
    }
}

impl FromStr for CronSchedule {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let shorthand = SHORTHANDS
            .iter()
            .find(|(word, _)| word.eq_ignore_ascii_case(&text));
        let fields: Vec<&str> = match shorthand {
            Some((_, fields)) => fields.split(' ').collect(),
            None => text.split(' ').collect(),
        };
        let [minutes, hours, days, months, weekdays] = fields[..] else {
            let words = SHORTHANDS.map(|(word, _)| word).join(", ");
            let expected = format_args!("five fields for the time, or one of {words}");
            return Err(SyntaxError::not(&text, expected));
        };
        let mut schedule = Self {
            minutes: MINUTE.parse(minutes)?,
            hours: HOUR.parse(hours)?,
            days: DAY.parse(days)?,
            months: MONTH.parse(months)?,
            weekdays: WEEKDAY.parse(weekdays)?,
            takes_either_day: !days.starts_with('*') && !weekdays.starts_with('*'),
            text: text.clone(),
        };
        // Sunday as 7 is Sunday as 0.
        schedule.weekdays |= schedule.weekdays >> SECOND_SUNDAY;

        // This refuses the 30th of February. Any start will do.
        let start = jiff::civil::datetime(2000, 1, 1, 0, 0, 0, 0);
        if schedule.clock_times(start).next().is_none() {
            return Err(SyntaxError::not(&text, "a date that ever comes"));
        }
        Ok(schedule)
    }
}

impl fmt::Display for CronSchedule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.text)
    }
}
