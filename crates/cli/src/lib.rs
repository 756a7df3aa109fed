//! The commands: options in, request out, reply rendered. Internal to Slalom: no stable interface.

mod commands;
mod connect;
mod daemon;
mod failure;
pub mod fuzzing;
mod options;
mod output;
mod prompt;
mod render;
mod request;
mod sacct;
mod sacctmgr;
mod sackd;
mod salloc;
mod sattach;
mod sbatch;
mod sbcast;
mod scancel;
mod scontrol;
mod scrontab;
mod seff;
mod sinfo;
mod slalom;
mod slurmctld;
mod slurmd;
mod sprio;
mod squeue;
mod sreport;
mod srun;
mod sshare;
mod sstat;
mod strigger;
mod swait;

pub use commands::run;
