//! The versions of the interface. Replies have the shapes of the last, with fields that earlier clients pass over.
//! Only where an earlier client would refuse a value is it spelt in the earlier way.

use serde_json::{Value, json};

use crate::slurmrestd::openapi::Shape;

pub const VERSIONS: [&str; 4] = ["v0.0.42", "v0.0.43", "v0.0.44", "v0.0.45"];

/// The words of `select_type` before v0.0.45.
#[rustfmt::skip]
const SELECTIONS: [&str; 10] = [
    "CPU", "SOCKET", "CORE", "BOARD", "MEMORY", "ONE_TASK_PER_CORE", "PACK_NODES", "CORE_DEFAULT_DIST_BLOCK", "LLN",
    "LINEAR",
];

/// Changes one item of a reply's list.
pub type Respelling = fn(&mut Value);

pub fn respelling(version: &str, shape: Shape) -> Option<Respelling> {
    match shape {
        _ if VERSIONS.last() == Some(&version) => None,
        Shape::Jobs => Some(|job| {
            job.pointer_mut("/job_resources/select_type")
                .into_iter()
                .for_each(selection)
        }),
        Shape::Partitions => Some(|partition| {
            selection(&mut partition["select_type"]);
            partition["cpus"]["task_binding"] = json!(0);
        }),
        _ => None,
    }
}

/// `CR_CORE_MEMORY` as `CORE` and `MEMORY`.
fn selection(list: &mut Value) {
    let words = list
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .flat_map(|word| {
            let word = word.trim_start_matches("CR_");
            word.strip_suffix("_MEMORY")
                .map_or([word, ""], |unit| [unit, "MEMORY"])
        });
    *list = words.filter(|word| SELECTIONS.contains(word)).collect();
}
