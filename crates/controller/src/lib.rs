//! The I/O around the scheduler: connections, commits and snapshots. Internal to Slalom: no stable interface.
