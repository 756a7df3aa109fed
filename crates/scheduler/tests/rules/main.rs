//! The scheduler's rules, each as a test without daemons, clocks or sockets.

mod accounts;
mod admission;
mod arrays;
mod backfill;
mod bench;
mod completing;
mod crontabs;
mod dependencies;
mod gpus;
mod heterogeneous;
mod life_cycle;
mod limits;
mod nodes;
mod permissions;
mod placement;
mod preemption;
mod random_runs;
mod reservations;
mod sharing;
mod signals;
mod sockets;
mod steps;
mod suspension;
mod switches;
mod triggers;
mod waiting_steps;
