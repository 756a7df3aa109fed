//! The functions that the routes call, a file for each kind of thing.
//!
//! A handler gets a request whose token, query and body have been checked, calls the controller,
//! and returns the reply's body. Its file also has the fields of its query and body. The JSON of
//! jobs, nodes and the rest comes from `slalom-render`, as that of `--json` does.

pub mod accounting;
pub mod amend;
pub mod cancel;
pub mod config;
pub mod controller;
pub mod history;
pub mod hosts;
pub mod jobs;
pub mod nodes;
pub mod partitions;
pub mod requeue;
pub mod reservations;
pub mod submit;

use serde_json::Value;
use slalom_model::{Fault, Refusal};

use super::fields::values::words;
use crate::http::{ApiError, error};

/// Which things a listing shows: the one that its path names, or else all.
struct NameFilter(Option<String>);

impl NameFilter {
    /// Fails with 404 and that fault if the path's name is not among `names`.
    fn new<'a>(
        path_parameter: Option<String>,
        mut names: impl Iterator<Item = &'a String>,
        noun: &str,
        fault: Fault,
    ) -> Result<Self, ApiError> {
        if let Some(wanted) = &path_parameter
            && !names.any(|name| name == wanted)
        {
            let cause = format!("there is no {noun} {wanted:?}");
            return Err(ApiError::not_found(fault, cause));
        }
        Ok(Self(path_parameter))
    }

    fn matches(&self, name: &str) -> bool {
        self.0.as_ref().is_none_or(|wanted| wanted == name)
    }
}

/// Gives a refusal the status 404 if it has `fault`, which means that the path names nothing.
fn not_found_if(fault: Fault, refusal: Refusal) -> ApiError {
    if refusal.fault == fault {
        ApiError::not_found(fault, error::cause_of(&refusal))
    } else {
        refusal.into()
    }
}

fn nothing_to_change() -> ApiError {
    ApiError::unusable("body", "it names nothing to change")
}

/// The words of a list that must have some.
fn required_words(object: &Value, name: &str) -> Result<Vec<String>, ApiError> {
    let listed = words(&object[name]);
    if listed.is_empty() {
        return Err(ApiError::unusable(name, "it must be given"));
    }
    Ok(listed)
}
