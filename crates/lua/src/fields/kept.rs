//! The fields for options that a job keeps as text, but that a script sees in another form.

use slalom_model::{KeptOption, duration};

use super::row::{Written, edit, view};
use crate::JobDescription;
use crate::constants::{NO_VAL, NO_VAL16};
use crate::value::FieldValue::{self, Integer};

pub(super) fn read_network(job: &JobDescription) -> FieldValue {
    FieldValue::from_optional_text(view::request(job).kept(KeptOption::Network))
}

pub(super) fn read_reboot(job: &JobDescription) -> FieldValue {
    match view::request(job).kept(KeptOption::Reboot) {
        Some(_) => Integer(1),
        None => Integer(NO_VAL16),
    }
}

pub(super) fn write_reboot(job: &mut JobDescription, value: FieldValue) -> Written {
    write_flag(job, KeptOption::Reboot, value)
}

pub(super) fn read_immediate(job: &JobDescription) -> FieldValue {
    let is_immediate = view::request(job).kept(KeptOption::Immediate).is_some();
    Integer(is_immediate.into())
}

pub(super) fn write_immediate(job: &mut JobDescription, value: FieldValue) -> Written {
    write_flag(job, KeptOption::Immediate, value)
}

fn write_flag(job: &mut JobDescription, option: KeptOption, value: FieldValue) -> Written {
    let is_set = value.into_flag()?.unwrap_or(false);
    edit::keep(job, option, is_set.then(|| "1".to_owned()));
    Ok(())
}

/// In seconds.
pub(super) fn read_boot_delay(job: &JobDescription) -> FieldValue {
    let typed = view::request(job).kept(KeptOption::BootDelay);
    let seconds = typed.and_then(|text| duration::parse_seconds(text).ok()?);
    Integer(seconds.unwrap_or(NO_VAL))
}

pub(super) fn write_boot_delay(job: &mut JobDescription, value: FieldValue) -> Written {
    let seconds = value.into_u32(NO_VAL)?;
    let text = seconds.map(|seconds| duration::long(seconds.into()));
    edit::keep(job, KeptOption::BootDelay, text);
    Ok(())
}
