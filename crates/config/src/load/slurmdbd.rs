//! Reads PrivateData from a slurmdbd.conf that lies beside slurm.conf.
//!
//! That file also holds a database password. So nothing else of it is kept, shown in an error or
//! sent to the nodes.

use std::sync::Arc;

use crate::Config;
use crate::files::{Reader, Source, lexer};
use crate::keys::SLURMDBD;
use crate::report::{Findings, Line};

const FILE: &str = "slurmdbd.conf";
const KEY: &str = "PrivateData";

/// Hides what the file makes private. If it cannot be read, all that it could make private is
/// hidden.
pub(super) fn apply_private_data(config: &mut Config, source: Source, findings: &mut Findings) {
    if !source.has(FILE) {
        return;
    }
    let mut read_errors = Findings::default();
    let lines = private_data_lines(source, &mut read_errors);
    SLURMDBD.apply(config, &lines, findings);

    if let Some(error) = read_errors.first_mistake() {
        config.policy.private.hide_accounting();
        let note = format!(
            "{}; so accounts, events, jobs, reservations, usage and users are taken to be private in accounting",
            error.note
        );
        findings.doubtful(&with_text(&error.line, String::new()), KEY, note);
    }
}

/// A line for each PrivateData pair in the file, with that pair alone as its text.
fn private_data_lines(source: Source, read_errors: &mut Findings) -> Vec<Arc<Line>> {
    let lower_key = KEY.to_ascii_lowercase();
    let mut lines = Vec::new();
    for line in Reader::new(source).lines(FILE, read_errors) {
        if !line.text.to_ascii_lowercase().contains(&lower_key) {
            continue;
        }
        // The lexer's own error would quote the line.
        let Ok(pairs) = lexer::pairs(&line.text) else {
            read_errors.wrong(&line, "", "this line is not of the form Key=Value");
            continue;
        };
        for pair in pairs {
            if pair.key.eq_ignore_ascii_case(KEY) {
                lines.push(with_text(&line, format!("{KEY}=\"{}\"", pair.value)));
            }
        }
    }
    lines
}

fn with_text(line: &Line, text: String) -> Arc<Line> {
    Arc::new(Line {
        text,
        file: line.file.clone(),
        ..*line
    })
}
