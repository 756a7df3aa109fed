//! slurm.conf and its companions, to one validated value. Internal to Slalom: no stable interface.
