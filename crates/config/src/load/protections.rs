//! Stops the daemons if a setting would protect users and Slalom cannot honour it.
//!
//! Such a setting, as `UsePAM=1`, has the status [`Status::Refused`]. Naming its key in
//! slalom.conf's AcceptUnsupported turns that into a warning. So no site loses a protection without
//! knowing.

use std::collections::BTreeSet;

use crate::files::{Reader, Source, lexer};
use crate::report::{Finding, Findings};
use crate::{Config, ConfigError, Status};

const SPANK_KEY: &str = "PlugStackConfig";
const DEFAULT_SPANK_FILE: &str = "plugstack.conf";

/// Reports each SPANK plugin that the site lists. A `required` one counts as a protection, because
/// Slurm fails a job if it does not load.
pub(super) fn check_spank_plugins(config: &Config, source: Source, findings: &mut Findings) {
    let written = config.origin.written_values.get(SPANK_KEY);
    let file = written.map_or(DEFAULT_SPANK_FILE, String::as_str);
    if !source.has(file) {
        return;
    }
    // With a reader of its own, so that these files are not among those sent to the nodes.
    let mut read_errors = Findings::default();
    for line in Reader::new(source).lines(file, &mut read_errors) {
        if lexer::first_key(&line.text).eq_ignore_ascii_case("optional") {
            let note = "this optional SPANK plugin is not loaded";
            findings.add(&line, Status::Unsupported, SPANK_KEY, note);
        } else {
            let note = "this required SPANK plugin is not loaded";
            findings.add(&line, Status::Refused, SPANK_KEY, note);
        }
    }
    if let Some(error) = read_errors.first_mistake() {
        let note = format!("it may list a required SPANK plugin, but {}", error.note);
        findings.add(&error.line, Status::Refused, SPANK_KEY, note);
    }
}

/// Lowers each refused setting that AcceptUnsupported names to an ordinary unsupported one.
pub(super) fn apply_accept_unsupported(config: &Config, findings: &mut Findings) {
    let accepted_keys = &config.origin.accepted_keys;
    for finding in &mut findings.all {
        if finding.status == Status::Refused && accepted_keys.contains(key_of(finding)) {
            finding.status = Status::Unsupported;
        }
    }
}

/// Fails if a setting is still refused. The error names all their keys, so that one edit is enough.
pub(super) fn check_none_refused(findings: &Findings) -> Result<(), ConfigError> {
    let refused: Vec<&Finding> = findings
        .all
        .iter()
        .filter(|finding| finding.status == Status::Refused)
        .collect();
    let Some(first) = refused.first() else {
        return Ok(());
    };
    let keys: BTreeSet<&str> = refused.iter().map(|finding| key_of(finding)).collect();
    let keys = Vec::from_iter(keys).join(",");
    Err(ConfigError::unusable(format!(
        "{}: {}: {}. Users would lose a protection; to run without it, put \
         AcceptUnsupported={keys} in slalom.conf",
        first.line, first.subject, first.note
    )))
}

/// The finding's subject without its word: `JobSubmitPlugins` of `JobSubmitPlugins=throttle`.
fn key_of(finding: &Finding) -> &str {
    match finding.subject.split_once('=') {
        Some((key, _)) => key,
        None => &finding.subject,
    }
}
