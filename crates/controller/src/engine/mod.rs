//! The engine: the one thread that changes the cluster's state.
//!
//! [`Command`]s come in through a queue, and the engine works through them in *batches*:
//!
//! 1. It applies every queued command to the [`State`], and lets the scheduler start what it can.
//! 2. It commits the changed rows in one transaction.
//! 3. It publishes a snapshot, hands the agents' orders to the [`Dispatcher`], and answers.
//!
//! So nothing is said before it is on disk. There is no save delay: a batch is whatever arrived
//! during the commit before it.
//!
//! The engine reads the store only to load the state. What a decision needs from history is read
//! before its command is queued, and what a launch needs is read by the dispatcher afterwards.
//!
//! Start with `command.rs`, and then [`Engine::run_batch`]. The clock and the disk come from the
//! engine's [`Surroundings`], so the same code runs in service (`thread.rs`) and in the fault
//! simulation.

mod agent_link;
mod command;
mod dispatch;
mod import;
mod queue;
mod state;
mod store_tasks;
pub(crate) mod thread;

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

pub use agent_link::{AgentBacklog, AgentLink};
pub use command::*;
pub use dispatch::{Dispatch, Dispatched, Dispatcher};
pub use import::NewImport;
pub(crate) use import::check_is_first_import;
pub(crate) use queue::{CommandQueue, QueueSlot};
use slalom_config::Config;
use slalom_daemon::progress;
use slalom_model::{Changes, Fault, Refusal, Timestamp};
use slalom_scheduler::{Conclusion, Firing, Mail, Scheduler, Snapshot};
use slalom_store::{Commit, Error, Store};
pub(crate) use state::owners::{ANSWER_FRESH_FOR, OwnerIds};
pub(crate) use state::sleep::machine_slept_seconds;
pub use state::steps::EndedStepCount;
use state::{Loaded, State, configuration_digest, scheduler_setup};

use crate::purge::environments;
use crate::store_location;

/// The wall clock can jump or the host sleep, so a long wait is taken in parts.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// How long timers rest after a failed commit, which they would only repeat.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// The scheduler's time never goes back, so its timers stand still while the clock is behind. If
/// the clock is set back by more than this, the state is loaded afresh instead.
const CLOCK_SETBACK_LIMIT_SECONDS: i64 = 30;

/// What the engine needs from the world around it.
pub trait Surroundings {
    fn now(&self) -> Timestamp;
    /// How long the machine has slept since it booted, if it can sleep.
    fn slept_seconds(&self) -> Option<i64>;
    /// Calls [`Scheduler::conclude`].
    fn conclude(&mut self, scheduler: &mut Scheduler) -> Conclusion;
    /// Calls [`Store::commit`].
    fn commit(&mut self, store: &mut Store, commit: &Commit) -> Result<(), Error>;
    /// Makes a batch that is on disk known to the rest of the controller.
    fn publish(&mut self, batch: SavedBatch);
    /// Gives this to a [`Dispatcher`]. Dispatches must be sent in the order in which they came.
    fn dispatch(&mut self, dispatch: Dispatch);
}

/// The results of a batch whose commit has succeeded.
pub struct SavedBatch<'a> {
    pub snapshot: Arc<Snapshot>,
    pub changes: &'a Changes,
    pub mail: Vec<Mail>,
    pub firings: Vec<Firing>,
}

pub struct Engine {
    state: State,
    store: Store,
    /// The state as of the last commit.
    published: Arc<Snapshot>,
    /// Set while the store may hold a commit that was reported as failed, with the failure's cause.
    doubt: Option<String>,
    /// The latest time that the scheduler has been given.
    scheduler_time: Timestamp,
}

/// Whether a batch is on disk. If it is not, this is what its commands are told.
type Saved = Result<(), Refusal>;

/// The scheduler that a controller would start from.
pub fn load(store: &Store, config: &Config, now: Timestamp) -> Result<Scheduler, Error> {
    let setup = scheduler_setup(config);
    let min_job_age_seconds = i64::from(config.policy.min_job_age_seconds);
    let recent = now.plus_seconds(-setup.retry_seconds.max(min_job_age_seconds));
    let saved = store.load(recent, configuration_digest(config))?;
    Ok(Scheduler::restore(setup, saved, now))
}

fn load_state(store: &Store, config: Arc<Config>, now: Timestamp) -> Result<Loaded, Error> {
    Ok(Loaded {
        scheduler: load(store, &config, now)?,
        members: store.members()?,
        token_key: store.token_key()?,
        slept_seconds: store.slept_seconds()?,
        config,
    })
}

impl Engine {
    pub fn new(store: Store, config: Arc<Config>, now: Timestamp) -> Result<Self, Error> {
        let state = State::new(load_state(&store, config, now)?);
        Ok(Self {
            published: Arc::new(state.scheduler.view().clone()),
            state,
            store,
            doubt: None,
            scheduler_time: now,
        })
    }

