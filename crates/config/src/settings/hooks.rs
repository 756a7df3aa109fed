//! The site's own programs, and when and for how long they run.

use std::path::PathBuf;

use slalom_model::Hook;

pub(crate) const SUBMIT_SCRIPT: &str = "job_submit.lua";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hooks {
    /// These four hold a path or a pattern for each line of slurm.conf: see [`find_programs`].
    pub prolog: Vec<String>,
    pub epilog: Vec<String>,
    pub controller_prolog: Vec<String>,
    pub controller_epilog: Vec<String>,
    pub srun_prolog: Option<PathBuf>,
    pub srun_epilog: Option<PathBuf>,
    pub task_prolog: Option<PathBuf>,
    pub task_epilog: Option<PathBuf>,
    pub prolog_timeout_seconds: Option<u32>,
    pub epilog_timeout_seconds: Option<u32>,
    /// The PrologFlags Alloc, NoHold, DeferBatch and ForceRequeueOnFail.
    pub at_allocation: bool,
    pub never_holds_allocation: bool,
    pub defers_batch: bool,
    pub forces_requeue: bool,
    /// SchedulerParameters=nohold_on_prolog_fail.
    pub requeues_without_hold: bool,
    pub health: HealthCheck,
    /// JobSubmitPlugins=lua.
    pub runs_submit_script: bool,
    /// SlurmctldParameters=allow_user_triggers.
    pub allows_user_triggers: bool,
    /// ScronParameters: enable and explicit_scancel.
    pub enables_crontabs: bool,
    pub guards_cron_jobs: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HealthCheck {
    pub program: Option<PathBuf>,
    /// Zero means only when an agent starts.
    pub interval_seconds: u32,
    /// HealthCheckNodeState. With none of the first five, any node is checked.
    pub on_any: bool,
    pub on_allocated: bool,
    pub on_mixed: bool,
    pub on_idle: bool,
    pub on_undrained_idle: bool,
    pub cycles: bool,
    pub only_at_start: bool,
}

impl crate::Config {
    /// Where job_submit.lua is, if it is to be run.
    pub fn submit_script(&self) -> Option<PathBuf> {
        self.policy
            .hooks
            .runs_submit_script
            .then(|| self.site.path().with_file_name(SUBMIT_SCRIPT))
    }
}

impl Hooks {
    pub fn patterns(&self, hook: Hook) -> &[String] {
        match hook {
            Hook::PrologSlurmctld => &self.controller_prolog,
            Hook::Prolog => &self.prolog,
            Hook::Epilog => &self.epilog,
            Hook::EpilogSlurmctld => &self.controller_epilog,
        }
    }

    /// For all of the hook's programs together.
    pub fn timeout_seconds(&self, hook: Hook) -> Option<u32> {
        if hook.is_prolog() {
            self.prolog_timeout_seconds
        } else {
            self.epilog_timeout_seconds
        }
    }
}

/// In the order in which they run: line by line, and as in Slurm a pattern's matches from z to a. A plain path is
/// given even if it is missing, so that the hook fails.
pub fn find_programs(patterns: &[String]) -> Result<Vec<PathBuf>, String> {
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let mut programs = Vec::new();
    for pattern in patterns {
        if !pattern.contains(['*', '?', '[']) {
            programs.push(pattern.into());
            continue;
        }
        let matches =
            glob::glob_with(pattern, options).map_err(|error| format!("{pattern}: {error}"))?;
        let matches: Vec<PathBuf> = matches
            .collect::<Result<_, _>>()
            .map_err(|error| error.to_string())?;
        programs.extend(matches.into_iter().rev().filter(|path| !path.is_dir()));
    }
    Ok(programs)
}
