//! `cpu_freq_min`, `cpu_freq_max` and `cpu_freq_gov`: the three numbers for `--cpu-freq`, which a
//! job keeps as one text.

use slalom_model::KeptOption;
use slalom_protocol::step::frequency::{Frequency, Speed, USER_SPACE, governor_of_code};

use super::row::{Written, edit, view};
use crate::JobDescription;
use crate::constants::NO_VAL;
use crate::value::FieldValue::{self, Integer};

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
    let codes = frequency.codes();
    let code = match part {
        Part::Min => codes.min,
        Part::Max => codes.max,
        Part::Governor => codes.governor,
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
    let min = min?.map(Speed::of_code);
    let max = max?.map(Speed::of_code);
    let mut governor = governor?.map(governor_of_code).transpose()?;
    let speeds = match (min, max) {
        (None, None) => Vec::new(),
        (None, Some(speed)) if governor.is_none_or(|name| name == USER_SPACE) => {
            governor = None;
            vec![speed]
        }
        _ => rising_range(min.unwrap_or(Speed::SLOWEST), max.unwrap_or(Speed::FASTEST)),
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
