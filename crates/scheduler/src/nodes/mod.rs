//! The nodes, and the partitions that group them.
//!
//! [`Inventory`] has every node with what is free on it and which jobs hold the rest. Placement and
//! planning only read it. It changes when a job starts or ends, when an agent reports, and when an
//! administrator or slurm.conf says so.
//!
//! A node is known by its [`NodeId`](slalom_model::NodeId), which is stored with its description
//! and never changes. So adding or removing a node renumbers no other.
//!
//! | file | its job |
//! |---|---|
//! | `inventory.rs` | all the nodes, by id and by name |
//! | `node_state.rs` | one node, and the jobs on it |
//! | `free_cpus.rs` | which nodes have a free CPU, and when more will be free |
//! | `node_set.rs` | sets of node ids, and tables by id |
//! | `connect.rs` | an agent connects, reports, and goes away |
//! | `hardware.rs` | compares what an agent has found with slurm.conf |
//! | `service.rs` | Slalom takes a node out of service, and puts it back |
//! | `node_update.rs` | `scontrol update NodeName=` and `scontrol reboot` |
//! | `partitions.rs` | which nodes a partition has, and which jobs it holds back |
//! | `partition_update.rs` | scontrol's changes to partitions |
//!
//! Start with `inventory.rs`.

mod connect;
mod free_cpus;
mod gres_update;
mod hardware;
mod inventory;
mod node_set;
mod node_state;
mod node_update;
mod partition_update;
mod partitions;
mod service;

pub(crate) use inventory::Inventory;
pub(crate) use node_set::{NodeSet, NodeTable};
pub(crate) use node_state::{Holding, NodeState};
pub(crate) use node_update::unknown_node;
pub(crate) use partitions::PartitionNodes;
