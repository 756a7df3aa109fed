//! Starts srun's steps, and follows them to their end.

use std::sync::Arc;

use slalom_model::{Fault, JobId, Refusal, RetryKey, Shared, Step, StepKey};
use slalom_protocol::{Reply, RunStep, digest_of, frame};
use slalom_scheduler::{Caller, Snapshot, StepRequest};
use slalom_transport::Stream;

use super::follow::{send, unless_gone};
use super::submit::{check_description, check_size};
use crate::controller::{Controller, answer_of};
use crate::engine::{Checked, Command, CommandQueue, EarlierTry, NewStep, StepDecision};

/// The largest environment, and the largest --multi-prog file.
const INSTRUCTIONS_LIMIT_BYTES: usize = 16 << 20;

impl Controller {
    /// A request that is sent again gives the same step, even one that has ended.
    pub(super) async fn run_step(
        &self,
        caller: Caller,
        request: RunStep,
        stream: &mut Stream,
    ) -> Result<Reply, Refusal> {
        let is_heterogeneous = request.parts.len() > 1;
        let key = self.start_step(new_step(caller, request)?, stream).await?;
        let mut keys = vec![key];
        if is_heterogeneous {
            let world = self.step_anywhere(&self.snapshot(), key).await?.world();
            keys = world.parts.iter().map(|(key, _)| *key).collect();
        }
        self.follow_step(&keys, stream).await
    }

    /// Gives the step's key once it has started. If it must wait, srun is told why first.
    async fn start_step(&self, step: NewStep, stream: &mut Stream) -> Result<StepKey, Refusal> {
        let step = Arc::new(step);
        let decision = loop {
            let earlier_try = self.earlier_try(&step).await?;
            let step = step.clone();
            let asked = self.ask(|reply| Command::StartStep {
                step,
                earlier_try,
                reply,
            });
            if let Checked::Decided(decision) = asked.await? {
                break decision;
            }
        };
        let (reason, outcome) = match decision {
            StepDecision::Started(key) => return Ok(key),
            StepDecision::Waits { reason, outcome } => (reason, outcome),
        };
        let mut withdrawal = WithdrawOnDrop {
            commands: self.engine.commands.clone(),
            retry_key: Some(step.retry_key),
        };
        // Declared after the guard, so that the engine finds it closed when it is told to withdraw.
        let outcome = answer_of(outcome);
        send(stream, Reply::StepWaits(reason)).await?;
        let decided = unless_gone(stream, outcome).await?;
        withdrawal.retry_key = None;
        decided
    }

    async fn earlier_try(&self, step: &NewStep) -> Result<EarlierTry, Refusal> {
        // The engine counts a step's end only after it has published the snapshot that shows it.
        let as_of = self.engine.ended_step_count.get();
        let job = step.parts.first().ok_or(Fault::INVALID_JOB)?.job;
        let mut ended_step = None;
        if may_have_ended_steps(&self.snapshot(), job) {
            let retry_key = step.retry_key;
            let found = self.read(move |reader| reader.ended_step_made_by(retry_key));
            ended_step = found.await?.map(|step| step.key);
        }
        Ok(EarlierTry { ended_step, as_of })
    }

    async fn step_anywhere(
        &self,
        snapshot: &Snapshot,
        key: StepKey,
    ) -> Result<Shared<Step>, Refusal> {
        if let Some(step) = snapshot.step(key) {
            return Ok(step.clone());
        }
        let ended = self.read(move |reader| reader.ended_step(key)).await?;
        Ok(ended.ok_or(Fault::ALREADY_DONE)?)
    }

