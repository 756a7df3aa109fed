//! The scheduler's rules, each as a test without daemons, clocks or sockets.

mod accounts;
mod arrays;
mod backfill;
mod bench;
mod heterogeneous;
mod life_cycle;
mod limits;
mod nodes;
mod permissions;
mod placement;
mod random_runs;
mod sockets;
mod standing;
mod steps;
