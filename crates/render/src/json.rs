//! `--json` and `--yaml`: the envelope round every answer, and the small objects that recur in
//! them.

use std::path::Path;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};
use slalom_console::{Failure, output};
use slalom_model::{ExitStatus, SLURM_VERSION, Signal, TimeLimit, Timestamp};
use slalom_options::Given;

use super::page::Page;
use super::yaml;

/// The version of Slurm's data parser whose shapes these are.
const PARSER: &str = "v0.0.45";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    Json,
    Yaml,
}

impl Notation {
    /// From `--json` or `--yaml`.
    pub fn chosen(given: &Given) -> Result<Self, Failure> {
        check_parser(given)?;
        match given.long {
            "yaml" => Ok(Self::Yaml),
            _ => Ok(Self::Json),
        }
    }
}

/// For the optional value of `--json` and `--yaml`, which names a version of the shapes.
pub fn check_parser(given: &Given) -> Result<(), Failure> {
    match given.text().trim_start_matches("data_parser/") {
        "" | "latest" | PARSER => Ok(()),
        "list" => {
            output::complain("Possible data_parser plugins:");
            output::line(format_args!("data_parser/{PARSER}"));
            Err(Failure::silent(0))
        }
        other if other.starts_with("v0.0.") => {
            output::hint(given.locate(format_args!(
                "the output has the shape of {PARSER}, the only one on offer"
            )));
            Ok(())
        }
        _ => Err(given.invalid(format_args!("the only shape on offer is {PARSER}"))),
    }
}

/// Prints `{LIST: [...], MORE..., "meta": ..., "errors": [], "warnings": []}`, making each item
/// only as it is written.
pub fn print<T>(
    notation: Notation,
    cluster: &str,
    list: &str,
    items: &[T],
    describe: impl Fn(&T) -> Value,
    more: &[(&str, Value)],
) -> Result<(), Failure> {
    print_each(
        notation,
        cluster,
        list,
        || items.iter().map(&describe),
        more,
    )
}

/// Like [`print`], for items that `make_items` makes one by one.
pub fn print_each<I: Iterator<Item = Value>>(
    notation: Notation,
    cluster: &str,
    list: &str,
    make_items: impl Fn() -> I,
    more: &[(&str, Value)],
) -> Result<(), Failure> {
    let rest = closing_entries(cluster, more);
    match notation {
        Notation::Json => write_json(&Document {
            name: list,
            answer: Items(make_items),
            rest,
        }),
        Notation::Yaml => {
            write_yaml(|page| yaml::write_list(page, list, make_items()), &rest);
            Ok(())
        }
    }
}

/// For an answer that is one object rather than a list.
pub fn print_one(
    notation: Notation,
    cluster: &str,
    name: &str,
    answer: Value,
    more: &[(&str, Value)],
) -> Result<(), Failure> {
    let rest = closing_entries(cluster, more);
    match notation {
        Notation::Json => write_json(&Document { name, answer, rest }),
        Notation::Yaml => {
            write_yaml(|page| yaml::write_entry(page, name, &answer), &rest);
            Ok(())
        }
    }
}

/// All that follows the answer.
fn closing_entries<'a>(cluster: &str, more: &[(&'a str, Value)]) -> Vec<(&'a str, Value)> {
    let mut entries = more.to_vec();
    entries.push(("meta", meta(cluster)));
    entries.push(("errors", json!([])));
    entries.push(("warnings", json!([])));
    entries
}

fn write_json(document: &impl Serialize) -> Result<(), Failure> {
    let mut page = Page::default();
    let written = if std::env::var_os("SLURM_JSON").is_some_and(|style| style == "compact") {
        serde_json::to_writer(&mut page, document)
    } else {
        serde_json::to_writer_pretty(&mut page, document)
    };
    page.push("\n");
    written.map_err(|cause| Failure::error(format_args!("cannot write the output: {cause}")))
}

fn write_yaml(write_answer: impl FnOnce(&mut Page), rest: &[(&str, Value)]) {
    let mut page = Page::default();
    page.push(yaml::HEADER);
    write_answer(&mut page);
    for (key, value) in rest {
        yaml::write_entry(&mut page, key, value);
    }
}

