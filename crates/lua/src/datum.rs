//! A field's value on its way to or from the script, where "not set" is nil for a text and a large number for a count.

use std::fmt::Display;
use std::str::FromStr;

use mlua::{FromLua, IntoLua, Lua, Value};
use slalom_model::{TimeLimit, Timestamp};

use crate::codes::{INFINITE, NO_VAL, NO_VAL16};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Datum {
    Nil,
    Flag(bool),
    Whole(i64),
    Real(f64),
    Text(String),
}

impl Datum {
    pub fn of_text(text: Option<impl ToString>) -> Self {
        text.map(|text| text.to_string())
            .filter(|text| !text.is_empty())
            .map_or(Self::Nil, Self::Text)
    }

    pub fn of_list(items: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::of_text(Some(
            items
                .into_iter()
                .map(|item| item.to_string())
                .collect::<Vec<_>>()
                .join(","),
        ))
    }

    pub fn of_count(count: Option<u32>, unset: i64) -> Self {
        Self::Whole(count.map_or(unset, i64::from))
    }

    pub fn of_limit(limit: Option<TimeLimit>) -> Self {
        Self::Whole(limit.map_or(NO_VAL, |limit| limit.minutes().map_or(INFINITE, i64::from)))
    }

    pub fn of_time(at: Option<Timestamp>) -> Self {
        Self::Whole(at.map_or(0, Timestamp::seconds))
    }

    /// An empty one is `None`.
    pub fn text(self) -> Result<Option<String>, String> {
        match self {
            Self::Nil => Ok(None),
            Self::Text(text) if text.contains('\0') => Err("it has a NUL character".into()),
            Self::Text(text) => Ok(Some(text).filter(|text| !text.is_empty())),
            Self::Whole(number) => Ok(Some(number.to_string())),
            Self::Real(number) => Ok(Some(number.to_string())),
            Self::Flag(_) => Err("it takes a string".into()),
        }
    }

    pub fn parsed<T: FromStr<Err: Display>>(self) -> Result<Option<T>, String> {
        self.text()?
            .map(|text| text.parse().map_err(|cause: T::Err| cause.to_string()))
            .transpose()
    }

    pub fn list<T, E: Display>(
        self,
        parse: impl Fn(&str) -> Result<Vec<T>, E>,
    ) -> Result<Vec<T>, String> {
        self.text()?.map_or(Ok(Vec::new()), |text| {
            parse(&text).map_err(|cause| cause.to_string())
        })
    }

    /// A fraction is dropped, and what is too large becomes `i64::MAX`.
    pub fn whole(self) -> Result<Option<i64>, String> {
        let number = match self {
            Self::Nil => return Ok(None),
            Self::Flag(flag) => flag.into(),
            Self::Whole(number) => number,
            Self::Real(number) if !number.is_nan() => number as i64,
            Self::Text(text) => return Self::Real(text.trim().parse().unwrap_or(f64::NAN)).whole(),
            Self::Real(_) => return Err("it takes a number".into()),
        };
        if number < 0 {
            Err("it cannot be negative".into())
        } else {
            Ok(Some(number))
        }
    }

    /// `unset`, `NO_VAL` and nil are `None`.
    pub fn number(self, unset: i64) -> Result<Option<u32>, String> {
        let number = self
            .whole()?
            .filter(|number| ![unset, NO_VAL].contains(number));
        number
            .map(|number| u32::try_from(number).map_err(|_| format!("{number} is too large")))
            .transpose()
    }

    /// So is zero.
    pub fn count(self, unset: i64) -> Result<Option<u32>, String> {
        Ok(self.number(unset)?.filter(|count| *count > 0))
    }

    pub fn switch(self) -> Result<Option<bool>, String> {
        Ok(self.number(NO_VAL16)?.map(|number| number != 0))
    }

    pub fn limit(self) -> Result<Option<TimeLimit>, String> {
        Ok(self.number(NO_VAL)?.map(|minutes| match minutes {
            0 | u32::MAX => TimeLimit::Unlimited,
            minutes => TimeLimit::Minutes(minutes),
        }))
    }

    pub fn time(self) -> Result<Option<Timestamp>, String> {
        Ok(self
            .count(NO_VAL)?
            .map(|seconds| Timestamp::from_seconds(seconds.into())))
    }
}

impl IntoLua for Datum {
    fn into_lua(self, lua: &Lua) -> mlua::Result<Value> {
        match self {
            Self::Nil => Ok(Value::Nil),
            Self::Flag(flag) => Ok(Value::Boolean(flag)),
            Self::Whole(number) => Ok(Value::Integer(number)),
            Self::Real(number) => Ok(Value::Number(number)),
            Self::Text(text) => text.into_lua(lua),
        }
    }
}

impl FromLua for Datum {
    fn from_lua(value: Value, _: &Lua) -> mlua::Result<Self> {
        match value {
            Value::Nil => Ok(Self::Nil),
            Value::Boolean(flag) => Ok(Self::Flag(flag)),
            Value::Integer(number) => Ok(Self::Whole(number)),
            Value::Number(number) => Ok(Self::Real(number)),
            Value::String(text) => Ok(Self::Text(text.to_string_lossy())),
            other => Err(mlua::Error::runtime(format!(
                "a field cannot be a {}",
                other.type_name()
            ))),
        }
    }
}
