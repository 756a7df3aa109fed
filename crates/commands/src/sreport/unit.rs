//! The unit of a report's figures: a time, a percentage, or both.

use slalom_console::Failure;
use slalom_options::words::shortens;

#[derive(Clone, Copy)]
struct TimeUnit {
    name: &'static str,
    /// The name of this unit together with a percentage.
    name_with_percent: &'static str,
    seconds: u64,
}

const SECONDS: TimeUnit = TimeUnit {
    name: "Seconds",
    name_with_percent: "SecPer",
    seconds: 1,
};
const MINUTES: TimeUnit = TimeUnit {
    name: "Minutes",
    name_with_percent: "MinPer",
    seconds: 60,
};
const HOURS: TimeUnit = TimeUnit {
    name: "Hours",
    name_with_percent: "HourPer",
    seconds: 3600,
};

#[derive(Clone, Copy)]
pub struct Unit(Figures);

#[derive(Clone, Copy)]
enum Figures {
    Time(TimeUnit),
    Percent,
    Both(TimeUnit),
}

impl Default for Unit {
    fn default() -> Self {
        Self(Figures::Time(MINUTES))
    }
}

impl Unit {
    pub fn named(typed: &str) -> Result<Self, Failure> {
        for time in [SECONDS, MINUTES, HOURS] {
            if shortens(typed, time.name, 1) {
                return Ok(Self(Figures::Time(time)));
            }
            if shortens(typed, time.name_with_percent, 4) {
                return Ok(Self(Figures::Both(time)));
            }
        }
        if shortens(typed, "Percent", 1) {
            return Ok(Self(Figures::Percent));
        }
        Err(Failure::bare(format_args!("unknown time format {typed}"))
            .hint("it is Seconds, Minutes, Hours, Percent, SecPer, MinPer or HourPer"))
    }

    /// `prefix` goes before a unit of time.
    pub fn describe(self, prefix: &str) -> String {
        match self.0 {
            Figures::Time(time) => format!("{prefix}{}", time.name),
            Figures::Percent => "Percentage of Total".to_owned(),
            Figures::Both(time) => format!("{prefix}{}/Percentage of Total", time.name),
        }
    }

    pub fn has_percent(self) -> bool {
        !matches!(self.0, Figures::Time(_))
    }

    /// Whether a figure is a time together with a percentage.
    pub fn has_both(self) -> bool {
        matches!(self.0, Figures::Both(_))
    }

    pub fn width(self) -> i16 {
        match self.0 {
            Figures::Time(_) | Figures::Percent => 8,
            Figures::Both(_) => 17,
        }
    }

    /// `total` is what a percentage is of.
    pub fn show(self, seconds: u64, total: u64) -> String {
        let rounded = |time: TimeUnit| seconds.saturating_add(time.seconds / 2) / time.seconds;
        match self.0 {
            Figures::Time(time) => rounded(time).to_string(),
            Figures::Percent => percent(seconds, total),
            Figures::Both(time) => format!("{}({})", rounded(time), percent(seconds, total)),
        }
    }
}

pub fn percent(part: u64, total: u64) -> String {
    let percent = if total == 0 {
        0.0
    } else {
        part as f64 * 100.0 / total as f64
    };
    format!("{percent:.2}%")
}
