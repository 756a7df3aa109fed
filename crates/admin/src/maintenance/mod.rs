//! Small commands for an administrator.

pub mod backup;
pub mod join_file;
pub mod purge_environments;
pub mod revoke_tokens;
