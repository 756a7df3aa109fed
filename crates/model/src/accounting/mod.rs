//! Who may use the cluster, within what limits, and how their jobs are ranked.

mod amounts;
mod association;
mod directory;
mod edit;
mod limit;
mod priority;
mod qos;
mod usage;

pub use amounts::*;
pub use association::*;
pub use directory::*;
pub use edit::*;
pub use limit::*;
pub use priority::*;
pub use qos::*;
pub use usage::*;
