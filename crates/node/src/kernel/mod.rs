//! The system calls that need `unsafe`, and what /proc says about processes.

pub mod bpf;
pub mod fork_server;
pub mod joining;
pub mod mig;
pub mod passing;
pub mod pinning;
pub mod processes;
pub mod spawn;
pub mod terminal;
