//! The HTTP servers: Slurm's REST interface, and the dashboard that is served on top of it.
//!
//! Both are clients of the controller like any command, and pass on their caller's token. HTTP
//! requests come in, and JSON goes out. Start reading at `slurmrestd/routes.rs`. The `http` folder
//! has what the two share: sockets, tokens, errors and streamed replies.

pub mod dashboard;
mod http;
pub mod slurmrestd;
