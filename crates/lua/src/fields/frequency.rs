//! `cpu_freq_min`, `cpu_freq_max` and `cpu_freq_gov`: the three numbers for `--cpu-freq`, which a
//! job keeps as one text. A speed is in kilohertz, unless it is one of the codes here.

use slalom_model::KeptOption;
use slalom_protocol::step::frequency::{Frequency, Speed};

use super::row::{Written, edit, view};
use crate::JobDescription;
use crate::constants::NO_VAL;
use crate::value::FieldValue::{self, Integer};

/// In the order of [`Speed::Level`]: low, medium, highm1 and high.
const LEVEL_CODES: [u32; 4] = [0x8000_0001, 0x8000_0002, 0x8000_0004, 0x8000_0003];
const SLOWEST: Speed = Speed::Level(0);
const FASTEST: Speed = Speed::Level(LEVEL_CODES.len() - 1);

/// The governor that holds one speed.
const USER_SPACE: &str = "userspace";
const GOVERNOR_CODES: [(&str, u32); 6] = [
    ("conservative", 0x8800_0000),
    ("ondemand", 0x8400_0000),
    ("performance", 0x8200_0000),
    ("powersave", 0x8100_0000),
    (USER_SPACE, 0x8080_0000),
    ("schedutil", 0x8040_0000),
];

#[derive(Clone, Copy)]
pub(super) enum Part {
    Min,
    Max,
    Governor,
}

impl Part {
    fn name(self) -> &'static str {
        match self {
            Self::Min => "cpu_freq_min",
            Self::Max => "cpu_freq_max",
            Self::Governor => "cpu_freq_gov",
        }
    }
}

/// Once the script has written one of the three, they are read from what it wrote. The text cannot
/// hold every state that they pass through, such as a minimum alone.
pub(super) fn read(job: &JobDescription, part: Part) -> FieldValue {
    if let Some(written) = job.unkept.get(part.name()) {
        return written;
    }
    let text = view::request(job).kept(KeptOption::CpuFrequency);
    let frequency: Frequency = text.and_then(|text| text.parse().ok()).unwrap_or_default();
    let code = match (part, &frequency.speeds[..]) {
        (Part::Min, [speed, _]) | (Part::Max, [.., speed]) => Some(code_of_speed(*speed)),
        (Part::Min | Part::Max, _) => None,
        (Part::Governor, [_]) => code_of_governor(USER_SPACE),
        (Part::Governor, _) => frequency.governor.as_deref().and_then(code_of_governor),
    };
    FieldValue::from_count(code, NO_VAL)
}

pub(super) fn write(job: &mut JobDescription, part: Part, value: FieldValue) -> Written {
    let parts = [Part::Min, Part::Max, Part::Governor];
    for other in parts {
        let present = read(job, other);
        job.unkept.set(other.name(), present);
    }
    let code = value.into_count(NO_VAL)?;
    let written = Integer(code.map_or(NO_VAL, i64::from));
    job.unkept.set(part.name(), written);

    let [min, max, governor] = parts.map(|part| read(job, part).into_count(NO_VAL));
    let min = min?.map(speed_of_code);
    let max = max?.map(speed_of_code);
    let mut governor = governor?.map(governor_of_code).transpose()?;
    let speeds = match (min, max) {
        (None, None) => Vec::new(),
        (None, Some(speed)) if governor.is_none_or(|name| name == USER_SPACE) => {
            governor = None;
            vec![speed]
        }
        _ => rising_range(min.unwrap_or(SLOWEST), max.unwrap_or(FASTEST)),
    };
    let frequency = Frequency {
        speeds,
        governor: governor.map(str::to_owned),
    };
    let text = FieldValue::from_text(frequency).into_text()?;
    edit::keep(job, KeptOption::CpuFrequency, text);
    Ok(())
}

/// srun would refuse a range that falls, so the maximum holds down the minimum.
fn rising_range(min: Speed, max: Speed) -> Vec<Speed> {
    match (min, max) {
        (Speed::Kilohertz(low), Speed::Kilohertz(high)) if low > high => vec![max, max],
        (Speed::Level(low), Speed::Level(high)) if low > high => vec![max, max],
        _ => vec![min, max],
    }
}

fn code_of_speed(speed: Speed) -> u32 {
    match speed {
        Speed::Kilohertz(count) => count,
        Speed::Level(level) => LEVEL_CODES[level],
    }
}

fn speed_of_code(code: u32) -> Speed {
    match LEVEL_CODES.iter().position(|known| *known == code) {
        Some(level) => Speed::Level(level),
        None => Speed::Kilohertz(code),
    }
}

fn code_of_governor(name: &str) -> Option<u32> {
    let (_, code) = GOVERNOR_CODES.iter().find(|(known, _)| *known == name)?;
    Some(*code)
}

fn governor_of_code(code: u32) -> Result<&'static str, String> {
    match GOVERNOR_CODES.iter().find(|(_, known)| *known == code) {
        Some((name, _)) => Ok(name),
        None => Err(format!("{code:#x} is the code of no governor")),
    }
}
