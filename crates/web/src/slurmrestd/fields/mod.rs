//! A field of a body or a query as one row, from which its checking and its schema both follow.

use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};
use slalom_commands::scontrol::Assignment;
use slalom_model::{Lean, Timestamp};
use slalom_options::{Given, Origin};
use slalom_os::clock;

use crate::http::error::Problem;

/// Bounds the warnings, and so the reply, for a body that is mostly noise.
const UNKNOWN_FIELDS_LIMIT: usize = 100;

/// Each takes `null` too, for a field that is not given.
#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    Flag,
    /// A whole number, Slurm's `{set, infinite, number}`, or text as on a command line: `"4G"`, `"1:00:00"`.
    Number,
    /// Such a number of seconds since the epoch, or a time as text.
    Moment,
    /// A list of texts, or one with commas.
    Words,
    /// A list of `NAME=VALUE`, or an object.
    Variables,
    /// Anything: the field is advice, or is refused.
    Any,
    Object(&'static [Field]),
    List(&'static [Field]),
}

#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub kind: Kind,
    /// The option of the route's command that it stands for.
    pub option: Option<&'static str>,
    /// The key of `scontrol update` that it stands for.
    pub key: Option<&'static str>,
    pub help: &'static str,
}

pub const fn field(name: &'static str, kind: Kind) -> Field {
    Field {
        name,
        kind,
        option: None,
        key: None,
        help: "",
    }
}

impl Field {
    pub const fn option(self, option: &'static str) -> Self {
        Self {
            option: Some(option),
            ..self
        }
    }

    pub const fn key(self, key: &'static str) -> Self {
        Self {
            key: Some(key),
            ..self
        }
    }

    pub const fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    /// Its value in `object` as a command would be given it, unless it is not set.
    pub fn text(&self, object: &Value) -> Option<String> {
        let text = text(&object[self.name])?;
        match self.kind {
            Kind::Moment if text == "0" => None,
            Kind::Moment if text.parse::<u64>().is_ok() => Some(format!("uts{text}")),
            Kind::Moment => Some(
                self.moment_in(&text)
                    .map_or(text, |at| format!("uts{}", at.seconds())),
            ),
            _ => Some(text),
        }
    }

    /// A time as text is in the host's zone. The commands' code would read it by the server's own TZ.
    fn moment_in(&self, text: &str) -> Option<Timestamp> {
        let is_about_history = matches!(self.option, Some("starttime" | "endtime"));
        let lean = if is_about_history {
            Lean::Past
        } else {
            Lean::Future
        };
        let zone = std::fs::read("/etc/localtime")
            .ok()
            .and_then(|rules| TimeZone::tzif("local", &rules).ok());
        Timestamp::parse(text, clock::now(), &zone.unwrap_or(TimeZone::UTC), lean).ok()
    }

    /// `None` too for a flag that is off, or an empty value.
    pub fn given(&self, object: &Value) -> Option<Given> {
        let text = self
            .text(object)
            .filter(|_| !is_blank(&object[self.name]))?;
        Some(given(
            self.option?,
            if matches!(self.kind, Kind::Flag) {
                ""
            } else {
                &text
            },
        ))
    }

    pub fn described(&self) -> String {
        let option = self.option.map(|option| format!("As --{option}."));
        let key = self.key.map(|key| format!("As {key}= in scontrol."));
        let help = Some(self.help.to_owned()).filter(|help| !help.is_empty());
        [help, option, key]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ")
    }
}

pub fn given(long: &'static str, text: &str) -> Given {
    Given {
        long,
        value: (!text.is_empty()).then(|| text.into()),
        origin: Origin::CommandLine,
    }
}

/// Those of the fields that are set and have a key, for scontrol's readers.
pub fn with_assignments<T>(
    fields: &[Field],
    object: &Value,
    read: impl FnOnce(&[Assignment]) -> T,
) -> T {
    let is_meant =
        |field: &&Field| !(matches!(field.kind, Kind::Any) && is_blank(&object[field.name]));
    let pairs: Vec<_> = fields
        .iter()
        .filter(is_meant)
        .filter_map(|field| field.key.zip(field.text(object)))
        .collect();
    read(&Vec::from_iter(
        pairs.iter().map(|(key, value)| Assignment { key, value }),
    ))
}

pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::Bool(flag) => Some(if *flag { "yes" } else { "no" }.to_owned()),
        Value::Number(number) if number.is_f64() => {
            number.as_f64().map(|whole| format!("{whole:.0}"))
        }
        Value::Number(number) => Some(number.to_string()),
        Value::String(text) => Some(text.clone()),
        Value::Array(_) => Some(words(value).join(",")),
        Value::Object(_) if value["infinite"] == true => Some("INFINITE".to_owned()),
        Value::Object(_) if value["set"] == false => None,
        Value::Object(_) => text(&value["number"]),
    }
}

pub fn words(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().filter_map(text).collect(),
        Value::String(list) if !list.is_empty() => slalom_model::hostlist::split(list)
            .map(str::to_owned)
            .collect(),
        _ => Vec::new(),
    }
}

/// Clients that send every field fill those that they do not mean with these.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Object(fields) if !fields.contains_key("set") => fields.is_empty(),
        _ => *value == false || text(value).is_none_or(|text| text.is_empty()),
    }
}

