//! The keys about the daemons' metrics and thread pools.

use slalom_model::SyntaxError;

use super::row::{Key, setter, word};
use super::value::{Value, number};
use crate::{Config, PoolSettings};

type Row = Key<Config>;

/// A controller that has a standby keeps one thread busy for as long as it leads.
const MIN_THREAD_LIMIT: u32 = 2;

pub(super) const KEYS: &[Row] = &[
    setter!("MetricsAuthUsers", metrics.readers, Value::parse).null_default(),
    Row::choice("MetricsParameters", PARAMETERS).null_default(),
    Row::choice("MetricsType", TYPES).null_default(),
];

#[rustfmt::skip]
const PARAMETERS: &[Row] = &[word!("ignore_private_data", metrics.ignore_private_data = true)];

#[rustfmt::skip]
const TYPES: &[Row] =
    &[word!("metrics/openmetrics", metrics.are_served = true), word!("metrics/none", metrics.are_served = false)];

/// slalom.conf's ThreadPoolLimit, which holds for the controller and for the agents.
pub(super) fn set_thread_limit(config: &mut Config, text: &str) -> Result<(), SyntaxError> {
    let limit = number(text, MIN_THREAD_LIMIT, PoolSettings::MAX_THREADS)?;
    config.pool.limit = limit;
    config.agent.pool.limit = limit;
    Ok(())
}

/// The value of `THREADPOOL=`.
pub(super) fn parse_pool_switch(text: &str) -> Result<bool, SyntaxError> {
    match text.to_lowercase().as_str() {
        "enabled" => Ok(true),
        "disabled" => Ok(false),
        _ => Err(SyntaxError::not(text, "enabled or disabled")),
    }
}

pub(super) fn parse_thread_count(text: &str) -> Result<u32, SyntaxError> {
    number(text, 0, PoolSettings::MAX_THREADS)
}
