//! Settings that would protect users and that Slalom cannot honour. Each stops the daemons until slalom.conf's
//! AcceptUnsupported names its key, so that no site loses a protection without knowing.

use std::collections::BTreeSet;

use slalom_model::SyntaxError;

use crate::files::lexer;
use crate::files::reader::{Reader, Source};
use crate::keys::SLURM;
use crate::keys::value;
use crate::report::{Finding, Findings};
use crate::{Config, ConfigError, Status};

const SPANK_KEY: &str = "PlugStackConfig";
const USUAL_SPANK_FILE: &str = "plugstack.conf";

/// Reads a value of AcceptUnsupported. Any key of slurm.conf will do, so the line stays valid once a key is supported.
pub(crate) fn accept(config: &mut Config, text: &str) -> Result<(), SyntaxError> {
    for name in value::items(text) {
        let (_, key) = SLURM.find(name)?;
        config.origin.accepted.insert(key.name);
    }
    Ok(())
}

/// Reports each SPANK plugin that the site lists. Slurm fails a job if a `required` one does not load.
pub(crate) fn check_spank_plugins(config: &Config, source: Source, findings: &mut Findings) {
    let file = config
        .origin
        .written
        .get(SPANK_KEY)
        .map_or(USUAL_SPANK_FILE, String::as_str);
    if !source.has(file) {
        return;
    }
    // With a reader of its own, because these files are not sent to the nodes.
    let mut read_errors = Findings::default();
    for line in Reader::new(source).lines(file, &mut read_errors) {
        if lexer::first_key(&line.text).eq_ignore_ascii_case("optional") {
            findings.add(
                &line,
                Status::Unsupported,
                SPANK_KEY,
                "this optional SPANK plugin is not loaded",
            );
        } else {
            findings.add(
                &line,
                Status::Refused,
                SPANK_KEY,
                "this required SPANK plugin is not loaded",
            );
        }
    }
    if let Some(Finding { line, note, .. }) = read_errors.first_wrong() {
        findings.add(
            line,
            Status::Refused,
            SPANK_KEY,
            format_args!("it may list a required SPANK plugin, but {note}"),
        );
    }
}

/// Makes each refused setting that the site has accepted an ordinary unsupported one.
pub(crate) fn apply_acceptance(config: &Config, findings: &mut Findings) {
    for finding in &mut findings.all {
        if finding.status == Status::Refused && config.origin.accepted.contains(key_of(finding)) {
            finding.status = Status::Unsupported;
        }
    }
}

/// The error for the settings that are still refused. It names them all, so that one edit is enough.
pub(crate) fn refusal(findings: &Findings) -> Option<ConfigError> {
    let refused: Vec<&Finding> = findings
        .all
        .iter()
        .filter(|finding| finding.status == Status::Refused)
        .collect();
    let Finding {
        line,
        subject,
        note,
        ..
    } = refused.first()?;
    let keys: BTreeSet<&str> = refused.iter().map(|finding| key_of(finding)).collect();
    let keys = Vec::from_iter(keys).join(",");
    Some(ConfigError::unusable(format!(
        "{line}: {subject}: {note}. Users would lose a protection; to run without it, put AcceptUnsupported={keys} \
         in slalom.conf"
    )))
}

fn key_of(finding: &Finding) -> &str {
    finding
        .subject
        .split_once('=')
        .map_or(&finding.subject, |(key, _)| key)
}
