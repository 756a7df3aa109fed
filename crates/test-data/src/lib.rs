//! Reads the facts recorded from Slurm in `tests/data`, which unit tests are held against: each
//! command's options and fields, and the shapes of its JSON. Only tests depend on this crate.

use serde_json::Value;
use slalom_options::Table;

fn recorded(file: &str) -> String {
    std::fs::read_to_string(format!(
        "{}/../../tests/data/{file}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

/// The rest of each row that begins with the command's name.
fn recorded_rows(file: &str, command: &str) -> Vec<String> {
    let text = recorded(file);
    let rows: Vec<_> = text
        .lines()
        .filter_map(|row| row.strip_prefix(command)?.strip_prefix('\t'))
        .collect();
    assert!(!rows.is_empty());
    rows.into_iter().map(String::from).collect()
}

pub fn recorded_fields(command: &str) -> Vec<String> {
    recorded_rows("fields.tsv", command)
}

pub fn assert_has_every_option<T>(command: &str, table: &Table<T>) {
    for row in recorded_rows("options.tsv", command) {
        let cells: Vec<_> = row.split('\t').collect();
        let option = table.rows.iter().find(|option| option.long == cells[0]);
        assert_eq!(
            option.map(|option| option.short),
            Some(cells[1].chars().next()),
            "--{}",
            cells[0]
        );
    }
}

pub fn recorded_json(file: &str) -> Value {
    serde_json::from_str(&recorded(&format!("json/{file}.json"))).unwrap()
}

/// The same keys in the same order, with values of the same types, all the way down.
pub fn assert_same_shape(ours: &Value, slurms: &Value, path: &str) {
    match (ours, slurms) {
        (Value::Object(ours), Value::Object(slurms)) => {
            assert_eq!(
                Vec::from_iter(ours.keys()),
                Vec::from_iter(slurms.keys()),
                "{path}"
            );
            for (key, value) in ours {
                assert_same_shape(value, &slurms[key], &format!("{path}.{key}"));
            }
        }
        (Value::Array(ours), Value::Array(slurms)) => {
            for (ours, slurms) in ours.iter().zip(slurms) {
                assert_same_shape(ours, slurms, &format!("{path}[]"));
            }
        }
        _ => assert_eq!(
            std::mem::discriminant(ours),
            std::mem::discriminant(slurms),
            "{path}"
        ),
    }
}
