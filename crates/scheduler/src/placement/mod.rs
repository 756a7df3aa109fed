//! Placement: which nodes a job gets, and which CPUs, memory and devices on each.
//!
//! It is a set of functions that only read. A request and an *offer* for each node go in, and an
//! allocation comes out. The caller decides what a node offers: what is free now, what will be free
//! later, or all that it has. So the same code starts jobs, plans them, and tells whether a request
//! could ever be met.
//!
//! Start reading at `allocate.rs`, and follow a request down:
//!
//! | file | question |
//! |---|---|
//! | `demand.rs` | How many nodes, tasks and GPUs do the options amount to? |
//! | `offers.rs` | What does a node offer, after reservations and preemption have had theirs? |
//! | `node_counts.rs` | Is that a number of nodes that the job can use? |
//! | `switches.rs` | Under which network switch? |
//! | `selection.rs` | Which nodes? |
//! | `division.rs` | How many tasks on each? |
//! | `share.rs` | What do those tasks take from one node? |
//! | `sockets.rs`, `devices.rs` | Which CPUs, and which GPUs? |
//!
//! `sharing.rs` places a job on CPUs that are busy, and `feasibility.rs` on an empty cluster.

mod allocate;
pub(crate) mod capacity;
mod counting;
mod demand;
mod devices;
mod division;
mod feasibility;
mod node_counts;
mod offers;
mod selection;
mod share;
pub(crate) mod sharing;
mod socket_limit;
mod sockets;
mod switches;

pub(crate) use allocate::{
    Applicant, allocate, allocate_all, allocate_at, allocate_together, select_nodes,
};
pub(crate) use counting::{deal, largest};
pub(crate) use demand::Demand;
pub(crate) use devices::{DeviceNeed, cpus_near, within_any};
pub(crate) use feasibility::{
    Feasibility, footprint_when_empty, usable_nodes, usable_nodes_of_all,
};
pub(crate) use offers::{Offers, all_empty, free_for, free_now, restrict, restricted_until};
pub(crate) use share::Care;
pub(crate) use switches::{SwitchTree, switch_wait_ends_at};