    pub fn scheduler(&self) -> &Scheduler {
        &self.state.scheduler
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.state.config
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn store_mut(&mut self) -> &mut Store {
        &mut self.store
    }

    pub fn ended_step_count(&self) -> EndedStepCount {
        self.state.ended_steps.shared_count()
    }

    /// Runs one batch. It gives how long to wait for a command before the next, or `None` to wait
    /// without limit. After an error the engine must not be used again.
    pub fn run_batch(
        &mut self,
        commands: impl IntoIterator<Item = Command>,
        around: &mut impl Surroundings,
    ) -> Result<Option<Duration>, Error> {
        let now = around.now();
        self.resolve_doubt(now, around)?;
        self.advance_time(now, around)?;

        let config_before = self.state.config.clone();
        for command in commands {
            self.state.apply(command);
            progress::note();
        }
        let saved = self.conclude_and_commit(around)?;
        if saved.is_err() {
            self.roll_back(config_before, now)?;
        }
        self.state.send_answers(&saved);
        for task in take(&mut self.state.store_tasks) {
            self.run_store_task(task, &saved, around)?;
        }

        if saved.is_err() {
            return Ok(Some(PAUSE_AFTER_FAILURE));
        }
        let Some(wake_at) = self.state.scheduler.next_wake() else {
            return Ok(None);
        };
        let wait_ms = wake_at.0.saturating_sub(around.now().0).max(0);
        let wait = Duration::from_millis(wait_ms.unsigned_abs());
        Ok(Some(wait.min(LONGEST_WAIT)))
    }

    /// After a commit with an unknown outcome, tries a barrier commit. Once that has succeeded, the
    /// store is certain again, and the state is loaded from it.
    fn resolve_doubt(
        &mut self,
        now: Timestamp,
        around: &mut impl Surroundings,
    ) -> Result<(), Error> {
        if self.doubt.is_none() {
            return Ok(());
        }
        match around.commit(&mut self.store, &Commit::barrier()) {
            Ok(()) => {
                self.doubt = None;
                self.roll_back(self.state.config.clone(), now)
            }
            Err(error) if error.ends_term() => Err(error),
            Err(_) => Ok(()),
        }
    }

    fn advance_time(&mut self, now: Timestamp, around: &impl Surroundings) -> Result<(), Error> {
        if now.plus_seconds(CLOCK_SETBACK_LIMIT_SECONDS) < self.scheduler_time {
            let seconds = self.scheduler_time.seconds() - now.seconds();
            tracing::warn!("the clock was set back by {seconds} seconds");
            self.roll_back(self.state.config.clone(), now)?;
        }
        self.scheduler_time = self.scheduler_time.max(now);
        if let Some(total_seconds) = around.slept_seconds() {
            self.state.count_sleep(total_seconds, now);
        }
        self.state.scheduler.advance(now);
        Ok(())
    }

    fn conclude_and_commit(&mut self, around: &mut impl Surroundings) -> Result<Saved, Error> {
        let conclusion = around.conclude(&mut self.state.scheduler);
        self.state.answer_waiting_steps(conclusion.decided_steps);
        let commit = Commit {
            changes: conclusion.changes,
            configuration: self.state.configuration_digest,
            environment_ages: environments::ages(&self.state.config),
            logs_completions: self.state.config.completion_log.target().is_some(),
            ..take(&mut self.state.commit)
        };
        let saved = self.commit(&commit, around)?;
        if saved.is_ok() {
            self.published = Arc::new(conclusion.snapshot);
            around.publish(SavedBatch {
                snapshot: self.published.clone(),
                changes: &commit.changes,
                mail: conclusion.mail,
                firings: conclusion.firings,
            });
            self.state.ended_steps.add(&commit.changes.steps);
            self.state.queue_scheduler_orders(conclusion.orders);
        }
        // After a failure this holds only messages that rest on no commit, such as `Shutdown`.
        if let Some(dispatch) = self.state.take_dispatch(&self.published, commit.contents) {
            around.dispatch(dispatch);
        }
        Ok(saved)
    }

    /// While an earlier commit is in doubt, nothing is saved. Nothing is refused for certain
    /// either, since any command may be the retry of one in that commit.
    fn commit(&mut self, commit: &Commit, around: &mut impl Surroundings) -> Result<Saved, Error> {
        if self.doubt.is_none() {
            let error = match around.commit(&mut self.store, commit) {
                Ok(()) => return Ok(Ok(())),
                Err(error) if error.ends_term() => return Err(error),
                Err(error) => error,
            };
            let store = store_location(&self.state.config);
            tracing::error!("cannot save to {store}: {error}");
            if !matches!(error, Error::InDoubt(_)) {
                return Ok(Err(Fault::NOT_SAVED.because(format!(
                    "the controller cannot save to {store} ({error}); nothing was changed"
                ))));
            }
            self.doubt = Some(error.to_string());
        }
        let store = store_location(&self.state.config);
        let cause = self.doubt.as_deref().unwrap_or_default();
        Ok(Err(Fault::TIMED_OUT.because(format!(
            "the controller cannot tell what it has saved to {store} ({cause})"
        ))))
    }

    /// Goes back to what is on disk.
    fn roll_back(&mut self, config: Arc<Config>, now: Timestamp) -> Result<(), Error> {
        self.state.replace(load_state(&self.store, config, now)?);
        self.scheduler_time = now;
        Ok(())
    }
}
