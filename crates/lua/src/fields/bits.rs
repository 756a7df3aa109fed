//! The fields that Slurm keeps as codes or sets of bits: `shared`, `mail_type` and `bitflags`.

use slalom_model::{KeptOption, MailEvents, Sharing};

use super::row::{Written, edit, view};
use crate::JobDescription;
use crate::constants::{
    ADVISORY_FLAGS, GRES_DISABLE_BIND, GRES_ENFORCE_BIND, GRES_MULT_TASKS_PER_SHARING,
    GRES_ONE_TASK_PER_SHARING, KILL_INV_DEP, MAIL_EVENTS, NO_KILL_INV_DEP, NO_VAL16, SPREAD_JOB,
    USE_MIN_NODES,
};
use crate::value::FieldValue;

/// The bits of `bitflags` that only tell which other fields the user gave. Writing them does nothing.
const HAS_TASK_COUNT: i64 = 1 << 14;
const HAS_CPUS_PER_TASK: i64 = 1 << 15;
const LACKS_ACCOUNT: i64 = 1 << 25;
const LACKS_PARTITION: i64 = 1 << 26;
const LACKS_QOS: i64 = 1 << 27;
const LACKS_WCKEY: i64 = 1 << 28;
const DESCRIPTIVE_FLAGS: i64 =
    HAS_TASK_COUNT | HAS_CPUS_PER_TASK | LACKS_ACCOUNT | LACKS_PARTITION | LACKS_QOS | LACKS_WCKEY;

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

/// In an update, no events means that they do not change.
pub(super) fn read_mail(job: &JobDescription) -> FieldValue {
    let events = view::request(job).mail_events;
    if events.is_empty() && job.existing_job.is_some() {
        return FieldValue::Integer(NO_VAL16);
    }
    let mut bits = 0;
    for (_, bit, event) in MAIL_EVENTS {
        if events.contains(*event) {
            bits |= bit;
        }
    }
    FieldValue::Integer(bits)
}

pub(super) fn write_mail(job: &mut JobDescription, value: FieldValue) -> Written {
    let bits = i64::from(value.into_u32(NO_VAL16)?.unwrap_or(0));
    let mut events = MailEvents::NONE;
    for (_, bit, event) in MAIL_EVENTS {
        if bits & bit != 0 {
            events = events.union(*event);
        }
    }
    edit::request(job).mail_events = events;
    Ok(())
}

pub(super) fn read_flags(job: &JobDescription) -> FieldValue {
    FieldValue::Integer(flags_of(job))
}

fn flags_of(job: &JobDescription) -> i64 {
    let request = view::request(job);
    let kills = request.kill_on_invalid_dependency;
    let resources = view::resources(job);
    let one_task_per_gpu = resources.one_task_per_gpu;
    sum_of_bits([
        (kills == Some(true), KILL_INV_DEP),
        (kills == Some(false), NO_KILL_INV_DEP),
        (resources.cpus_near_gpus == Some(true), GRES_ENFORCE_BIND),
        (resources.cpus_near_gpus == Some(false), GRES_DISABLE_BIND),
        (one_task_per_gpu == Some(true), GRES_ONE_TASK_PER_SHARING),
        (one_task_per_gpu == Some(false), GRES_MULT_TASKS_PER_SHARING),
        (resources.spread, SPREAD_JOB),
        (resources.fewest_nodes, USE_MIN_NODES),
        (resources.tasks.is_some(), HAS_TASK_COUNT),
        (resources.cpus_per_task.is_some(), HAS_CPUS_PER_TASK),
        (request.account.is_none(), LACKS_ACCOUNT),
        (request.partitions.is_empty(), LACKS_PARTITION),
        (request.qos.is_none(), LACKS_QOS),
        (request.kept(KeptOption::Wckey).is_none(), LACKS_WCKEY),
    ])
}

/// The bits that are paired with `true`.
pub(crate) fn sum_of_bits(bits: impl IntoIterator<Item = (bool, i64)>) -> i64 {
    let mut sum = 0;
    for (is_set, bit) in bits {
        if is_set {
            sum |= bit;
        }
    }
    sum
}

pub(super) fn write_flags(job: &mut JobDescription, value: FieldValue) -> Written {
    let bits = value.into_integer()?.unwrap_or(0);
    let has = |bit: i64| bits & bit != 0;
    let yes_or_no = |yes: i64, no: i64| (has(yes) || has(no)).then_some(has(yes));
    edit::request(job).kill_on_invalid_dependency = yes_or_no(KILL_INV_DEP, NO_KILL_INV_DEP);
    let resources = edit::resources(job);
    resources.cpus_near_gpus = yes_or_no(GRES_ENFORCE_BIND, GRES_DISABLE_BIND);
    resources.one_task_per_gpu = yes_or_no(GRES_ONE_TASK_PER_SHARING, GRES_MULT_TASKS_PER_SHARING);
    resources.spread = has(SPREAD_JOB);
    resources.fewest_nodes = has(USE_MIN_NODES);

    let mut ignored = DESCRIPTIVE_FLAGS;
    for (_, bit) in ADVISORY_FLAGS {
        ignored |= bit;
    }
    // Any other bit that does not read back is unknown here, or contradicts another.
    if flags_of(job) & !ignored != bits & !ignored {
        return Err(format!("{bits:#x} has flags that are not supported"));
    }
    Ok(())
}
