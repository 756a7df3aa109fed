//! What the engine decides with, and the decisions themselves.
//!
//! A [`super::Command`] comes in. Out go rows for the batch's commit, messages for agents, and an
//! answer that is held back until the commit is settled. [`State`] has no connection to the store,
//! so no decision can wait for a read. Start with `apply.rs`, which has an arm for each command.

mod agents;
mod apply;
mod jobs;
mod members;
pub(super) mod owners;
mod partitions;
pub(super) mod sleep;
pub(super) mod steps;

use std::collections::HashMap;
use std::sync::Arc;

use owners::Owners;
use slalom_config::Config;
use slalom_model::{Bytes, Digest, Refusal, RetryKey};
use slalom_protocol::{SLOW_FACTOR, digest_of, frame};
use slalom_scheduler::{Scheduler, Setup};
use slalom_store::{Commit, Member};
use sleep::Sleep;
use steps::{EndedSteps, WaitingStep};
use tokio::sync::broadcast;

use super::{AgentLink, Responder, Saved, StoreTask};
use agents::Outbox;
use members::Members;

/// A command may go on retrying for as long as its own MessageTimeout says, which may be this.
const DEFAULT_MESSAGE_TIMEOUT_SECONDS: u32 = 10;
/// A member's connection that falls this many revocations behind is ended, and the member connects
/// again.
const REVOCATIONS_LIMIT: usize = 256;

pub(super) struct State {
    // What a roll-back loads anew.
    pub scheduler: Scheduler,
    pub config: Arc<Config>,
    /// Identifies the partitions of `config`.
    pub configuration_digest: Digest,
    members: Members,
    token_key: Option<Bytes>,
    sleep: Sleep,

    // What exists only in memory.
    /// By node name.
    agents: HashMap<String, AgentLink>,
    pub owners: Owners,
    waiting_steps: HashMap<RetryKey, WaitingStep>,
    pub ended_steps: EndedSteps,
    /// The names of members whose connections must end.
    pub revocations: broadcast::Sender<String>,

    // What the present batch has gathered.
    /// The rows to save besides the scheduler's.
    pub commit: Commit,
    outbox: Outbox,
    answers: Vec<HeldAnswer>,
    pub store_tasks: Vec<StoreTask>,
}

/// Sends an answer, or in its place the reason why the batch was not saved.
type HeldAnswer = Box<dyn FnOnce(&Saved) + Send>;

/// The state as the store has it.
pub(super) struct Loaded {
    pub scheduler: Scheduler,
    pub config: Arc<Config>,
    pub members: Vec<(String, Member)>,
    pub token_key: Option<Bytes>,
    pub slept_seconds: Option<i64>,
}

impl State {
    pub fn new(loaded: Loaded) -> Self {
        Self {
            scheduler: loaded.scheduler,
            configuration_digest: configuration_digest(&loaded.config),
            members: Members::of(loaded.members),
            token_key: loaded.token_key,
            sleep: Sleep::new(&loaded.config, loaded.slept_seconds),
            config: loaded.config,
            agents: HashMap::new(),
            owners: Owners::default(),
            waiting_steps: HashMap::new(),
            ended_steps: EndedSteps::default(),
            revocations: broadcast::Sender::new(REVOCATIONS_LIMIT),
            commit: Commit::default(),
            outbox: Outbox::default(),
            answers: Vec::new(),
            store_tasks: Vec::new(),
        }
    }

    /// Goes back to the state on disk.
    ///
    /// The agents are cut off, so that they connect again and report once more whatever was in a
    /// lost batch. Likewise every srun whose step waits is made to ask again.
    pub fn replace(&mut self, loaded: Loaded) {
        self.refuse_waiting_steps();
        let old = std::mem::replace(self, Self::new(loaded));
        self.owners = old.owners;
        self.ended_steps = old.ended_steps;
        self.revocations = old.revocations;
        self.answers = old.answers;
        self.store_tasks = old.store_tasks;
        // A commit that was in doubt may have ended steps.
        self.ended_steps.forget_all();
    }

    /// Holds the answer back until the batch has been committed.
    fn answer<T: Send + 'static>(&mut self, reply: Responder<T>, result: Result<T, Refusal>) {
        self.answers.push(Box::new(move |saved| {
            let _ = reply.send(saved.clone().and(result));
        }));
    }

    pub fn send_answers(&mut self, saved: &Saved) {
        for answer in self.answers.drain(..) {
            answer(saved);
        }
    }

    fn reconfigure(&mut self, config: Arc<Config>) {
        self.scheduler.reconfigure(scheduler_setup(&config));
        self.sleep.reconfigure(&config);
        self.agents.retain(|name, _| config.node(name).is_some());
        self.configuration_digest = configuration_digest(&config);
        self.config = config;
    }
}

pub(super) fn scheduler_setup(config: &Config) -> Setup {
    let timeout_seconds = config
        .message_timeout_seconds
        .max(DEFAULT_MESSAGE_TIMEOUT_SECONDS);
    let mut setup = Setup::of(config);
    // A retry key must be known for longer than a command goes on asking.
    setup.retry_seconds = i64::from(timeout_seconds) * i64::from(SLOW_FACTOR + 1);
    setup.policy.zone = slalom_model::local_zone();
    setup
}

pub(super) fn configuration_digest(config: &Config) -> Digest {
    // It is stored, so it leaves out what an earlier release's partitions lack.
    let mut partitions = config.partitions.clone();
    for partition in &mut partitions {
        partition.node_sets = None;
    }
    digest_of(&frame::to_bytes(&partitions))
}
