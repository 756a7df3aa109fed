//! Writes JSON values as YAML.
//!
//! Slurm's YAML is version 1.1, and so are most readers. There a bare `NO` is false and `12_3` is a
//! number. Rust's libraries write version 1.2, which leaves such text bare. So this writer quotes
//! all text but a plain word, and both versions read it alike.

use serde_json::Value;

use crate::page::Page;

pub const HEADER: &str = "%YAML 1.1\n---\n";
const INDENT: usize = 2;
/// The words that stand for a truth value or for nothing, in any case.
const RESERVED_WORDS: [&str; 9] = ["y", "n", "yes", "no", "true", "false", "on", "off", "null"];

/// Writes a key of the document's own object, with its value.
pub fn write_entry(page: &mut Page, key: &str, value: &Value) {
    page.push(entry(key, value, 0));
}

/// Like [`write_entry`], but each item is made only as it is written.
pub fn write_list(page: &mut Page, key: &str, items: impl Iterator<Item = Value>) {
    let mut items = items.peekable();
    let empty = if items.peek().is_none() { " []" } else { "" };
    page.push(format!("{}:{empty}\n", text(key)));
    for value in items {
        page.push(format!("- {}", block(&value, INDENT)));
    }
}

fn entry(key: &str, value: &Value, column: usize) -> String {
    let key = text(key);
    let inner_column = match value {
        Value::Array(items) if !items.is_empty() => column,
        Value::Object(entries) if !entries.is_empty() => column + INDENT,
        _ => return format!("{key}: {}", block(value, column)),
    };
    format!(
        "{key}:\n{}{}",
        " ".repeat(inner_column),
        block(value, inner_column)
    )
}

/// The lines of a value that begins at `column`. All but the first are indented to there.
fn block(value: &Value, column: usize) -> String {
    let parts: Vec<String> = match value {
        Value::Array(items) if !items.is_empty() => {
            let item = |value| format!("- {}", block(value, column + INDENT));
            items.iter().map(item).collect()
        }
        Value::Object(entries) if !entries.is_empty() => {
            let entries = entries.iter();
            entries
                .map(|(key, value)| entry(key, value, column))
                .collect()
        }
        Value::String(string) => return text(string) + "\n",
        Value::Number(number) => return with_point(number.to_string()) + "\n",
        _ => return format!("{value}\n"),
    };
    parts.join(&" ".repeat(column))
}

/// Version 1.1 takes `1e-7` for text. It needs a point, and a sign before the exponent.
fn with_point(number: String) -> String {
    let Some((digits, exponent)) = number.split_once('e') else {
        return number;
    };
    let point = if digits.contains('.') { "" } else { ".0" };
    let sign = if exponent.starts_with(['+', '-']) {
        ""
    } else {
        "+"
    };
    format!("{digits}{point}e{sign}{exponent}")
}

fn text(string: &str) -> String {
    let is_plain = string.starts_with(|letter: char| letter.is_ascii_alphabetic() || letter == '/')
        && string
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "_-./".contains(letter))
        && !RESERVED_WORDS
            .iter()
            .any(|word| word.eq_ignore_ascii_case(string));
    if is_plain {
        return string.to_owned();
    }
    let mut quoted = String::from('"');
    for letter in string.chars() {
        match letter {
            '"' | '\\' => quoted.extend(['\\', letter]),
            '\n' => quoted.push_str("\\n"),
            _ if needs_escape(letter) => quoted.push_str(&format!("\\u{:04x}", u32::from(letter))),
            _ => quoted.push(letter),
        }
    }
    quoted + "\""
}

/// Whether a reader would refuse it, or take it for the end of a line.
fn needs_escape(letter: char) -> bool {
    letter.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(letter)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn what_an_older_reader_would_take_for_another_type_is_quoted() {
        let value = json!([
            "NO",
            "on",
            "12_3",
            "1:30",
            "2027-01-01",
            "~",
            "",
            "debug",
            1e-7,
            2.5
        ]);
        let expected = r#""NO" "on" "12_3" "1:30" "2027-01-01" "~" "" debug 1.0e-7 2.5"#;
        let lines: Vec<_> = expected
            .split(' ')
            .map(|item| format!("- {item}\n"))
            .collect();
        assert_eq!(block(&value, 0), lines.concat());
    }

    proptest! {
        #[test]
        fn any_text_reads_back_at_any_depth(letters: Vec<char>) {
            let text = String::from_iter(letters);
            let value = json!({"a": [{"b": text, "c": [[text, 1], []], "d": {"e": {}}}, null], "f": true});
            prop_assert_eq!(serde_norway::from_str::<Value>(&block(&value, 0)).unwrap(), value);
        }
    }
}
