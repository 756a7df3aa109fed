//! Metrics of the controller itself: sdiag's figures under Slurm's names, and Slalom's own.

use slalom_daemon::probe;
use slalom_model::Timestamp;
use slalom_protocol::health::State;
use slalom_protocol::{Calls, Diagnostics};

use super::page::{Page, label};
use crate::monitoring::Monitor;

/// Slalom has no queues to nodes or to a database daemon, and none of these limits on a pass.
const ALWAYS_ZERO: [&str; 15] = [
    "agent_cnt",
    "agent_queue_size",
    "agent_thread_cnt",
    "bf_active",
    "bf_exit_max_job_start",
    "bf_exit_max_job_test",
    "bf_exit_state_changed",
    "bf_exit_table_limit",
    "bf_exit_timeout",
    "sched_exit_lic",
    "sched_exit_max_depth",
    "sched_exit_max_job_start",
    "sched_exit_rpc_cnt",
    "sched_exit_timeout",
    "slurmdbd_queue_size",
];

pub(super) fn scheduler(page: &mut Page, diagnostics: &Diagnostics) {
    let counts = &diagnostics.counts;
    // Slurm's main scheduler stands for all passes, and its backfill scheduler for those that
    // planned ahead.
    let main = &counts.passes;
    let ahead = &counts.plannings;
    let seconds = |at: Timestamp| at.seconds().unsigned_abs();
    #[rustfmt::skip]
    let figures = [
        ("backfilled_het_jobs", "Components of heterogeneous jobs backfilled", counts.backfilled_components),
        ("backfilled_jobs", "Jobs backfilled since the controller started", diagnostics.ever_backfilled),
        ("last_backfilled_jobs", "Jobs backfilled", counts.backfilled),
        ("bf_cycle_cnt", "Passes that planned ahead", ahead.count),
        ("bf_exit_end", "Passes that planned ahead", ahead.count),
        ("bf_cycle_last", "Microseconds of the last pass that planned", ahead.time.last),
        ("bf_cycle_max", "Microseconds of the longest pass that planned", ahead.time.most),
        ("bf_cycle_tot", "Microseconds of all passes that planned", ahead.time.total),
        ("bf_mean_cycle", "Mean microseconds of a pass that planned", ahead.mean(ahead.time)),
        ("bf_last_depth", "Plans in the last pass that planned", ahead.depth.last),
        ("bf_last_depth_try", "Plans in the last pass that planned", ahead.depth.last),
        ("bf_table_size", "Plans in the last pass that planned", ahead.depth.last),
        ("bf_depth_tot", "Plans in all passes", ahead.depth.total),
        ("bf_depth_try_tot", "Plans in all passes", ahead.depth.total),
        ("bf_table_size_tot", "Plans in all passes", ahead.depth.total),
        ("bf_depth_mean", "Mean plans in a pass that planned", ahead.mean(ahead.depth)),
        ("bf_try_depth_mean", "Mean plans in a pass that planned", ahead.mean(ahead.depth)),
        ("bf_mean_table_sz", "Mean plans in a pass that planned", ahead.mean(ahead.depth)),
        ("bf_queue_len", "Queued records at the last pass that planned", ahead.queue_length.last),
        ("bf_queue_len_mean", "Mean queued records at a pass that planned", ahead.mean(ahead.queue_length)),
        ("bf_queue_len_tot", "Queued records, summed over passes that planned", ahead.queue_length.total),
        ("bf_when_last_cycle", "When a pass last planned", ahead.last_at.map_or(0, seconds)),
        ("schedule_cycle_cnt", "Passes", main.count),
        ("sched_exit_end", "Passes", main.count),
        ("schedule_cycle_last", "Microseconds of the last pass", main.time.last),
        ("schedule_cycle_max", "Microseconds of the longest pass", main.time.most),
        ("schedule_cycle_tot", "Microseconds of all passes", main.time.total),
        ("sched_mean_cycle", "Mean microseconds of a pass", main.mean(main.time)),
        ("schedule_cycle_depth", "Jobs tried in all passes", main.depth.total),
        ("sched_mean_depth_cycle", "Mean jobs tried in a pass", main.mean(main.depth)),
        ("schedule_queue_len", "Queued records at the last pass", main.queue_length.last),
        ("last_proc_req_start", "When counting began", seconds(counts.since)),
        ("sched_stats_timestamp", "When these figures were read", seconds(diagnostics.at)),
        ("sdiag_job_states_ts", "When these figures were read", seconds(diagnostics.at)),
        ("sdiag_jobs_submitted", "Jobs submitted", counts.submitted),
        ("sdiag_jobs_started", "Jobs started", counts.started),
        ("sdiag_jobs_completed", "Jobs that ran to their end, however they exited", counts.completed),
        ("sdiag_jobs_canceled", "Jobs cancelled", counts.cancelled),
        ("sdiag_jobs_failed", "Jobs that failed by a node's fault", counts.failed),
        ("sdiag_jobs_pending", "Jobs that wait", diagnostics.jobs_pending),
        ("sdiag_jobs_running", "Jobs that run", diagnostics.jobs_running),
        ("sdiag_latency", "Microseconds for 1,000 readings of the clock", diagnostics.clock_latency),
        ("server_thread_cnt", "Requests under way", diagnostics.requests_under_way),
    ];
    let zeros = ALWAYS_ZERO.map(|name| (name, "Always zero in Slalom", 0));
    for (name, help, value) in figures.into_iter().chain(zeros) {
        page.gauge(&format!("slurm_{name}"), help, value);
    }
}

