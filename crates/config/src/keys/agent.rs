//! The keys of slurm.conf about a node's agent: its user, its files, and how it runs and ends jobs.

use slalom_model::SyntaxError;

use super::controller::{log_level, show_log_level, show_user};
use super::monitoring::{parse_pool_switch, parse_thread_count};
use super::row::{Key, field, setter, word};
use super::value::{self, NULL, Value};
use crate::Config;
use crate::settings::RESOURCE_LIMITS;

type Row = Key<Config>;

#[rustfmt::skip]
pub(super) const KEYS: &[Row] = &[
    field!("SlurmdUser", agent.user).shows(|config| show_user(&config.agent.user)),
    field!("SlurmdPort", agent.port),
    field!("SlurmdSpoolDir", agent.spool_dir),
    field!("TmpFS", agent.tmp_dir),
    field!("SlurmdPidFile", agent.files.pid_file),
    field!("SlurmdLogFile", agent.files.log_file),
    setter!("SlurmdDebug", agent.files.log_level, log_level)
        .shows(|config| show_log_level(config.agent.files.log_level)),
    field!("KillWait", agent.kill_wait_seconds).unit("sec"),
    field!("UnkillableStepTimeout", agent.unkillable_timeout_seconds).unit("sec"),
    field!("UnkillableStepProgram", agent.unkillable_program),
    field!("JobFileAppend", agent.append_output),
    setter!("PropagateResourceLimits", agent.propagated_limits, limits_named).shows(show_propagated_limits),
    setter!("PropagateResourceLimitsExcept", agent.propagated_limits, limits_not_named).null_default(),
    field!("GetEnvTimeout", agent.login_timeout_seconds).unit("sec"),
    Row::honoured("JobAcctGatherFrequency", set_usage_interval).default("30"),
    field!("RebootProgram", agent.reboot_program),
    setter!("SrunPortRange", agent.srun_ports, parse_srun_ports).shows(show_srun_ports),
];

/// The words of SlurmdParameters.
#[rustfmt::skip]
pub(super) const PARAMETERS: &[Row] = &[
    word!("config_overrides", policy.believe_configured_hardware = true),
    setter!("THREADPOOL", agent.pool.is_enabled, parse_pool_switch),
    setter!("THREADPOOL_PREALLOCATE", agent.pool.preallocate, parse_thread_count),
    setter!("THREADPOOL_PRESERVE", agent.pool.preserve, parse_thread_count),
];

/// The resource limits in a list such as `STACK,rlimit_nofile`, or `ALL`, or `NONE`.
fn limits_named(text: &str) -> Result<Vec<String>, SyntaxError> {
    let list = text.to_ascii_uppercase().replace("RLIMIT_", "");
    let mut limits = RESOURCE_LIMITS.map(str::to_owned).to_vec();
    if list == "NONE" {
        limits.clear();
    } else if list != "ALL" {
        value::check_words(&list, &RESOURCE_LIMITS)?;
        limits.retain(|limit| value::list_items(&list).any(|item| item == limit));
    }
    Ok(limits)
}

fn limits_not_named(text: &str) -> Result<Vec<String>, SyntaxError> {
    let named = limits_named(text)?;
    let mut limits = RESOURCE_LIMITS.map(str::to_owned).to_vec();
    limits.retain(|limit| !named.contains(limit));
    Ok(limits)
}

/// `30`, or `task=30,energy=60`. Only the interval for tasks is used. The others belong to plugins,
/// which are reported under their own keys.
fn set_usage_interval(config: &mut Config, text: &str) -> Result<(), SyntaxError> {
    for item in value::list_items(text) {
        let (kind, seconds) = item.split_once('=').unwrap_or(("task", item));
        value::check_words(kind, &["task", "energy", "network", "filesystem"])?;
        let seconds = u32::parse(seconds)?;
        if kind.eq_ignore_ascii_case("task") {
            config.agent.usage_interval_seconds = seconds;
        }
    }
    Ok(())
}

/// A range that starts at zero means any port.
fn parse_srun_ports(text: &str) -> Result<Option<(u16, u16)>, SyntaxError> {
    match value::port_range(text)? {
        (0, _) => Ok(None),
        ports => Ok(Some(ports)),
    }
}

fn show_srun_ports(config: &Config) -> Option<String> {
    let (first, last) = config.agent.srun_ports.unwrap_or((0, 0));
    Some(format!("{first}-{last}"))
}

/// As it was written. Without it, all are propagated unless the other key makes exceptions.
fn show_propagated_limits(config: &Config) -> Option<String> {
    let written = &config.origin.written_values;
    let shown = match written.get("PropagateResourceLimits") {
        Some(limits) => limits,
        None if written.contains_key("PropagateResourceLimitsExcept") => NULL,
        None => "ALL",
    };
    Some(shown.to_owned())
}
