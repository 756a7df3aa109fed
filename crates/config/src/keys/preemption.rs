//! The keys of slurm.conf that say which jobs make way for which, and when a reservation's jobs must end.

use std::sync::Arc;

use slalom_model::{Partition, PreemptMode, SyntaxError, duration};

use crate::keys::table::{Key, setter, word};
use crate::keys::value;
use crate::report::{Findings, Line};
use crate::{Config, Status};

type Row = Key<Config>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PreemptionRules {
    /// PreemptType. With `None` nothing is preempted.
    pub basis: Option<PreemptBasis>,
    /// For a job whose partition or QOS names none.
    pub mode: PreemptMode,
    /// WITHIN: a job may preempt one of its own QOS that has a lower priority.
    pub within_qos: bool,
    pub exempt_seconds: u32,
    /// The jobs that have done least go first, whatever their size.
    pub youngest_first: bool,
    /// A victim gets its own `--signal` at once, in place of the SIGTERM that begins its grace time.
    pub sends_user_signal: bool,
    names_gang: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreemptBasis {
    PartitionTier,
    Qos,
}

pub(super) const KEYS: &[Row] = &[
    Row::choice("PreemptType", BASES).null(),
    Row::choice("PreemptMode", MODES).shows(|config| Some(config.policy.preemption.shown_mode())),
    setter!(
        "PreemptExemptTime",
        policy.preemption.exempt_seconds,
        seconds
    )
    .shows(|config| {
        Some(duration::long(
            config.policy.preemption.exempt_seconds.into(),
        ))
    }),
    Row::unsupported("PreemptParameters", "preemption has no such option")
        .except(PARAMETERS)
        .null(),
    setter!(
        "ResvOverRun",
        policy.reservation_overrun,
        value::grace_minutes
    )
    .shows(|config| {
        Some(
            config
                .policy
                .reservation_overrun
                .minutes()
                .map_or("UNLIMITED".into(), |minutes| format!("{minutes} min")),
        )
    }),
];

const BASES: &[Row] = &[
    word!("preempt/none", policy.preemption.basis = None),
    word!(
        "preempt/partition_prio",
        policy.preemption.basis = Some(PreemptBasis::PartitionTier)
    ),
    word!(
        "preempt/qos",
        policy.preemption.basis = Some(PreemptBasis::Qos)
    ),
];

const MODES: &[Row] = &[
    word!("OFF", policy.preemption.mode = PreemptMode::Off),
    word!("CLUSTER", policy.preemption.mode = PreemptMode::Off),
    word!("CANCEL", policy.preemption.mode = PreemptMode::Cancel),
    word!("REQUEUE", policy.preemption.mode = PreemptMode::Requeue),
    word!("SUSPEND", policy.preemption.mode = PreemptMode::Suspend),
    word!("ON", policy.preemption.mode = PreemptMode::Suspend),
    word!("GANG", policy.preemption.names_gang = true),
    word!("WITHIN", policy.preemption.within_qos = true),
    Row::unsupported(
        "PRIORITY",
        "a job's own priority gives it no right to preempt, except WITHIN a QOS",
    ),
    Row::retired("CHECKPOINT"),
];

const PARAMETERS: &[Row] = &[
    word!("youngest_first", policy.preemption.youngest_first = true),
    word!(
        "send_user_signal",
        policy.preemption.sends_user_signal = true
    ),
    Row::not_needed("reorder_count", ALWAYS_SPARED),
    Row::not_needed("strict_order", ALWAYS_SPARED),
];

pub(super) const ALWAYS_SPARED: &str = "victims that are not needed are always spared";
const NO_TURNS: &str = "jobs that share CPUs run side by side, and do not take turns";

pub(super) const PARTITION_MODES: &[Key<Partition>] = {
    type Row = Key<Partition>;
    &[
        word!("OFF", preempt_mode = Some(PreemptMode::Off)),
        word!("CLUSTER", preempt_mode = None),
        word!("CANCEL", preempt_mode = Some(PreemptMode::Cancel)),
        word!("REQUEUE", preempt_mode = Some(PreemptMode::Requeue)),
        word!("SUSPEND", preempt_mode = Some(PreemptMode::Suspend)),
        word!("ON", preempt_mode = Some(PreemptMode::Suspend)),
        Row::unsupported("GANG", NO_TURNS),
        Row::unsupported(
            "PRIORITY",
            "a job's own priority gives it no right to preempt",
        ),
        Row::retired("CHECKPOINT"),
    ]
};

/// `-1` switches it off.
fn seconds(text: &str) -> Result<u32, SyntaxError> {
    Ok(duration::parse_seconds(text)?.map_or(0, |seconds| seconds.try_into().unwrap_or(u32::MAX)))
}

impl PreemptionRules {
    /// `GANG,SUSPEND`.
    pub fn shown_mode(&self) -> String {
        let words = [("GANG", self.names_gang), ("WITHIN", self.within_qos)];
        let mut words: Vec<_> = words
            .into_iter()
            .filter_map(|(word, is_set)| is_set.then_some(word))
            .collect();
        words.extend(
            (self.mode != PreemptMode::Off || words.is_empty()).then_some(self.mode.name()),
        );
        words.join(",")
    }

    /// Slurm needs GANG to resume what it suspends. Without SUSPEND the word can only ask for time-slicing.
    pub(crate) fn doubt_idle_words(&self, settings: &[Arc<Line>], findings: &mut Findings) {
        let Some(line) = settings
            .iter()
            .rfind(|line| line.text.to_lowercase().contains("preemptmode"))
        else {
            return;
        };
        if self.names_gang && self.mode != PreemptMode::Suspend {
            findings.add(line, Status::Unsupported, "PreemptMode=GANG", NO_TURNS);
        }
        if self.basis.is_none() && self.mode != PreemptMode::Off {
            findings.add(
                line,
                Status::Doubtful,
                "PreemptMode",
                "it has no effect until PreemptType is set",
            );
        }
    }
}
