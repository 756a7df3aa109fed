//! Jobs, nodes, resources and Slurm's small languages. Internal to Slalom: no stable interface.
pub mod syntax;
