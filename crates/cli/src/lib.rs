//! The commands: options in, request out, reply rendered. Internal to Slalom: no stable interface.

mod commands;
mod connect;
mod daemon;
mod failure;
mod options;
mod output;
mod render;
mod request;
mod sacct;
mod salloc;
mod sbatch;
mod scancel;
mod scontrol;
mod sinfo;
mod slalom;
mod squeue;
mod sstat;

pub use commands::run;
