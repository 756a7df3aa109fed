//! sdiag's report: Slurm's layout, which exporters parse, and then Slalom's own sections.

use slalom_model::Timestamp;
use slalom_protocol::health::Part;
use slalom_protocol::{Calls, Counts, Cycles, Diagnostics, PoolStatistics};
use slalom_render::names::user_name;
use slalom_render::time::Clock;

const RULE: &str = "*******************************************************";

pub fn report(seen: &Diagnostics, parts: &[Part]) -> String {
    let mut sections = vec![
        head(seen),
        passes(seen),
        backfill(seen),
        format!(
            "Latency for 1000 calls to gettimeofday(): {} microseconds\n",
            seen.clock_latency
        ),
        requests("message type", &seen.counts.by_kind, |calls| {
            format!("{:<40}({:5})", calls.name, calls.id)
        }),
        requests("user", &seen.counts.by_user, |calls| {
            format!("{:<16}({:8})", user_name(calls.id), calls.id)
        }),
        section("Pending RPC statistics", ["No pending RPCs".to_owned()]),
        pool(&seen.pool),
        section(
            "Histograms",
            seen.histograms()
                .map(|(_, title, histogram)| format!("{title}: {histogram}")),
        ),
    ];
    if !parts.is_empty() {
        // The pool's detail is above already.
        let line = |part: &Part| match part.name.as_str() {
            "pool" => format!("pool: {}", part.state.name()),
            _ => part.to_string(),
        };
        sections.push(section("Probes", parts.iter().map(line)));
    }
    sections.join("\n")
}

fn section(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().fold(format!("{title}\n"), |text, line| {
        text + "\t" + &line + "\n"
    })
}

fn moment(at: Timestamp) -> String {
    let mut clock = Clock::read();
    clock.now = at;
    format!("{} ({})", clock.banner(), at.seconds())
}

fn head(seen: &Diagnostics) -> String {
    let Diagnostics {
        jobs_pending,
        jobs_running,
        requests_under_way,
        ..
    } = seen;
    let Counts {
        submitted,
        started,
        completed,
        cancelled,
        failed,
        ..
    } = seen.counts;
    let (now, since) = (moment(seen.at), moment(seen.counts.since));
    format!(
        "{RULE}
sdiag output at {now}
Data since      {since}
{RULE}
Server thread count:  {requests_under_way}
Agent queue size:     0
Agent count:          0
Agent thread count:   0
DBD Agent queue size: 0

Jobs submitted: {submitted}
Jobs started:   {started}
Jobs completed: {completed}
Jobs canceled:  {cancelled}
Jobs failed:    {failed}

Job states ts:  {now}
Jobs pending:   {jobs_pending}
Jobs running:   {jobs_running}
"
    )
}

fn mean(cycles: &Cycles, title: &str, series: slalom_protocol::Series) -> Option<String> {
    (cycles.count > 0).then(|| format!("{title}{}", cycles.mean(series)))
}

fn passes(seen: &Diagnostics) -> String {
    let cycles = &seen.counts.passes;
    let lines = [
        Some(format!("Last cycle:   {}", cycles.time.last)),
        Some(format!("Max cycle:    {}", cycles.time.most)),
        Some(format!("Total cycles: {}", cycles.count)),
        mean(cycles, "Mean cycle:   ", cycles.time),
        mean(cycles, "Mean depth cycle:  ", cycles.depth),
        seen.passes_per_minute()
            .map(|rate| format!("Cycles per minute: {rate}")),
        Some(format!("Last queue length: {}", cycles.queue_length.last)),
    ];
    section(
        "Main schedule statistics (microseconds):",
        lines.into_iter().flatten(),
    )
}

fn backfill(seen: &Diagnostics) -> String {
    let (counts, cycles) = (&seen.counts, &seen.counts.plannings);
    let lines = [
        Some(format!(
            "Total backfilled jobs (since last slurm start): {}",
            seen.ever_backfilled
        )),
        Some(format!(
            "Total backfilled jobs (since last stats cycle start): {}",
            counts.backfilled
        )),
        Some(format!(
            "Total backfilled heterogeneous job components: {}",
            counts.backfilled_components
        )),
        Some(format!("Total cycles: {}", cycles.count)),
        Some(format!(
            "Last cycle when: {}",
            cycles.last_at.map_or("N/A".into(), moment)
        )),
        Some(format!("Last cycle: {}", cycles.time.last)),
        Some(format!("Max cycle:  {}", cycles.time.most)),
        mean(cycles, "Mean cycle: ", cycles.time),
        Some(format!("Last depth cycle: {}", cycles.depth.last)),
        Some(format!(
            "Last depth cycle (try sched): {}",
            cycles.depth.last
        )),
        mean(cycles, "Depth Mean: ", cycles.depth),
        mean(cycles, "Depth Mean (try depth): ", cycles.depth),
        Some(format!("Last queue length: {}", cycles.queue_length.last)),
        mean(cycles, "Queue length mean: ", cycles.queue_length),
        Some(format!("Last table size: {}", cycles.depth.last)),
        mean(cycles, "Mean table size: ", cycles.depth),
    ];
    section("Backfilling stats", lines.into_iter().flatten())
}

fn requests(by: &str, all: &[Calls], name: impl Fn(&Calls) -> String) -> String {
    let line = |calls: &Calls| {
        let (count, mean, total) = (calls.count, calls.mean_time(), calls.time.total);
        format!(
            "{} count:{count:<6} ave_time:{mean:<6} total_time:{total}",
            name(calls)
        )
    };
    section(
        &format!("Remote Procedure Call statistics by {by}"),
        all.iter().map(line),
    )
}

fn pool(
    PoolStatistics {
        limit,
        pending,
        running,
        idle,
        peak,
        created,
        run,
        ..
    }: &PoolStatistics,
) -> String {
    let lines = [
        format!("Tasks:   pending:{pending} running:{running} run:{run}"),
        format!("Threads: idle:{idle} peak:{peak} created:{created} limit:{limit}"),
    ];
    section("Thread pool", lines)
}
