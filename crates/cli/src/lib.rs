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
mod sackd;
mod salloc;
mod sbatch;
mod scancel;
mod scontrol;
mod sinfo;
mod slalom;
mod slurmd;
mod squeue;
mod sstat;

pub use commands::run;
