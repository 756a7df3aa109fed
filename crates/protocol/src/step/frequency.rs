//! The value of `--cpu-freq`.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};
use slalom_model::SyntaxError;

/// From the slowest to the fastest.
const LEVELS: [&str; 4] = ["Low", "Medium", "Highm1", "High"];
const GOVERNORS: [&str; 6] = [
    "Conservative",
    "OnDemand",
    "Performance",
    "PowerSave",
    "SchedUtil",
    "UserSpace",
];

/// The numbers for [`LEVELS`] in Lua and in JSON.
const LEVEL_CODES: [u32; 4] = [0x8000_0001, 0x8000_0002, 0x8000_0004, 0x8000_0003];

/// The governor that holds one speed.
pub const USER_SPACE: &str = "userspace";
const GOVERNOR_CODES: [(&str, u32); 6] = [
    ("conservative", 0x8800_0000),
    ("ondemand", 0x8400_0000),
    ("performance", 0x8200_0000),
    ("powersave", 0x8100_0000),
    (USER_SPACE, 0x8080_0000),
    ("schedutil", 0x8040_0000),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Speed {
    #[n(0)]
    Kilohertz(#[n(0)] u32),
    /// A position in [`LEVELS`].
    #[n(1)]
    Level(#[n(0)] usize),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Frequency {
    /// None, one to hold, or the two ends of a range.
    #[n(0)]
    pub speeds: Vec<Speed>,
    /// In the kernel's spelling.
    #[n(1)]
    pub governor: Option<String>,
}

/// A [`Frequency`] as Slurm's three numbers. A speed is in kilohertz, unless it is a level's code.
pub struct FrequencyCodes {
    pub min: Option<u32>,
    pub max: Option<u32>,
    pub governor: Option<u32>,
}

impl Frequency {
    pub fn codes(&self) -> FrequencyCodes {
        let governor = self.governor.as_deref();
        let (min, governor) = match self.speeds[..] {
            [_] => (None, Some(USER_SPACE)),
            _ => (self.speeds.first(), governor),
        };
        FrequencyCodes {
            min: min.map(|speed| speed.code()),
            max: self.speeds.last().map(|speed| speed.code()),
            governor: governor.and_then(code_of_governor),
        }
    }
}

impl Speed {
    pub const SLOWEST: Self = Self::Level(0);
    pub const FASTEST: Self = Self::Level(LEVELS.len() - 1);

    fn code(self) -> u32 {
        match self {
            Self::Kilohertz(count) => count,
            Self::Level(level) => LEVEL_CODES[level],
        }
    }

    pub fn of_code(code: u32) -> Self {
        match LEVEL_CODES.iter().position(|known| *known == code) {
            Some(level) => Self::Level(level),
            None => Self::Kilohertz(code),
        }
    }
}

fn code_of_governor(name: &str) -> Option<u32> {
    let (_, code) = GOVERNOR_CODES.iter().find(|(known, _)| *known == name)?;
    Some(*code)
}

pub fn governor_of_code(code: u32) -> Result<&'static str, String> {
    match GOVERNOR_CODES.iter().find(|(_, known)| *known == code) {
        Some((name, _)) => Ok(name),
        None => Err(format!("{code:#x} is the code of no governor")),
    }
}

/// In the kernel's spelling.
fn parse_governor(text: &str) -> Option<String> {
    let name = GOVERNORS
        .iter()
        .find(|name| name.eq_ignore_ascii_case(text))?;
    Some(name.to_lowercase())
}

fn parse_speed(text: &str) -> Option<Speed> {
    match LEVELS
        .iter()
        .position(|name| name.eq_ignore_ascii_case(text))
    {
        Some(level) => Some(Speed::Level(level)),
        None => text.parse().ok().map(Speed::Kilohertz),
    }
}

/// Reads `GOVERNOR`, `SPEED`, `LOW-HIGH` or `LOW-HIGH:GOVERNOR`.
fn parse_frequency(text: &str) -> Option<Frequency> {
    if let Some(governor) = parse_governor(text) {
        return Some(Frequency {
            speeds: Vec::new(),
            governor: Some(governor),
        });
    }
    let (range, governor) = match text.split_once(':') {
        Some((range, name)) => (range, Some(parse_governor(name)?)),
        None => (text, None),
    };
    let speeds: Vec<Speed> = range.split('-').map(parse_speed).collect::<Option<_>>()?;
    let is_valid = match speeds[..] {
        [_] => governor.as_deref().is_none_or(|name| name == "userspace"),
        [Speed::Level(low), Speed::Level(high)] => low <= high,
        [Speed::Kilohertz(low), Speed::Kilohertz(high)] => low <= high,
        [_, _] => true,
        _ => false,
    };
    is_valid.then_some(Frequency { speeds, governor })
}

impl FromStr for Frequency {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let usage = "kilohertz, low, medium or high, a governor, or a rising range such as low-high:OnDemand";
        parse_frequency(text).ok_or_else(|| SyntaxError::not(text, usage))
    }
}

/// As SLURM_CPU_FREQ_REQ spells it.
impl fmt::Display for Frequency {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let speeds = self
            .speeds
            .iter()
            .map(Speed::to_string)
            .collect::<Vec<_>>()
            .join("-");
        let governor = self.governor_name();
        let colon = if speeds.is_empty() || governor.is_none() {
            ""
        } else {
            ":"
        };
        write!(out, "{speeds}{colon}{}", governor.unwrap_or(""))
    }
}

impl fmt::Display for Speed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Kilohertz(count) => write!(out, "{count}"),
            Self::Level(level) => out.write_str(LEVELS[(*level).min(LEVELS.len() - 1)]),
        }
    }
}

/// A [`Frequency`] as listings show it.
#[derive(Default)]
pub struct FrequencyParts {
    pub min: Option<String>,
    pub max: Option<String>,
    pub governor: Option<String>,
}

impl Frequency {
    /// In Slurm's spelling.
    fn governor_name(&self) -> Option<&'static str> {
        let governor = self.governor.as_ref()?;
        GOVERNORS
            .into_iter()
            .find(|name| name.eq_ignore_ascii_case(governor))
    }

    /// One speed is the highest, and is held by the governor that lets programs choose.
    pub fn parts(&self) -> FrequencyParts {
        let mut speeds = self.speeds.iter().rev().map(Speed::to_string);
        let implied = (self.speeds.len() == 1).then_some("UserSpace");
        FrequencyParts {
            max: speeds.next(),
            min: speeds.next(),
            governor: self.governor_name().or(implied).map(str::to_owned),
        }
    }

    pub fn is_range(&self) -> bool {
        self.speeds.len() == 2
    }
}
