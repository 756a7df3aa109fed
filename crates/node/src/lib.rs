//! The node agent and the supervisors that run jobs. Internal to Slalom: no stable interface.
