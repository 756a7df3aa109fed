//! A field's value on its way to or from the script.
//!
//! Scripts expect Slurm's ways to say "not set": nil for a text, 0 for a time, and `NO_VAL` or
//! `NO_VAL16` for a number. The `from_` functions turn `None` into those, and the `into_` functions
//! turn them back. An error is a clause about the field, such as "it takes a number".

use std::fmt::Display;
use std::str::FromStr;

use mlua::{FromLua, IntoLua, Lua, Value};
use slalom_model::{Megabytes, TimeLimit, Timestamp};

use crate::constants::{INFINITE, NO_VAL, NO_VAL16};

/// `NO_VAL` and `INFINITE` as `slurm.time_str2mins` gives them. A time limit takes these too.
pub(crate) const SIGNED_NO_VAL: i64 = -2;
pub(crate) const SIGNED_INFINITE: i64 = -1;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum FieldValue {
    Nil,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(String),
}

impl FieldValue {
    /// An empty text is nil.
    pub fn from_text(text: impl ToString) -> Self {
        let text = text.to_string();
        if text.is_empty() {
            Self::Nil
        } else {
            Self::Text(text)
        }
    }

    pub fn from_optional_text(text: Option<impl ToString>) -> Self {
        text.map_or(Self::Nil, Self::from_text)
    }

    /// The items with commas between them.
    pub fn from_list(items: impl IntoIterator<Item = impl ToString>) -> Self {
        let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
        Self::from_text(items.join(","))
    }

    /// `unset` is the number that stands for `None` in this field.
    pub fn from_count(count: Option<u32>, unset: i64) -> Self {
        Self::Integer(count.map_or(unset, i64::from))
    }

    pub fn from_megabytes(size: Megabytes) -> Self {
        Self::Integer(size.0.cast_signed())
    }

    /// In minutes.
    pub fn from_time_limit(limit: Option<TimeLimit>) -> Self {
        match limit {
            Some(limit) => Self::from_count(limit.minutes(), INFINITE),
            None => Self::Integer(NO_VAL),
        }
    }

    /// In seconds since the epoch.
    pub fn from_time(at: Option<Timestamp>) -> Self {
        Self::Integer(at.map_or(0, Timestamp::seconds))
    }

    /// An empty text is `None`. A number is taken as its digits, as is usual in Lua.
    pub fn into_text(self) -> Result<Option<String>, String> {
        match self {
            Self::Nil => Ok(None),
            Self::Text(text) if text.is_empty() => Ok(None),
            Self::Text(text) if text.contains('\0') => Err("it has a NUL character".into()),
            Self::Text(text) => Ok(Some(text)),
            Self::Integer(number) => Ok(Some(number.to_string())),
            Self::Float(number) => Ok(Some(number.to_string())),
            Self::Boolean(_) => Err("it takes a string".into()),
        }
    }

    pub fn into_parsed<T: FromStr<Err: Display>>(self) -> Result<Option<T>, String> {
        let Some(text) = self.into_text()? else {
            return Ok(None);
        };
        match text.parse() {
            Ok(parsed) => Ok(Some(parsed)),
            Err(error) => Err(T::Err::to_string(&error)),
        }
    }

    /// Nil is the empty list.
    pub fn into_list<T, E: Display>(
        self,
        parse: impl Fn(&str) -> Result<Vec<T>, E>,
    ) -> Result<Vec<T>, String> {
        match self.into_text()? {
            Some(text) => parse(&text).map_err(|error| error.to_string()),
            None => Ok(Vec::new()),
        }
    }

    /// A number that is not negative.
    pub fn into_integer(self) -> Result<Option<i64>, String> {
        match self.into_signed()? {
            Some(..0) => Err("it cannot be negative".into()),
            number => Ok(number),
        }
    }

    /// A fraction is dropped, and a float that is too large, such as `NO_VAL64`, becomes
    /// `i64::MAX`.
    pub fn into_signed(self) -> Result<Option<i64>, String> {
        let from_float = |number: f64| (!number.is_nan()).then_some(number as i64);
        let number = match self {
            Self::Nil => return Ok(None),
            Self::Boolean(flag) => Some(flag.into()),
            Self::Integer(number) => Some(number),
            Self::Float(number) => from_float(number),
            Self::Text(text) => text.trim().parse().ok().and_then(from_float),
        };
        match number {
            None => Err("it takes a number".into()),
            Some(number) => Ok(Some(number)),
        }
    }

    /// Nil, `NO_VAL` and this field's own `unset` are `None`.
    pub fn into_u32(self, unset: i64) -> Result<Option<u32>, String> {
        match self.into_integer()? {
            None | Some(NO_VAL) => Ok(None),
            Some(number) if number == unset => Ok(None),
            Some(number) => match u32::try_from(number) {
                Ok(number) => Ok(Some(number)),
                Err(_) => Err(format!("{number} is too large")),
            },
        }
    }

    /// Like [`Self::into_u32`], but zero is `None` too.
    pub fn into_count(self, unset: i64) -> Result<Option<u32>, String> {
        Ok(self.into_u32(unset)?.filter(|count| *count > 0))
    }

    /// Slurm keeps a flag as 0, 1 or `NO_VAL16`.
    pub fn into_flag(self) -> Result<Option<bool>, String> {
        Ok(self.into_u32(NO_VAL16)?.map(|number| number != 0))
    }

    pub fn into_megabytes(self) -> Result<Option<Megabytes>, String> {
        let size = match self.into_integer()? {
            None | Some(NO_VAL | i64::MAX) => return Ok(None),
            Some(size) => Megabytes(size.unsigned_abs()),
        };
        if size > Megabytes::MAX {
            return Err(format!("{} MB is too large", size.0));
        }
        Ok(Some(size))
    }

    /// Zero and `INFINITE` both mean no limit.
    pub fn into_time_limit(self) -> Result<Option<TimeLimit>, String> {
        let unsigned = match self.into_signed()? {
            None | Some(SIGNED_NO_VAL) => NO_VAL,
            Some(SIGNED_INFINITE) => INFINITE,
            Some(minutes) => minutes,
        };
        match Self::Integer(unsigned).into_u32(NO_VAL)? {
            None => Ok(None),
            Some(0 | u32::MAX) => Ok(Some(TimeLimit::Unlimited)),
            Some(minutes) => Ok(Some(TimeLimit::Minutes(minutes))),
        }
    }

    pub fn into_time(self) -> Result<Option<Timestamp>, String> {
        let seconds = self.into_count(NO_VAL)?;
        Ok(seconds.map(|seconds| Timestamp::from_seconds(seconds.into())))
    }
}

impl IntoLua for FieldValue {
    fn into_lua(self, lua: &Lua) -> mlua::Result<Value> {
        match self {
            Self::Nil => Ok(Value::Nil),
            Self::Boolean(flag) => Ok(Value::Boolean(flag)),
            Self::Integer(number) => Ok(Value::Integer(number)),
            Self::Float(number) => Ok(Value::Number(number)),
            Self::Text(text) => text.into_lua(lua),
        }
    }
}

impl FromLua for FieldValue {
    fn from_lua(value: Value, _: &Lua) -> mlua::Result<Self> {
        match value {
            Value::Nil => Ok(Self::Nil),
            Value::Boolean(flag) => Ok(Self::Boolean(flag)),
            Value::Integer(number) => Ok(Self::Integer(number)),
            Value::Number(number) => Ok(Self::Float(number)),
            Value::String(text) => Ok(Self::Text(text.to_string_lossy())),
            other => Err(mlua::Error::runtime(format!(
                "a field cannot be a {}",
                other.type_name()
            ))),
        }
    }
}
