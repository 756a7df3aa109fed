//! The versions of Slurm's interface.
//!
//! Replies have the form of the latest, since older clients ignore the fields that they do not
//! know. Only a value that an older client would refuse is downgraded to its earlier spelling.

use serde_json::{Value, json};

use super::routes::ReplyKind;

/// Oldest first.
pub const SLURM_VERSIONS: [&str; 4] = ["v0.0.42", "v0.0.43", "v0.0.44", "v0.0.45"];

/// The words of `select_type` before v0.0.45.
#[rustfmt::skip]
const OLD_SELECT_TYPES: [&str; 10] = [
    "CPU", "SOCKET", "CORE", "BOARD", "MEMORY", "ONE_TASK_PER_CORE", "PACK_NODES",
    "CORE_DEFAULT_DIST_BLOCK", "LLN", "LINEAR",
];

/// Rewrites one item of a reply's list for an older client.
pub type Downgrade = fn(&mut Value);

/// A reply's `meta`: that of `--json`, with the route's version in place of a command line.
pub fn meta(cluster_name: &str, version: &str) -> Value {
    json!({
        "plugin": {
            "type": "openapi/slalom",
            "name": "Slalom",
            "data_parser": format!("data_parser/{version}"),
        },
        "command": [],
        "slurm": slalom_render::json::release(cluster_name),
    })
}

/// `None` if this version's clients take that kind of reply as it is.
pub fn downgrade(version: &str, reply: ReplyKind) -> Option<Downgrade> {
    if SLURM_VERSIONS.last() == Some(&version) {
        return None;
    }
    match reply {
        ReplyKind::Jobs => Some(downgrade_job),
        ReplyKind::Partitions => Some(downgrade_partition),
        _ => None,
    }
}

fn downgrade_job(job: &mut Value) {
    if let Some(select_type) = job.pointer_mut("/job_resources/select_type") {
        downgrade_select_type(select_type);
    }
}

fn downgrade_partition(partition: &mut Value) {
    downgrade_select_type(&mut partition["select_type"]);
    partition["cpus"]["task_binding"] = json!(0);
}

/// Turns `CR_CORE_MEMORY` into `CORE` and `MEMORY`, and drops the words that had no older form.
fn downgrade_select_type(list: &mut Value) {
    let items = list.as_array().map(Vec::as_slice).unwrap_or_default();
    let mut old_words = Vec::new();
    for word in items.iter().filter_map(Value::as_str) {
        let word = word.trim_start_matches("CR_");
        match word.strip_suffix("_MEMORY") {
            Some(unit) => old_words.extend([unit, "MEMORY"]),
            None => old_words.push(word),
        }
    }
    old_words.retain(|word| OLD_SELECT_TYPES.contains(word));
    *list = old_words.into();
}
