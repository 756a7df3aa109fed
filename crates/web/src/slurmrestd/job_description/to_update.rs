//! A description as an update of a job that exists, by the keys of `scontrol update`.

use serde_json::Value;
use slalom_commands::scontrol::{self, Assignment};
use slalom_model::JobPatch;

use super::{JOB_FIELDS, command_line_text};
use crate::http::ApiError;
use crate::slurmrestd::fields::values::INFINITE;

pub struct Update {
    pub patch: JobPatch,
    pub hold: HoldChange,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HoldChange {
    Unchanged,
    Hold,
    Release,
}

pub fn update_from(job: &Value) -> Result<Update, ApiError> {
    let mut hold = match job["hold"].as_bool() {
        Some(true) => HoldChange::Hold,
        Some(false) => HoldChange::Release,
        None => HoldChange::Unchanged,
    };
    let mut changes = Vec::new();
    for field in JOB_FIELDS {
        let name = field.name;
        let Some(text) = command_line_text(field, job)? else {
            continue;
        };
        let value = match (name, text.as_str()) {
            // `hold` was read above, and the other two are read with `nodes`.
            ("hold" | "minimum_nodes" | "maximum_nodes", _) => continue,
            ("priority", INFINITE) => {
                hold = HoldChange::Release;
                continue;
            }
            ("shared", "") => continue,
            ("shared", "none") => "exclusive",
            ("shared", "oversubscribe") => "yes",
            (_, text) => text,
        };
        if let Some(key) = field.key {
            let change = scontrol::job_change(Assignment { key, value })
                .map_err(|failure| ApiError::refused_value(name, failure))?;
            changes.push(change);
        } else if !field.is_blank_in(job) {
            let cause = format!("{name} cannot be changed");
            return Err(ApiError::unusable(name, cause));
        }
    }
    let patch = JobPatch::from_iter(changes);
    Ok(Update { patch, hold })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_that_a_field_names_exists_in_scontrol() {
        for key in JOB_FIELDS.iter().filter_map(|field| field.key) {
            if let Err(failure) = scontrol::job_change(Assignment { key, value: "1" }) {
                assert!(!failure.hints.concat().starts_with("write one of"), "{key}");
            }
        }
    }
}
