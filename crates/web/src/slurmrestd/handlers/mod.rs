//! The functions that the routes call.

pub mod history;
pub mod jobs;
pub mod nodes;
pub mod submit;
