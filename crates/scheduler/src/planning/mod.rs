//! Backfill: a job may start ahead of its turn if it delays no job that is ahead of it.
//!
//! To know what "delay" means, each waiting job is given a *plan*: the time at which it can start,
//! and the nodes that it will have. Plans assume that every job ends exactly at its time limit.
//! They are booked on a *timeline*, in order of priority. A later job may then start now in any gap
//! that the plans leave.
//!
//! ```text
//!         now       10        20        30        40        50   minutes
//!          |         |         |         |         |         |
//!     n1   [ A, running                  ][ C, plan ][ D, plan ...
//!     n2   [ B, run. ]                    [ C, plan ]
//!     n3   [ E, backfilled     ]          [ C, plan ]
//! ```
//!
//! A and B run. C needs all three nodes, so its plan begins when A's time is up. D needs one node
//! for 40 minutes. n3 is idle, but D would still be there when C's plan begins, so D waits, and is
//! planned after C. E needs one node for 20 minutes, which fits the gap, so it starts at once.
//! `tests/rules/backfill.rs` runs this example.
//!
//! A pass ([`crate::pass`]) goes through the queue in order of priority. For each job it asks the
//! [`Planner`] for an *opening*, which is an allocation that the job may have now. If there is
//! none, it tells the planner that the job waits. The planner only reads the cluster and the queue.
//!
//! Start reading at [`Planner::find_opening`].
//!
//! | file | what it holds |
//! |---|---|
//! | `backfill.rs` | whether a job may start now |
//! | `planner.rs` | which waiting jobs get plans, and when |
//! | `waiting.rs` | the jobs that a pass has left waiting so far |
//! | `plan.rs` | the search for one job's earliest plan |
//! | `timeline.rs`, `profile.rs` | what will be free, and when |
//! | `footprint.rs` | what a plan occupies: amounts on certain nodes |
//! | `time.rs` | how long a job is taken to hold its resources |
//! | `policy.rs`, `adaptive.rs` | how the scheduling policies differ |
//! | `promise.rs` | the plan that `adaptive` keeps for the job that has waited longest |
//!
//! What keeps it cheap:
//!
//! - Plans are made lazily: only when a job behind could start now, and only until they rule it out.
//! - The timeline also adds up the whole cluster's CPUs, which rules out most jobs at a glance.
//! - A job keeps its footprint from pass to pass (`kept.rs`), since the earliest time for a known
//!   footprint is far cheaper to find than a better footprint.
//! - The limits at the top of `planner.rs` bound the search for better footprints, an array's plans,
//!   and one user's failed tries.
//! - The pass asks about few jobs in the first place: see "A pass" in docs/architecture.md.

mod adaptive;
mod backfill;
mod footprint;
mod kept;
mod plan;
mod planner;
mod policy;
mod profile;
mod promise;
mod time;
mod timeline;
mod waiting;

pub(crate) use adaptive::RunHistory;
pub(crate) use backfill::Opening;
pub(crate) use footprint::{Amounts, Footprint};
pub(crate) use plan::{Plan, plan_alone};
pub(crate) use planner::{Planner, waits_for_nodes};
pub(crate) use time::{
    FAR_OFF, Window, longest_duration_ms, release_time, shortest_duration_ms, time_limit_in,
    time_limit_under, time_limits_for,
};
