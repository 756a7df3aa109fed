//! Setting up and running a cluster: the daemons' mains, and `slalom init`, `doctor`, `enable`,
//! `link`, `sandbox`, `backup` and their like.
//!
//! Each is a module with an option `table` and a `main`, as in `slalom-commands`. [`catalog`] lists
//! every command of the program, since the links, manual pages and completions that are made here
//! cover them all. Start reading there.

mod backup;
pub mod catalog;
mod check;
mod compatibility;
pub mod completion;
mod doctor;
mod enable;
mod init;
mod link;
mod logind;
mod manual;
mod members;
pub mod personal;
mod purge;
mod revoke_tokens;
mod sackd;
pub mod sandbox;
mod simulate;
mod slurmctld;
mod slurmd;
mod status;
