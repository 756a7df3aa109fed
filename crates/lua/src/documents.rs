//! `slurm.to_json`, `from_json`, `to_yaml` and `from_yaml`.

use mlua::{IntoLua, Lua, Table, Value};
use serde_json::{Map, Value as Document};

/// It also stops a table that holds itself.
const MAX_DEPTH: usize = 64;

pub(crate) fn install(lua: &Lua, slurm: &Table) -> mlua::Result<()> {
    let to_json = lua.create_function(|_, value| {
        serde_json::to_string_pretty(&document_of(value, 0)?).map_err(mlua::Error::runtime)
    })?;
    let to_yaml = lua.create_function(|_, value| {
        serde_norway::to_string(&document_of(value, 0)?).map_err(mlua::Error::runtime)
    })?;
    let from_json = lua.create_function(|lua, text: String| {
        value_of(
            lua,
            serde_json::from_str(&text).map_err(mlua::Error::runtime)?,
        )
    })?;
    let from_yaml = lua.create_function(|lua, text: String| {
        value_of(
            lua,
            serde_norway::from_str(&text).map_err(mlua::Error::runtime)?,
        )
    })?;
    slurm.set("to_json", to_json)?;
    slurm.set("to_yaml", to_yaml)?;
    slurm.set("from_json", from_json)?;
    slurm.set("from_yaml", from_yaml)
}

fn document_of(value: Value, depth: usize) -> mlua::Result<Document> {
    match value {
        Value::Nil => Ok(Document::Null),
        Value::Boolean(flag) => Ok(flag.into()),
        Value::Integer(number) => Ok(number.into()),
        Value::Number(number) => Ok(number.into()),
        Value::String(text) => Ok(text.to_string_lossy().into()),
        Value::Table(table) if depth < MAX_DEPTH => document_of_table(&table, depth + 1),
        Value::Table(_) => Err(mlua::Error::runtime("the table is nested too deeply")),
        other => Err(mlua::Error::runtime(format!(
            "a {} cannot be written out",
            other.type_name()
        ))),
    }
}

/// A table whose keys are 1 to N is a list. Any other is an object, with its keys in order.
fn document_of_table(table: &Table, depth: usize) -> mlua::Result<Document> {
    let length = table.raw_len();
    if length > 0 && length == table.pairs::<Value, Value>().count() {
        let items = table.sequence_values();
        return items.map(|item| document_of(item?, depth)).collect();
    }
    let mut object = Map::new();
    for pair in table.pairs::<String, Value>() {
        let (key, value) = pair?;
        object.insert(key, document_of(value, depth)?);
    }
    object.sort_keys();
    Ok(object.into())
}

fn value_of(lua: &Lua, document: Document) -> mlua::Result<Value> {
    match document {
        Document::Null => Ok(Value::Nil),
        Document::Bool(flag) => Ok(Value::Boolean(flag)),
        Document::Number(number) => match number.as_i64() {
            Some(integer) => Ok(Value::Integer(integer)),
            None => number.as_f64().into_lua(lua),
        },
        Document::String(text) => text.into_lua(lua),
        Document::Array(items) => {
            let table = lua.create_table()?;
            for (index, item) in (1..).zip(items) {
                table.raw_set(index, value_of(lua, item)?)?;
            }
            table.into_lua(lua)
        }
        Document::Object(object) => {
            let table = lua.create_table()?;
            for (key, item) in object {
                table.raw_set(key, value_of(lua, item)?)?;
            }
            table.into_lua(lua)
        }
    }
}
