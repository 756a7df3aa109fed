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
mod sattach;
mod sbatch;
mod sbcast;
mod scancel;
mod scontrol;
mod seff;
mod sinfo;
mod slalom;
mod slurmctld;
mod slurmd;
mod squeue;
mod srun;
mod sstat;
mod swait;

pub use commands::run;
