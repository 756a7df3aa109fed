//! The fields of a request's body or query.
//!
//! A [`Field`] is one row of a route's table: a name, a JSON type, and the command's option or the
//! `scontrol` key that it stands for. `validate` checks a request against such rows. `values` turns
//! a checked JSON value into the text that a user would have typed, for the commands' code to read.

pub mod validate;
pub mod values;

use jiff::tz::TimeZone;
use serde_json::Value;
use slalom_commands::scontrol::Assignment;
use slalom_model::{TimeDirection, Timestamp};
use slalom_options::{Given, Origin};
use slalom_os::clock;

use crate::http::ApiError;

/// Each type also takes `null`, for a field that is not given.
#[derive(Clone, Copy)]
pub enum FieldType {
    Text,
    Flag,
    /// A whole number, Slurm's `{set, infinite, number}`, or text as on a command line, such as
    /// `"4G"` or `"1:00:00"`.
    Number,
    /// Any number, or Slurm's `{set, infinite, number}` with one.
    Fraction,
    /// A `Number` of seconds since the epoch, or a time as text.
    Time,
    /// A list of strings, or one string with commas.
    Words,
    /// A list of `NAME=VALUE`, or an object.
    Variables,
    /// Anything: the field is only advice, or is refused.
    Any,
    Object(&'static [Field]),
    /// A list of such objects.
    List(&'static [Field]),
}

#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub value_type: FieldType,
    /// The long option that it stands for, of the command that the route is like.
    pub option: Option<&'static str>,
    /// The key of `scontrol update` that it stands for.
    pub key: Option<&'static str>,
    /// For the OpenAPI document, which adds the option and the key.
    pub help: &'static str,
}

pub const fn field(name: &'static str, value_type: FieldType) -> Field {
    Field {
        name,
        value_type,
        option: None,
        key: None,
        help: "",
    }
}

const REFUSED_HELP: &str = "Refused.";

/// A field of Slurm's that Slalom does not support. A request may have it only if it is blank.
pub const fn refused(name: &'static str) -> Field {
    field(name, FieldType::Any).help(REFUSED_HELP)
}

/// A field that listings have, and that is passed over when one is sent back.
pub const fn shown_only(name: &'static str) -> Field {
    field(name, FieldType::Any).help("It cannot be set.")
}

impl Field {
    pub const fn option(mut self, option: &'static str) -> Self {
        self.option = Some(option);
        self
    }

    pub const fn key(mut self, key: &'static str) -> Self {
        self.key = Some(key);
        self
    }

    pub const fn help(mut self, help: &'static str) -> Self {
        self.help = help;
        self
    }

    pub fn is_refused(&self) -> bool {
        self.help == REFUSED_HELP
    }

    pub fn is_flag(&self) -> bool {
        matches!(self.value_type, FieldType::Flag)
    }

    pub fn is_blank_in(&self, object: &Value) -> bool {
        values::is_blank(&object[self.name])
    }

    /// Its value in `object`, as it would be typed for a command. `None` if it is not set.
    pub fn text_in(&self, object: &Value) -> Option<String> {
        let text = values::text(&object[self.name])?;
        match self.value_type {
            FieldType::Time => self.as_unix_time(text),
            _ => Some(text),
        }
    }

    /// Spells a time as `utsSECONDS`. Zero means that it is not set. Text that is no time is left
    /// for the command's code to refuse.
    ///
    /// A time as text is in the host's zone. The commands would read it by the server's own TZ.
    fn as_unix_time(&self, text: String) -> Option<String> {
        if text == "0" {
            return None;
        }
        if text.parse::<u64>().is_ok() {
            return Some(format!("uts{text}"));
        }
        // A time of day is a past one in a query of the history, and otherwise a coming one.
        let lean = match self.option {
            Some("starttime" | "endtime") => TimeDirection::Past,
            _ => TimeDirection::Future,
        };
        match Timestamp::parse(&text, clock::now(), &host_time_zone(), lean) {
            Ok(time) => Some(format!("uts{}", time.seconds())),
            Err(_) => Some(text),
        }
    }

    /// Its value in `object` as a use of its option. `None` if it has no option, or is blank.
    pub fn option_in(&self, object: &Value) -> Option<Given> {
        let text = self.text_in(object)?;
        if self.is_blank_in(object) {
            return None;
        }
        let value = if self.is_flag() { "" } else { &text };
        Some(given(self.option?, value))
    }

    /// On a command line a list of nodes may name a file, which here would be read with the
    /// server's rights.
    pub fn refuse_node_file(&self, text: &str) -> Result<(), ApiError> {
        if matches!(self.option, Some("nodelist" | "exclude")) && text.contains('/') {
            return Err(ApiError::unusable(self.name, "a node's name has no slash"));
        }
        Ok(())
    }
}

fn host_time_zone() -> TimeZone {
    let Ok(rules) = std::fs::read("/etc/localtime") else {
        return TimeZone::UTC;
    };
    TimeZone::tzif("local", &rules).unwrap_or(TimeZone::UTC)
}

/// `--long=value` as if from a command line, or `--long` if the value is empty.
pub fn given(long: &'static str, value: &str) -> Given {
    Given {
        long,
        value: (!value.is_empty()).then(|| value.into()),
        origin: Origin::CommandLine,
    }
}

/// Calls one of scontrol's parsers with `Key=value` for each field that is set and has a key.
pub fn parse_as_assignments<T>(
    fields: &[Field],
    object: &Value,
    parse: impl FnOnce(&[Assignment]) -> T,
) -> T {
    parse_pairs(&keys_and_values(fields, object), parse)
}

/// The key and the value of each field that is set and has a key, in inner objects too.
pub fn keys_and_values(fields: &[Field], object: &Value) -> Vec<(&'static str, String)> {
    let mut pairs = Vec::new();
    for field in fields {
        if let FieldType::Object(inner_fields) = field.value_type {
            pairs.extend(keys_and_values(inner_fields, &object[field.name]));
        } else if field.is_refused() && field.is_blank_in(object) {
            continue;
        } else if let (Some(key), Some(value)) = (field.key, field.text_in(object)) {
            pairs.push((key, value));
        }
    }
    pairs
}

pub fn parse_pairs<T>(pairs: &[(&str, String)], parse: impl FnOnce(&[Assignment]) -> T) -> T {
    let assignments: Vec<Assignment> = pairs
        .iter()
        .map(|(key, value)| Assignment { key, value })
        .collect();
    parse(&assignments)
}
