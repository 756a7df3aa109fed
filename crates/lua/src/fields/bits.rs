//! The fields that Slurm keeps as codes or sets of bits: `shared`, `mail_type` and `bitflags`.

use slalom_model::{MailEvents, Sharing};

use super::row::{Written, edit, view};
use crate::JobDescription;
use crate::constants::{
    GRES_DISABLE_BIND, GRES_ENFORCE_BIND, KILL_INV_DEP, MAIL_EVENTS, NO_KILL_INV_DEP, NO_VAL16,
    SPREAD_JOB, USE_MIN_NODES,
};
use crate::value::FieldValue;

/// Each one's code is its position: `JOB_SHARED_NONE`, `JOB_SHARED_OK` and `JOB_SHARED_USER`.
const SHARING_BY_CODE: [Sharing; 3] = [
    Sharing::Exclusive,
    Sharing::Oversubscribe,
    Sharing::ExclusiveUser,
];

pub(super) fn encode_sharing(sharing: Sharing) -> FieldValue {
    match SHARING_BY_CODE.iter().position(|known| *known == sharing) {
        Some(code) => FieldValue::Integer(code as i64),
        None => FieldValue::Integer(NO_VAL16),
    }
}

pub(super) fn decode_sharing(value: FieldValue) -> Result<Sharing, String> {
    let Some(code) = value.into_u32(NO_VAL16)? else {
        return Ok(Sharing::Unspecified);
    };
    match SHARING_BY_CODE.get(code as usize) {
        Some(sharing) => Ok(*sharing),
        None => Err("it takes 0, 1, 2 or NO_VAL16".into()),
    }
}

pub(super) fn encode_mail(events: MailEvents) -> FieldValue {
    let mut bits = 0;
    for (_, bit, event) in MAIL_EVENTS {
        if events.contains(*event) {
            bits |= bit;
        }
    }
    FieldValue::Integer(bits)
}

pub(super) fn decode_mail(value: FieldValue) -> Result<MailEvents, String> {
    let bits = value.into_integer()?.unwrap_or(0);
    let mut events = MailEvents::NONE;
    for (_, bit, event) in MAIL_EVENTS {
        if bits & bit != 0 {
            events = events.union(*event);
        }
    }
    Ok(events)
}

pub(super) fn read_flags(job: &JobDescription) -> FieldValue {
    let kills = view::request(job).kill_on_invalid_dependency;
    let resources = view::resources(job);
    let mut bits = 0;
    for (is_set, bit) in [
        (kills == Some(true), KILL_INV_DEP),
        (kills == Some(false), NO_KILL_INV_DEP),
        (resources.cpus_near_gpus == Some(true), GRES_ENFORCE_BIND),
        (resources.cpus_near_gpus == Some(false), GRES_DISABLE_BIND),
        (resources.spread, SPREAD_JOB),
        (resources.fewest_nodes, USE_MIN_NODES),
    ] {
        if is_set {
            bits |= bit;
        }
    }
    FieldValue::Integer(bits)
}

pub(super) fn write_flags(job: &mut JobDescription, value: FieldValue) -> Written {
    let bits = value.into_integer()?.unwrap_or(0);
    let has = |bit: i64| bits & bit != 0;
    let yes_or_no = |yes: i64, no: i64| (has(yes) || has(no)).then_some(has(yes));
    edit::request(job).kill_on_invalid_dependency = yes_or_no(KILL_INV_DEP, NO_KILL_INV_DEP);
    let resources = edit::resources(job);
    resources.cpus_near_gpus = yes_or_no(GRES_ENFORCE_BIND, GRES_DISABLE_BIND);
    resources.spread = has(SPREAD_JOB);
    resources.fewest_nodes = has(USE_MIN_NODES);
    // Any bit that does not read back is unknown here, or contradicts another.
    if read_flags(job) != FieldValue::Integer(bits) {
        return Err(format!("{bits:#x} has flags that are not supported"));
    }
    Ok(())
}