/// The envelope, with the answer under the key `name`.
struct Document<'a, A> {
    name: &'a str,
    answer: A,
    rest: Vec<(&'a str, Value)>,
}

/// A list, as the function that makes its items.
struct Items<F>(F);

impl<I: Iterator<Item = Value>, F: Fn() -> I> Serialize for Items<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

impl<A: Serialize> Serialize for Document<'_, A> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(self.name, &self.answer)?;
        for (key, value) in &self.rest {
            map.serialize_entry(key, value)?;
        }
        map.end()
    }
}

fn meta(cluster: &str) -> Value {
    let mut words = std::env::args_os();
    let program = words
        .next()
        .and_then(|path| Some(Path::new(&path).file_name()?.to_owned()));
    let command: Vec<_> = program
        .into_iter()
        .chain(words)
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    json!({"command": command, "slurm": release(cluster)})
}

/// The version of Slurm that Slalom stands in for, and the cluster's name.
pub fn release(cluster: &str) -> Value {
    let part = |index| SLURM_VERSION.split('.').nth(index);
    let version = json!({"major": part(0), "micro": part(2), "minor": part(1)});
    json!({"version": version, "release": SLURM_VERSION, "cluster": cluster})
}

/// For an object with more keys than `json!` can take.
pub fn object<const KEYS: usize>(pairs: [(&str, Value); KEYS]) -> Value {
    pairs.into_iter().collect()
}

/// Text that is not set is empty.
pub fn text(text: Option<impl ToString>) -> Value {
    text.map(|text| text.to_string()).unwrap_or_default().into()
}

/// `{"set": true, "infinite": false, "number": N}`.
pub fn number(value: impl Into<Value>) -> Value {
    json!({"set": true, "infinite": false, "number": value.into()})
}

pub fn unset() -> Value {
    json!({"set": false, "infinite": false, "number": 0})
}

pub fn infinite() -> Value {
    json!({"set": false, "infinite": true, "number": 0})
}

/// A [`number`], or [`unset`].
pub fn optional(value: Option<impl Into<Value>>) -> Value {
    value.map_or_else(unset, number)
}

/// In minutes.
pub fn limit(limit: TimeLimit) -> Value {
    limit.minutes().map_or_else(infinite, number)
}

/// Seconds since the epoch, and zero for a moment that is not known.
pub fn seconds(at: Option<Timestamp>) -> i64 {
    at.filter(|at| *at != Timestamp::NEVER)
        .map_or(0, Timestamp::seconds)
}

/// [`seconds`] as a [`number`].
pub fn moment(at: Option<Timestamp>) -> Value {
    number(seconds(at))
}

pub fn exit_code(exit: ExitStatus) -> Value {
    let (status, code, signal) = match exit {
        ExitStatus { code: 0, signal: 0 } => ("SUCCESS", Some(0), None),
        ExitStatus { code, signal: 0 } => ("ERROR", Some(code), None),
        ExitStatus { signal, .. } => ("SIGNALED", None, Some(signal)),
    };
    let name = signal
        .map(|signal| Signal(signal.into()).to_string())
        .unwrap_or_default();
    json!({"status": [status], "return_code": optional(code), "signal": {"id": optional(signal), "name": name}})
}

#[cfg(test)]
mod tests {
    use super::*;
    use slalom_test_data::{assert_same_shape, recorded_json};

    #[test]
    fn the_envelope_is_the_recorded_one() {
        let document = Document {
            name: "nodes",
            answer: Items(std::iter::empty),
            rest: closing_entries("kit", &[("last_update", moment(None))]),
        };
        let as_json = serde_json::to_value(&document).unwrap();
        assert_same_shape(&as_json, &recorded_json("node"), "");
    }

    #[test]
    fn an_exit_is_a_code_or_a_signal() {
        let failed = exit_code(ExitStatus::code(3));
        let killed = exit_code(ExitStatus::signal(9));
        assert_eq!(
            [&failed["status"], &failed["return_code"]],
            [&json!(["ERROR"]), &number(3)]
        );
        assert_eq!(
            [&killed["return_code"], &killed["signal"]],
            [&unset(), &json!({"id": number(9), "name": "KILL"})]
        );
    }
}
