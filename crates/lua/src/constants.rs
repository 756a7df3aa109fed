//! The numbers that scripts know from Slurm. Most are in the `slurm` table.

use slalom_model::MailEvents;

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
    ("SLURM_SUCCESS", SUCCESS),
    ("SLURM_ERROR", ERROR),
    ("ALLOC_SID_ADMIN_HOLD", 1),
    ("ALLOC_SID_USER_HOLD", 2),
    ("NO_VAL8", 0xfe),
    ("NO_VAL16", NO_VAL16),
    ("NO_VAL", NO_VAL),
    ("INFINITE", INFINITE),
    ("NICE_OFFSET", NICE_OFFSET),
    ("JOB_SHARED_NONE", 0),
    ("JOB_SHARED_OK", 1),
    ("JOB_SHARED_USER", 2),
    ("JOB_SHARED_MCS", 3),
    ("SHARED_FORCE", SHARED_FORCE),
    ("KILL_INV_DEP", KILL_INV_DEP),
    ("NO_KILL_INV_DEP", NO_KILL_INV_DEP),
    ("GRES_ENFORCE_BIND", GRES_ENFORCE_BIND),
    ("GRES_DISABLE_BIND", GRES_DISABLE_BIND),
    ("SPREAD_JOB", SPREAD_JOB),
    ("USE_MIN_NODES", USE_MIN_NODES),
    ("GRES_ONE_TASK_PER_SHARING", GRES_ONE_TASK_PER_SHARING),
    ("GRES_MULT_TASKS_PER_SHARING", GRES_MULT_TASKS_PER_SHARING),
    // Slurm's own spelling of MAIL_JOB_TIME90.
    ("MAIL_JOB_TIME890", 32),
];

/// Added to a partition's `max_share` under `OverSubscribe=FORCE`.
pub(crate) const SHARED_FORCE: i64 = 0x8000;

/// The bits of `job_desc.bitflags`.
pub(crate) const KILL_INV_DEP: i64 = 1;
pub(crate) const NO_KILL_INV_DEP: i64 = 2;
pub(crate) const GRES_ENFORCE_BIND: i64 = 1 << 4;
pub(crate) const SPREAD_JOB: i64 = 1 << 8;
pub(crate) const USE_MIN_NODES: i64 = 1 << 9;
pub(crate) const GRES_DISABLE_BIND: i64 = 1 << 19;
pub(crate) const GRES_ONE_TASK_PER_SHARING: i64 = 1 << 38;
pub(crate) const GRES_MULT_TASKS_PER_SHARING: i64 = 1 << 39;

/// The bits of `job_desc.bitflags` that ask for what Slalom does without.
pub(crate) const ADVISORY_FLAGS: &[(&str, i64)] = &[
    ("GRES_ALLOW_TASK_SHARING", 1 << 40),
    ("STEPMGR_ENABLED", 1 << 41),
    ("SPREAD_SEGMENTS", 1 << 43),
    ("CONSOLIDATE_SEGMENTS", 1 << 44),
    ("EXPEDITED_REQUEUE", 1 << 45),
];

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
