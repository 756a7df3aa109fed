//! Warns of keys and files that have no effect, most of them because another key is not set.

use std::sync::Arc;

use slalom_model::PreemptMode;

use crate::files::Reader;
use crate::keys::{NO_TIME_SLICING, UNREAD_FILES};
use crate::report::{Findings, Line};
use crate::settings::{CLI_FILTER_SCRIPT, SUBMIT_SCRIPT};
use crate::{Config, Status};

pub(super) fn check_preempt_mode(config: &Config, settings: &[Arc<Line>], findings: &mut Findings) {
    let Some(line) = last_line_with("PreemptMode", settings) else {
        return;
    };
    let rules = &config.policy.preemption;
    // Slurm needs GANG to resume what it suspends. Without SUSPEND, it can only mean time-slicing.
    if rules.names_gang && rules.mode != PreemptMode::Suspend {
        findings.add(
            line,
            Status::Unsupported,
            "PreemptMode=GANG",
            NO_TIME_SLICING,
        );
    }
    if rules.basis.is_none() && rules.mode != PreemptMode::Off {
        let note = "it has no effect until PreemptType is set";
        findings.doubtful(line, "PreemptMode", note);
    }
}

pub(super) fn check_completion_log(
    config: &Config,
    settings: &[Arc<Line>],
    findings: &mut Findings,
) {
    let log = &config.completion_log;
    let (key, note) = match (log.kind, log.target()) {
        (None, _) if log.location.is_some() => (
            "JobCompLoc",
            "it has no effect until JobCompType is jobcomp/filetxt or jobcomp/script",
        ),
        (Some(_), None) => (
            "JobCompType",
            "no job is logged until JobCompLoc names the script",
        ),
        (_, Some((_, path))) if path.is_relative() => {
            ("JobCompLoc", "it should be an absolute path")
        }
        _ => return,
    };
    if let Some(line) = last_line_with(key, settings) {
        findings.doubtful(line, key, note);
    }
}

pub(super) fn check_cgroup_keys(config: &Config, lines: &[Arc<Line>], findings: &mut Findings) {
    let limits = &config.agent.limits;
    if limits.uses_cgroups {
        return;
    }
    for key in limits.constraints() {
        if let Some(line) = last_line_with(key, lines) {
            let note = "it has no effect until TaskPlugin names task/cgroup";
            findings.doubtful(line, key, note);
        }
    }
}

pub(super) fn check_unread_files(config: &Config, reader: &mut Reader, findings: &mut Findings) {
    for (name, instead) in UNREAD_FILES {
        if reader.source.has(name) {
            findings.add(&reader.whole_file(name), Status::Unsupported, "", instead);
        }
    }
    if reader.source.has(SUBMIT_SCRIPT) && !config.policy.hooks.runs_submit_script {
        let file = reader.whole_file(SUBMIT_SCRIPT);
        findings.doubtful(&file, "", "it needs JobSubmitPlugins=lua");
    }
    let runs_cli_filter = config
        .policy
        .hooks
        .cli_filter_script(&config.site)
        .is_some();
    if reader.source.has(CLI_FILTER_SCRIPT) && !runs_cli_filter {
        let file = reader.whole_file(CLI_FILTER_SCRIPT);
        findings.doubtful(&file, "", "it needs CliFilterPlugins=lua");
    }
}

fn last_line_with<'a>(key: &str, lines: &'a [Arc<Line>]) -> Option<&'a Arc<Line>> {
    let key = key.to_lowercase();
    lines
        .iter()
        .rfind(|line| line.text.to_lowercase().contains(&key))
}
