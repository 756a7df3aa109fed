//! Reads the numbers and limits in the body of an association or a QOS.

use serde_json::Value;
use slalom_model::accounting::{Limit, Limits, MEMORY, Measure, NO_RESOURCE, Setting};
use slalom_model::{Megabytes, TimeLimit};
use slalom_protocol::About;
use slalom_render::accounting_json::limits::LimitPaths;
use slalom_render::tres;

use super::items;
use crate::http::ApiError;
use crate::slurmrestd::fields::FieldType::{List, Number, Text};
use crate::slurmrestd::fields::values::{INFINITE, non_empty_text};
use crate::slurmrestd::fields::{Field, field};

/// Slurm's numbers for "no limit" and "not given", which clients send back bare.
const NO_LIMIT_NUMBERS: [&str; 3] = ["-1", "4294967295", "18446744073709551615"];
const NOT_GIVEN_NUMBERS: [&str; 2] = ["4294967294", "18446744073709551614"];

const RESOURCE: &[Field] = &[
    field("type", Text).help("Such as cpu, mem or gres."),
    field("name", Text).help("Such as gpu, for the type gres."),
    field("id", Number).help("It counts only if there is no type."),
    field("count", Number).help("Memory is in megabytes. -1 lifts the limit."),
];

pub(super) const fn count(name: &'static str) -> Field {
    field(name, Number)
}

pub(super) const fn resources(name: &'static str) -> Field {
    field(name, List(RESOURCE)).help("It replaces the limit on every resource.")
}

/// What a request says of a number.
pub(super) enum Given<T> {
    Nothing,
    NoLimit,
    Value(T),
}

impl<T> Given<T> {
    /// `None` if the request leaves it alone, and `Some(None)` if it takes it away.
    pub fn into_change(self) -> Option<Option<T>> {
        match self {
            Self::Nothing => None,
            Self::NoLimit => Some(None),
            Self::Value(value) => Some(Some(value)),
        }
    }
}

/// The number at a JSON pointer.
pub(super) fn number_at<T: TryFrom<u64>>(object: &Value, path: &str) -> Result<Given<T>, ApiError> {
    parse_at(object, path, |text| T::try_from(text.parse().ok()?).ok())
}

fn parse_at<T>(
    object: &Value,
    path: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Given<T>, ApiError> {
    let Some(text) = object.pointer(path).and_then(non_empty_text) else {
        return Ok(Given::Nothing);
    };
    if NOT_GIVEN_NUMBERS.contains(&text.as_str()) {
        return Ok(Given::Nothing);
    }
    if text.eq_ignore_ascii_case(INFINITE) || NO_LIMIT_NUMBERS.contains(&text.as_str()) {
        return Ok(Given::NoLimit);
    }
    let unusable = || ApiError::unusable(&name_of(path), format!("{text:.60?} is out of range"));
    parse(&text).map(Given::Value).ok_or_else(unusable)
}

/// A JSON pointer as errors name a field: `max.jobs.active`.
pub(super) fn name_of(path: &str) -> String {
    path.trim_start_matches('/').replace('/', ".")
}

/// A setting for each limit that the object gives. `present` has those that are set now.
pub(super) fn limits_in(
    object: &Value,
    paths: LimitPaths,
    present: Option<&Limits>,
    about: &About,
) -> Result<Vec<Setting>, ApiError> {
    let mut settings = Vec::new();
    for &(limit, path) in paths {
        let mut values = Vec::new();
        if !limit.is_by_resource() {
            let change = single_value(object, limit, path)?.into_change();
            values.extend(change.map(|value| (NO_RESOURCE.to_owned(), value)));
        } else if let Some(list @ Value::Array(_)) = object.pointer(path) {
            if let Some(amounts) = present.and_then(|limits| limits.of(limit)) {
                values.extend(amounts.iter().map(|(name, _)| (name.to_owned(), None)));
            }
            for item in items(list) {
                values.push(resource_value(item, path, about)?);
            }
        }
        if !values.is_empty() {
            settings.push(Setting::Limit(limit, values));
        }
    }
    Ok(settings)
}

fn single_value(object: &Value, limit: Limit, path: &str) -> Result<Given<u64>, ApiError> {
    parse_at(object, path, |text| match text.parse::<u32>() {
        Ok(count) => Some(count.into()),
        Err(_) if limit.measure() == Measure::Wall => {
            text.parse::<TimeLimit>().ok()?.minutes().map(u64::from)
        }
        Err(_) => None,
    })
}

/// The resource that an item of a list names, and its limit.
fn resource_value(
    item: &Value,
    path: &str,
    about: &About,
) -> Result<(String, Option<u64>), ApiError> {
    let parts = ["type", "name"].map(|key| non_empty_text(&item[key]));
    let named = parts.into_iter().flatten().collect::<Vec<_>>().join("/");
    let is_meant = |(id, name): &(u32, &str)| {
        name.eq_ignore_ascii_case(&named) || (named.is_empty() && item["id"] == *id)
    };
    let Some((_, name)) = tres::numbered(about).find(is_meant) else {
        let cause = format!("{named:.60?} is not among AccountingStorageTRES");
        return Err(ApiError::unusable(&name_of(path), cause));
    };
    let parse = |text: &str| match text.parse() {
        Ok(count) => Some(count),
        Err(_) if name == MEMORY => Some(text.parse::<Megabytes>().ok()?.0),
        Err(_) => None,
    };
    match parse_at(item, "/count", parse)?.into_change() {
        Some(count) => Ok((name.to_owned(), count)),
        None => Err(ApiError::unusable(
            &name_of(path),
            format!("{name} has no count"),
        )),
    }
}

#[cfg(test)]
mod tests {
    use slalom_render::accounting_json::limits::{ASSOCIATION_LIMITS, QOS_LIMITS};

    use super::super::{associations, qos};
    use super::*;
    use crate::slurmrestd::fields::FieldType::Object;

    #[test]
    fn a_request_has_a_field_of_the_right_type_for_every_limit() {
        for (paths, top) in [
            (ASSOCIATION_LIMITS, associations::ASSOCIATION),
            (associations::NEW_LIMITS, associations::NEW_SETTINGS),
            (QOS_LIMITS, qos::QOS),
        ] {
            for (limit, path) in paths {
                let mut found = Object(top);
                for key in path.split('/').skip(1) {
                    let Object(fields) = found else {
                        panic!("{path}");
                    };
                    let field = fields.iter().find(|field| field.name == key);
                    found = field.expect(path).value_type;
                }
                assert_eq!(matches!(found, List(_)), limit.is_by_resource(), "{path}");
            }
        }
    }
}
