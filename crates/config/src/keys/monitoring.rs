//! The keys about the daemons' thread pools and metrics.

use slalom_model::SyntaxError;

use crate::Config;
use crate::keys::table::{Key, setter, word};
use crate::keys::value::{self, number};

type Row = Key<Config>;

const THREADS_LIMIT: u32 = 2048;

/// The THREADPOOL words of SlurmctldParameters or SlurmdParameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolSettings {
    pub is_enabled: bool,
    pub preallocate: u32,
    pub preserve: u32,
    /// slalom.conf's ThreadPoolLimit.
    pub limit: u32,
}

impl Default for PoolSettings {
    fn default() -> Self {
        Self {
            is_enabled: true,
            preallocate: 8,
            preserve: 512,
            limit: THREADS_LIMIT,
        }
    }
}

impl PoolSettings {
    /// How many threads there are from the start.
    pub fn preallocated(&self) -> u32 {
        if self.is_enabled { self.preallocate } else { 0 }
    }

    /// How many idle ones are kept.
    pub fn preserved(&self) -> u32 {
        if self.is_enabled {
            self.preserve.max(self.preallocate)
        } else {
            0
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MetricsSettings {
    pub are_served: bool,
    /// MetricsAuthUsers, as names or numbers.
    pub readers: Vec<String>,
    pub ignore_private_data: bool,
}

pub(super) const KEYS: &[Row] = &[
    setter!("MetricsAuthUsers", metrics.readers, |text| Ok(
        value::items(text).map(str::to_owned).collect()
    ))
    .null(),
    Row::choice(
        "MetricsParameters",
        &[word!(
            "ignore_private_data",
            metrics.ignore_private_data = true
        )],
    )
    .null(),
    Row::choice("MetricsType", TYPES).null(),
];

const TYPES: &[Row] = &[
    word!("metrics/openmetrics", metrics.are_served = true),
    word!("metrics/none", metrics.are_served = false),
];

/// A controller that takes turns with others keeps one thread for its whole term.
pub(super) const LIMIT: Row = Row::honoured("ThreadPoolLimit", |config, text| {
    config.pool.limit = number(text, 2, THREADS_LIMIT)?;
    config.agent.pool.limit = config.pool.limit;
    Ok(())
});

pub(super) fn is_enabled(text: &str) -> Result<bool, SyntaxError> {
    match text.to_lowercase().as_str() {
        "enabled" => Ok(true),
        "disabled" => Ok(false),
        _ => Err(SyntaxError::not(text, "enabled or disabled")),
    }
}

pub(super) fn threads(text: &str) -> Result<u32, SyntaxError> {
    number(text, 0, THREADS_LIMIT)
}
