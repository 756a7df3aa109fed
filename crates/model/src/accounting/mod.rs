//! Who may use the cluster, within what limits, and how their jobs are ranked.
//!
//! These are the types that sacctmgr, sshare, sprio and sreport exchange with the controller, and
//! that the store keeps. The scheduler's `accounting` folder makes the decisions. Start with
//! `association.rs` and `directory/`.

mod amendment;
mod amounts;
mod association;
mod directory;
mod edit;
mod limit;
mod priority;
mod qos;
mod resource;
mod usage;

pub use amendment::*;
pub use amounts::*;
pub use association::*;
pub use directory::*;
pub use edit::*;
pub use limit::*;
pub use priority::*;
pub use qos::*;
pub use resource::*;
pub use usage::*;
