//! The mains of the daemons of a cluster that has a slurm.conf: `slurmctld`, `slurmd` and `sackd`.
//!
//! Each reads its options, loads the configuration, starts its log and goes into the background.
//! Then it hands over to `slalom-controller` or `slalom-node`, which do the work. Start reading at
//! `slurmctld::main`. A personal cluster and a sandbox have mains of their own, in
//! [`crate::personal`] and [`crate::sandbox`].

mod agent_options;
pub mod node_line;
pub mod sackd;
pub mod slurm_user;
pub mod slurmctld;
pub mod slurmd;
