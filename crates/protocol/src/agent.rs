//! What the controller and a node agent say to each other once connected.
//!
//! Nothing here is acknowledged or sent again. Whatever a broken connection loses is made good from
//! the agent's report when it next connects.

use minicbor::{Decode, Encode};
use slalom_model::{
    Bytes, Context, Hardware, Job, Megabytes, Order, Shared, Step, StepEnd, StepKey,
};

use crate::{Account, Measurement};

#[derive(Clone, Debug, Encode, Decode)]
pub enum ToAgent {
    /// The first frame. An agent drops a controller whose epoch is older than one that it has
    /// obeyed.
    #[n(0)]
    Welcome {
        #[n(0)]
        epoch: u64,
    },
    #[n(1)]
    Launch(#[n(0)] Box<Launch>),
    /// Never `Order::Launch`.
    #[n(2)]
    Order(#[n(0)] Order),
    /// Answered by `FromAgent::Measured`.
    #[n(3)]
    Measure {
        #[n(0)]
        ticket: u64,
        #[n(1)]
        step: StepKey,
    },
    /// The configuration has changed. An agent that has its own copy reads that again.
    #[n(4)]
    Reconfigure {
        #[n(0)]
        files: Vec<(String, Bytes)>,
    },
    /// Jobs go on running.
    #[n(5)]
    Shutdown,
    /// The answer to `FromAgent::Alive`, by which an agent notices a controller that has gone
    /// without a word.
    #[n(6)]
    Alive,
    /// `scontrol setdebug`.
    #[n(10)]
    LogLevel(#[n(0)] u8),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Launch {
    #[n(0)]
    pub job: Shared<Job>,
    #[n(1)]
    pub step: Shared<Step>,
    #[n(2)]
    pub work: Work,
    /// All those of a heterogeneous job.
    #[n(3)]
    #[cbor(default)]
    pub components: Vec<Shared<Job>>,
    /// The owner's groups, home and shell. `None` if the node is to look them up itself.
    #[n(4)]
    pub account: Option<Shared<Account>>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum Work {
    #[n(0)]
    Script {
        #[n(0)]
        script: Bytes,
        #[n(1)]
        context: Context,
    },
    /// As srun sent them in [`crate::RunStep`]. They come from a user, so only a supervisor may act
    /// on them.
    #[n(1)]
    Tasks {
        #[n(0)]
        instructions: Bytes,
    },
    /// The site's Prolog or Epilog, as the controller's configuration has it.
    #[n(2)]
    Hook {
        #[n(0)]
        hook: slalom_model::Hook,
        #[n(1)]
        patterns: Vec<String>,
        #[n(2)]
        timeout_seconds: Option<u32>,
    },
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum FromAgent {
    /// Every process of the step on this node is gone.
    #[n(0)]
    StepEnded {
        #[n(0)]
        step: StepKey,
        #[n(1)]
        end: StepEnd,
    },
    /// At least three times in each SlurmdTimeout. `can_launch` is false while the spool cannot be
    /// written.
    #[n(1)]
    Alive {
        #[n(0)]
        load_hundredths: u32,
        #[n(1)]
        free_memory: Megabytes,
        #[n(2)]
        can_launch: bool,
        /// See [`slalom_model::Host::enforced`].
        #[n(3)]
        enforced: Option<String>,
    },
    #[n(2)]
    Measured {
        #[n(0)]
        ticket: u64,
        #[n(1)]
        measurement: Option<Measurement>,
    },
    /// A scan of the GPUs has changed the hardware that the agent reported.
    #[n(6)]
    HardwareChanged(#[n(0)] Box<Hardware>),
}
