//! sacct's queries over a long history, which is written straight into the store.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use slalom_model::{HistoryFilter, Job, JobFilter, JobId, JobState, Step, Timestamp};
use slalom_store::Commit;

use crate::Options;
use crate::agent::now;
use crate::controller::{Controller, explained};
use crate::figures::{Samples, await_all, note, report_time, timed};
use crate::fleet::{Ends, Fleet};
use crate::jobs::{owner_of, small, submit};

/// Ten million jobs then span about a year, and one user's day has some 580 at any size.
const SPACING_SECONDS: i64 = 3;
const RUN_SECONDS: i64 = 600;
const DAY_SECONDS: i64 = 86_400;
const JOBS_PER_COMMIT: u32 = 20_000;
const QUERIES: usize = 20;

/// Copies of one job that has really been through the controller, at even intervals.
struct MadeUpHistory {
    job: Job,
    step: Step,
    began_at: Timestamp,
}

impl MadeUpHistory {
    fn record(controller: &mut Controller, jobs: u32) -> Result<Self> {
        let fleet = Fleet::connected(controller, Ends::AtOnce)?;
        let id = submit(controller, small(0))?;
        await_all(controller.limit, 1, "jobs were completed", || {
            fleet.saved_ends()
        })?;
        let filter = HistoryFilter {
            jobs: JobFilter::of(id),
            with_steps: true,
            ..HistoryFilter::default()
        };
        let listing = controller.client.history(filter).map_err(explained)?;
        let (job, step) = listing
            .jobs
            .first()
            .zip(listing.steps.first())
            .context("the first job has no history")?;
        let began_at = Timestamp::from_seconds(
            now().seconds() - DAY_SECONDS - i64::from(jobs) * SPACING_SECONDS,
        );
        fleet.kill(controller)?;
        Ok(Self {
            job: Job::clone(job),
            step: Step::clone(step),
            began_at,
        })
    }

    fn start_of(&self, id: u32) -> Timestamp {
        self.began_at.plus_seconds(i64::from(id) * SPACING_SECONDS)
    }

    /// Adds the copy with that id to the commit.
    fn add(&self, id: u32, commit: &mut Commit) {
        let mut job = self.job.clone();
        let mut step = self.step.clone();
        let at = self.start_of(id);
        job.id = JobId(id);
        job.submitted_at = at;
        job.eligible_at = Some(at);
        job.retry_key = None;
        job.owner.edit().uid = owner_of(id);
        if let (
            JobState::Ended {
                run: Some(run),
                outcome,
            },
            Some(of_step),
        ) = (&mut job.state, &mut step.outcome)
        {
            run.started_at = at;
            outcome.at = at.plus_seconds(RUN_SECONDS);
            of_step.at = at.plus_seconds(RUN_SECONDS);
        }
        step.key.attempt = job.current_attempt();
        step.started_at = at;
        commit.changes.finished.push(job.into());
        commit.changes.steps.push(step.into());
        commit.changes.next_job_id = Some(id + 1);
    }

    /// Writes jobs 1 and up, the first in place of the real one. It gives how many were written
    /// within the limit.
    fn write(&self, controller: &Controller, jobs: u32) -> Result<u32> {
        let mut store = controller.open_store()?;
        let began = Instant::now();
        let mut written = 0;
        store.take_epoch(0)?;
        while written < jobs && began.elapsed() < controller.limit {
            let mut commit = Commit::default();
            let last = jobs.min(written + JOBS_PER_COMMIT);
            for id in written + 1..=last {
                self.add(id, &mut commit);
            }
            store.commit(&commit)?;
            written = last;
        }
        if written < jobs {
            note(format!(
                "STOPPED at the limit, with {written} of {jobs} jobs written"
            ));
        }
        note(format!(
            "the history was written in {:.1?}",
            began.elapsed()
        ));
        Ok(written)
    }

    /// The jobs of `id`'s owner in the day that begins with it.
    fn day_from(&self, id: u32, jobs: u32) -> (HistoryFilter, Vec<u32>) {
        let [before, after] =
            [RUN_SECONDS, DAY_SECONDS].map(|seconds| (seconds / SPACING_SECONDS) as u32);
        let ids = (id.saturating_sub(before).max(1)..=jobs.min(id + after))
            .filter(|other| owner_of(*other) == owner_of(id));
        let from = Some(self.start_of(id));
        let until = Some(self.start_of(id + after));
        let jobs = JobFilter {
            users: vec![owner_of(id)],
            ..JobFilter::default()
        };
        (
            HistoryFilter {
                jobs,
                from,
                until,
                ..HistoryFilter::default()
            },
            ids.collect(),
        )
    }
}

/// `question` gives, for a job anywhere in the history, a query and the ids that must answer it.
fn ask(
    controller: &Controller,
    what: &str,
    jobs: u32,
    question: impl Fn(u32) -> (HistoryFilter, Vec<u32>),
) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(0);
    let began = Instant::now();
    let mut times = Vec::new();
    while times.len() < QUERIES && began.elapsed() < controller.limit {
        let (filter, wanted) = question(random.u32(1..=jobs));
        let filter = HistoryFilter {
            with_steps: true,
            ..filter
        };
        let (listing, took) = timed(|| controller.client.history(filter).map_err(explained))?;
        let found: Vec<_> = listing.jobs.iter().map(|job| job.id.0).collect();
        ensure!(
            found == wanted,
            "{what} found {} jobs, which are not the {} that it should",
            found.len(),
            wanted.len()
        );
        ensure!(
            listing.steps.len() == wanted.len(),
            "{what} found {} steps",
            listing.steps.len()
        );
        times.push(took);
    }
    let samples = Samples::of(times)?;
    report_time(
        format!("{what} among {jobs} jobs, 90%"),
        samples.percentile(90),
        Duration::from_millis(50),
    );
    note(samples);
    Ok(())
}

pub fn history(options: &Options) -> Result<()> {
    let mut controller = Controller::start(options, 1, "")?;
    let wanted = options.jobs * 10;
    let history = MadeUpHistory::record(&mut controller, wanted)?;
    let jobs = history.write(&controller, wanted)?;
    let ((), took) = timed(|| controller.start_again())?;
    note(format!("the controller started on it in {took:.2?}"));
    let by_id = |id| {
        (
            HistoryFilter {
                jobs: JobFilter::of(JobId(id)),
                ..HistoryFilter::default()
            },
            vec![id],
        )
    };
    ask(&controller, "sacct by job", jobs, by_id)?;
    ask(&controller, "sacct by user and day", jobs, |id| {
        history.day_from(id, jobs)
    })
}
