//! The numbers that scripts know from Slurm. Most are in the `slurm` table.

use slalom_model::{Fault, MailEvents};

/// What a script returns to accept a job, and to refuse one without a more exact error.
pub(crate) const SUCCESS: i64 = 0;
pub(crate) const ERROR: i64 = -1;

/// "Not set", in a field of 16 bits and in one of 32.
pub(crate) const NO_VAL16: i64 = 0xfffe;
pub(crate) const NO_VAL: i64 = 0xffff_fffe;
pub(crate) const INFINITE: i64 = 0xffff_ffff;
pub(crate) const NICE_OFFSET: i64 = 1 << 31;

/// These two are too large for Lua's integers. So they are rounded to floats, as they are in Slurm.
pub(crate) const NO_VAL64: f64 = u64::MAX as f64;
pub(crate) const MEM_PER_CPU: f64 = (1_u64 << 63) as f64;

/// Flags in `job_rec.job_state`.
pub(crate) const JOB_CONFIGURING: i64 = 0x4000;
pub(crate) const JOB_COMPLETING: i64 = 0x8000;

pub(crate) const CONSTANTS: &[(&str, i64)] = &[
    ("SUCCESS", SUCCESS),
    ("ERROR", ERROR),
    ("FAILURE", ERROR),
    ("NO_VAL8", 0xfe),
    ("NO_VAL16", NO_VAL16),
    ("NO_VAL", NO_VAL),
    ("INFINITE", INFINITE),
    ("NICE_OFFSET", NICE_OFFSET),
    ("JOB_SHARED_NONE", 0),
    ("JOB_SHARED_OK", 1),
    ("JOB_SHARED_USER", 2),
    ("JOB_SHARED_MCS", 3),
    ("SHARED_FORCE", 0x8000),
    ("KILL_INV_DEP", KILL_INV_DEP),
    ("NO_KILL_INV_DEP", NO_KILL_INV_DEP),
    ("GRES_ENFORCE_BIND", GRES_ENFORCE_BIND),
    ("GRES_DISABLE_BIND", GRES_DISABLE_BIND),
    ("SPREAD_JOB", SPREAD_JOB),
    ("USE_MIN_NODES", USE_MIN_NODES),
];

/// The bits of `job_desc.bitflags`.
pub(crate) const KILL_INV_DEP: i64 = 1;
pub(crate) const NO_KILL_INV_DEP: i64 = 2;
pub(crate) const GRES_ENFORCE_BIND: i64 = 1 << 4;
pub(crate) const SPREAD_JOB: i64 = 1 << 8;
pub(crate) const USE_MIN_NODES: i64 = 1 << 9;
pub(crate) const GRES_DISABLE_BIND: i64 = 1 << 19;

/// The bits of `job_desc.mail_type`: each one's name, value and event.
pub(crate) const MAIL_EVENTS: &[(&str, i64, MailEvents)] = &[
    ("MAIL_JOB_BEGIN", 1, MailEvents::BEGIN),
    ("MAIL_JOB_END", 2, MailEvents::END),
    ("MAIL_JOB_FAIL", 4, MailEvents::FAIL),
    ("MAIL_JOB_REQUEUE", 8, MailEvents::REQUEUE),
    ("MAIL_JOB_TIME100", 16, MailEvents::TIME_LIMIT),
    ("MAIL_JOB_TIME90", 32, MailEvents::TIME_LIMIT_90),
    ("MAIL_JOB_TIME80", 64, MailEvents::TIME_LIMIT_80),
    ("MAIL_JOB_TIME50", 128, MailEvents::TIME_LIMIT_50),
    ("MAIL_JOB_STAGE_OUT", 256, MailEvents::STAGE_OUT),
    ("MAIL_ARRAY_TASKS", 512, MailEvents::ARRAY_TASKS),
    ("MAIL_INVALID_DEPEND", 1024, MailEvents::INVALID_DEPEND),
];

pub(crate) const UNSPECIFIED: Fault = Fault::from_text("Unspecified error");

/// The errors that a script can return: each one's name after `ESLURM_`, its number, and the fault
/// that the user is shown. Some scripts return the bare numbers.
#[rustfmt::skip]
pub const ERRORS: &[(&str, i64, Fault)] = &[
    ("INVALID_PARTITION_NAME", 2000, Fault::INVALID_PARTITION),
    ("DEFAULT_PARTITION_NOT_SET", 2001, Fault::NO_DEFAULT_PARTITION),
    ("ACCESS_DENIED", 2002, Fault::ACCESS_DENIED),
    ("JOB_MISSING_REQUIRED_PARTITION_GROUP", 2003, Fault::GROUP_NOT_PERMITTED),
    ("REQUESTED_NODES_NOT_IN_PARTITION", 2004, Fault::from_text("Requested nodes not in this partition")),
    ("TOO_MANY_REQUESTED_CPUS", 2005, Fault::TOO_MANY_CPUS),
    ("INVALID_NODE_COUNT", 2006, Fault::INVALID_NODE_COUNT),
    ("JOB_MISSING_SIZE_SPECIFICATION", 2008, Fault::from_text("Job size specification needs to be provided")),
    ("USER_ID_MISSING", 2010, Fault::INVALID_USER),
    ("REQUESTED_NODE_CONFIG_UNAVAILABLE", 2014, Fault::NODE_CONFIGURATION),
    ("REQUESTED_PART_CONFIG_UNAVAILABLE", 2015, Fault::PARTITION_CONFIGURATION),
    ("NODES_BUSY", 2016, Fault::NODES_BUSY),
    ("INVALID_JOB_ID", 2017, Fault::INVALID_JOB),
    ("INVALID_NODE_NAME", 2018, Fault::INVALID_NODE),
    ("ALREADY_DONE", 2021, Fault::ALREADY_DONE),
    ("BAD_TASK_COUNT", 2025, Fault::BAD_TASK_COUNT),
    ("INVALID_FEATURE", 2029, Fault::INVALID_FEATURE),
    ("NOT_SUPPORTED", 2036, Fault::NOT_SUPPORTED),
    ("DISABLED", 2037, Fault::DISABLED),
    ("DEPENDENCY", 2038, Fault::DEPENDENCY),
    ("INVALID_TASK_MEMORY", 2044, Fault::MEMORY_UNAVAILABLE),
    ("INVALID_ACCOUNT", 2045, Fault::INVALID_ACCOUNT),
    ("INVALID_LICENSES", 2048, Fault::INVALID_LICENSE),
    (
        "ACCOUNTING_POLICY",
        2050,
        Fault::from_text("Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"),
    ),
    ("INVALID_TIME_LIMIT", 2051, Fault::INVALID_TIME_LIMIT),
    ("RESERVATION_INVALID", 2053, Fault::INVALID_RESERVATION),
    ("INVALID_WCKEY", 2057, Fault::from_text("Invalid wckey specification")),
    ("INVALID_QOS", 2066, Fault::INVALID_QOS),
    ("INVALID_GRES", 2072, Fault::INVALID_GRES),
    ("MISSING_TIME_LIMIT", 8000, Fault::from_text("Time limit specification required, but not provided")),
];

pub(crate) fn fault_of(code: i64) -> Fault {
    match ERRORS.iter().find(|(_, number, _)| *number == code) {
        Some((_, _, fault)) => fault.clone(),
        None => UNSPECIFIED,
    }
}
