//! The keys of slurm.conf for accounts, privacy and priority.

use slalom_model::accounting::{ResetPeriod, UsageReset};
use slalom_model::duration;

use crate::keys::table::{Key, Table, field, setter, word};
use crate::keys::value::{number, seconds};
use crate::{Config, Enforcement, Normalized};

type Row = Key<Config>;

macro_rules! length {
    ($name:literal, $field:ident, $least:literal) => {
        setter!($name, policy.priority.$field, |text| seconds(text)
            .map(|read| read.max($least)))
        .shows(|config| Some(duration::long(config.policy.priority.$field.into())))
    };
}

pub(super) const KEYS: &[Row] = &[
    Row::choice("AccountingStorageEnforce", ENFORCEMENTS).shows(show_enforcement),
    Row::choice("AccountingStoreFlags", STORE_FLAGS).null(),
    Row::choice("PrivateData", PRIVACY).default("none"),
    Row::choice("PriorityType", PRIORITY_TYPES).shows(|config| {
        Some(
            if config.policy.priority.is_multifactor {
                "priority/multifactor"
            } else {
                "priority/basic"
            }
            .to_owned(),
        )
    }),
    length!("PriorityCalcPeriod", period_seconds, 60),
    length!("PriorityDecayHalfLife", half_life_seconds, 0),
    length!("PriorityMaxAge", max_age_seconds, 0),
    Row::choice("PriorityUsageResetPeriod", RESET_PERIODS).default("NONE"),
    field!("PriorityFavorSmall", policy.priority.favors_small).shows(|config| {
        Some(
            if config.policy.priority.favors_small {
                "yes"
            } else {
                "no"
            }
            .to_owned(),
        )
    }),
    Row::choice("PriorityFlags", FLAGS).default(""),
    field!(
        "FairShareDampeningFactor",
        policy.priority.dampening,
        |text| number(text, 1, u16::MAX)
    ),
    field!("PriorityWeightAge", policy.priority.weights.age),
    field!("PriorityWeightAssoc", policy.priority.weights.association),
    field!(
        "PriorityWeightFairShare",
        policy.priority.weights.fair_share
    ),
    field!("PriorityWeightJobSize", policy.priority.weights.size),
    field!("PriorityWeightPartition", policy.priority.weights.partition),
    field!("PriorityWeightQOS", policy.priority.weights.qos),
    setter!(
        "PriorityWeightTRES",
        policy.priority.weights.resources,
        str::parse
    )
    .null(),
];

const EVERYTHING: Enforcement = Enforcement {
    associations: true,
    limits: true,
    qos: true,
    safe: true,
};
const ALL_IS_RECORDED: &str = "every job and step is recorded";

const ENFORCEMENTS: &[Row] = &[
    word!("none", policy.enforce = Enforcement::default()),
    word!("0", policy.enforce = Enforcement::default()),
    word!("associations", policy.enforce.associations = true),
    word!("1", policy.enforce.associations = true),
    word!(
        "limits",
        policy.enforce.associations = true,
        policy.enforce.limits = true
    ),
    word!(
        "2",
        policy.enforce.associations = true,
        policy.enforce.limits = true
    ),
    word!(
        "qos",
        policy.enforce.associations = true,
        policy.enforce.qos = true
    ),
    word!(
        "safe",
        policy.enforce.associations = true,
        policy.enforce.limits = true,
        policy.enforce.safe = true
    ),
    word!("all", policy.enforce = EVERYTHING),
    Row::unsupported(
        "wckeys",
        "wckeys are not checked; it only sets associations",
    )
    .implies(|config, _| {
        config.policy.enforce.associations = true;
        Ok(())
    }),
    Row::unsupported("nojobs", ALL_IS_RECORDED),
    Row::unsupported("nosteps", ALL_IS_RECORDED),
];

const ALWAYS_KEPT: &str = "history always keeps it";

const STORE_FLAGS: &[Row] = &[
    word!("job_env", store.keeps_environments = true),
    Row::not_needed("job_comment", ALWAYS_KEPT),
    Row::not_needed("job_extra", ALWAYS_KEPT),
    Row::not_needed("job_script", ALWAYS_KEPT),
    Row::unsupported(
        "no_stdio",
        "history keeps the names of each job's output files",
    ),
];

const PRIVACY: &[Row] = &[
    Row::not_needed("none", "nothing is private unless it is named"),
    word!("accounts", policy.private.accounts = true),
    word!("account", policy.private.accounts = true),
    Row::honoured("all", |config, _| {
        config.policy.private.hide_all();
        Ok(())
    }),
    word!("jobs", policy.private.jobs = true),
    word!("job", policy.private.jobs = true),
    word!("usage", policy.private.usage = true),
    word!("users", policy.private.users = true),
    word!("user", policy.private.users = true),
    Row::not_needed("cloud", "every node is listed"),
    Row::not_needed("events", "nobody can list a node's past states"),
    word!("nodes", policy.private.nodes = true),
    word!("node", policy.private.nodes = true),
    word!("partitions", policy.private.partitions = true),
    word!("partition", policy.private.partitions = true),
    word!("reservations", policy.private.reservations = true),
    word!("reservation", policy.private.reservations = true),
];

