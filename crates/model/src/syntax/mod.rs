//! Slurm's small languages.
