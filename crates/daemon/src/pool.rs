//! The threads for work that blocks, and would otherwise hold up every connection.
//!
//! tokio's own pool cannot start threads ahead or keep a number of them, and ends with its runtime. These threads are
//! never joined, so a stuck task does not delay the end of the process.

use std::collections::VecDeque;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, Mutex};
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

/// Gives what hands its result over. That comes last, so whoever has a result finds its thread counted as idle.
type Task = Box<dyn FnOnce() -> Delivery + Send>;
type Delivery = Box<dyn FnOnce()>;

#[derive(Default)]
struct Pool(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    settings: PoolSettings,
    queue: VecDeque<(Instant, Task)>,
    /// The last one in is woken first. Light work then stays on one thread, and the others touch no memory.
    sleepers: Vec<Thread>,
    threads: u32,
    statistics: PoolStatistics,
}

/// The work starts at once, can reach the caller's runtime, and runs to its end even if the future is dropped.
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
    let seen = statistics();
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
    } = &seen;
    let detail = format!(
        "{running} running of at most {limit}, {pending} pending, {idle} idle, peak {peak}, {created} created, \
         {run} run; queued {time_queued}; running {time_running}; waiting to be joined {time_to_join}"
    );
    (
        if seen.is_full() {
            State::Busy
        } else {
            State::Ready
        },
        detail,
    )
}

impl Inner {
    fn spare(&self) -> u32 {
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
        let mut inner = lock(&self.0);
        inner.queue.push_back((Instant::now(), task));
        let sleeper = inner.sleepers.pop();
        self.grow(&mut inner, 0);
        if inner.threads == 0 {
            inner.queue.clear();
        }
        drop(inner);
        sleeper.inspect(Thread::unpark);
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
        let mut inner = lock(&self.0);
        inner.settings = settings;
        self.grow(&mut inner, settings.preallocated());
        // Each looks whether it is still wanted.
        inner
            .sleepers
            .drain(..)
            .for_each(|sleeper| sleeper.unpark());
    }

    fn statistics(&self) -> PoolStatistics {
        let inner = lock(&self.0);
        let (limit, pending) = (inner.settings.limit, inner.queue.len() as u32);
        PoolStatistics {
            limit,
            pending,
            idle: inner.spare(),
            ..inner.statistics.clone()
        }
    }

    /// To a thread for each queued task, and `least` in all.
    fn grow(&'static self, inner: &mut Inner, least: u32) {
        while inner.threads < inner.settings.limit
            && (inner.threads < least || inner.spare() < inner.queue.len() as u32)
        {
            let name = format!("worker-{}", inner.statistics.created);
            if let Err(error) = thread::Builder::new().name(name).spawn(|| self.work()) {
                return tracing::warn!(
                    "cannot start a thread beyond the {} in the pool: {error}",
                    inner.threads
                );
            }
            inner.threads += 1;
            inner.statistics.created += 1;
            inner.statistics.peak = inner.statistics.peak.max(inner.threads);
        }
    }

    fn work(&self) {
        let (own, mut inner) = (thread::current(), lock(&self.0));
        while inner.threads <= inner.settings.limit {
            if let Some((since, task)) = inner.queue.pop_front() {
                inner.statistics.running += 1;
                drop(inner);
                let began = Instant::now();
                let deliver = task();
                self.count(began - since, began.elapsed());
                deliver();
                inner = lock(&self.0);
            } else if inner.spare() > inner.settings.preserved() {
                break;
            } else {
                inner.sleepers.push(own.clone());
                while inner
                    .sleepers
                    .iter()
                    .rfind(|sleeper| sleeper.id() == own.id())
                    .is_some()
                {
                    drop(inner);
                    thread::park();
                    inner = lock(&self.0);
                }
            }
        }
        inner.threads -= 1;
    }

    fn count(&self, queued: Duration, running: Duration) {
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
        let seen = pool.statistics();
        assert_eq!(
            (seen.created, seen.run, seen.time_to_join.count()),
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
