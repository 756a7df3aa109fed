//! What the commands that report share: views of jobs, nodes and the rest, times, columns and JSON.

pub mod cell;
pub mod columns;
pub mod job;
pub mod job_json;
pub mod json;
pub mod layout;
pub mod names;
pub mod node;
pub mod order;
pub mod page;
pub mod partition;
#[cfg(test)]
mod recorded;
pub mod repeat;
pub mod reservation;
pub mod samples;
pub mod step;
pub mod time;
pub mod tree;
pub mod tres;
