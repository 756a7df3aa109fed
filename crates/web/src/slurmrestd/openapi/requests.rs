//! The parameters and the body of a route, from the rows of its fields.

use serde_json::{Value, json};

use crate::slurmrestd::fields::{Field, FieldType};
use crate::slurmrestd::routes::Route;

/// The parameter in the path, if there is one, and then those of the query.
pub fn parameters(route: &Route, path: &str) -> Vec<Value> {
    let mut parameters = Vec::new();
    if let Some(name) = path.split(['{', '}']).nth(1) {
        parameters.push(json!({
            "name": name,
            "in": "path",
            "required": true,
            "schema": {"type": "string"},
        }));
    }
    for field in route.query {
        let json_type = if field.is_flag() { "boolean" } else { "string" };
        parameters.push(json!({
            "name": field.name,
            "in": "query",
            "description": description(field),
            "allowEmptyValue": true,
            "schema": {"type": json_type},
        }));
    }
    parameters
}

pub fn body_schema(route: &Route) -> Value {
    let mut schema = object_schema(route.body, route.refuses_unknown_fields());
    // Unlike an object inside it, the body cannot be null.
    schema["type"] = "object".into();
    schema
}

fn description(field: &Field) -> String {
    let mut sentences = Vec::new();
    if !field.help.is_empty() {
        sentences.push(field.help.to_owned());
    }
    if let Some(option) = field.option {
        sentences.push(format!("As --{option}."));
    }
    if let Some(key) = field.key {
        sentences.push(format!("As {key}= in scontrol."));
    }
    sentences.join(" ")
}

fn object_schema(fields: &[Field], refuses_unknown_fields: bool) -> Value {
    let mut properties = json!({});
    for field in fields {
        let mut schema = type_schema(field.value_type, refuses_unknown_fields);
        schema["description"] = description(field).into();
        properties[field.name] = schema;
    }
    json!({
        "type": ["object", "null"],
        "properties": properties,
        "additionalProperties": !refuses_unknown_fields,
    })
}

fn type_schema(value_type: FieldType, refuses_unknown_fields: bool) -> Value {
    match value_type {
        FieldType::Any => json!({}),
        FieldType::Text => json!({"type": ["string", "null"]}),
        FieldType::Flag => json!({"type": ["boolean", "null"]}),
        FieldType::Number | FieldType::Time => optional_number_schema("integer", &["string"]),
        FieldType::Fraction => optional_number_schema("number", &[]),
        FieldType::Words => json!({
            "type": ["array", "string", "null"],
            "items": {"type": "string"},
        }),
        FieldType::Variables => json!({
            "type": ["array", "object", "null"],
            "items": {"type": "string"},
            "additionalProperties": {"type": "string"},
        }),
        FieldType::Object(fields) => object_schema(fields, refuses_unknown_fields),
        FieldType::List(fields) => json!({
            "type": ["array", "null"],
            "items": object_schema(fields, refuses_unknown_fields),
        }),
    }
}

/// A number of that JSON type, bare or in Slurm's `{set, infinite, number}`, or one of the others.
fn optional_number_schema(number_type: &str, other_types: &[&str]) -> Value {
    json!({
        "type": ([&[number_type], other_types, &["object", "null"]].concat()),
        "properties": {
            "set": {"type": ["boolean", "null"]},
            "infinite": {"type": ["boolean", "null"]},
            "number": {"type": [number_type, "null"]},
        },
        "additionalProperties": false,
    })
}
