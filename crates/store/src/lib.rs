//! The SQL schema, its migrations and history queries. Internal to Slalom: no stable interface.
//!
//! One [`Store`] writes; any number of [`Reader`]s read beside it without waiting.

mod commit;
mod load;
mod open;
mod read;
mod row;
mod standing;

pub use commit::{Commit, Member};
pub use open::{Error, Store};
pub use read::Reader;