fn is_whole(value: &Value) -> bool {
    value.as_f64().is_some_and(|number| number.fract() == 0.0)
}

impl Kind {
    /// Without `warnings` to add it to, a field that is not known is refused.
    pub fn check(
        self,
        value: &Value,
        place: &str,
        warnings: &mut Option<Vec<String>>,
    ) -> Result<(), Problem> {
        let is = |name, test: fn(&Value) -> bool| {
            value
                .get(name)
                .is_none_or(|part| part.is_null() || test(part))
        };
        let wanted = match (self, value) {
            (Self::Any, _) | (_, Value::Null) | (Self::Flag, Value::Bool(_)) => return Ok(()),
            (Self::Text | Self::Number | Self::Moment | Self::Words, Value::String(_)) => {
                return Ok(());
            }
            (Self::Number | Self::Moment, Value::Number(_)) if is_whole(value) => return Ok(()),
            (Self::Number | Self::Moment, Value::Object(parts))
                if is("set", Value::is_boolean)
                    && is("infinite", Value::is_boolean)
                    && is("number", is_whole)
                    && parts
                        .keys()
                        .all(|name| matches!(name.as_str(), "set" | "infinite" | "number")) =>
            {
                return Ok(());
            }
            (Self::Words | Self::Variables, Value::Array(items))
                if items.iter().all(Value::is_string) =>
            {
                return Ok(());
            }
            (Self::Variables, Value::Object(items)) if items.values().all(Value::is_string) => {
                return Ok(());
            }
            (Self::Object(fields), Value::Object(object)) => {
                return check_each(fields, object, place, warnings);
            }
            (Self::List(fields), Value::Array(items)) => {
                let mut items = items.iter().enumerate();
                return items.try_for_each(|(at, one)| {
                    Self::Object(fields).check(one, &format!("{place}[{at}]"), warnings)
                });
            }
            (Self::Text, _) => "a string",
            (Self::Flag, _) => "true or false",
            (Self::Number | Self::Moment, _) => {
                "a whole number, a string, or an object of set, infinite and number"
            }
            (Self::Words, _) => "a list of strings",
            (Self::Variables, _) => "a list of strings like NAME=VALUE",
            (Self::Object(_), _) => "an object",
            (Self::List(_), _) => "a list of objects",
        };
        Err(Problem::malformed(
            place,
            format_args!("{place} must be {wanted}"),
        ))
    }

    /// `is_closed` if fields that are not known are refused.
    pub fn schema(self, is_closed: bool) -> Value {
        let string = json!({"type": "string"});
        match self {
            Self::Text => json!({"type": ["string", "null"]}),
            Self::Flag => json!({"type": ["boolean", "null"]}),
            Self::Number | Self::Moment => json!({
                "type": ["integer", "string", "object", "null"],
                "properties": {
                    "set": Self::Flag.schema(true),
                    "infinite": Self::Flag.schema(true),
                    "number": {"type": ["integer", "null"]},
                },
                "additionalProperties": false,
            }),
            Self::Words => json!({"type": ["array", "string", "null"], "items": string}),
            Self::Variables => {
                json!({"type": ["array", "object", "null"], "items": string, "additionalProperties": string})
            }
            Self::Any => json!({}),
            Self::Object(fields) => {
                let property = |field: &Field| {
                    let mut schema = field.kind.schema(is_closed);
                    schema["description"] = field.described().into();
                    (field.name, schema)
                };
                let properties: Value = fields.iter().map(property).collect();
                json!({"type": ["object", "null"], "properties": properties, "additionalProperties": !is_closed})
            }
            Self::List(fields) => {
                json!({"type": ["array", "null"], "items": Self::Object(fields).schema(is_closed)})
            }
        }
    }
}

fn check_each(
    fields: &[Field],
    object: &Map<String, Value>,
    within: &str,
    warnings: &mut Option<Vec<String>>,
) -> Result<(), Problem> {
    for (name, value) in object {
        let place = if within.is_empty() {
            name.clone()
        } else {
            format!("{within}.{name}")
        };
        match (
            fields.iter().find(|field| field.name == name),
            &mut *warnings,
        ) {
            (Some(field), warnings) => field.kind.check(value, &place, warnings)?,
            (None, Some(all)) if all.len() < UNKNOWN_FIELDS_LIMIT => {
                all.push(format!("{place} is not known, and has no effect"))
            }
            (None, _) => {
                return Err(Problem::malformed(
                    &place,
                    format_args!("{place} is not supported here"),
                ));
            }
        }
    }
    Ok(())
}

/// A query as an object. One that is not known is refused, since a filter that was left out would widen the request.
pub fn read_query(fields: &'static [Field], query: &str) -> Result<Value, Problem> {
    let mut object = Map::new();
    for (name, text) in form_urlencoded::parse(query.as_bytes()) {
        let is_flag = fields
            .iter()
            .any(|field| field.name == name && matches!(field.kind, Kind::Flag));
        let flag = text
            .to_ascii_lowercase()
            .parse::<bool>()
            .ok()
            .filter(|_| is_flag);
        if object
            .insert(
                name.to_string(),
                flag.map_or_else(|| text.into(), Value::Bool),
            )
            .is_some()
        {
            return Err(Problem::malformed(
                &name,
                format_args!("{name} is given twice; join the values with a comma"),
            ));
        }
    }
    check_each(fields, &object, "", &mut None).map(|()| object.into())
}
