//! One line of accounting: a job or one of its steps, as Slurm's database would have it.

use std::ops::Deref;

use slalom_model::{
    Ending, ExitStatus, Job, JobState, Outcome, PendingReason, Phase, Shared, SizeStyle, Step,
    StepId, Timestamp, Totals,
};
use slalom_protocol::Measurement;
use slalom_render::job::{JobView, Scene};
use slalom_render::tres::{BILLING, Tres};

use super::usage::Tally;

/// The signal in the exit code of whatever ran out of memory.
const OUT_OF_MEMORY_SIGNAL: u8 = 125;

/// What is the same for every line.
pub struct View {
    pub scene: Scene,
    /// For the bytes read and written.
    pub traffic_sizes: SizeStyle,
    /// `--truncate`: times outside these two are moved onto them.
    pub bounds: Option<(Timestamp, Timestamp)>,
    /// `--use-local-uid`.
    pub look_up_uids: bool,
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub view: &'a View,
    pub job: &'a Job,
    /// `None` on the job's own line.
    pub step: Option<&'a Step>,
    /// All the steps that the line accounts for.
    pub steps: &'a [Shared<Step>],
    /// What sstat was told about a running step.
    pub measured: &'a [Measurement],
}

impl View {
    pub fn new(scene: Scene) -> Self {
        Self {
            traffic_sizes: scene.sizes,
            bounds: None,
            look_up_uids: false,
            scene,
        }
    }
}

impl Deref for View {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.scene
    }
}

/// The steps of this attempt, among steps that are ordered by key.
pub fn steps_of<'a>(job: &Job, steps: &'a [Shared<Step>]) -> &'a [Shared<Step>] {
    let attempt = job.current_attempt();
    let rest = &steps[steps.partition_point(|step| step.key.attempt < attempt)..];
    &rest[..rest.partition_point(|step| step.key.attempt == attempt)]
}

impl<'a> Record<'a> {
    pub fn of_job(view: &'a View, job: &'a Job, steps: &'a [Shared<Step>]) -> Self {
        Self {
            view,
            job,
            step: None,
            steps,
            measured: &[],
        }
    }

    pub fn of_step(self, step: &'a Shared<Step>) -> Self {
        Self {
            step: Some(step),
            steps: std::slice::from_ref(step),
            ..self
        }
    }

    /// Empty on a step's line.
    pub fn job_only<T: ToString>(&self, value: impl FnOnce(&'a Job) -> T) -> String {
        if self.step.is_some() {
            String::new()
        } else {
            value(self.job).to_string()
        }
    }

    /// Empty on the job's line.
    pub fn step_only<T: ToString>(&self, value: impl FnOnce(&'a Step) -> T) -> String {
        self.step
            .map(|step| value(step).to_string())
            .unwrap_or_default()
    }

    pub fn note(&self, option: &str) -> String {
        self.job_only(|job| job.spec.note(option).unwrap_or_default())
    }

    pub fn with_step_id(&self, job: impl ToString) -> String {
        job.to_string() + &self.step_only(|step| format!(".{}", step.key.step))
    }

    /// What accounting and the queue say alike.
    pub fn as_queued(&self) -> JobView<'a> {
        JobView::new(self.job, self.view)
    }

    /// A job has none while its processes are still ending.
    fn outcome(&self) -> Option<&'a Outcome> {
        let outcome = match self.step {
            Some(step) => step.outcome.as_ref(),
            None => self.job.outcome().filter(|_| self.job.is_ended()),
        };
        outcome.filter(|outcome| {
            self.view
                .bounds
                .is_none_or(|(_, until)| outcome.at.seconds() <= until.seconds())
        })
    }

    pub fn phase(&self) -> Phase {
        let Some(outcome) = self.outcome() else {
            return match self.job.accounted_phase() {
                Phase::Suspended => Phase::Suspended,
                _ if self.started_at().is_some() => Phase::Running,
                _ => Phase::Pending,
            };
        };
        // A step that a signal or its job's end stopped counts as cancelled.
        match outcome.ending {
            _ if self.step.is_none() => outcome.ending.phase(),
            Ending::Failed if outcome.exit.signal != 0 => Phase::Cancelled,
            Ending::Requeued | Ending::Preempted => Phase::Cancelled,
            Ending::TimedOut | Ending::NodeFailed { .. } if self.ended_with_job(outcome) => {
                Phase::Cancelled
            }
            _ => outcome.ending.phase(),
        }
    }

    fn ended_with_job(&self, outcome: &Outcome) -> bool {
        self.step.is_some_and(|step| step.key.step == StepId::Batch)
            || self
                .job
                .outcome()
                .is_some_and(|job| job.ending == outcome.ending)
    }

    pub fn cancelled_by(&self) -> Option<u32> {
        let outcome = self
            .outcome()
            .filter(|outcome| self.step.is_none() || !self.ended_with_job(outcome))?;
        if let Ending::Cancelled { by } = outcome.ending {
            by
        } else {
            None
        }
    }

