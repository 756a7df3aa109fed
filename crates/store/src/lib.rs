//! The controller's database, on SQLite or PostgreSQL. Internal to Slalom: no stable interface.
//!
//! A [`Commit`] goes in: the rows that one batch of the controller changed, written in one
//! transaction. What comes out is the state that a controller starts from ([`Store::load`]), and
//! the history of finished jobs, a page at a time ([`HistoryScan`]). One [`Store`] writes, and any
//! number of [`Reader`]s read beside it without waiting.
//!
//! Start with the schema in `migrations/`, and then `commit.rs` and `load.rs`.
//!
//! | where | what |
//! |---|---|
//! | `tables/` | how each kind of value becomes a row |
//! | `history/` | the queries behind sacct and sreport |
//! | `purge/` | deleting old history and environments |
//! | `import.rs` | loading what a Slurm cluster had |
//! | `migration.rs` | bringing an older format up to date |
//! | `lease.rs` | which controller leads |
//! | `backup.rs`, `files.rs` | copies of a store, and checks that SQLite's files are still there |
//! | `sql/` | running one statement on either database |

mod backup;
mod commit;
mod error;
mod files;
mod history;
mod import;
mod lease;
mod load;
mod location;
mod migration;
mod open;
mod progress;
mod purge;
mod reader;
mod sql;
mod tables;

pub use backup::Backup;
pub use commit::{Commit, Member};
pub use error::Error;
pub use history::{HistoryScan, StepScan};
pub use import::Import;
pub use lease::Lease;
pub use location::{Database, Location};
pub use migration::{MIGRATIONS, Migration};
pub use open::Store;
pub use progress::report_progress_to;
pub use purge::Expired;
pub use purge::environments::{Deadline, EnvironmentAges};
pub use reader::Reader;
pub use tables::former_parents::FormerParent;
