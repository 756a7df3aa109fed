//! Checks that a body or a query has only its route's fields, each of its JSON type.

use serde_json::{Map, Value};

use super::{Field, FieldType};
use crate::http::ApiError;

/// Beyond this many, an unknown field is refused. That bounds the warnings, and so the reply, for a
/// body that is mostly noise.
const MAX_UNKNOWN_FIELDS: usize = 100;

/// Checks a body, and returns a warning for each field that is not known.
pub fn body(
    fields: &[Field],
    object: &Map<String, Value>,
    refuses_unknown_fields: bool,
) -> Result<Vec<String>, ApiError> {
    let mut validator = Validator {
        refuses_unknown_fields,
        warnings: Vec::new(),
    };
    validator.check_object(fields, object, "")?;
    Ok(validator.warnings)
}

/// Parses and checks a query string, and returns it as an object.
///
/// An unknown parameter is refused, since ignoring a filter would widen the request.
pub fn query(fields: &[Field], query: &str) -> Result<Value, ApiError> {
    let mut object = Map::new();
    for (name, text) in form_urlencoded::parse(query.as_bytes()) {
        let field_type = find(fields, &name).map(|field| field.value_type);
        match (object.get_mut(&*name), field_type) {
            (None, Some(FieldType::Flag)) => drop(object.insert(name.into_owned(), flag(&text))),
            (None, _) => drop(object.insert(name.into_owned(), text.into())),
            // Clients give a list as `state=FAILED&state=TIMEOUT` too.
            (Some(Value::String(list)), Some(FieldType::Text)) => {
                list.push(',');
                list.push_str(&text);
            }
            (Some(_), _) => {
                return Err(ApiError::malformed(&name, format!("{name} is given twice")));
            }
        }
    }
    let refuses_unknown_fields = true;
    body(fields, &object, refuses_unknown_fields)?;
    Ok(object.into())
}

/// A flag that is named without a value is set. Any other word stays text, and is refused.
fn flag(text: &str) -> Value {
    match text.to_ascii_lowercase().as_str() {
        "" | "true" | "yes" | "1" => true.into(),
        "false" | "no" | "0" => false.into(),
        _ => text.into(),
    }
}

fn find<'a>(fields: &'a [Field], name: &str) -> Option<&'a Field> {
    fields.iter().find(|field| field.name == name)
}

/// In its methods, `path` says where a value is within the request, as in `jobs[1].rlimits`.
struct Validator {
    refuses_unknown_fields: bool,
    warnings: Vec<String>,
}

impl Validator {
    fn check_object(
        &mut self,
        fields: &[Field],
        object: &Map<String, Value>,
        object_path: &str,
    ) -> Result<(), ApiError> {
        for (name, value) in object {
            let path = if object_path.is_empty() {
                name.clone()
            } else {
                format!("{object_path}.{name}")
            };
            match find(fields, name) {
                Some(field) => self.check_value(field.value_type, value, &path)?,
                None => self.note_unknown_field(&path)?,
            }
        }
        Ok(())
    }

    fn note_unknown_field(&mut self, path: &str) -> Result<(), ApiError> {
        if self.refuses_unknown_fields || self.warnings.len() >= MAX_UNKNOWN_FIELDS {
            let cause = format!("{path} is not supported here");
            return Err(ApiError::malformed(path, cause));
        }
        let warning = format!("{path} is not known, and has no effect");
        self.warnings.push(warning);
        Ok(())
    }

    fn check_value(
        &mut self,
        expected: FieldType,
        value: &Value,
        path: &str,
    ) -> Result<(), ApiError> {
        if !value.is_null() && !has_type(value, expected) {
            let cause = format!("{path} must be {}", describe(expected));
            return Err(ApiError::malformed(path, cause));
        }
        match (expected, value) {
            (FieldType::Object(fields), Value::Object(object)) => {
                self.check_object(fields, object, path)?;
            }
            (FieldType::List(fields), Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    self.check_value(FieldType::Object(fields), item, &format!("{path}[{index}]"))?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// It does not look inside an object of fields, or a list of those.
fn has_type(value: &Value, expected: FieldType) -> bool {
    match expected {
        FieldType::Any => true,
        FieldType::Text => value.is_string(),
        FieldType::Flag => value.is_boolean(),
        FieldType::Number | FieldType::Time => {
            value.is_string() || is_whole_number(value) || is_optional(value, is_whole_number)
        }
        FieldType::Fraction => value.is_number() || is_optional(value, Value::is_number),
        FieldType::Words => value.is_string() || is_list_of_strings(value),
        FieldType::Variables => is_list_of_strings(value) || is_object_of_strings(value),
        FieldType::Object(_) => value.is_object(),
        FieldType::List(_) => value.is_array(),
    }
}

fn describe(expected: FieldType) -> &'static str {
    match expected {
        FieldType::Any => "anything",
        FieldType::Text => "a string",
        FieldType::Flag => "true or false",
        FieldType::Number | FieldType::Time => {
            "a whole number, a string, or an object of set, infinite and number"
        }
        FieldType::Fraction => "a number, or an object of set, infinite and number",
        FieldType::Words => "a list of strings",
        FieldType::Variables => "a list of strings like NAME=VALUE",
        FieldType::Object(_) => "an object",
        FieldType::List(_) => "a list of objects",
    }
}

fn is_whole_number(value: &Value) -> bool {
    value.as_f64().is_some_and(|number| number.fract() == 0.0)
}

/// Slurm's `{set, infinite, number}`, any part of which may be missing or null.
fn is_optional(value: &Value, is_number: fn(&Value) -> bool) -> bool {
    let Value::Object(parts) = value else {
        return false;
    };
    parts.iter().all(|(name, part)| match name.as_str() {
        "set" | "infinite" => part.is_null() || part.is_boolean(),
        "number" => part.is_null() || is_number(part),
        _ => false,
    })
}

fn is_list_of_strings(value: &Value) -> bool {
    matches!(value, Value::Array(items) if items.iter().all(Value::is_string))
}

fn is_object_of_strings(value: &Value) -> bool {
    matches!(value, Value::Object(items) if items.values().all(Value::is_string))
}
