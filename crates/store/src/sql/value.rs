//! Parameters and columns, in the four types that the store uses.

use slalom_model::Digest;
use tokio_postgres::types::Type;

use crate::Error;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    Null,
    Integer(i64),
    /// PostgreSQL refuses a NUL in one, so users' text goes in as bytes.
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// A statement's parameters, from values of any type that has [`ToValue`].
macro_rules! values {
    ($($value:expr),*) => { &[$($crate::sql::ToValue::to_value(&$value)),*] };
}
pub(crate) use values;

pub(crate) trait ToValue {
    fn to_value(&self) -> Value<'_>;
}

macro_rules! parameters {
    ($($type:ty, $value:ident => $convert:expr;)*) => {$(
        impl ToValue for $type {
            fn to_value(&self) -> Value<'_> {
                let $value = self;
                $convert
            }
        }
    )*};
}

parameters! {
    i64, number => Value::Integer(*number);
    u32, number => Value::Integer((*number).into());
    u64, number => Value::Integer(number.cast_signed());
    str, text => Value::Text(text);
    [u8], bytes => Value::Bytes(bytes);
    Vec<u8>, bytes => Value::Bytes(bytes);
    Digest, digest => Value::Bytes(&digest.0);
    Value<'_>, value => *value;
}

impl<const LENGTH: usize> ToValue for [u8; LENGTH] {
    fn to_value(&self) -> Value<'_> {
        Value::Bytes(self)
    }
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value<'_> {
        T::to_value(self)
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

pub(crate) trait FromValue<'a>: Sized {
    /// `None` if the value has another type.
    fn from_value(value: Value<'a>) -> Option<Self>;
}

macro_rules! columns {
    ($($type:ty, $pattern:pat => $convert:expr;)*) => {$(
        impl<'a> FromValue<'a> for $type {
            fn from_value(value: Value<'a>) -> Option<Self> {
                if let $pattern = value { $convert } else { None }
            }
        }
    )*};
}

columns! {
    i64, Value::Integer(number) => Some(number);
    u64, Value::Integer(number) => number.try_into().ok();
    usize, Value::Integer(number) => number.try_into().ok();
    String, Value::Text(text) => Some(text.to_owned());
    &'a [u8], Value::Bytes(bytes) => Some(bytes);
    Digest, Value::Bytes(bytes) => bytes.try_into().ok().map(Digest);
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    fn from_value(value: Value<'a>) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}

pub(crate) enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a tokio_postgres::Row),
}

fn wrong_type() -> Error {
    Error::Damaged("a column holds a value of the wrong type".into())
}

impl<'a> Row<'a> {
    pub fn value(&self, column: usize) -> Result<Value<'a>, Error> {
        use rusqlite::types::ValueRef;
        match *self {
            Self::Sqlite(row) => match row.get_ref(column)? {
                ValueRef::Null => Ok(Value::Null),
                ValueRef::Integer(number) => Ok(Value::Integer(number)),
                ValueRef::Text(text) => str::from_utf8(text)
                    .map(Value::Text)
                    .map_err(|_| wrong_type()),
                ValueRef::Blob(bytes) => Ok(Value::Bytes(bytes)),
                ValueRef::Real(_) => Err(wrong_type()),
            },
            Self::Postgres(row) => {
                let value = match row.columns().get(column).map(|column| column.type_()) {
                    Some(&Type::INT8) => row
                        .try_get(column)
                        .map(|number: Option<_>| number.map(Value::Integer)),
                    Some(&Type::TEXT) => row
                        .try_get(column)
                        .map(|text: Option<_>| text.map(Value::Text)),
                    _ => row
                        .try_get(column)
                        .map(|bytes: Option<_>| bytes.map(Value::Bytes)),
                };
                Ok(value.map_err(|_| wrong_type())?.unwrap_or(Value::Null))
            }
        }
    }

    pub fn get<T: FromValue<'a>>(&self, column: usize) -> Result<T, Error> {
        T::from_value(self.value(column)?).ok_or_else(wrong_type)
    }
}
