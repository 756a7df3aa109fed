//! Small commands for a cluster's administrator, one to a file.
//!
//! `backup` and `restore` go straight to the store, through `store_access`, and `join_file` reads
//! the state folder, so those three run on a controller's host. The others send the controller a
//! request.

pub mod backup;
pub mod join_file;
pub mod purge_environments;
pub mod restore;
pub mod revoke;
pub mod revoke_tokens;
mod store_access;
