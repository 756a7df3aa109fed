//! `sdiag --json`. What Slalom has no counterpart of, such as queues to nodes or limits on a pass, is zero.

use serde_json::{Value, json};
use slalom_protocol::health::Part;
use slalom_protocol::{BOUNDS_MICROSECONDS, Calls, Diagnostics, Histogram};
use slalom_render::json::{moment, number, object};
use slalom_render::names::user_name;

/// Slurm's `statistics`.
pub fn statistics(seen: &Diagnostics) -> Value {
    let (counts, main, ahead) = (&seen.counts, &seen.counts.passes, &seen.counts.plannings);
    let main_exits = json!({
        "end_job_queue": main.count, "default_queue_depth": 0, "max_job_start": 0, "max_rpc_cnt": 0,
        "max_sched_time": 0, "licenses": 0,
    });
    let backfill_exits = json!({
        "end_job_queue": ahead.count, "bf_max_job_start": 0, "bf_max_job_test": 0, "bf_max_time": 0,
        "bf_node_space_size": 0, "state_changed": 0,
    });
    object([
        ("req_time", moment(Some(seen.at))),
        ("req_time_start", moment(Some(counts.since))),
        ("server_thread_count", seen.requests_under_way.into()),
        ("agent_queue_size", 0.into()),
        ("agent_count", 0.into()),
        ("agent_thread_count", 0.into()),
        ("dbd_agent_queue_size", 0.into()),
        ("gettimeofday_latency", seen.clock_latency.into()),
        ("schedule_cycle_max", main.time.most.into()),
        ("schedule_cycle_last", main.time.last.into()),
        ("schedule_cycle_sum", main.time.total.into()),
        ("schedule_cycle_total", main.count.into()),
        ("schedule_cycle_mean", main.mean(main.time).into()),
        ("schedule_cycle_mean_depth", main.mean(main.depth).into()),
        (
            "schedule_cycle_per_minute",
            seen.passes_per_minute().unwrap_or(0).into(),
        ),
        ("schedule_cycle_depth", main.depth.total.into()),
        ("schedule_exit", main_exits),
        ("schedule_queue_length", main.queue_length.last.into()),
        ("jobs_submitted", counts.submitted.into()),
        ("jobs_started", counts.started.into()),
        ("jobs_completed", counts.completed.into()),
        ("jobs_canceled", counts.cancelled.into()),
        ("jobs_failed", counts.failed.into()),
        ("jobs_pending", seen.jobs_pending.into()),
        ("jobs_running", seen.jobs_running.into()),
        ("job_states_ts", moment(Some(seen.at))),
        ("bf_backfilled_jobs", seen.ever_backfilled.into()),
        ("bf_last_backfilled_jobs", counts.backfilled.into()),
        (
            "bf_backfilled_het_jobs",
            counts.backfilled_components.into(),
        ),
        ("bf_cycle_counter", ahead.count.into()),
        ("bf_cycle_mean", ahead.mean(ahead.time).into()),
        ("bf_depth_mean", ahead.mean(ahead.depth).into()),
        ("bf_depth_mean_try", ahead.mean(ahead.depth).into()),
        ("bf_cycle_sum", ahead.time.total.into()),
        ("bf_cycle_last", ahead.time.last.into()),
        ("bf_cycle_max", ahead.time.most.into()),
        ("bf_exit", backfill_exits),
        ("bf_last_depth", ahead.depth.last.into()),
        ("bf_last_depth_try", ahead.depth.last.into()),
        ("bf_depth_sum", ahead.depth.total.into()),
        ("bf_depth_try_sum", ahead.depth.total.into()),
        ("bf_queue_len", ahead.queue_length.last.into()),
        ("bf_queue_len_mean", ahead.mean(ahead.queue_length).into()),
        ("bf_queue_len_sum", ahead.queue_length.total.into()),
        ("bf_table_size", ahead.depth.last.into()),
        ("bf_table_size_sum", ahead.depth.total.into()),
        ("bf_table_size_mean", ahead.mean(ahead.depth).into()),
        ("bf_when_last_cycle", moment(ahead.last_at)),
        ("bf_active", false.into()),
        (
            "rpcs_by_message_type",
            counts.by_kind.iter().map(of_a_kind).collect(),
        ),
        (
            "rpcs_by_user",
            counts.by_user.iter().map(of_a_user).collect(),
        ),
        ("pending_rpcs", json!([])),
        ("pending_rpcs_by_hostlist", json!([])),
    ])
}

fn of_a_kind(calls: &Calls) -> Value {
    json!({
        "type_id": calls.id, "message_type": calls.name, "count": calls.count, "queued": 0, "dropped": 0,
        "cycle_last": 0, "cycle_max": 0, "total_time": calls.time.total, "average_time": number(calls.mean_time()),
    })
}

fn of_a_user(calls: &Calls) -> Value {
    json!({
        "user_id": calls.id, "user": user_name(calls.id), "count": calls.count, "total_time": calls.time.total,
        "average_time": number(calls.mean_time()),
    })
}

/// The pool, the histograms and the probes.
pub fn own(seen: &Diagnostics, parts: &[Part]) -> Value {
    let pool = &seen.pool;
    let probe =
        |part: &Part| json!({"name": part.name, "state": part.state.name(), "detail": part.detail});
    json!({
        "pool": {
            "pending": pool.pending, "running": pool.running, "idle": pool.idle, "peak": pool.peak,
            "created": pool.created, "run": pool.run, "limit": pool.limit,
        },
        "histograms": object(seen.histograms().map(|(name, _, times)| (name, histogram(times)))),
        "probes": parts.iter().map(probe).collect::<Value>(),
    })
}

fn histogram(times: &Histogram) -> Value {
    let bucket = |(index, count)| json!({"up_to_microseconds": BOUNDS_MICROSECONDS.get(index), "count": count});
    json!({
        "count": times.count(), "total_microseconds": times.total_microseconds,
        "max_microseconds": times.longest_microseconds,
        "buckets": times.buckets.into_iter().enumerate().map(bucket).collect::<Value>(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use slalom_render::samples::diagnostics;
    use slalom_test_data::{assert_same_shape, recorded_json};

    #[test]
    fn the_statistics_have_the_recorded_shape() {
        assert_same_shape(
            &statistics(&diagnostics()),
            &recorded_json("sdiag")["statistics"],
            "",
        );
    }
}