    pub fn state(&self) -> String {
        self.cancelled_by().map_or_else(
            || self.phase().to_string(),
            |uid| format!("CANCELLED by {uid}"),
        )
    }

    /// The signal that ended a job from outside is on its steps' lines, not on its own.
    pub fn exit(&self) -> ExitStatus {
        let Some(outcome) = self.outcome() else {
            return ExitStatus::default();
        };
        match outcome.ending {
            Ending::OutOfMemory => ExitStatus::signal(OUT_OF_MEMORY_SIGNAL),
            Ending::Completed | Ending::Failed | Ending::LaunchFailed => outcome.exit,
            _ if self.step.is_some()
                || outcome.exit.signal == 0 && outcome.ending == Ending::Requeued =>
            {
                outcome.exit
            }
            _ => ExitStatus::default(),
        }
    }

    /// What kept the job from starting, other than its place in line.
    pub fn reason(&self) -> String {
        match (&self.job.state, self.job.hold) {
            (
                JobState::Pending {
                    reason: PendingReason::Priority | PendingReason::Resources,
                    ..
                },
                _,
            ) => "None".into(),
            (JobState::Pending { reason, .. }, _) => reason.to_string(),
            (JobState::Ended { run: None, .. }, Some(hold)) => {
                PendingReason::Held(hold).to_string()
            }
            (JobState::Ended { run: None, outcome }, None) => outcome.reason().into(),
            _ => "None".into(),
        }
    }

    fn bounded(&self, at: Timestamp) -> Timestamp {
        self.view
            .bounds
            .map_or(at, |(from, until)| at.max(from).min(until))
    }

    pub fn submitted_at(&self) -> Timestamp {
        self.step
            .map_or(self.job.submitted_at, |step| step.started_at)
    }

    pub fn eligible_at(&self) -> Option<Timestamp> {
        self.step
            .map(|step| step.started_at)
            .or(self.job.eligible_at)
    }

    pub fn started_at(&self) -> Option<Timestamp> {
        let started_at = self
            .step
            .map(|step| step.started_at)
            .or(self.job.run().map(|run| run.started_at));
        started_at.map(|at| self.bounded(at))
    }

    pub fn ended_at(&self) -> Option<Timestamp> {
        let cut_off = self
            .view
            .bounds
            .filter(|_| self.started_at().is_some())
            .map(|(_, until)| until);
        self.outcome()
            .map(|outcome| self.bounded(outcome.at))
            .or(cut_off)
    }

    pub fn suspended_seconds(&self) -> i64 {
        let until = self.ended_at().unwrap_or(self.view.clock.now);
        if let Some(step) = self.step.filter(|step| step.key.step != StepId::Batch) {
            return step.seconds_suspended(until);
        }
        let Some(run) = self.job.run() else { return 0 };
        run.suspended_seconds
            + run
                .suspended_since
                .map_or(0, |since| (until.seconds() - since.seconds()).max(0))
    }

    pub fn elapsed_seconds(&self) -> i64 {
        let until = self.ended_at().unwrap_or(self.view.clock.now);
        self.started_at().map_or(0, |start| {
            (until.seconds() - start.seconds() - self.suspended_seconds()).max(0)
        })
    }

    /// How long the job waited once nothing but resources kept it back.
    pub fn planned_seconds(&self) -> i64 {
        let until = self
            .started_at()
            .or(self.ended_at())
            .unwrap_or(self.view.clock.now);
        self.job.eligible_at.map_or(0, |since| {
            until.seconds().saturating_sub(since.seconds()).max(0)
        })
    }

    /// `None` for a job that has not started.
    pub fn allocated(&self) -> Option<Totals> {
        self.step.map(Step::totals).or_else(|| self.job.allocated())
    }

    pub fn allocated_or_requested(&self) -> Totals {
        self.allocated()
            .unwrap_or_else(|| Totals::clone(&self.job.requested))
    }

    pub fn requested(&self) -> Totals {
        self.step
            .map_or_else(|| Totals::clone(&self.job.requested), Step::totals)
    }

    pub fn allocated_tres(&self) -> Tres<'a> {
        let (totals, tracked) = (
            self.allocated().unwrap_or_default(),
            &self.view.about.tracked_resources,
        );
        match self.job.allocation().filter(|_| self.step.is_none()) {
            Some(held) => Tres::of(&totals, &held.licenses, tracked),
            None => Tres::of(&totals, &[], tracked).without(BILLING),
        }
    }

    pub fn requested_tres(&self) -> Tres<'a> {
        Tres::of(
            &self.job.requested,
            &self.job.admitted.resources.licenses,
            &self.view.about.tracked_resources,
        )
    }

    pub fn node_list(&self) -> String {
        let nodes = self
            .step
            .map(Step::node_list)
            .or_else(|| self.job.allocation().map(|held| held.node_list()));
        nodes.unwrap_or_else(|| "None assigned".to_owned())
    }

    pub fn tally(&self) -> Tally<'a> {
        Tally::of(self.steps, self.measured)
    }
}
