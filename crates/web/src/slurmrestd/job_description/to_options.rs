//! The description of a new job, as options of sbatch.

use serde_json::Value;
use slalom_options::Given;

use super::command_line_text;
use crate::http::ApiError;
use crate::slurmrestd::fields::values::{non_empty_text, words};
use crate::slurmrestd::fields::{Field, given};

/// Each word of the field `flags`, with the option and the value that it stands for.
const FLAGS: &[(&str, &str, &str)] = &[
    ("KILL_INVALID_DEPENDENCY", "kill-on-invalid-dep", "yes"),
    ("NO_KILL_INVALID_DEPENDENCY", "kill-on-invalid-dep", "no"),
    ("GRES_BINDING_ENFORCED", "gres-flags", "enforce-binding"),
    ("GRES_BINDING_DISABLED", "gres-flags", "disable-binding"),
    ("SPREAD_JOB", "spread-job", ""),
    ("PREFER_MINIMUM_NODE_COUNT", "use-min-nodes", ""),
    ("STEPMGR_ENABLED", "stepmgr", ""),
    ("SPREAD_SEGMENTS", "spread-segments", ""),
    ("CONSOLIDATE_SEGMENTS", "consolidate-segments", ""),
    ("EXPEDITED_REQUEUE", "requeue", "expedited"),
];

/// The ways in which clients write "GPUs" before an amount.
const GPU_PREFIXES: [&str; 5] = ["gres/gpu:", "gres/gpu=", "gres:gpu:", "gpu:", "gpu="];

/// The options that one field of `job` stands for. Most stand for the one in their row, or none.
pub fn options_for(field: &Field, job: &Value) -> Result<Vec<Given>, ApiError> {
    let text = command_line_text(field, job)?.unwrap_or_default();
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let option = match field.name {
        "flags" => return options_for_flags(field, job),
        "end_time" => {
            let cause = "a new job takes time_limit or deadline";
            return Err(ApiError::unusable(field.name, cause));
        }
        "requeue" if text == "no" => Some(given("no-requeue", "")),
        "kill_on_node_fail" if text == "no" => Some(given("no-kill", "")),
        "shared" if text == "none" => Some(given("exclusive", "")),
        "shared" => Some(given("exclusive", &text)),
        _ if field.is_flag() => field.option_in(job),
        _ => {
            let value = option_value(field, job, text)?;
            field.option.map(|long| given(long, &value))
        }
    };
    Ok(option.into_iter().collect())
}

/// The value of the field's option, which some fields spell otherwise or share with other fields.
fn option_value(field: &Field, job: &Value, text: String) -> Result<String, ApiError> {
    match field.name {
        "cpus_per_tres" | "memory_per_tres" | "tres_per_job" | "tres_per_socket" => {
            gpu_amounts(field, &text)
        }
        // For sbatch, these two are a request to list the kinds of GRES.
        "tres_per_node" | "memory_binding" if text == "help" || text == "list" => {
            Err(unsupported(field, &text))
        }
        "distribution_plane_size" => Ok(format!("plane={text}")),
        "required_switches" => match non_empty_text(&job["wait_for_switch"]) {
            Some(seconds) => Ok(format!("{text}@0:{seconds}")),
            None => Ok(text),
        },
        "kill_warning_signal" => signal_value(field, job, &text),
        _ => Ok(text),
    }
}

fn unsupported(field: &Field, word: &str) -> ApiError {
    let name = field.name;
    ApiError::unusable(name, format_args!("{word:?} is not supported in {name}"))
}

fn options_for_flags(field: &Field, job: &Value) -> Result<Vec<Given>, ApiError> {
    let mut options = Vec::new();
    for word in words(&job[field.name]) {
        let row = FLAGS
            .iter()
            .find(|(name, ..)| name.eq_ignore_ascii_case(&word));
        let Some((_, long, value)) = row else {
            return Err(unsupported(field, &word));
        };
        options.push(given(long, value));
    }
    Ok(options)
}

/// Turns `gres/gpu:a100:2` into `a100:2`, for each item of a list.
fn gpu_amounts(field: &Field, text: &str) -> Result<String, ApiError> {
    let mut amounts = Vec::new();
    for item in text.split([',', ';']) {
        let amount = GPU_PREFIXES
            .iter()
            .find_map(|prefix| item.trim().strip_prefix(prefix));
        let Some(amount) = amount else {
            let cause = "only GPUs are counted so, as in gres/gpu:2";
            return Err(ApiError::unusable(field.name, cause));
        };
        amounts.push(amount);
    }
    Ok(amounts.join(","))
}

/// The three `kill_warning_` fields as the value of `--signal`: `[BR:]SIGNAL[@SECONDS]`.
fn signal_value(field: &Field, job: &Value, signal: &str) -> Result<String, ApiError> {
    let mut value = String::new();
    for flag in words(&job["kill_warning_flags"]) {
        match flag.as_str() {
            "BATCH_JOB" => value.push('B'),
            "RESERVATION_JOB" => value.push('R'),
            _ => return Err(unsupported(field, &flag)),
        }
    }
    if !value.is_empty() {
        value.push(':');
    }
    value.push_str(signal);
    if let Some(seconds) = non_empty_text(&job["kill_warning_delay"]) {
        value += &format!("@{seconds}");
    }
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::super::JOB_FIELDS;
    use super::*;

    #[test]
    fn every_option_that_a_field_or_a_flag_names_exists_in_sbatch() {
        let table = slalom_commands::sbatch::table();
        let of_fields = JOB_FIELDS.iter().filter_map(|field| field.option);
        let of_flags = FLAGS.iter().map(|(_, long, _)| *long);
        for long in of_fields.chain(of_flags) {
            assert!(table.rows.iter().any(|row| row.long == long), "--{long}");
        }
    }
}
