//! `slalom why`: in a few sentences, why a job waits or how it came to end.

mod ended;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, IsTerminal};

use slalom_client::Client;
use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::paths::{self, Stream};
use slalom_model::{
    Ending, HistoryFilter, Job, JobFilter, JobRef, JobState, Outcome, Phase, Run, Shared, TaskSet,
    duration,
};
use slalom_options::Table;
use slalom_protocol::calls;
use slalom_render::time::Clock;

use crate::logs;
use crate::sacct::lookup;
use crate::sacct::record::steps_of;

const TAIL_BYTES: u64 = 16 << 10;
const TAIL_LINES: usize = 10;
const TAIL_LINE_CHARACTERS: usize = 300;

pub fn table() -> Table<()> {
    let summary = "Says why a job waits and when it should start, or why it ended as it did.";
    Table::plain("why JOB", summary, &["slalom why 12", "slalom why 13_4"])
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (name, client) = (
        lookup::operand(&table().parse(arguments)?.1)?,
        connect::client()?,
    );
    let jobs = lookup::find(&client, &name, false)?.jobs;
    if jobs.len() == 1 || jobs[0].components.is_some() {
        return jobs
            .iter()
            .try_for_each(|job| explain(&client, job))
            .map(|()| 0);
    }
    output::line(output::printable(&summary(&jobs)));
    let failed = jobs.iter().filter(|job| job.is_ended() && !job.succeeded());
    // A task that failed by itself says more than one that was cancelled.
    let failed = failed.min_by_key(|job| job.phase() == Phase::Cancelled);
    for job in failed
        .into_iter()
        .chain(jobs.iter().find(|job| job.is_pending()))
    {
        output::line("");
        explain(&client, job)?;
    }
    Ok(0)
}

fn summary(tasks: &[Shared<Job>]) -> String {
    let mut counts = BTreeMap::<Phase, u32>::new();
    tasks
        .iter()
        .for_each(|job| *counts.entry(job.accounted_phase()).or_default() += job.count());
    let parts: Vec<_> = counts
        .iter()
        .map(|(phase, count)| format!("{count} {}", phase.name().to_lowercase().replace('_', " ")))
        .collect();
    let (first, total) = (&tasks[0], counts.values().sum::<u32>());
    let sentence = format!(
        "Array {} ({}) has {total} tasks: {}.",
        first.family(),
        first.spec.name,
        parts.join(", ")
    );
    let unlucky = tasks
        .iter()
        .filter(|job| job.is_ended() && !job.succeeded() && job.run().is_some());
    match unlucky
        .filter_map(|job| job.array_task())
        .collect::<TaskSet>()
    {
        indices if indices.len() < 2 => sentence,
        indices => format!(
            "{sentence} These ran and did not succeed: {}.",
            indices.abridged(200)
        ),
    }
}

/// The first is the headline.
pub fn sentences(client: &Client, job: &Job) -> Result<Vec<String>, Failure> {
    let clock = Clock::read();
    let (verdict, mut sentences) = match &job.state {
        JobState::Pending { .. } => {
            let waited = duration::short(clock.now.seconds() - job.submitted_at.seconds());
            let reasons = client.call(calls::explain(job.id))?;
            (format!("has been waiting for {waited}"), reasons)
        }
        JobState::Running { run } => running(job, run, &clock),
        JobState::Completing { outcome, .. } | JobState::Ended { outcome, .. } => {
            let mut sentences = ended::causes(job, outcome);
            sentences.extend(
                (!job.is_ended()).then(|| "Its processes are still being stopped.".to_owned()),
            );
            (ended::verdict(job, outcome, &clock), sentences)
        }
    };
    sentences.extend(background(client, job, &clock)?);
    sentences.insert(
        0,
        format!("Job {} ({}) {verdict}.", job.label(), job.spec.name),
    );
    Ok(sentences)
}

fn explain(client: &Client, job: &Job) -> Result<(), Failure> {
    let sentences = sentences(client, job)?;
    output::line(painted(&output::printable(&sentences[0]), job.phase()));
    sentences[1..]
        .iter()
        .for_each(|sentence| output::line(output::printable(sentence)));
    let went_wrong =
        |outcome: &Outcome| !matches!(outcome.ending, Ending::Completed | Ending::LaunchFailed);
    if job.run().is_some() && job.outcome().is_some_and(went_wrong) {
        print_last_errors(job);
    }
    Ok(())
}

