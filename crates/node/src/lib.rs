//! The node agent and the supervisors that run jobs. Internal to Slalom: no stable interface.
//!
//! ```text
//! controller ◀──▶ agent ──▶ fork server ──▶ supervisor ──▶ tasks
//!                   ▲                        │    ▲
//!                   └──── spool ◀────────────┘    └──▶ srun
//! ```
//!
//! The agent may die at any moment: jobs belong to their supervisors, and all that it knows of them is in the spool.

mod agent;
mod assignment;
pub mod binding;
mod cgroup;
mod command_links;
mod enforcement;
mod gpus;
mod hardware;
mod kernel;
pub mod machine;
mod spool;
mod supervisor;

pub use agent::{
    AgentOptions, ConfServer, run_agent, run_all_agents, run_relay, run_standby_relay, step_table,
};
pub use hardware::{detect_hardware, hardware_without_gpus, inspect_node};
pub use kernel::fork_server::ForkServer;
pub use kernel::spawn::{Reaped, reap};
use slalom_model::{ExitStatus, StepEnd, Timestamp, Trouble, Usage};
pub use spool::has_running_steps;

fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_millisecond())
}

fn end_now(exit: ExitStatus, trouble: Option<Trouble>) -> StepEnd {
    StepEnd {
        exit,
        at: now(),
        usage: Usage::default(),
        trouble,
    }
}
