//! The threads for work that blocks, and would otherwise hold up every connection.
//!
//! tokio's own pool cannot start threads ahead or keep a number of them, and ends with its runtime.
//! These threads are never joined, so a stuck task does not delay the end of the process.

use std::collections::VecDeque;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use slalom_config::PoolSettings;
use slalom_protocol::PoolStatistics;
use slalom_protocol::health::State;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::lock;

static POOL: LazyLock<Pool> = LazyLock::new(Pool::default);

/// The task panicked, or there was no thread for it.
#[derive(Debug)]
pub struct Failed;

impl fmt::Display for Failed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a task of the thread pool did not finish")
    }
}

impl std::error::Error for Failed {}

/// Does the work, and returns a closure that hands over the result. The thread calls that last, so
/// whoever has a result finds its thread counted as idle.
type Task = Box<dyn FnOnce() -> Delivery + Send>;
type Delivery = Box<dyn FnOnce()>;

#[derive(Default)]
struct Pool(Mutex<PoolState>);

#[derive(Default)]
struct PoolState {
    settings: PoolSettings,
    /// Each with when it was queued.
    queue: VecDeque<(Instant, Task)>,
    /// The idle threads. The last one in is woken first. Light work then stays on one thread, and
    /// the others touch no memory.
    parked: Vec<Thread>,
    threads: u32,
    statistics: PoolStatistics,
}

/// The work starts at once, can reach the caller's runtime, and runs to its end even if the future
/// is dropped.
pub fn run<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = Result<T, Failed>> {
    POOL.run(work)
}

/// It starts threads, so a daemon forks first.
pub fn configure(settings: PoolSettings) {
    POOL.configure(settings);
}

pub fn statistics() -> PoolStatistics {
    POOL.statistics()
}

pub(crate) fn probe() -> (State, String) {
    let statistics = self::statistics();
    let PoolStatistics {
        limit,
        pending,
        running,
        idle,
        peak,
        created,
        run,
        time_queued,
        time_running,
        time_to_join,
    } = &statistics;
    let detail = format!(
        "{running} running of at most {limit}, {pending} pending, {idle} idle, peak {peak}, {created} created, \
         {run} run; queued {time_queued}; running {time_running}; waiting to be joined {time_to_join}"
    );
    let state = if statistics.is_full() {
        State::Busy
    } else {
        State::Ready
    };
    (state, detail)
}

impl PoolState {
    /// The threads that run no task.
    fn idle(&self) -> u32 {
        self.threads - self.statistics.running
    }
}

