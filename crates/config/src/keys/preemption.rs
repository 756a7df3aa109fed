//! The keys of slurm.conf about preemption, and about jobs that outlast their reservation.

use slalom_model::{PreemptMode, SyntaxError, duration};

use super::row::{Key, setter, word};
use super::value::{self, show_grace_minutes, show_seconds};
use crate::{Config, PreemptBasis};

type Row = Key<Config>;

pub(super) const ALWAYS_SPARED: &str = "victims that are not needed are always spared";
pub(crate) const NO_TIME_SLICING: &str =
    "jobs that share CPUs run side by side, and do not take turns";

#[rustfmt::skip]
pub(super) const KEYS: &[Row] = &[
    Row::choice("PreemptType", TYPES).null_default(),
    Row::choice("PreemptMode", MODES).shows(|config| Some(config.policy.preemption.shown_mode())),
    setter!("PreemptExemptTime", policy.preemption.exempt_seconds, parse_exempt_time)
        .shows(|config| show_seconds(config.policy.preemption.exempt_seconds)),
    Row::unsupported("PreemptParameters", "preemption has no such option").except(PARAMETERS).null_default(),
    setter!("ResvOverRun", policy.reservation_overrun, value::grace_minutes)
        .shows(|config| show_grace_minutes(config.policy.reservation_overrun)),
];

#[rustfmt::skip]
const TYPES: &[Row] = &[
    word!("preempt/none", policy.preemption.basis = None),
    word!("preempt/partition_prio", policy.preemption.basis = Some(PreemptBasis::PartitionTier)),
    word!("preempt/qos", policy.preemption.basis = Some(PreemptBasis::Qos)),
];

#[rustfmt::skip]
const MODES: &[Row] = &[
    word!("OFF", policy.preemption.mode = PreemptMode::Off),
    word!("CLUSTER", policy.preemption.mode = PreemptMode::Off),
    word!("CANCEL", policy.preemption.mode = PreemptMode::Cancel),
    word!("REQUEUE", policy.preemption.mode = PreemptMode::Requeue),
    word!("SUSPEND", policy.preemption.mode = PreemptMode::Suspend),
    word!("ON", policy.preemption.mode = PreemptMode::Suspend),
    word!("GANG", policy.preemption.names_gang = true),
    word!("WITHIN", policy.preemption.within_qos = true),
    Row::unsupported("PRIORITY", "a job's own priority gives it no right to preempt, except WITHIN a QOS"),
    Row::retired("CHECKPOINT"),
];

#[rustfmt::skip]
const PARAMETERS: &[Row] = &[
    word!("youngest_first", policy.preemption.youngest_first = true),
    word!("send_user_signal", policy.preemption.sends_user_signal = true),
    Row::not_needed("reorder_count", ALWAYS_SPARED),
    Row::not_needed("strict_order", ALWAYS_SPARED),
];

/// A time in seconds. `-1` switches the exemption off, as zero does.
fn parse_exempt_time(text: &str) -> Result<u32, SyntaxError> {
    let seconds = duration::parse_seconds(text)?.unwrap_or(0);
    Ok(seconds.try_into().unwrap_or(u32::MAX))
}
