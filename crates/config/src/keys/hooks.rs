//! The keys of slurm.conf that name the site's own programs: prologs, epilogs, the health check and
//! the Lua scripts. ScronParameters is here too.

use slalom_model::SyntaxError;

use super::row::{Key, field, setter, word};
use super::value::{NULL, absolute_path, number};
use crate::{CliFilterPlugin, Config};

type Row = Key<Config>;

/// How Slurm writes "no timeout". Zero means the same.
const NO_TIMEOUT: u32 = 65534;

/// A key that may be repeated, each time with a program's path or a pattern of paths.
macro_rules! programs {
    ($name:literal, $field:ident) => {
        Row::honoured($name, |config, text| {
            add_pattern(&mut config.policy.hooks.$field, text)
        })
        .shows_each(|config| config.policy.hooks.$field.clone())
    };
}

#[rustfmt::skip]
pub(super) const KEYS: &[Row] = &[
    programs!("Prolog", prolog),
    programs!("Epilog", epilog),
    programs!("PrologSlurmctld", controller_prolog),
    programs!("EpilogSlurmctld", controller_epilog),
    field!("SrunProlog", policy.hooks.srun_prolog),
    field!("SrunEpilog", policy.hooks.srun_epilog),
    field!("TaskProlog", policy.hooks.task_prolog),
    field!("TaskEpilog", policy.hooks.task_epilog),
    // The next two keys are applied after this one, and so override it.
    Row::honoured("PrologEpilogTimeout", set_both_timeouts).default("65534"),
    setter!("PrologTimeout", policy.hooks.prolog_timeout_seconds, parse_timeout),
    setter!("EpilogTimeout", policy.hooks.epilog_timeout_seconds, parse_timeout),
    Row::choice("PrologFlags", PROLOG_FLAGS).shows_flags_or(NULL),
    field!("HealthCheckProgram", policy.hooks.health.program),
    field!("HealthCheckInterval", policy.hooks.health.interval_seconds).unit("sec"),
    Row::choice("HealthCheckNodeState", HEALTH_CHECK_STATES).shows_flags_or("ANY"),
    field!("HealthCheckTimeout", policy.hooks.health.timeout_seconds, |text| number(text, 0, u16::MAX.into())).unit("sec"),
    Row::protective("JobSubmitPlugins", "only lua is run").except(SUBMIT_PLUGINS).null_default(),
    Row::protective("CliFilterPlugins", "only lua and user_defaults are run").except(CLI_FILTERS).null_default(),
    Row::choice("CliFilterParameters", CLI_FILTER_PARAMETERS).null_default(),
    Row::choice("ScronParameters", SCRON_PARAMETERS).null_default(),
];

#[rustfmt::skip]
const SUBMIT_PLUGINS: &[Row] = &[word!("job_submit/lua", policy.hooks.runs_submit_script = true)];

#[rustfmt::skip]
const CLI_FILTERS: &[Row] = &[
    Row::honoured("cli_filter/lua", |config, _| add_cli_filter(config, CliFilterPlugin::Lua)),
    Row::honoured("cli_filter/user_defaults", |config, _| add_cli_filter(config, CliFilterPlugin::UserDefaults)),
    Row::not_needed("cli_filter/none", "it does nothing"),
];

#[rustfmt::skip]
const CLI_FILTER_PARAMETERS: &[Row] = &[setter!("cli_filter_lua_path", policy.hooks.cli_filter_path, absolute_path)];

const SCRON_PARAMETERS: &[Row] = &[
    word!("enable", policy.hooks.enables_crontabs = true),
    word!(
        "explicit_scancel",
        policy.hooks.needs_explicit_scancel = true
    ),
];

#[rustfmt::skip]
const PROLOG_FLAGS: &[Row] = &[
    word!("Alloc", policy.hooks.at_allocation = true),
    word!("DeferBatch", policy.hooks.at_allocation = true, policy.hooks.defers_batch = true),
    word!("NoHold", policy.hooks.at_allocation = true, policy.hooks.never_holds_allocation = true),
    word!("ForceRequeueOnFail", policy.hooks.at_allocation = true, policy.hooks.forces_requeue = true),
    Row::unsupported("Contain", "there is no extern step; it only sets Alloc").sets(set_alloc),
    Row::unsupported("RunInJob", "hooks run outside the job; it only sets Alloc").sets(set_alloc),
    Row::unsupported("X11", "X11 is not forwarded; it only sets Alloc").sets(set_alloc),
    Row::unsupported("Serial", "the hooks of different jobs run side by side; use flock in them"),
];

#[rustfmt::skip]
const HEALTH_CHECK_STATES: &[Row] = &[
    word!("ANY", policy.hooks.health.on_any = true),
    word!("ALLOC", policy.hooks.health.on_allocated = true),
    word!("MIXED", policy.hooks.health.on_mixed = true),
    word!("IDLE", policy.hooks.health.on_idle = true),
    word!("NONDRAINED_IDLE", policy.hooks.health.on_undrained_idle = true),
    word!("CYCLE", policy.hooks.health.cycles = true),
    word!("START_ONLY", policy.hooks.health.only_at_start = true),
    Row::unsupported("REBOOT_ONLY", "the check runs whenever an agent starts").sets(|config, _| {
        config.policy.hooks.health.only_at_start = true;
        Ok(())
    }),
];

fn add_pattern(patterns: &mut Vec<String>, text: &str) -> Result<(), SyntaxError> {
    // A relative path would depend on the folder in which the daemon was started.
    if !text.starts_with('/') || glob::Pattern::new(text).is_err() {
        let expected = "a full path, or a pattern such as /etc/slurm/prolog.d/*";
        return Err(SyntaxError::not(text, expected));
    }
    patterns.push(text.to_owned());
    Ok(())
}

fn add_cli_filter(config: &mut Config, plugin: CliFilterPlugin) -> Result<(), SyntaxError> {
    config.policy.hooks.cli_filters.push(plugin);
    Ok(())
}

fn parse_timeout(text: &str) -> Result<Option<u32>, SyntaxError> {
    match number(text, 0, u32::from(u16::MAX))? {
        0 | NO_TIMEOUT.. => Ok(None),
        seconds => Ok(Some(seconds)),
    }
}

fn set_both_timeouts(config: &mut Config, text: &str) -> Result<(), SyntaxError> {
    let seconds = parse_timeout(text)?;
    config.policy.hooks.prolog_timeout_seconds = seconds;
    config.policy.hooks.epilog_timeout_seconds = seconds;
    Ok(())
}

fn set_alloc(config: &mut Config, _: &str) -> Result<(), SyntaxError> {
    config.policy.hooks.at_allocation = true;
    Ok(())
}
