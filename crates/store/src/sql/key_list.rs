//! The parameters of `IN (...)`, which SQLite and PostgreSQL have no common way to take as one.

use super::Value;

/// Keys in ascending order, of which there is at least one.
pub(crate) struct KeyList(Vec<i64>);

impl KeyList {
    /// `None` if there are no keys.
    ///
    /// The last key is repeated until their number is a power of four. Each length of list is a
    /// statement of its own, and this way only a few need be prepared.
    pub fn of(keys: impl Iterator<Item = i64>) -> Option<Self> {
        let mut keys: Vec<i64> = keys.collect();
        let last = *keys.last()?;
        let mut length = 1;
        while length < keys.len() {
            length *= 4;
        }
        keys.resize(length, last);
        Some(Self(keys))
    }

    pub fn last(&self) -> i64 {
        self.0[self.0.len() - 1]
    }

    pub fn placeholders(&self) -> String {
        placeholders(self.0.len())
    }

    pub fn values(&self) -> Vec<Value<'static>> {
        self.0.iter().copied().map(Value::Integer).collect()
    }
}

/// `?1, ?2, ...`
pub(crate) fn placeholders(count: usize) -> String {
    let each: Vec<String> = (1..=count).map(|number| format!("?{number}")).collect();
    each.join(", ")
}
