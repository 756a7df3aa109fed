//! The thread that decides. It takes every event that has queued, applies them, commits the changed rows in one
//! transaction, publishes a snapshot, and only then answers and launches.
//!
//! There is no save delay: a batch is whatever arrived during the commit before it. The clock and the disk come from its
//! [`Surroundings`], so the same [`Engine::step`] runs in service and in the fault simulation.

pub(crate) mod dispatch;
pub(crate) mod owners;
pub(crate) mod sleep;

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use slalom_client::SLOW_FACTOR;
use slalom_config::Config;
use slalom_daemon::progress;
use slalom_model::{Digest, Fault, Refusal, Timestamp};
use slalom_protocol::digest_of;
use slalom_scheduler::{Conclusion, Mail, Scheduler, Setup, Snapshot};
use slalom_store::{Commit, Error, Store};
use tokio::sync::{Notify, mpsc, watch};

use crate::connections::agents::AgentLink;
use crate::engine::sleep::Sleep;
use crate::identity::members::Members;
use crate::monitoring::Recorder;

const BATCH_LIMIT: usize = 4096;
/// The wall clock can jump or the host sleep, so a long wait is taken in parts.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// How long timers rest after a failed commit, which they would only repeat.
const FAILURE_PAUSE: Duration = Duration::from_secs(1);
/// The scheduler's time never goes back, so its timers stand still while the clock is behind. If the clock is set back
/// by more than this, the scheduler starts afresh instead.
const SETBACK_LIMIT_SECONDS: i64 = 30;

/// Applies an event, and gives what to do once it is known whether the batch was saved.
pub type Event = Box<dyn FnOnce(&mut Engine) -> Answer + Send>;
pub(crate) type Answer = Box<dyn FnOnce(Result<(), Refusal>)>;

/// The result goes to `answer` once its batch is on disk. Even a refusal may rest on what the batch changed.
pub fn decision<T: 'static>(
    decide: impl FnOnce(&mut Engine) -> Result<T, Refusal> + Send + 'static,
    answer: impl FnOnce(Result<T, Refusal>) + Send + 'static,
) -> Event {
    Box::new(move |engine| {
        let result = decide(engine);
        Box::new(move |saved| answer(saved.and(result)))
    })
}

pub trait Surroundings {
    fn now(&self) -> Timestamp;
    /// How long the machine has slept since it booted, if it can sleep.
    fn slept_seconds(&self) -> Option<i64> {
        None
    }
    fn conclude(&mut self, scheduler: &mut Scheduler) -> Conclusion {
        scheduler.conclude()
    }
    fn commit(&mut self, store: &mut Store, commit: &Commit) -> Result<(), Error>;
    fn publish(&mut self, snapshot: Snapshot, mail: Vec<Mail>);
}

struct InService<'a> {
    snapshots: &'a watch::Sender<Arc<Snapshot>>,
    mail: &'a mpsc::Sender<Mail>,
    recorder: Recorder,
}

impl Surroundings for InService<'_> {
    fn now(&self) -> Timestamp {
        now()
    }

    fn slept_seconds(&self) -> Option<i64> {
        Some(crate::engine::sleep::total_seconds())
    }

    fn conclude(&mut self, scheduler: &mut Scheduler) -> Conclusion {
        self.recorder.conclude(scheduler)
    }

    fn commit(&mut self, store: &mut Store, commit: &Commit) -> Result<(), Error> {
        self.recorder.commit(store, commit)
    }

    fn publish(&mut self, snapshot: Snapshot, mail: Vec<Mail>) {
        self.snapshots.send_replace(Arc::new(snapshot));
        for letter in mail {
            if self.mail.try_send(letter).is_err() {
                tracing::warn!("too much mail is waiting to be sent; one was dropped");
            }
        }
    }
}

