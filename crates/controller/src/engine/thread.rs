//! Runs the engine in service: its thread, the dispatcher's thread, and the channels out of them.

use std::io;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

use slalom_daemon::progress::{self, Progress, Watched};
use slalom_model::{Order, Timestamp};
use slalom_scheduler::{Conclusion, Firing, Mail, Scheduler, Snapshot};
use slalom_store::{Commit, Error, Store};
use tokio::runtime::Handle;
use tokio::sync::{Notify, broadcast, mpsc, oneshot, watch};

use super::queue::CommandReceiver;
use super::{
    CommandQueue, Dispatch, Dispatcher, EndedStepCount, Engine, OwnerIds, SavedBatch, Surroundings,
    machine_slept_seconds,
};
use crate::controller::now;
use crate::monitoring::{Monitor, Recorder};
use crate::requests::job_events::JobFeed;
use crate::store_location;

/// The most commands in one batch.
const BATCH_LIMIT: usize = 4096;

// The bounds of the queues, and what happens when one is full.

/// The sender waits.
const QUEUED_COMMANDS: usize = 2 * BATCH_LIMIT;
/// The engine waits for the dispatcher, which itself waits for no agent.
const QUEUED_DISPATCHES: usize = 64;
/// The dispatcher waits for the task that runs the hooks, which itself waits for nothing.
const QUEUED_HOOK_ORDERS: usize = 1024;
/// The engine asks again in its next batch.
const QUEUED_OWNER_LOOKUPS: usize = 1024;
/// The newest is dropped, with a warning.
const QUEUED_MAILS: usize = 100_000;
/// The newest is dropped, with a warning.
const QUEUED_FIRINGS: usize = 100_000;

/// What connections use to reach the engine and to see its results.
pub(crate) struct EngineHandle {
    pub commands: Arc<CommandQueue>,
    pub snapshots: watch::Receiver<Arc<Snapshot>>,
    pub job_feed: Arc<JobFeed>,
    pub ended_step_count: EndedStepCount,
    /// The names of members whose connections must end.
    pub revocations: broadcast::Sender<String>,
}

/// The work that the engine leaves to tasks. Each field is for one task.
pub(crate) struct EngineOutputs {
    pub mail: mpsc::Receiver<Mail>,
    pub firings: mpsc::Receiver<Firing>,
    pub hook_orders: mpsc::Receiver<Order>,
    pub owner_lookups: mpsc::Receiver<OwnerIds>,
    /// Notified after each commit in which a job or a step ended.
    pub ends: Arc<Notify>,
    /// The engine stops when its handle has been dropped, another controller has taken over, or the
    /// store can no longer even be read.
    pub stopped: oneshot::Receiver<Result<(), Error>>,
}

/// Has the watchdog follow a thread that does the engine's work.
pub(crate) fn watch_this_thread(progress: &Progress) -> Watched {
    slalom_store::report_progress_to(progress::note);
    progress.watch_this_thread()
}

/// Starts both threads. Call it within the runtime.
pub(crate) fn start(
    mut engine: Engine,
    monitor: Arc<Monitor>,
    progress: Progress,
) -> io::Result<(EngineHandle, EngineOutputs)> {
    let (commands, command_receiver) = CommandQueue::new(QUEUED_COMMANDS);
    let (snapshot_sender, snapshots) = watch::channel(engine.published.clone());
    let (dispatch_sender, dispatches) = sync_channel(QUEUED_DISPATCHES);
    let (mail_sender, mail) = mpsc::channel(QUEUED_MAILS);
    let (firing_sender, firings) = mpsc::channel(QUEUED_FIRINGS);
    let (hook_order_sender, hook_orders) = mpsc::channel(QUEUED_HOOK_ORDERS);
    let (lookup_sender, owner_lookups) = mpsc::channel(QUEUED_OWNER_LOOKUPS);
    let (report_stop, stopped) = oneshot::channel();
    engine.state.owners.look_up_through(lookup_sender);

    let handle = EngineHandle {
        commands: Arc::new(commands),
        snapshots,
        job_feed: Arc::default(),
        ended_step_count: engine.ended_step_count(),
        revocations: engine.state.revocations.clone(),
    };
    let outputs = EngineOutputs {
        mail,
        firings,
        hook_orders,
        owner_lookups,
        ends: Arc::default(),
        stopped,
    };
    let dispatcher = DispatcherThread {
        dispatcher: Dispatcher::new(store_location(engine.config())),
        dispatches,
        hook_orders: hook_order_sender,
        commands: Arc::downgrade(&handle.commands),
        runtime: Handle::current(),
    };
    let around = InService {
        recorder: Recorder::new(monitor, &engine),
        snapshots: snapshot_sender,
        dispatches: dispatch_sender,
        mail: mail_sender,
        firings: firing_sender,
        job_feed: handle.job_feed.clone(),
        ends: outputs.ends.clone(),
    };
    let thread = |name: &str| std::thread::Builder::new().name(name.into());
    thread("dispatcher").spawn(move || dispatcher.run())?;
    thread("engine").spawn(move || {
        let _watched = watch_this_thread(&progress);
        // The channels close only after the reason has been reported.
        let mut around = around;
        report_stop.send(run(engine, &command_receiver, &mut around))
    })?;
    Ok((handle, outputs))
}

