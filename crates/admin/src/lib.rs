//! Setting up and running a cluster: the daemons' mains, and `slalom init`, `doctor`, `enable`,
//! `link`, `sandbox`, `backup` and their like.
//!
//! Each is a module with an option `table` and a `main`, as in `slalom-commands`. [`catalog`] lists
//! every command of the program, since the links, manual pages and completions that are made here
//! cover them all. Start reading there.

pub mod catalog;
mod check;
mod compatibility;
pub mod completion;
mod daemons;
mod doctor;
mod init;
mod link;
mod logind;
mod maintenance;
mod manual;
pub mod personal;
pub mod sandbox;
mod simulate;
mod status;