pub struct Engine {
    pub scheduler: Scheduler,
    pub store: Store,
    pub config: Arc<Config>,
    /// By node name.
    pub(crate) agents: HashMap<String, AgentLink>,
    pub(crate) members: Members,
    pub(crate) owners: crate::engine::owners::Owners,
    /// What this batch saves besides the scheduler's changes.
    pub commit: Commit,
    /// Orders for the hooks that run on the controller itself.
    pub own_hooks: Option<mpsc::UnboundedSender<slalom_model::Order>>,
    pub firings: Option<mpsc::Sender<slalom_scheduler::Firing>>,
    pub(crate) job_feed: crate::requests::job_events::JobFeed,
    /// Notified after each commit in which a job or a step ended.
    pub(crate) ends: Arc<Notify>,
    pub(crate) sleep: Sleep,
    configuration: Digest,
    /// Why the store may hold a commit that was reported as failed.
    doubt: Option<String>,
    /// The scheduler's time.
    latest: Timestamp,
}

pub(crate) fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_millisecond())
}

pub(crate) fn unreadable(error: Error) -> Refusal {
    tracing::error!("cannot read the store: {error}");
    // A command tries again after the first, and a new connection may do better.
    let fault = if error.ends_term() {
        Fault::UNREACHABLE
    } else {
        Fault::NOT_SAVED
    };
    fault.because(format!("the controller cannot read its store: {error}"))
}

fn setup(config: &Config) -> Setup {
    let retry_seconds =
        i64::from(config.message_timeout_seconds.max(10)) * i64::from(SLOW_FACTOR + 1);
    let mut setup = Setup {
        retry_seconds,
        ..Setup::of(config)
    };
    setup.policy.zone = jiff::tz::TimeZone::system();
    setup
}

fn identify_partitions(config: &Config) -> Digest {
    digest_of(&slalom_protocol::frame::to_bytes(&config.partitions))
}

/// The scheduler that a controller would start from.
pub fn load(store: &Store, config: &Config, now: Timestamp) -> Result<Scheduler, Error> {
    let setup = setup(config);
    let recent = now.plus_seconds(
        -setup
            .retry_seconds
            .max(config.policy.min_job_age_seconds.into()),
    );
    Ok(Scheduler::restore(
        setup,
        store.load(recent, identify_partitions(config))?,
        now,
    ))
}

impl Engine {
    pub fn new(store: Store, config: Arc<Config>, now: Timestamp) -> Result<Self, Error> {
        let (scheduler, members) = (load(&store, &config, now)?, Members::of(store.members()?));
        let configuration = identify_partitions(&config);
        let (agents, commit) = (HashMap::new(), Commit::default());
        Ok(Self {
            sleep: Sleep::load(&store, &config)?,
            scheduler,
            store,
            config,
            agents,
            members,
            owners: Default::default(),
            commit,
            own_hooks: None,
            firings: None,
            job_feed: Default::default(),
            ends: Default::default(),
            configuration,
            doubt: None,
            latest: now,
        })
    }

    pub fn reconfigure(&mut self, config: Arc<Config>) {
        self.scheduler.reconfigure(setup(&config));
        self.sleep.reconfigure(&config);
        self.agents.retain(|name, _| config.node(name).is_some());
        (self.configuration, self.config) = (identify_partitions(&config), config);
    }

    /// Until the controller is dropped, another has taken over, or the store can no longer even be read.
    pub(crate) fn run(
        mut self,
        events: &Receiver<Event>,
        snapshots: &watch::Sender<Arc<Snapshot>>,
        mail: &mpsc::Sender<Mail>,
        recorder: Recorder,
    ) -> Result<(), Error> {
        let (mut first, mut around) = (
            None,
            InService {
                snapshots,
                mail,
                recorder,
            },
        );
        loop {
            progress::note();
            around.recorder.begin_batch();
            let sleep = self.step(
                first.into_iter().chain(events.try_iter()).take(BATCH_LIMIT),
                &mut around,
            )?;
            around.recorder.end_batch();
            progress::rest();
            first = match events.recv_timeout(sleep.unwrap_or(Duration::MAX)) {
                Ok(event) => Some(event),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            };
        }
    }

