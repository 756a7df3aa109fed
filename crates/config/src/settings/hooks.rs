//! The site's own programs, and when and for how long they run.

use std::path::PathBuf;

use slalom_model::Hook;

use super::Config;
use crate::Site;
use crate::files::is_glob_pattern;

pub(crate) const SUBMIT_SCRIPT: &str = "job_submit.lua";
pub(crate) const CLI_FILTER_SCRIPT: &str = "cli_filter.lua";

/// A word of CliFilterPlugins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CliFilterPlugin {
    Lua,
    UserDefaults,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hooks {
    /// A path or a pattern for each Prolog line. [`find_programs`] expands them, as it does those
    /// of the next three fields.
    pub prolog: Vec<String>,
    pub epilog: Vec<String>,
    /// PrologSlurmctld.
    pub controller_prolog: Vec<String>,
    /// EpilogSlurmctld.
    pub controller_epilog: Vec<String>,
    pub srun_prolog: Option<PathBuf>,
    pub srun_epilog: Option<PathBuf>,
    pub task_prolog: Option<PathBuf>,
    pub task_epilog: Option<PathBuf>,
    pub prolog_timeout_seconds: Option<u32>,
    pub epilog_timeout_seconds: Option<u32>,
    /// PrologFlags=Alloc.
    pub at_allocation: bool,
    /// PrologFlags=NoHold.
    pub never_holds_allocation: bool,
    /// PrologFlags=DeferBatch.
    pub defers_batch: bool,
    /// PrologFlags=ForceRequeueOnFail.
    pub forces_requeue: bool,
    /// SchedulerParameters=nohold_on_prolog_fail.
    pub requeues_without_hold: bool,
    pub health: HealthCheck,
    /// JobSubmitPlugins=lua.
    pub runs_submit_script: bool,
    /// CliFilterPlugins, in the order in which they run.
    pub cli_filters: Vec<CliFilterPlugin>,
    /// CliFilterParameters=cli_filter_lua_path.
    pub cli_filter_path: Option<PathBuf>,
    /// SlurmctldParameters=allow_user_triggers.
    pub allows_user_triggers: bool,
    /// ScronParameters=enable.
    pub enables_crontabs: bool,
    /// ScronParameters=explicit_scancel.
    pub needs_explicit_scancel: bool,
}

/// HealthCheckProgram and its keys. Each flag is a word of HealthCheckNodeState. If none of the
/// `on_` flags is set, a node is checked in any state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HealthCheck {
    pub program: Option<PathBuf>,
    /// Zero means that it runs only when an agent starts.
    pub interval_seconds: u32,
    /// How long it may run. Zero means the default.
    pub timeout_seconds: u32,
    pub on_any: bool,
    pub on_allocated: bool,
    pub on_mixed: bool,
    pub on_idle: bool,
    /// NONDRAINED_IDLE.
    pub on_undrained_idle: bool,
    /// CYCLE: the nodes are checked in groups, spread over the interval.
    pub cycles: bool,
    /// START_ONLY.
    pub only_at_start: bool,
}

impl Config {
    /// Where job_submit.lua is, if it is to be run.
    pub fn submit_script(&self) -> Option<PathBuf> {
        if !self.policy.hooks.runs_submit_script {
            return None;
        }
        Some(self.site.path().with_file_name(SUBMIT_SCRIPT))
    }
}

impl Hooks {
    /// Where cli_filter.lua is, if it is to be run.
    pub fn cli_filter_script(&self, site: &Site) -> Option<PathBuf> {
        if !self.cli_filters.contains(&CliFilterPlugin::Lua) {
            return None;
        }
        let beside_slurm_conf = || site.path().with_file_name(CLI_FILTER_SCRIPT);
        Some(
            self.cli_filter_path
                .clone()
                .unwrap_or_else(beside_slurm_conf),
        )
    }

    pub fn patterns(&self, hook: Hook) -> &[String] {
        match hook {
            Hook::PrologSlurmctld => &self.controller_prolog,
            Hook::Prolog => &self.prolog,
            Hook::Epilog => &self.epilog,
            Hook::EpilogSlurmctld => &self.controller_epilog,
        }
    }

    /// The time limit for all of the hook's programs together.
    pub fn timeout_seconds(&self, hook: Hook) -> Option<u32> {
        if hook.is_prolog() {
            self.prolog_timeout_seconds
        } else {
            self.epilog_timeout_seconds
        }
    }
}

/// Expands a hook's patterns to its programs, in the order in which they run: line by line, and
/// each pattern's matches from z to a, as in Slurm.
///
/// A plain path is returned even if it is missing, so that the hook fails.
pub fn find_programs(patterns: &[String]) -> Result<Vec<PathBuf>, String> {
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let mut programs = Vec::new();
    for pattern in patterns {
        if !is_glob_pattern(pattern) {
            programs.push(pattern.into());
            continue;
        }
        let matches: Vec<PathBuf> = glob::glob_with(pattern, options)
            .map_err(|error| format!("{pattern}: {error}"))?
            .collect::<Result<_, _>>()
            .map_err(|error| error.to_string())?;
        programs.extend(matches.into_iter().rev().filter(|path| !path.is_dir()));
    }
    Ok(programs)
}