impl Pool {
    fn run<T: Send + 'static>(
        &'static self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = Result<T, Failed>> {
        let (answer, answered) = oneshot::channel();
        let runtime = Handle::try_current().ok();
        let task: Task = Box::new(move || {
            let _entered = runtime.as_ref().map(Handle::enter);
            let result = (catch_unwind(AssertUnwindSafe(work)), Instant::now());
            Box::new(move || drop(answer.send(result)))
        });
        let mut state = lock(&self.0);
        state.queue.push_back((Instant::now(), task));
        let idle_thread = state.parked.pop();
        self.grow(&mut state, 0);
        // No thread could be started. Dropping the tasks fails their callers.
        if state.threads == 0 {
            state.queue.clear();
        }
        drop(state);
        if let Some(thread) = idle_thread {
            thread.unpark();
        }
        async move {
            let (result, ended) = answered.await.map_err(|_| Failed)?;
            lock(&self.0)
                .statistics
                .time_to_join
                .record(ended.elapsed());
            result.map_err(|_| Failed)
        }
    }

    fn configure(&'static self, settings: PoolSettings) {
        let mut state = lock(&self.0);
        state.settings = settings;
        self.grow(&mut state, settings.preallocated());
        // Each then checks whether it is still wanted.
        for thread in state.parked.drain(..) {
            thread.unpark();
        }
    }

    fn statistics(&self) -> PoolStatistics {
        let state = lock(&self.0);
        PoolStatistics {
            limit: state.settings.limit,
            pending: state.queue.len() as u32,
            idle: state.idle(),
            ..state.statistics.clone()
        }
    }

    /// Starts threads, up to the limit, until each queued task has one and there are `least` in
    /// all.
    fn grow(&'static self, state: &mut PoolState, least: u32) {
        while state.threads < state.settings.limit
            && (state.threads < least || state.idle() < state.queue.len() as u32)
        {
            let name = format!("worker-{}", state.statistics.created);
            if let Err(error) = thread::Builder::new().name(name).spawn(|| self.work()) {
                return tracing::warn!(
                    "cannot start a thread beyond the {} in the pool: {error}",
                    state.threads
                );
            }
            state.threads += 1;
            state.statistics.created += 1;
            state.statistics.peak = state.statistics.peak.max(state.threads);
        }
    }

    /// A thread's whole life. It ends when the pool has too many threads, or too many idle ones.
    fn work(&self) {
        let mut state = lock(&self.0);
        while state.threads <= state.settings.limit {
            if let Some((since, task)) = state.queue.pop_front() {
                state.statistics.running += 1;
                drop(state);
                let began = Instant::now();
                let deliver = task();
                self.record_task(began - since, began.elapsed());
                deliver();
                state = lock(&self.0);
            } else if state.idle() > state.settings.preserved() {
                break;
            } else {
                state = self.park(state);
            }
        }
        state.threads -= 1;
    }

    /// Sleeps until somebody takes this thread off the list. A wake-up alone may be spurious.
    fn park<'a>(&'a self, mut state: MutexGuard<'a, PoolState>) -> MutexGuard<'a, PoolState> {
        let this = thread::current();
        state.parked.push(this.clone());
        while state
            .parked
            .iter()
            .rev()
            .any(|thread| thread.id() == this.id())
        {
            drop(state);
            thread::park();
            state = lock(&self.0);
        }
        state
    }

    fn record_task(&self, queued: Duration, running: Duration) {
        let statistics = &mut lock(&self.0).statistics;
        statistics.running -= 1;
        statistics.run += 1;
        statistics.time_queued.record(queued);
        statistics.time_running.record(running);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};

    use super::*;

    fn pool(settings: PoolSettings) -> &'static Pool {
        let pool: &Pool = Box::leak(Box::default());
        pool.configure(settings);
        pool
    }

    #[tokio::test]
    async fn one_thread_serves_tasks_in_a_row_and_survives_a_panic() {
        let pool = pool(PoolSettings {
            preallocate: 0,
            ..PoolSettings::default()
        });
        assert!(pool.run(|| panic!("on purpose")).await.is_err());
        for _ in 0..1000 {
            assert_eq!(
                pool.run(|| thread::current().name().map(str::to_owned))
                    .await
                    .unwrap()
                    .unwrap(),
                "worker-0"
            );
        }
        let statistics = pool.statistics();
        assert_eq!(
            (
                statistics.created,
                statistics.run,
                statistics.time_to_join.count()
            ),
            (1, 1001, 1001)
        );
    }

    #[tokio::test]
    async fn a_burst_gets_threads_of_which_only_the_preserved_stay() {
        for (is_enabled, kept) in [(true, 3), (false, 0)] {
            let pool = pool(PoolSettings {
                is_enabled,
                preallocate: 2,
                preserve: 3,
                ..PoolSettings::default()
            });
            let together = Arc::new(Barrier::new(20));
            let tasks =
                std::iter::repeat_n(together, 20).map(|together| pool.run(move || together.wait()));
            for task in tasks.collect::<Vec<_>>() {
                task.await.unwrap();
            }
            while pool.statistics().idle > kept {
                thread::yield_now();
            }
            assert_eq!((pool.statistics().peak, pool.statistics().idle), (20, kept));
        }
    }
}
