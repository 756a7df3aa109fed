//! `sdiag --json`. Figures that Slalom has no counterpart of, such as queues of messages to nodes
//! or limits on a scheduling pass, are zero.

use serde_json::{Value, json};
use slalom_protocol::health::Part;
use slalom_protocol::{BOUNDS_MICROSECONDS, Calls, Diagnostics, Histogram};
use slalom_render::json::{moment, number, object};
use slalom_render::names::user_name;

/// Slurm's `statistics`.
pub fn statistics(diagnostics: &Diagnostics) -> Value {
    let counts = &diagnostics.counts;
    let main = &counts.passes;
    let backfill = &counts.plannings;
    let main_exits = json!({
        "end_job_queue": main.count,
        "default_queue_depth": 0,
        "max_job_start": 0,
        "max_rpc_cnt": 0,
        "max_sched_time": 0,
        "licenses": 0,
    });
    let backfill_exits = json!({
        "end_job_queue": backfill.count,
        "bf_max_job_start": 0,
        "bf_max_job_test": 0,
        "bf_max_time": 0,
        "bf_node_space_size": 0,
        "state_changed": 0,
    });
    object([
        ("req_time", moment(Some(diagnostics.at))),
        ("req_time_start", moment(Some(counts.since))),
        ("server_thread_count", diagnostics.requests_under_way.into()),
        ("agent_queue_size", 0.into()),
        ("agent_count", 0.into()),
        ("agent_thread_count", 0.into()),
        ("dbd_agent_queue_size", 0.into()),
        ("gettimeofday_latency", diagnostics.clock_latency.into()),
        ("schedule_cycle_max", main.time.most.into()),
        ("schedule_cycle_last", main.time.last.into()),
        ("schedule_cycle_sum", main.time.total.into()),
        ("schedule_cycle_total", main.count.into()),
        ("schedule_cycle_mean", main.mean(main.time).into()),
        ("schedule_cycle_mean_depth", main.mean(main.depth).into()),
        (
            "schedule_cycle_per_minute",
            diagnostics.passes_per_minute().unwrap_or(0).into(),
        ),
        ("schedule_cycle_depth", main.depth.total.into()),
        ("schedule_exit", main_exits),
        ("schedule_queue_length", main.queue_length.last.into()),
        ("jobs_submitted", counts.submitted.into()),
        ("jobs_started", counts.started.into()),
        ("jobs_completed", counts.completed.into()),
        ("jobs_canceled", counts.cancelled.into()),
        ("jobs_failed", counts.failed.into()),
        ("jobs_pending", diagnostics.jobs_pending.into()),
        ("jobs_running", diagnostics.jobs_running.into()),
        ("job_states_ts", moment(Some(diagnostics.at))),
        ("bf_backfilled_jobs", diagnostics.ever_backfilled.into()),
        ("bf_last_backfilled_jobs", counts.backfilled.into()),
        (
            "bf_backfilled_het_jobs",
            counts.backfilled_components.into(),
        ),
        ("bf_cycle_counter", backfill.count.into()),
        ("bf_cycle_mean", backfill.mean(backfill.time).into()),
        ("bf_depth_mean", backfill.mean(backfill.depth).into()),
        ("bf_depth_mean_try", backfill.mean(backfill.depth).into()),
        ("bf_cycle_sum", backfill.time.total.into()),
        ("bf_cycle_last", backfill.time.last.into()),
        ("bf_cycle_max", backfill.time.most.into()),
        ("bf_exit", backfill_exits),
        ("bf_last_depth", backfill.depth.last.into()),
        ("bf_last_depth_try", backfill.depth.last.into()),
        ("bf_depth_sum", backfill.depth.total.into()),
        ("bf_depth_try_sum", backfill.depth.total.into()),
        ("bf_queue_len", backfill.queue_length.last.into()),
        (
            "bf_queue_len_mean",
            backfill.mean(backfill.queue_length).into(),
        ),
        ("bf_queue_len_sum", backfill.queue_length.total.into()),
        ("bf_table_size", backfill.depth.last.into()),
        ("bf_table_size_sum", backfill.depth.total.into()),
        ("bf_table_size_mean", backfill.mean(backfill.depth).into()),
        ("bf_when_last_cycle", moment(backfill.last_at)),
        ("bf_active", false.into()),
        (
            "rpcs_by_message_type",
            counts.by_kind.iter().map(calls_of_type).collect(),
        ),
        (
            "rpcs_by_user",
            counts.by_user.iter().map(calls_of_user).collect(),
        ),
        ("pending_rpcs", json!([])),
        ("pending_rpcs_by_hostlist", json!([])),
    ])
}

fn calls_of_type(calls: &Calls) -> Value {
    json!({
        "type_id": calls.id,
        "message_type": calls.name,
        "count": calls.count,
        "queued": 0,
        "dropped": 0,
        "cycle_last": 0,
        "cycle_max": 0,
        "total_time": calls.time.total,
        "average_time": number(calls.mean_time()),
    })
}

fn calls_of_user(calls: &Calls) -> Value {
    json!({
        "user_id": calls.id,
        "user": user_name(calls.id),
        "count": calls.count,
        "total_time": calls.time.total,
        "average_time": number(calls.mean_time()),
    })
}

/// What Slurm's sdiag lacks: the thread pool, the histograms and the health probes.
pub fn slalom_statistics(diagnostics: &Diagnostics, probes: &[Part]) -> Value {
    let pool = &diagnostics.pool;
    let histograms = diagnostics
        .histograms()
        .map(|(name, _, times)| (name, histogram(times)));
    let probe =
        |part: &Part| json!({"name": part.name, "state": part.state.name(), "detail": part.detail});
    json!({
        "pool": {
            "pending": pool.pending,
            "running": pool.running,
            "idle": pool.idle,
            "peak": pool.peak,
            "created": pool.created,
            "run": pool.run,
            "limit": pool.limit,
        },
        "histograms": object(histograms),
        "probes": probes.iter().map(probe).collect::<Value>(),
    })
}

fn histogram(times: &Histogram) -> Value {
    let bucket = |(index, count)| {
        let bound = BOUNDS_MICROSECONDS.get(index);
        json!({"up_to_microseconds": bound, "count": count})
    };
    json!({
        "count": times.count(),
        "total_microseconds": times.total_microseconds,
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
