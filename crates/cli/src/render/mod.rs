//! What the commands that report on jobs and nodes share: times, resources, paths, columns and JSON.

pub mod json;
pub mod names;
pub mod page;
pub mod paths;
pub mod time;
pub mod tres;
