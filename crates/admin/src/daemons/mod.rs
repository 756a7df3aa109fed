//! The mains of slurmctld, slurmd and sackd.

mod agent_options;
pub mod sackd;
pub mod slurmctld;
pub mod slurmd;
