//! When an entry of a crontab runs: five fields such as `*/15 8-17 * * mon-fri`, or a word such as `@daily`.

use std::fmt;
use std::str::FromStr;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone};
use minicbor::{Decode, Encode};

use super::number::digits;
use super::{SyntaxError, Timestamp};

const WORDS: [(&str, &str); 10] = [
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

const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "sunday monday tuesday wednesday thursday friday saturday";

/// The 29th of February falls on each day of the week within this long.
const HORIZON_DAYS: usize = 41 * 366;
/// More than clocks are ever put forward or back.
const CLOCK_CHANGE: SignedDuration = SignedDuration::from_hours(3);
const EVERY_HOUR: u64 = (1 << 24) - 1;

/// Each field is a set, with bit N for the value N.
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
    /// Neither field for days starts with `*`, so a day needs to be in only one of them.
    #[n(6)]
    takes_either_day: bool,
}

fn has(set: u64, value: i8) -> bool {
    set >> value & 1 == 1
}

/// `names` stand for the values from `least` on.
fn field(
    text: &str,
    what: &str,
    least: usize,
    most: usize,
    names: &str,
) -> Result<u64, SyntaxError> {
    let value = |word: &str| {
        let is_named =
            |name: &str| word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3]);
        let named = || {
            names
                .split_whitespace()
                .position(is_named)
                .map(|index| least + index)
        };
        digits::<usize>(word)
            .or_else(named)
            .filter(|value| (least..=most).contains(value))
    };
    let item = |item: &str| {
        let (range, step) = item
            .split_once('/')
            .map_or((item, None), |(range, step)| (range, Some(step)));
        let (first, last) = match range.split_once('-') {
            _ if range == "*" => (least, most),
            // As in fri-sun.
            Some((first, last)) if names == WEEKDAYS && value(first)? > 0 && value(last)? == 0 => {
                (value(first)?, most)
            }
            Some((first, last)) => (value(first)?, value(last)?),
            None => (
                value(range)?,
                if step.is_some() { most } else { value(range)? },
            ),
        };
        let step = step
            .map_or(Some(1), digits::<usize>)
            .filter(|step| *step > 0 && first <= last)?;
        Some(
            (first..=last)
                .step_by(step)
                .fold(0, |set, value| set | 1_u64 << value),
        )
    };
    let wrong = |item| {
        SyntaxError::not(
            item,
            format_args!("{what} from {least} to {most}, a rising range of them, or *"),
        )
    };
    text.split(',').try_fold(0, |set, part| {
        Ok(set | item(part).ok_or_else(|| wrong(part))?)
    })
}

impl CronSchedule {
    fn falls_on(&self, date: Date) -> bool {
        let (day, weekday) = (
            has(self.days, date.day()),
            has(self.weekdays, date.weekday().to_sunday_zero_offset()),
        );
        has(self.months, date.month())
            && if self.takes_either_day {
                day || weekday
            } else {
                day && weekday
            }
    }

    fn clock_times(&self, from: DateTime) -> impl Iterator<Item = DateTime> {
        let dates = std::iter::successors(Some(from.date()), |date| date.tomorrow().ok())
            .take(HORIZON_DAYS);
        let times = dates
            .filter(|date| self.falls_on(*date))
            .flat_map(move |date| {
                (0..24)
                    .filter(|hour| has(self.hours, *hour))
                    .flat_map(move |hour| {
                        (0..60)
                            .filter(|minute| has(self.minutes, *minute))
                            .map(move |minute| date.at(hour, minute, 0, 0))
                    })
            });
        times.skip_while(move |time| *time < from)
    }

    /// The first time later than `after`. A time that the clocks skip comes as much later as they were put forward.
    /// One that they repeat counts once, unless the schedule is for every hour.
    pub fn next(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let after = jiff::Timestamp::from_millisecond(after.0).ok()?;
        let mut found: Option<(jiff::Timestamp, DateTime)> = None;
        // Around a change of the clocks, their times are not in the order of the moments that they stand for.
        for time in self.clock_times(zone.to_datetime(after).saturating_sub(CLOCK_CHANGE)) {
            if found.is_some_and(|(_, best)| time > best.saturating_add(CLOCK_CHANGE)) {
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
            let moments = offsets
                .into_iter()
                .filter_map(|offset| offset.to_timestamp(time).ok());
            found = moments
                .filter(|moment| *moment > after)
                .map(|moment| (moment, time))
                .chain(found)
                .min();
        }
        found.map(|(moment, _)| Timestamp(moment.as_millisecond()))
    }
}

impl FromStr for CronSchedule {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let word = WORDS
            .iter()
            .find(|(word, _)| word.eq_ignore_ascii_case(&text));
        let fields: Vec<_> = word
            .map_or(&*text, |(_, fields)| fields)
            .split(' ')
            .collect();
        let [minutes, hours, days, months, weekdays] = fields[..] else {
            let words = WORDS.map(|(word, _)| word).join(", ");
            return Err(SyntaxError::not(
                &text,
                format_args!("five fields for the time, or one of {words}"),
            ));
        };
        let schedule = Self {
            minutes: field(minutes, "a minute", 0, 59, "")?,
            hours: field(hours, "an hour", 0, 23, "")?,
            days: field(days, "a day of the month", 1, 31, "")?,
            months: field(months, "a month", 1, 12, MONTHS)?,
            weekdays: field(weekdays, "a day of the week", 0, 7, WEEKDAYS)
                .map(|set| set | set >> 7)?,
            takes_either_day: !days.starts_with('*') && !weekdays.starts_with('*'),
            text: text.clone(),
        };
        if schedule
            .clock_times(jiff::civil::datetime(2000, 1, 1, 0, 0, 0, 0))
            .next()
            .is_none()
        {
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
