//! The SQL schema, its migrations and history queries. Internal to Slalom: no stable interface.
//!
//! One [`Store`] writes; any number of [`Reader`]s read beside it without waiting. Each statement is written once, and
//! `sql` runs it on SQLite or on PostgreSQL.

mod backup;
mod commit;
mod error;
mod files;
mod lease;
mod load;
mod location;
mod open;
mod progress;
mod purge;
mod reader;
mod sql;
mod standing;
mod tables;

pub use backup::Backup;
pub use commit::{Commit, Member};
pub use error::Error;
pub use lease::Lease;
pub use location::Location;
pub use open::{MIGRATIONS, Store};
pub use progress::report_progress_to;
pub use purge::Expired;
pub use purge::environments::{Deadline, EnvironmentAges};
pub use reader::Reader;
pub use tables::former_parents::FormerParent;