fn run(
    mut engine: Engine,
    commands: &CommandReceiver,
    around: &mut InService,
) -> Result<(), Error> {
    let mut first = None;
    loop {
        progress::note();
        around.recorder.begin_batch();
        let batch = first.into_iter().chain(commands.ready()).take(BATCH_LIMIT);
        let timeout = engine.run_batch(batch, around)?;
        around.recorder.end_batch();
        progress::rest();
        first = match commands.wait(timeout.unwrap_or(Duration::MAX)) {
            Ok(command) => Some(command),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
    }
}

struct InService {
    recorder: Recorder,
    snapshots: watch::Sender<Arc<Snapshot>>,
    dispatches: SyncSender<Dispatch>,
    mail: mpsc::Sender<Mail>,
    firings: mpsc::Sender<Firing>,
    job_feed: Arc<JobFeed>,
    ends: Arc<Notify>,
}

impl Surroundings for InService {
    fn now(&self) -> Timestamp {
        now()
    }

    fn slept_seconds(&self) -> Option<i64> {
        Some(machine_slept_seconds())
    }

    fn conclude(&mut self, scheduler: &mut Scheduler) -> Conclusion {
        self.recorder.conclude(scheduler)
    }

    fn commit(&mut self, store: &mut Store, commit: &Commit) -> Result<(), Error> {
        self.recorder.commit(store, commit)
    }

    fn publish(&mut self, batch: SavedBatch) {
        let changes = batch.changes;
        self.snapshots.send_replace(batch.snapshot.clone());
        self.job_feed.publish(changes, &batch.snapshot);
        let has_step_ended = changes.steps.iter().any(|step| step.outcome.is_some());
        if has_step_ended || !changes.finished.is_empty() {
            self.ends.notify_one();
        }
        let dropped = offer(&self.mail, batch.mail);
        if dropped > 0 {
            tracing::warn!(dropped, "too much mail is waiting to be sent");
        }
        let dropped = offer(&self.firings, batch.firings);
        if dropped > 0 {
            tracing::warn!(dropped, "too many triggers' programs are waiting to run");
        }
    }

    fn dispatch(&mut self, dispatch: Dispatch) {
        // A controller that launches nothing must not go on leading.
        assert!(
            self.dispatches.send(dispatch).is_ok(),
            "the dispatcher has failed"
        );
    }
}

/// Queues the items that there is room for, and gives the number of the others. A site's slow
/// program must not hold up the engine.
fn offer<T>(queue: &mpsc::Sender<T>, items: Vec<T>) -> usize {
    let mut dropped = 0;
    for item in items {
        if queue.try_send(item).is_err() {
            dropped += 1;
        }
    }
    dropped
}

struct DispatcherThread {
    dispatcher: Dispatcher,
    dispatches: Receiver<Dispatch>,
    hook_orders: mpsc::Sender<Order>,
    /// Weak, because the engine runs for as long as its queue has a sender.
    commands: Weak<CommandQueue>,
    runtime: Handle,
}

impl DispatcherThread {
    /// Until the engine stops.
    fn run(mut self) {
        for dispatch in self.dispatches {
            let left = self.dispatcher.send(dispatch);
            for order in left.controller_orders {
                let _ = self.hook_orders.blocking_send(order);
            }
            // The engine may be waiting for this thread, so a task waits for room in its queue.
            // There is at most one command for each launch and each connection.
            if !left.commands.is_empty()
                && let Some(queue) = self.commands.upgrade()
            {
                self.runtime.spawn(async move {
                    for command in left.commands {
                        queue.send(command).await;
                    }
                });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_finds_its_queue_full_is_dropped_and_counted() {
        let (queue, mut receiver) = mpsc::channel(2);
        assert_eq!(offer(&queue, vec![1, 2, 3, 4, 5]), 3);
        assert_eq!(receiver.try_recv(), Ok(1));
        assert_eq!(offer(&queue, vec![6]), 0);
    }
}
