//! The thread that decides. It takes every event that has queued, applies them, commits the changed rows in one
//! transaction, publishes a snapshot, and only then answers and launches.
//!
//! There is no save delay: a batch is whatever arrived during the commit before it.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use slalom_config::Config;
use slalom_model::{Digest, Fault, Refusal, Timestamp};
use slalom_scheduler::{Mail, Scheduler, Setup, Snapshot};
use slalom_store::{Commit, Store};
use slalom_wire::{SLOW_FACTOR, digest_of};
use tokio::sync::{mpsc, watch};

use crate::agents::AgentLink;
use crate::members::Members;

const BATCH_LIMIT: usize = 4096;
/// The wall clock can jump or the host sleep, so a long wait is taken in parts.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// How long timers rest after a failed commit, which they would only repeat.
const FAILURE_PAUSE: Duration = Duration::from_secs(1);
const SLOW_COMMIT: Duration = Duration::from_millis(500);

/// Applies an event, and gives what to do once it is known whether the batch was saved.
pub(crate) type Event = Box<dyn FnOnce(&mut Engine) -> Answer + Send>;
pub(crate) type Answer = Box<dyn FnOnce(Result<(), Refusal>)>;

pub(crate) struct Engine {
    pub scheduler: Scheduler,
    pub store: Store,
    pub config: Arc<Config>,
    /// By node name.
    pub agents: HashMap<String, AgentLink>,
    pub members: Members,
    /// What this batch saves besides the scheduler's changes.
    pub commit: Commit,
    /// Orders for the hooks that run on the controller itself.
    pub own_hooks: Option<mpsc::UnboundedSender<slalom_model::Order>>,
    configuration: Digest,
}

pub(crate) fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_millisecond())
}

pub(crate) fn unreadable(error: slalom_store::Error) -> Refusal {
    tracing::error!("cannot read the store: {error}");
    Fault::NOT_SAVED.because(format!("the controller cannot read its store: {error}"))
}

fn setup(config: &Config) -> Setup {
    let retry_seconds = i64::from(config.message_timeout_seconds.max(10)) * i64::from(SLOW_FACTOR + 1);
    Setup { retry_seconds, ..Setup::of(config) }
}

fn identify_partitions(config: &Config) -> Digest {
    digest_of(&slalom_wire::frame::to_bytes(&config.partitions))
}

fn load(store: &Store, config: &Config) -> Result<Scheduler, slalom_store::Error> {
    let (setup, now) = (setup(config), now());
    let recent = now.plus_seconds(-setup.retry_seconds.max(config.policy.min_job_age_seconds.into()));
    Ok(Scheduler::restore(setup, store.load(recent, identify_partitions(config))?, now))
}

impl Engine {
    pub fn new(store: Store, config: Arc<Config>) -> Result<Self, slalom_store::Error> {
        let (scheduler, members) = (load(&store, &config)?, Members::of(store.members()?));
        let configuration = identify_partitions(&config);
        let (agents, commit) = (HashMap::new(), Commit::default());
        Ok(Self { scheduler, store, config, agents, members, commit, own_hooks: None, configuration })
    }

    pub fn reconfigure(&mut self, config: Arc<Config>) {
        self.scheduler.reconfigure(setup(&config));
        self.agents.retain(|name, _| config.node(name).is_some());
        (self.configuration, self.config) = (identify_partitions(&config), config);
    }

    /// Until the controller is dropped, or the store can no longer even be read.
    pub fn run(
        mut self,
        events: &Receiver<Event>,
        snapshots: &watch::Sender<Arc<Snapshot>>,
        mail: &mpsc::Sender<Mail>,
    ) -> Result<(), slalom_store::Error> {
        let (mut first, mut rest): (Option<Event>, _) = (None, Duration::ZERO);
        loop {
            self.scheduler.advance(now());
            let config = self.config.clone();
            let answers: Vec<Answer> =
                first.into_iter().chain(events.try_iter()).take(BATCH_LIMIT).map(|event| event(&mut self)).collect();
            let saved = self.conclude(snapshots, mail);
            if saved.is_err() {
                self.roll_back(config)?;
                rest = FAILURE_PAUSE;
            }
            answers.into_iter().for_each(|answer| answer(saved.clone()));
            let until_wake = self
                .scheduler
                .next_wake()
                .map(|at| Duration::from_millis(at.0.saturating_sub(now().0).max(0).unsigned_abs()));
            first = match events
                .recv_timeout(until_wake.map_or(Duration::MAX, |wait| wait.clamp(take(&mut rest), LONGEST_SLEEP)))
            {
                Ok(event) => Some(event),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            };
        }
    }

    fn conclude(&mut self, snapshots: &watch::Sender<Arc<Snapshot>>, mail: &mpsc::Sender<Mail>) -> Result<(), Refusal> {
        let conclusion = self.scheduler.conclude();
        let commit =
            Commit { changes: conclusion.changes, configuration: self.configuration, ..take(&mut self.commit) };
        let began = Instant::now();
        self.store.commit(&commit).map_err(|error| {
            tracing::error!("cannot save to {}: {error}", self.config.state_dir.display());
            let folder = self.config.state_dir.display();
            Fault::NOT_SAVED.because(format!("the controller cannot save to {folder} ({error}); nothing was changed"))
        })?;
        if began.elapsed() > SLOW_COMMIT {
            tracing::warn!("a commit took {:?}", began.elapsed());
        }
        snapshots.send_replace(Arc::new(conclusion.snapshot));
        self.deliver(conclusion.orders);
        for job in &commit.changes.finished {
            tracing::debug!(job = %job.label(), "ended as {}", job.phase());
        }
        for (name, service) in &commit.changes.nodes {
            if let Some(reason) = &service.reason {
                tracing::warn!(node = name, "out of service: {:?}", reason.text);
            }
        }
        for letter in conclusion.mail {
            if mail.try_send(letter).is_err() {
                tracing::warn!("too much mail is waiting to be sent; one was dropped");
            }
        }
        Ok(())
    }

    /// Goes back to what is on disk. The agents are cut off, so that they connect again and report once more
    /// whatever was in the lost batch.
    fn roll_back(&mut self, config: Arc<Config>) -> Result<(), slalom_store::Error> {
        self.agents.clear();
        (self.scheduler, self.members) = (load(&self.store, &config)?, Members::of(self.store.members()?));
        (self.configuration, self.config) = (identify_partitions(&config), config);
        Ok(())
    }
}