    /// One batch. It gives how long to wait for an event before the next, if there is any limit to that.
    pub fn step(
        &mut self,
        events: impl IntoIterator<Item = Event>,
        around: &mut impl Surroundings,
    ) -> Result<Option<Duration>, Error> {
        let (config, now) = (self.config.clone(), around.now());
        if self.doubt.is_some() {
            match around.commit(&mut self.store, &Commit::barrier()) {
                Ok(()) => {
                    self.doubt = None;
                    self.roll_back(config.clone(), now)?;
                }
                Err(error) if error.ends_term() => return Err(error),
                Err(_) => {}
            }
        }
        if now.plus_seconds(SETBACK_LIMIT_SECONDS) < self.latest {
            tracing::warn!(
                "the clock was set back by {} seconds",
                self.latest.seconds() - now.seconds()
            );
            self.roll_back(config.clone(), now)?;
        }
        self.latest = self.latest.max(now);
        if let Some(total_seconds) = around.slept_seconds() {
            self.count_sleep(total_seconds, now);
        }
        self.scheduler.advance(now);
        let mut answers: Vec<Answer> = Vec::new();
        for event in events {
            answers.push(event(self));
            progress::note();
        }
        let saved = self.conclude(around)?;
        if saved.is_err() {
            self.roll_back(config, now)?;
        }
        answers.into_iter().for_each(|answer| answer(saved.clone()));
        if saved.is_err() {
            return Ok(Some(FAILURE_PAUSE));
        }
        let until = |at: Timestamp| {
            Duration::from_millis(at.0.saturating_sub(around.now().0).max(0).unsigned_abs())
        };
        Ok(self
            .scheduler
            .next_wake()
            .map(|at| until(at).min(LONGEST_SLEEP)))
    }

    /// While in doubt nothing is saved and nothing refused, since any request may be the retry of one in that commit.
    fn save(
        &mut self,
        commit: &Commit,
        around: &mut impl Surroundings,
    ) -> Result<Result<(), Refusal>, Error> {
        let store = || crate::store_location(&self.config);
        if self.doubt.is_none() {
            let error = match around.commit(&mut self.store, commit) {
                Ok(()) => return Ok(Ok(())),
                Err(error) if error.ends_term() => return Err(error),
                Err(error) => error,
            };
            tracing::error!("cannot save to {}: {error}", store());
            if !matches!(error, Error::InDoubt(_)) {
                let hint = format!(
                    "the controller cannot save to {} ({error}); nothing was changed",
                    store()
                );
                return Ok(Err(Fault::NOT_SAVED.because(hint)));
            }
            self.doubt = Some(error.to_string());
        }
        let cause = self.doubt.as_deref().unwrap_or_default();
        Ok(Err(Fault::TIMED_OUT.because(format!(
            "the controller cannot tell what it has saved to {} ({cause})",
            store()
        ))))
    }

    /// The inner result is what the batch's requests are told.
    fn conclude(&mut self, around: &mut impl Surroundings) -> Result<Result<(), Refusal>, Error> {
        let conclusion = around.conclude(&mut self.scheduler);
        let commit = Commit {
            changes: conclusion.changes,
            configuration: self.configuration,
            environment_ages: crate::purge::environments::ages(&self.config),
            ..take(&mut self.commit)
        };
        if let Err(refusal) = self.save(&commit, around)? {
            return Ok(Err(refusal));
        }
        around.publish(conclusion.snapshot, conclusion.mail);
        self.deliver(conclusion.orders);
        self.job_feed
            .publish(&commit.changes, self.scheduler.view());
        if !commit.changes.finished.is_empty()
            || commit
                .changes
                .steps
                .iter()
                .any(|step| step.outcome.is_some())
        {
            self.ends.notify_one();
        }
        for firing in conclusion.firings {
            if self
                .firings
                .as_ref()
                .is_some_and(|runner| runner.try_send(firing).is_err())
            {
                tracing::warn!("too many triggers' programs are waiting to run; one was dropped");
            }
        }
        Ok(Ok(()))
    }

    /// Goes back to what is on disk. The agents are cut off, so that they connect again and report once more
    /// whatever was in the lost batch.
    fn roll_back(&mut self, config: Arc<Config>, now: Timestamp) -> Result<(), Error> {
        self.agents.clear();
        self.sleep = Sleep::load(&self.store, &config)?;
        self.latest = now;
        (self.scheduler, self.members) = (
            load(&self.store, &config, now)?,
            Members::of(self.store.members()?),
        );
        (self.configuration, self.config) = (identify_partitions(&config), config);
        Ok(())
    }
}
