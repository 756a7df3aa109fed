//! A request's JSON values, as the text that a user would have typed for a command.

use serde_json::Value;
use slalom_model::hostlist;

use super::FieldType::{Number, Text};
use super::{Field, field, shown_only};

/// The text of Slurm's `{"infinite": true}`.
pub const INFINITE: &str = "INFINITE";

/// `None` if the value is not set.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::Bool(true) => Some("yes".to_owned()),
        Value::Bool(false) => Some("no".to_owned()),
        // A whole number that was written like 4.0.
        Value::Number(number) if number.is_f64() => Some(format!("{:.0}", number.as_f64()?)),
        Value::Number(number) => Some(number.to_string()),
        Value::String(text) => Some(text.clone()),
        Value::Array(_) => Some(words(value).join(",")),
        // Slurm's `{set, infinite, number}`.
        Value::Object(_) if value["infinite"] == true => Some(INFINITE.to_owned()),
        Value::Object(_) if value["set"] == false => None,
        Value::Object(_) => text(&value["number"]),
    }
}

pub fn non_empty_text(value: &Value) -> Option<String> {
    text(value).filter(|text| !text.is_empty())
}

/// The items of a list, or of a string with commas. A comma within a host list's brackets stays.
pub fn words(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().filter_map(text).collect(),
        Value::String(list) if !list.is_empty() => {
            hostlist::split(list).map(str::to_owned).collect()
        }
        _ => Vec::new(),
    }
}

/// Whether it is null, false, empty or not set. Some clients send every field, and fill those that
/// they do not mean with such values.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Bool(flag) => !flag,
        Value::Object(object) if !object.contains_key("set") => object.is_empty(),
        _ => non_empty_text(value).is_none(),
    }
}

/// The objects of a list in a body. There are none if the list is missing.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// One item of a list of TRES.
pub const RESOURCE: &[Field] = &[
    field("type", Text),
    field("name", Text),
    field("count", Number),
    shown_only("id"),
];

/// Each name, such as `cpu` or `gres/gpu`, with its count, from a list of [`RESOURCE`].
pub fn resource_counts(list: &Value) -> Vec<(String, String)> {
    let mut counts = Vec::new();
    for item in items(list) {
        let parts = [&item["type"], &item["name"]].into_iter();
        let name = Vec::from_iter(parts.filter_map(non_empty_text)).join("/");
        counts.push((name, text(&item["count"]).unwrap_or_default()));
    }
    counts
}
