//! The keys of slurm.conf about job priority and fair share.

use slalom_model::SyntaxError;
use slalom_model::accounting::{ResetPeriod, UsageReset};

use super::row::{Key, field, setter, word};
use super::value::{number, seconds, show_seconds, show_yes_or_no};
use crate::{Config, Normalized};

type Row = Key<Config>;

const SHORTEST_CALC_PERIOD_SECONDS: u32 = 60;

#[rustfmt::skip]
pub(super) const KEYS: &[Row] = &[
    Row::choice("PriorityType", PRIORITY_TYPES).shows(show_priority_type),
    setter!("PriorityCalcPeriod", policy.priority.period_seconds, parse_calc_period)
        .shows(|config| show_seconds(config.policy.priority.period_seconds)),
    setter!("PriorityDecayHalfLife", policy.priority.half_life_seconds, seconds)
        .shows(|config| show_seconds(config.policy.priority.half_life_seconds)),
    setter!("PriorityMaxAge", policy.priority.max_age_seconds, seconds)
        .shows(|config| show_seconds(config.policy.priority.max_age_seconds)),
    Row::choice("PriorityUsageResetPeriod", RESET_PERIODS).shows_flags_or("NONE"),
    field!("PriorityFavorSmall", policy.priority.favors_small)
        .shows(|config| show_yes_or_no(config.policy.priority.favors_small)),
    Row::choice("PriorityFlags", FLAGS).shows_flags_or(""),
    field!("FairShareDampeningFactor", policy.priority.dampening, |text| number(text, 1, u16::MAX)),
    field!("PriorityWeightAge", policy.priority.weights.age),
    field!("PriorityWeightAssoc", policy.priority.weights.association),
    field!("PriorityWeightFairShare", policy.priority.weights.fair_share),
    field!("PriorityWeightJobSize", policy.priority.weights.size),
    field!("PriorityWeightPartition", policy.priority.weights.partition),
    field!("PriorityWeightQOS", policy.priority.weights.qos),
    setter!("PriorityWeightTRES", policy.priority.weights.resources, str::parse).null_default(),
];

#[rustfmt::skip]
const PRIORITY_TYPES: &[Row] = &[
    word!("priority/basic", policy.priority.is_multifactor = false),
    word!("priority/multifactor", policy.priority.is_multifactor = true),
];

#[rustfmt::skip]
const RESET_PERIODS: &[Row] = &[
    word!("NONE", policy.priority.reset = None),
    Row::unsupported("NOW", "usage is kept; `sacctmgr modify account root set RawUsage=0` clears it"),
    word!("DAILY", policy.priority.reset = Some(UsageReset::in_local_time(ResetPeriod::Daily))),
    word!("WEEKLY", policy.priority.reset = Some(UsageReset::in_local_time(ResetPeriod::Weekly))),
    word!("MONTHLY", policy.priority.reset = Some(UsageReset::in_local_time(ResetPeriod::Monthly))),
    word!("QUARTERLY", policy.priority.reset = Some(UsageReset::in_local_time(ResetPeriod::Quarterly))),
    word!("YEARLY", policy.priority.reset = Some(UsageReset::in_local_time(ResetPeriod::Yearly))),
];

#[rustfmt::skip]
const FLAGS: &[Row] = &[
    word!("FAIR_TREE", policy.priority.is_fair_tree = true),
    word!("NO_FAIR_TREE", policy.priority.is_fair_tree = false),
    word!("ACCRUE_ALWAYS", policy.priority.always_accrues = true),
    word!("SMALL_RELATIVE_TO_TIME", policy.priority.size_by_time = true),
    word!("MAX_TRES", policy.priority.bills_largest = true),
    word!("NO_NORMAL_ALL", policy.priority.normalized = Normalized::all(false)),
    word!("NO_NORMAL_ASSOC", policy.priority.normalized.association = false),
    word!("NO_NORMAL_PART", policy.priority.normalized.partition = false),
    word!("NO_NORMAL_QOS", policy.priority.normalized.qos = false),
    word!("NO_NORMAL_TRES", policy.priority.normalized.resources = false),
    Row::unsupported("CALCULATE_RUNNING", "a running job keeps the priority with which it started"),
    Row::unsupported("DEPTH_OBLIVIOUS", "fair share is by Fair Tree, or by the classic formula with NO_FAIR_TREE"),
    Row::unsupported("INCR_ONLY", "a priority can fall"),
    Row::unsupported("MAX_TRES_GRES", "billing is the sum, or with MAX_TRES the largest"),
];

fn parse_calc_period(text: &str) -> Result<u32, SyntaxError> {
    Ok(seconds(text)?.max(SHORTEST_CALC_PERIOD_SECONDS))
}

fn show_priority_type(config: &Config) -> Option<String> {
    let plugin = if config.policy.priority.is_multifactor {
        "priority/multifactor"
    } else {
        "priority/basic"
    };
    Some(plugin.to_owned())
}
