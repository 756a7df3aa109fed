//! PrivateData from a slurmdbd.conf that lies beside slurm.conf.
//!
//! That file also holds a database password. So nothing else of it is kept, shown in an error or sent to the nodes.

use std::sync::Arc;

use crate::files::lexer;
use crate::files::reader::{Reader, Source};
use crate::keys::SLURMDBD;
use crate::report::{Finding, Findings, Line};
use crate::{Config, Status};

const FILE: &str = "slurmdbd.conf";
const KEY: &str = "PrivateData";

/// Adds what the file makes private. If it cannot be read, all that it could make private is.
pub(crate) fn add_private_data(config: &mut Config, source: Source, findings: &mut Findings) {
    if !source.has(FILE) {
        return;
    }
    let mut read_errors = Findings::default();
    let mut settings = Vec::new();
    for line in Reader::new(source).lines(FILE, &mut read_errors) {
        if !line
            .text
            .to_ascii_lowercase()
            .contains(&KEY.to_ascii_lowercase())
        {
            continue;
        }
        let Ok(pairs) = lexer::pairs(&line.text) else {
            read_errors.add(
                &line,
                Status::Wrong,
                "",
                "this line is not of the form Key=Value",
            );
            continue;
        };
        for pair in pairs
            .iter()
            .filter(|pair| pair.key.eq_ignore_ascii_case(KEY))
        {
            settings.push(with_text(&line, format!("{KEY}=\"{}\"", pair.value)));
        }
    }
    SLURMDBD.apply(config, &settings, findings);

    if let Some(Finding { line, note, .. }) = read_errors.first_wrong() {
        config.policy.private.hide_accounting();
        let note = format!(
            "{note}; so accounts, jobs, usage and users are taken to be private in accounting"
        );
        findings.add(&with_text(line, String::new()), Status::Doubtful, KEY, note);
    }
}

fn with_text(line: &Line, text: String) -> Arc<Line> {
    Arc::new(Line {
        text,
        file: line.file.clone(),
        ..*line
    })
}
