//! The value of `--cpu-freq`.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};
use slalom_model::SyntaxError;

/// Rising.
const LEVELS: [&str; 4] = ["Low", "Medium", "Highm1", "High"];
const GOVERNORS: [&str; 6] = [
    "Conservative",
    "OnDemand",
    "Performance",
    "PowerSave",
    "SchedUtil",
    "UserSpace",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Speed {
    #[n(0)]
    Kilohertz(#[n(0)] u32),
    /// A place in [`LEVELS`].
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

impl FromStr for Frequency {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let governor = |text: &str| {
            GOVERNORS
                .iter()
                .find(|name| name.eq_ignore_ascii_case(text))
                .map(|name| name.to_lowercase())
        };
        let speed = |text: &str| {
            let level = LEVELS
                .iter()
                .position(|name| name.eq_ignore_ascii_case(text));
            level
                .map(Speed::Level)
                .or(text.parse().ok().map(Speed::Kilohertz))
        };
        let read = || {
            if let governor @ Some(_) = governor(text) {
                return Some(Self {
                    speeds: Vec::new(),
                    governor,
                });
            }
            let (range, named) = text
                .split_once(':')
                .map_or((text, None), |(range, name)| (range, Some(name)));
            let speeds: Vec<Speed> = range.split('-').map(speed).collect::<Option<_>>()?;
            let is_sound = match speeds[..] {
                [_] => named.is_none(),
                [Speed::Level(low), Speed::Level(high)] => low <= high,
                [Speed::Kilohertz(low), Speed::Kilohertz(high)] => low <= high,
                ref others => others.len() == 2,
            };
            let governor = named.map_or(Some(None), |name| governor(name).map(Some))?;
            is_sound.then_some(Self { speeds, governor })
        };
        let usage = "kilohertz, low, medium or high, a governor, or a rising range such as low-high:OnDemand";
        read().ok_or_else(|| SyntaxError::not(text, usage))
    }
}

/// As SLURM_CPU_FREQ_REQ spells it.
impl fmt::Display for Frequency {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let spell = |speed: &Speed| match speed {
            Speed::Kilohertz(count) => count.to_string(),
            Speed::Level(level) => LEVELS[*level.min(&3)].to_owned(),
        };
        let speeds = self.speeds.iter().map(spell).collect::<Vec<_>>().join("-");
        let governor = GOVERNORS.iter().find(|name| {
            self.governor
                .as_ref()
                .is_some_and(|own| name.eq_ignore_ascii_case(own))
        });
        let colon = if speeds.is_empty() || governor.is_none() {
            ""
        } else {
            ":"
        };
        write!(out, "{speeds}{colon}{}", governor.unwrap_or(&""))
    }
}

impl Frequency {
    pub fn is_range(&self) -> bool {
        self.speeds.len() == 2
    }
}