/// Slalom's own metrics. They read no job and no node, so they need no thread.
pub(super) fn slalom(page: &mut Page, monitor: &Monitor, agents: usize) {
    let diagnostics = monitor.diagnostics();
    let parts = probe::parts();
    let figures = monitor.figures();
    let ended = figures.ever_ended.clone();
    let failed_commits = figures.failed_commits;
    let last_saved = figures.last_saved;
    drop(figures);

    let states = parts.iter().flat_map(|part| {
        let labels =
            |state: State| format!("{{part=\"{}\",state=\"{}\"}}", part.name, state.name());
        State::ALL.map(|state| (labels(state), u8::from(part.state == state)))
    });
    page.family(
        "gauge",
        "slalom_part_state",
        "1 for the state that each part's probe gives",
        states,
    );
    page.gauge("slalom_agents", "Agents that are connected", agents);
    let ended = ended
        .iter()
        .map(|(phase, count)| (label("state", phase.name()), count));
    page.family(
        "counter",
        "slalom_jobs_ended_total",
        "Attempts of jobs that have ended",
        ended,
    );
    let requests = diagnostics
        .counts
        .by_kind
        .iter()
        .map(|Calls { name, count, .. }| (label("kind", name), count));
    page.family("counter", "slalom_requests_total", "Requests", requests);
    page.counter(
        "slalom_commit_failures_total",
        "Commits that failed",
        failed_commits,
    );
    let saved_at = last_saved.map_or(0, |(at, _)| at.seconds());
    page.gauge(
        "slalom_last_commit_timestamp_seconds",
        "When the store last saved",
        saved_at,
    );
    let pool = &diagnostics.pool;
    page.gauge(
        "slalom_pool_pending_tasks",
        "Tasks that wait for a thread",
        pool.pending,
    );
    page.gauge("slalom_pool_running_tasks", "Tasks that run", pool.running);
    page.gauge(
        "slalom_pool_idle_threads",
        "Threads with no task",
        pool.idle,
    );
    page.gauge(
        "slalom_pool_peak_threads",
        "The most threads at once",
        pool.peak,
    );
    page.gauge(
        "slalom_pool_limit_threads",
        "The most threads that there may be",
        pool.limit,
    );
    page.counter(
        "slalom_pool_threads_created_total",
        "Threads started",
        pool.created,
    );
    page.counter("slalom_pool_tasks_run_total", "Tasks finished", pool.run);
    for (name, help, histogram) in diagnostics.histograms() {
        page.histogram(&format!("slalom_{name}_seconds"), help, histogram);
    }
}
