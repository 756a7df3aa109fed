//! The system calls that need `unsafe`, and what the kernel says about processes and sockets.

pub mod bpf;
pub mod cgroup_entry;
pub mod fd_passing;
pub mod fork_server;
pub mod mig;
pub mod spawn;
pub mod tcp_peer;
