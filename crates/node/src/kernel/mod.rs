//! The system calls that need `unsafe`, and what the kernel says about processes and sockets.

pub mod bpf;
pub mod fork_server;
pub mod joining;
pub mod mig;
pub mod passing;
pub mod peer;
pub mod spawn;