fn running(job: &Job, run: &Run, clock: &Clock) -> (String, Vec<String>) {
    let (elapsed, nodes) = (
        duration::short(run.elapsed_seconds(clock.now)),
        run.allocation.node_list(),
    );
    if run.suspended_since.is_some() {
        let resume = match run.preemption.filter(|_| run.is_displaced()) {
            Some(preemption) => format!(
                "Job {} has preempted it; it goes on when its CPUs are free.",
                preemption.by
            ),
            None => format!(
                "An administrator can continue it with `scontrol resume {}`.",
                job.label()
            ),
        };
        return (
            format!("is suspended after running for {elapsed} on {nodes}"),
            vec![resume],
        );
    }
    let limit = run.limit_reached_at(job.time_limit);
    let limit = limit.map(|at| {
        format!(
            "Its time limit of {} ends at {}.",
            job.time_limit,
            clock.show(at)
        )
    });
    let reserved = run
        .reservation_ends_at
        .map(|at| format!("Its reservation lets it run until {}.", clock.show(at)));
    let grace = run.grace_ends_at().map(|at| {
        format!(
            "It has been preempted, and will be ended at {}.",
            clock.show(at)
        )
    });
    let follow = job
        .runs_script()
        .then(|| format!("`slalom logs -f {}` follows its output.", job.label()));
    (
        format!("has been running for {elapsed} on {nodes}"),
        limit
            .into_iter()
            .chain(reserved)
            .chain(grace)
            .chain(follow)
            .collect(),
    )
}

/// What the job's own record does not tell: the first step that went wrong, and how the attempt before ended.
fn background(client: &Client, job: &Job, clock: &Clock) -> Result<Vec<String>, Failure> {
    let name = JobRef {
        tasks: job.array_task().map(TaskSet::single),
        ..job.reference()
    };
    if job.run().is_none() && job.attempt == 0 {
        return Ok(Vec::new());
    }
    let past = HistoryFilter {
        jobs: JobFilter::of(name),
        every_attempt: true,
        with_steps: true,
        ..HistoryFilter::default()
    };
    let past = client.history(past)?;
    let mut sentences = Vec::from_iter(ended::failed_step(job, steps_of(job, &past.steps)));
    let earlier = past
        .jobs
        .iter()
        .filter(|earlier| earlier.attempt < job.attempt)
        .max_by_key(|earlier| earlier.attempt);
    if let Some((earlier, outcome)) =
        earlier.and_then(|earlier| Some((earlier, earlier.outcome()?)))
    {
        let verdict = ended::verdict(earlier, outcome, clock);
        sentences.push(format!(
            "This is attempt {}; the one before {verdict}.",
            job.attempt + 1
        ));
    }
    Ok(sentences)
}

fn painted(text: &str, phase: Phase) -> String {
    let colour = match phase {
        Phase::Completed => "32",
        Phase::Running => "36",
        Phase::Pending | Phase::Suspended | Phase::Completing => "33",
        _ => "31",
    };
    let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    if is_plain || !io::stdout().is_terminal() {
        text.to_owned()
    } else {
        format!("\x1b[1;{colour}m{text}\x1b[0m")
    }
}

fn print_last_errors(job: &Job) {
    let Some(path) = paths::expanded(job, Stream::Error) else {
        return;
    };
    let tail = logs::tail(job, path.as_path(), TAIL_BYTES).map(|(text, _)| last_lines(&text));
    let path = output::printable(&path.to_string()).into_owned();
    match tail {
        Ok(lines) if lines.is_empty() => output::line(format_args!("It wrote nothing to {path}.")),
        Ok(lines) => output::line(format_args!(
            "\nThe end of {path}:\n    {}",
            lines.join("\n    ")
        )),
        Err(cause) => output::line(format_args!(
            "Its error output, {path}, cannot be read here: {cause}."
        )),
    }
}

/// As a terminal would have left them, where a progress bar has drawn over itself, but unable to move the cursor.
fn last_lines(text: &str) -> Vec<String> {
    let lines: Vec<_> = text.trim_end().lines().collect();
    let shown = |line: &&str| {
        let last_drawn = line
            .rsplit('\r')
            .find(|part| !part.is_empty())
            .unwrap_or_default();
        output::printable_line(
            &last_drawn
                .chars()
                .take(TAIL_LINE_CHARACTERS)
                .collect::<String>(),
        )
    };
    lines[lines.len().saturating_sub(TAIL_LINES)..]
        .iter()
        .map(shown)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_cannot_move_the_cursor() {
        let lines = last_lines("10%\r100%\r\n\x1b[2Ja\tb\u{9b}\x08\n\n");
        assert_eq!(lines, ["100%", "\\u{1b}[2Ja\tb\\u{9b}\\u{8}"]);
    }

    #[test]
    fn only_the_end_is_shown() {
        let text: String = (1..=50).map(|number| format!("{number}\n")).collect();
        assert_eq!(last_lines(&text).join(" "), "41 42 43 44 45 46 47 48 49 50");
    }
}