    /// Sends a step's record whenever it changes, and gives the last.
    ///
    /// `keys` are the parts of a heterogeneous step, which srun is shown as one step. With it goes
    /// the job of the first part that a prolog holds back, or else that of the first part.
    pub(super) async fn follow_step(
        &self,
        keys: &[StepKey],
        stream: &mut Stream,
    ) -> Result<Reply, Refusal> {
        let mut follower = self.follower(stream);
        let mut parts: Vec<Shared<Step>> = Vec::new();
        let mut was_held_back = false;
        loop {
            let snapshot = follower.latest();
            let latest = self.latest_parts(&snapshot, keys, &parts).await?;
            let held_back = latest.iter().find_map(|part| {
                let job = snapshot.job(part.key.attempt.job)?;
                job.holds_back(part).then_some(job)
            });
            let has_changed = parts.is_empty()
                || parts.iter().zip(&latest).any(|(sent, part)| !sent.is(part))
                || held_back.is_some() != was_held_back;
            was_held_back = held_back.is_some();
            parts = latest;
            if has_changed {
                let job = match held_back {
                    Some(job) => job,
                    None => self.job_anywhere(&snapshot, keys[0].attempt.job).await?,
                };
                let step = joined(&parts);
                if step.outcome.is_some() {
                    return Ok(Reply::Step { job, step });
                }
                follower.send(Reply::Step { job, step }).await?;
            }
            drop(snapshot);
            follower.changed().await?;
        }
    }

    /// A part that had ended in `earlier` is not looked for again.
    async fn latest_parts(
        &self,
        snapshot: &Snapshot,
        keys: &[StepKey],
        earlier: &[Shared<Step>],
    ) -> Result<Vec<Shared<Step>>, Refusal> {
        let mut parts = Vec::with_capacity(keys.len());
        for (position, key) in keys.iter().enumerate() {
            parts.push(match earlier.get(position) {
                Some(part) if part.outcome.is_some() => part.clone(),
                _ => self.step_anywhere(snapshot, *key).await?,
            });
        }
        Ok(parts)
    }
}

/// Checks the sizes of a request, and sets its instructions apart for the store.
fn new_step(caller: Caller, request: RunStep) -> Result<NewStep, Refusal> {
    let mut step = NewStep {
        caller,
        parts: Vec::new(),
        contents: Vec::new(),
        retry_key: request.retry_key,
    };
    for (position, part) in request.parts.into_iter().enumerate() {
        check_description(&frame::to_bytes(&part.spec))?;
        check_size(
            "the step's environment and commands are",
            part.instructions.len(),
            INSTRUCTIONS_LIMIT_BYTES,
        )?;
        // Each part's instructions are deleted at its own end, so equal ones must not share a
        // digest.
        let digest = digest_of(&[&part.instructions[..], &position.to_be_bytes()].concat());
        step.parts.push(StepRequest {
            job: part.job,
            spec: part.spec,
            instructions: digest,
        });
        step.contents.push((digest, part.instructions.0));
    }
    Ok(step)
}

/// False only if srun has never started a step in the job. That spares a job's first step a read of
/// the store.
fn may_have_ended_steps(snapshot: &Snapshot, id: JobId) -> bool {
    let Some(job) = snapshot.job(id) else {
        return true;
    };
    let has_started_steps = job.run().is_some_and(|run| {
        run.steps_started > 0 || run.broadcasts_started > 0 || run.has_started_interactive_step
    });
    job.attempt > 0 || has_started_steps
}

fn joined(parts: &[Shared<Step>]) -> Shared<Step> {
    let (first, others) = (&parts[0], &parts[1..]);
    if others.is_empty() {
        return first.clone();
    }
    Step::clone(first).joined(others).into()
}

/// Takes a waiting step out of the scheduler's queue when its srun has gone.
struct WithdrawOnDrop {
    commands: Arc<CommandQueue>,
    /// `None` once the step waits no more.
    retry_key: Option<RetryKey>,
}

impl Drop for WithdrawOnDrop {
    fn drop(&mut self) {
        if let Some(retry_key) = self.retry_key {
            let commands = self.commands.clone();
            tokio::spawn(async move { commands.send(Command::WithdrawStep(retry_key)).await });
        }
    }
}
