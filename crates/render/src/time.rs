//! Moments as the reader wants them: in their zone, and in the style that SLURM_TIME_FORMAT names.

use std::cell::OnceCell;

use jiff::Zoned;
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::TimeZone;
use slalom_console::output;
use slalom_model::Timestamp;
use slalom_os::clock;

/// The present moment of one listing, and how its moments are written.
pub struct Clock {
    pub now: Timestamp,
    /// Most listings show no date, and finding the zone reads files.
    zone: OnceCell<TimeZone>,
    style: Style,
}

enum Style {
    Standard,
    Relative,
    Pattern(String),
}

impl Clock {
    /// The present moment, in the reader's zone and style.
    pub fn read() -> Self {
        let style = std::env::var("SLURM_TIME_FORMAT").unwrap_or_default();
        Self {
            now: clock::now(),
            zone: OnceCell::new(),
            style: Style::named(style),
        }
    }

    /// As [`Self::read`] would be at that moment.
    pub fn at(now: Timestamp) -> Self {
        Self {
            now,
            ..Self::read()
        }
    }

    /// In UTC.
    pub fn fixed(now: Timestamp, style: &str) -> Self {
        Self {
            now,
            zone: TimeZone::UTC.into(),
            style: Style::named(style.to_owned()),
        }
    }

    pub fn zone(&self) -> &TimeZone {
        self.zone.get_or_init(slalom_model::local_zone)
    }

    /// `2099-03-04T05:06:07` unless the reader chose another style, and `Unknown` for
    /// [`Timestamp::NEVER`].
    pub fn show(&self, at: Timestamp) -> String {
        let styled = match &self.style {
            Style::Standard => None,
            Style::Relative => self
                .relative_pattern(at)
                .and_then(|pattern| self.format(at, pattern)),
            Style::Pattern(pattern) => self.format(at, pattern),
        };
        styled.unwrap_or_else(|| at.iso(self.zone()))
    }

    /// `missing` is the command's word for a moment that is not known: `Unknown`, `None` or `N/A`.
    pub fn show_or(&self, at: Option<Timestamp>, missing: &str) -> String {
        at.map_or_else(|| missing.to_owned(), |at| self.show(at))
    }

    /// The line above a long or repeated listing: `Thu Mar 04 05:06:07 2099`.
    pub fn banner(&self) -> String {
        self.in_words(self.now)
    }

    /// A moment in the style of [`Self::banner`].
    pub fn in_words(&self, at: Timestamp) -> String {
        self.format(at, "%a %b %d %H:%M:%S %Y").unwrap_or_default()
    }

    /// The start of the day that holds that moment, in the reader's zone.
    pub fn midnight_before(&self, at: Timestamp) -> Timestamp {
        let midnight = self.zoned(at).and_then(|time| time.start_of_day().ok());
        midnight.map_or(at, |time| {
            Timestamp::from_seconds(time.timestamp().as_second())
        })
    }

    /// The midnight at which yesterday began.
    pub fn start_of_yesterday(&self) -> Timestamp {
        self.midnight_before(self.midnight_before(self.now).plus_seconds(-1))
    }

    /// The start of the hour that holds that moment, in the reader's zone.
    pub fn hour_before(&self, at: Timestamp) -> Timestamp {
        let seconds_past = self.zoned(at).map_or(0, |time| {
            i64::from(time.minute()) * 60 + i64::from(time.second())
        });
        Timestamp::from_seconds(at.seconds() - seconds_past)
    }

    fn zoned(&self, at: Timestamp) -> Option<Zoned> {
        let moment = jiff::Timestamp::from_second(at.seconds()).ok()?;
        Some(moment.to_zoned(self.zone().clone()))
    }

    fn format(&self, at: Timestamp, pattern: &str) -> Option<String> {
        let like_strftime = Config::new().custom(PosixCustom::new()).lenient(true);
        BrokenDownTime::from(&self.zoned(at)?)
            .to_string_with_config(&like_strftime, pattern)
            .ok()
    }

    fn relative_pattern(&self, at: Timestamp) -> Option<&'static str> {
        let day = self.zoned(at)?.date();
        let today = self.zoned(self.now)?.date();
        let days_ahead = day.duration_since(today).as_hours() / 24;
        Some(match days_ahead {
            -1 => "Ystday %H:%M",
            0 => "%H:%M:%S",
            1 => "Tomorr %H:%M",
            2..=6 => "%a %H:%M",
            _ if day.year() == today.year() => "%-d %b %H:%M",
            _ => "%-d %b %Y",
        })
    }
}

impl Style {
    fn named(name: String) -> Self {
        match name.as_str() {
            "" | "standard" => Self::Standard,
            "relative" => Self::Relative,
            pattern if pattern.contains('%') => Self::Pattern(name),
            _ => {
                output::hint(
                    "SLURM_TIME_FORMAT is standard, relative, or a strftime pattern such as %F",
                );
                output::error(format_args!("invalid SLURM_TIME_FORMAT = '{name}'"));
                Self::Standard
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::from_seconds(4_076_283_967);

    #[test]
    fn a_pattern_is_read_as_strftime_reads_it() {
        for (style, shown) in [
            ("", "2099-03-04T05:06:07"),
            ("%s", "4076283967"),
            ("%a %T", "Wed 05:06:07"),
            ("%x %!", "03/04/99 %!"),
        ] {
            assert_eq!(Clock::fixed(NOW, style).show(NOW), shown);
            assert_eq!(Clock::fixed(NOW, style).show(Timestamp::NEVER), "Unknown");
        }
    }

    #[test]
    fn relative_times_get_coarser_with_distance() {
        let clock = Clock::fixed(NOW, "relative");
        let shown =
            [-1, 0, 1, 2, 7, -2, 400].map(|days| clock.show(NOW.plus_seconds(days * 86_400)));
        let expected = [
            "Ystday 05:06",
            "05:06:07",
            "Tomorr 05:06",
            "Fri 05:06",
            "11 Mar 05:06",
            "2 Mar 05:06",
            "8 Apr 2100",
        ];
        assert_eq!(shown, expected);
    }
}
