//! The commands that users run: Slurm's, and `slalom logs` and `slalom why`.
//!
//! Each is a module with an option `table` and a `main`, which turns arguments into requests to the
//! controller and prints the replies. Nothing here depends on a daemon's code. `swait` is a short one
//! to read first, and [`allocation`] is what salloc and srun share.

pub mod allocation;
mod exit_status;
pub mod fuzzing;
pub mod logs;
mod progress_watcher;
pub mod sacct;
pub mod sacctmgr;
pub mod salloc;
pub mod sattach;
pub mod sbatch;
pub mod sbcast;
pub mod scancel;
pub mod scontrol;
pub mod scrontab;
pub mod sdiag;
pub mod seff;
pub mod sinfo;
pub mod sprio;
pub mod squeue;
pub mod sreport;
pub mod srun;
pub mod sshare;
pub mod sstat;
pub mod strigger;
pub mod swait;
pub mod why;