/// The one key that is read from slurmdbd.conf. There it covers only what slurmdbd would serve.
pub(crate) const SLURMDBD: Table<Config> = Table {
    place: "slurmdbd.conf",
    has_defaults: false,
    sections: &[&[Row::choice("PrivateData", HISTORY_PRIVACY)]],
};

const HISTORY_PRIVACY: &[Row] = &[
    Row::not_needed("none", "nothing is private unless it is named"),
    word!("accounts", policy.private.accounts = true),
    word!("account", policy.private.accounts = true),
    Row::honoured("all", |config, _| {
        config.policy.private.hide_accounting();
        Ok(())
    }),
    word!("jobs", policy.private.history = true),
    word!("job", policy.private.history = true),
    word!("usage", policy.private.reports = true),
    word!("users", policy.private.users = true),
    word!("user", policy.private.users = true),
    Row::not_needed("events", "nobody can list a node's past states"),
    Row::not_needed("reservations", "nobody can list past reservations"),
    Row::not_needed("cloud", "every node is listed"),
    Row::not_needed("nodes", "it has an effect only in slurm.conf"),
    Row::not_needed("partitions", "it has an effect only in slurm.conf"),
];

const PRIORITY_TYPES: &[Row] = &[
    word!("priority/basic", policy.priority.is_multifactor = false),
    word!(
        "priority/multifactor",
        policy.priority.is_multifactor = true
    ),
];

const RESET_PERIODS: &[Row] = &[
    word!("NONE", policy.priority.reset = None),
    Row::unsupported(
        "NOW",
        "usage is kept; `sacctmgr modify account root set RawUsage=0` clears it",
    ),
    word!(
        "DAILY",
        policy.priority.reset = Some(UsageReset::in_local_time(ResetPeriod::Daily))
    ),
    word!(
        "WEEKLY",
        policy.priority.reset = Some(UsageReset::in_local_time(ResetPeriod::Weekly))
    ),
    word!(
        "MONTHLY",
        policy.priority.reset = Some(UsageReset::in_local_time(ResetPeriod::Monthly))
    ),
    word!(
        "QUARTERLY",
        policy.priority.reset = Some(UsageReset::in_local_time(ResetPeriod::Quarterly))
    ),
    word!(
        "YEARLY",
        policy.priority.reset = Some(UsageReset::in_local_time(ResetPeriod::Yearly))
    ),
];

const FLAGS: &[Row] = &[
    word!("FAIR_TREE", policy.priority.is_fair_tree = true),
    word!("NO_FAIR_TREE", policy.priority.is_fair_tree = false),
    word!("ACCRUE_ALWAYS", policy.priority.always_accrues = true),
    word!(
        "SMALL_RELATIVE_TO_TIME",
        policy.priority.size_by_time = true
    ),
    word!("MAX_TRES", policy.priority.bills_largest = true),
    word!(
        "NO_NORMAL_ALL",
        policy.priority.normalized = Normalized::all(false)
    ),
    word!(
        "NO_NORMAL_ASSOC",
        policy.priority.normalized.association = false
    ),
    word!(
        "NO_NORMAL_PART",
        policy.priority.normalized.partition = false
    ),
    word!("NO_NORMAL_QOS", policy.priority.normalized.qos = false),
    word!(
        "NO_NORMAL_TRES",
        policy.priority.normalized.resources = false
    ),
    Row::unsupported(
        "CALCULATE_RUNNING",
        "a running job keeps the priority with which it started",
    ),
    Row::unsupported(
        "DEPTH_OBLIVIOUS",
        "fair share is by Fair Tree, or by the classic formula with NO_FAIR_TREE",
    ),
    Row::unsupported("INCR_ONLY", "a priority can fall"),
    Row::unsupported(
        "MAX_TRES_GRES",
        "billing is the sum, or with MAX_TRES the largest",
    ),
];

fn show_enforcement(config: &Config) -> Option<String> {
    let Enforcement {
        associations,
        limits,
        qos,
        safe,
    } = config.policy.enforce;
    let words = [
        (associations, "associations"),
        (limits, "limits"),
        (qos, "qos"),
        (safe, "safe"),
    ];
    let words: Vec<_> = words
        .into_iter()
        .filter(|(is_on, _)| *is_on)
        .map(|(_, word)| word)
        .collect();
    Some(if words.is_empty() {
        "none".to_owned()
    } else {
        words.join(",")
    })
}
