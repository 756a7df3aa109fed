//! sdiag's report: Slurm's layout, which exporters parse, and then Slalom's own sections.

use slalom_model::Timestamp;
use slalom_protocol::health::Part;
use slalom_protocol::{Calls, Counts, Cycles, Diagnostics, PoolStatistics, Series};
use slalom_render::names::user_name;
use slalom_render::time::Clock;

const STARS: &str = "*******************************************************";

pub fn report(diagnostics: &Diagnostics, probes: &[Part]) -> String {
    let mut sections = vec![
        overview(diagnostics),
        main_schedule(diagnostics),
        backfill(diagnostics),
        format!(
            "Latency for 1000 calls to gettimeofday(): {} microseconds\n",
            diagnostics.clock_latency
        ),
        requests("message type", &diagnostics.counts.by_kind, |calls| {
            format!("{:<40}({:5})", calls.name, calls.id)
        }),
        requests("user", &diagnostics.counts.by_user, |calls| {
            format!("{:<16}({:8})", user_name(calls.id), calls.id)
        }),
        section("Pending RPC statistics", ["No pending RPCs".to_owned()]),
        pool(&diagnostics.pool),
        section(
            "Histograms",
            diagnostics
                .histograms()
                .map(|(_, title, histogram)| format!("{title}: {histogram}")),
        ),
    ];
    if !probes.is_empty() {
        // The pool's detail is above already.
        let line = |part: &Part| match part.name.as_str() {
            "pool" => format!("pool: {}", part.state.name()),
            _ => part.to_string(),
        };
        sections.push(section("Probes", probes.iter().map(line)));
    }
    sections.join("\n")
}

/// A title, and below it the lines, each after a tab.
fn section(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let mut text = format!("{title}\n");
    for line in lines {
        text.push('\t');
        text.push_str(&line);
        text.push('\n');
    }
    text
}

/// The date, and then the Unix time in brackets.
fn moment(at: Timestamp) -> String {
    let mut clock = Clock::read();
    clock.now = at;
    format!("{} ({})", clock.banner(), at.seconds())
}

fn overview(diagnostics: &Diagnostics) -> String {
    let Diagnostics {
        jobs_pending,
        jobs_running,
        requests_under_way,
        ..
    } = diagnostics;
    let Counts {
        submitted,
        started,
        completed,
        cancelled,
        failed,
        ..
    } = diagnostics.counts;
    let now = moment(diagnostics.at);
    let since = moment(diagnostics.counts.since);
    format!(
        "{STARS}
sdiag output at {now}
Data since      {since}
{STARS}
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

/// There is no line for a mean until a cycle has run.
fn mean_line(cycles: &Cycles, title: &str, series: Series) -> Option<String> {
    (cycles.count > 0).then(|| format!("{title}{}", cycles.mean(series)))
}

fn main_schedule(diagnostics: &Diagnostics) -> String {
    let cycles = &diagnostics.counts.passes;
    let lines = [
        Some(format!("Last cycle:   {}", cycles.time.last)),
        Some(format!("Max cycle:    {}", cycles.time.most)),
        Some(format!("Total cycles: {}", cycles.count)),
        mean_line(cycles, "Mean cycle:   ", cycles.time),
        mean_line(cycles, "Mean depth cycle:  ", cycles.depth),
        diagnostics
            .passes_per_minute()
            .map(|rate| format!("Cycles per minute: {rate}")),
        Some(format!("Last queue length: {}", cycles.queue_length.last)),
    ];
    section(
        "Main schedule statistics (microseconds):",
        lines.into_iter().flatten(),
    )
}

fn backfill(diagnostics: &Diagnostics) -> String {
    let counts = &diagnostics.counts;
    let cycles = &counts.plannings;
    let lines = [
        Some(format!(
            "Total backfilled jobs (since last slurm start): {}",
            diagnostics.ever_backfilled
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
        mean_line(cycles, "Mean cycle: ", cycles.time),
        Some(format!("Last depth cycle: {}", cycles.depth.last)),
        Some(format!(
            "Last depth cycle (try sched): {}",
            cycles.depth.last
        )),
        mean_line(cycles, "Depth Mean: ", cycles.depth),
        mean_line(cycles, "Depth Mean (try depth): ", cycles.depth),
        Some(format!("Last queue length: {}", cycles.queue_length.last)),
        mean_line(cycles, "Queue length mean: ", cycles.queue_length),
        Some(format!("Last table size: {}", cycles.depth.last)),
        mean_line(cycles, "Mean table size: ", cycles.depth),
    ];
    section("Backfilling stats", lines.into_iter().flatten())
}

fn requests(by: &str, all: &[Calls], name: impl Fn(&Calls) -> String) -> String {
    let line = |calls: &Calls| {
        let count = calls.count;
        let mean = calls.mean_time();
        let total = calls.time.total;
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

fn pool(statistics: &PoolStatistics) -> String {
    let PoolStatistics {
        limit,
        pending,
        running,
        idle,
        peak,
        created,
        run,
        ..
    } = statistics;
    let lines = [
        format!("Tasks:   pending:{pending} running:{running} run:{run}"),
        format!("Threads: idle:{idle} peak:{peak} created:{created} limit:{limit}"),
    ];
    section("Thread pool", lines)
}
