//! The nodes and the partitions that group them.

mod connect;
mod hardware;
mod inventory;
mod partitions;
mod service;

pub(crate) use inventory::{Inventory, NodeState};
pub(crate) use partitions::PartitionNodes;
pub(crate) use service::unknown_node;
