//! The keys of slurm.conf that name the site's prologs, epilogs, health check and submit hook, and allow crontabs.

use slalom_model::SyntaxError;

use crate::Config;
use crate::keys::table::{Key, field, setter, word};
use crate::keys::value::number;

type Row = Key<Config>;

/// Slurm's way to write "no limit".
const NO_TIMEOUT: u32 = 65534;

macro_rules! programs {
    ($name:literal, $field:ident) => {
        Row::honoured($name, |config, text| {
            add_pattern(&mut config.policy.hooks.$field, text)
        })
        .shows_each(|config| config.policy.hooks.$field.clone())
    };
}

pub(super) const KEYS: &[Row] = &[
    programs!("Prolog", prolog),
    programs!("Epilog", epilog),
    programs!("PrologSlurmctld", controller_prolog),
    programs!("EpilogSlurmctld", controller_epilog),
    field!("SrunProlog", policy.hooks.srun_prolog),
    field!("SrunEpilog", policy.hooks.srun_epilog),
    field!("TaskProlog", policy.hooks.task_prolog),
    field!("TaskEpilog", policy.hooks.task_epilog),
    // The two keys after it are applied later, and so win.
    Row::honoured("PrologEpilogTimeout", set_both_timeouts).default("65534"),
    setter!(
        "PrologTimeout",
        policy.hooks.prolog_timeout_seconds,
        timeout
    ),
    setter!(
        "EpilogTimeout",
        policy.hooks.epilog_timeout_seconds,
        timeout
    ),
    Row::choice("PrologFlags", FLAGS).null(),
    field!("HealthCheckProgram", policy.hooks.health.program),
    field!("HealthCheckInterval", policy.hooks.health.interval_seconds).unit("sec"),
    Row::choice("HealthCheckNodeState", NODE_STATES).default("ANY"),
    Row::protective("JobSubmitPlugins", "only lua is run")
        .except(SUBMIT_PLUGINS)
        .null(),
    Row::choice("ScronParameters", CRON).null(),
];

const SUBMIT_PLUGINS: &[Row] = &[word!(
    "job_submit/lua",
    policy.hooks.runs_submit_script = true
)];

const CRON: &[Row] = &[
    word!("enable", policy.hooks.enables_crontabs = true),
    word!("explicit_scancel", policy.hooks.guards_cron_jobs = true),
];

const FLAGS: &[Row] = &[
    word!("Alloc", policy.hooks.at_allocation = true),
    word!(
        "DeferBatch",
        policy.hooks.at_allocation = true,
        policy.hooks.defers_batch = true
    ),
    word!(
        "NoHold",
        policy.hooks.at_allocation = true,
        policy.hooks.never_holds_allocation = true
    ),
    word!(
        "ForceRequeueOnFail",
        policy.hooks.at_allocation = true,
        policy.hooks.forces_requeue = true
    ),
    Row::unsupported("Contain", "there is no extern step; it only sets Alloc").implies(set_alloc),
    Row::unsupported("RunInJob", "hooks run outside the job; it only sets Alloc")
        .implies(set_alloc),
    Row::unsupported("X11", "X11 is not forwarded; it only sets Alloc").implies(set_alloc),
    Row::unsupported(
        "Serial",
        "the hooks of different jobs run side by side; use flock in them",
    ),
];

const NODE_STATES: &[Row] = &[
    word!("ANY", policy.hooks.health.on_any = true),
    word!("ALLOC", policy.hooks.health.on_allocated = true),
    word!("MIXED", policy.hooks.health.on_mixed = true),
    word!("IDLE", policy.hooks.health.on_idle = true),
    word!(
        "NONDRAINED_IDLE",
        policy.hooks.health.on_undrained_idle = true
    ),
    word!("CYCLE", policy.hooks.health.cycles = true),
    word!("START_ONLY", policy.hooks.health.only_at_start = true),
    Row::unsupported("REBOOT_ONLY", "the check runs whenever an agent starts").implies(
        |config, _| {
            config.policy.hooks.health.only_at_start = true;
            Ok(())
        },
    ),
];

/// A relative path would be looked for wherever the daemon happens to be.
fn add_pattern(patterns: &mut Vec<String>, text: &str) -> Result<(), SyntaxError> {
    if !text.starts_with('/') || glob::Pattern::new(text).is_err() {
        return Err(SyntaxError::not(
            text,
            "a full path, or a pattern such as /etc/slurm/prolog.d/*",
        ));
    }
    patterns.push(text.to_owned());
    Ok(())
}

fn timeout(text: &str) -> Result<Option<u32>, SyntaxError> {
    Ok(Some(number(text, 0, u32::from(u16::MAX))?)
        .filter(|seconds| (1..NO_TIMEOUT).contains(seconds)))
}

fn set_both_timeouts(config: &mut Config, text: &str) -> Result<(), SyntaxError> {
    let (hooks, seconds) = (&mut config.policy.hooks, timeout(text)?);
    (hooks.prolog_timeout_seconds, hooks.epilog_timeout_seconds) = (seconds, seconds);
    Ok(())
}

fn set_alloc(config: &mut Config, _: &str) -> Result<(), SyntaxError> {
    config.policy.hooks.at_allocation = true;
    Ok(())
}
