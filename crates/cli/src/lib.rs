//! The commands: options in, request out, reply rendered. Internal to Slalom: no stable interface.

mod commands;
mod connect;
mod failure;
mod options;
mod output;
mod slalom;

pub use commands::run;
