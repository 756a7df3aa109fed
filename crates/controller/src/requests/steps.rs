//! Starts srun's steps, in turn if they must wait for room, and follows them to their end.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use slalom_daemon::lock;
use slalom_model::{
    Digest, Fault, JobId, Phase, Refusal, Resources, RetryKey, Shared, Step, StepKey,
};
use slalom_protocol::{Reply, RunStep, StepPart, digest_of, frame};
use slalom_scheduler::{Caller, Snapshot, StepRequest, StepStart};
use slalom_transport::Stream;

use crate::controller::Controller;
use crate::engine::{Engine, unreadable};
use crate::requests::follow::{Follower, unless_gone};
use crate::requests::submit::{check_description, check_size};

/// The largest environment, and the largest --multi-prog file.
const INSTRUCTIONS_LIMIT_BYTES: usize = 16 << 20;

/// It changes when a step ends in one of the jobs, or one of them changes its phase.
fn standing(snapshot: &Snapshot, parts: &[StepRequest]) -> Vec<Option<(Phase, u32)>> {
    let of = |part: &StepRequest| {
        let job = snapshot.job(part.job)?;
        let run = job.run()?;
        let started = run.steps_started
            + run.broadcasts_started
            + u32::from(run.has_started_interactive_step);
        Some((
            job.phase(),
            started.wrapping_sub(snapshot.steps_of(job.current_attempt()).count() as u32),
        ))
    };
    parts.iter().map(of).collect()
}

type Line = tokio::sync::Mutex<()>;

/// The steps that wait, in a line for each job and request. The one that holds the lock is first.
#[derive(Default)]
pub(crate) struct StepLines(Mutex<HashMap<(JobId, Resources), Weak<Line>>>);

impl StepLines {
    fn of(&self, job: JobId, wants: &Resources) -> Arc<Line> {
        let (mut lines, key) = (lock(&self.0), (job, wants.clone()));
        lines.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let line = Arc::default();
            lines.retain(|_, line| line.strong_count() > 0);
            lines.insert(key, Arc::downgrade(&line));
            line
        })
    }
}

impl Engine {
    /// A request that is sent again gives the same step, even one that has ended.
    pub fn start_step(
        &mut self,
        caller: &Caller,
        parts: &[StepRequest],
        contents: &[(Digest, Vec<u8>)],
        retry_key: RetryKey,
    ) -> Result<StepStart, Refusal> {
        let earlier = self
            .store
            .reader
            .ended_step_made_by(retry_key)
            .map_err(unreadable)?;
        if let Some(step) = earlier.filter(|step| {
            parts
                .first()
                .is_some_and(|part| part.job == step.key.attempt.job)
        }) {
            return Ok(StepStart::Started(step.key));
        }
        let start = self.scheduler.run_step(caller, parts, retry_key)?;
        // A step that waits is asked for again, with its contents.
        self.scheduler.withdraw_step(retry_key);
        if matches!(start, StepStart::Started(key) if self.scheduler.view().step(key).is_some()) {
            self.commit.contents.extend_from_slice(contents);
        }
        Ok(start)
    }
}

impl Controller {
    pub(crate) async fn run_step(
        &self,
        caller: Caller,
        request: RunStep,
        stream: &mut Stream,
    ) -> Result<Reply, Refusal> {
        let is_whole = request.parts.len() == 1;
        let key = self
            .start_step(caller, request, &mut self.follower(stream))
            .await?;
        if is_whole {
            return self.follow_step(&[key], stream).await;
        }
        let world = self.step_anywhere(&self.snapshot(), key).await?.world();
        self.follow_step(
            &Vec::from_iter(world.parts.iter().map(|(key, _)| *key)),
            stream,
        )
        .await
    }

    async fn step_anywhere(
        &self,
        snapshot: &Snapshot,
        key: StepKey,
    ) -> Result<Shared<Step>, Refusal> {
        match snapshot.step(key) {
            Some(step) => Ok(step.clone()),
            None => Ok(self
                .read(move |reader| reader.ended_step(key))
                .await?
                .ok_or(Fault::ALREADY_DONE)?),
        }
    }

    /// The parts are shown as one step, with the job of the first that a prolog holds back, or else of the first.
    pub(crate) async fn follow_step(
        &self,
        keys: &[StepKey],
        stream: &mut Stream,
    ) -> Result<Reply, Refusal> {
        let (mut follower, mut parts, mut awaited_prolog) =
            (self.follower(stream), Vec::<Shared<Step>>::new(), false);
        loop {
            let (snapshot, mut latest) = (follower.latest(), Vec::new());
            for (position, key) in keys.iter().enumerate() {
                latest.push(
                    match parts.get(position).filter(|part| part.outcome.is_some()) {
                        Some(ended) => ended.clone(),
                        None => self.step_anywhere(&snapshot, *key).await?,
                    },
                );
            }
            let held = latest.iter().find_map(|part| {
                snapshot
                    .job(part.key.attempt.job)
                    .filter(|job| job.holds_back(part))
            });
            let is_same =
                !parts.is_empty() && parts.iter().zip(&latest).all(|(sent, part)| sent.is(part));
            if std::mem::replace(&mut awaited_prolog, held.is_some()) != held.is_some() || !is_same
            {
                let job = match held {
                    Some(job) => job,
                    None => self.job_anywhere(&snapshot, keys[0].attempt.job).await?,
                };
                let step = match &latest[..] {
                    [first, others @ ..] if !others.is_empty() => {
                        Step::clone(first).joined(others).into()
                    }
                    whole => whole[0].clone(),
                };
                if step.outcome.is_some() {
                    return Ok(Reply::Step { job, step });
                }
                follower.send(Reply::Step { job, step }).await?;
            }
            parts = latest;
            follower.changed().await?;
        }
    }

    /// Asks again whenever one of the job's steps has ended, until there is room. Of the steps that wait for the
    /// same thing only the first does, so a thousand of them cost each end no more than one.
    async fn start_step(
        &self,
        caller: Caller,
        request: RunStep,
        follower: &mut Follower<'_>,
    ) -> Result<StepKey, Refusal> {
        let (retry_key, mut contents, mut parts) = (request.retry_key, Vec::new(), Vec::new());
        for StepPart {
            job,
            spec,
            instructions,
        } in request.parts
        {
            check_description(&frame::to_bytes(&spec))?;
            check_size(
                "the step's environment and commands are",
                instructions.len(),
                INSTRUCTIONS_LIMIT_BYTES,
            )?;
            // Each part's are deleted at its own end, so equal ones must not share a digest.
            let digest = digest_of(&[&instructions[..], &parts.len().to_be_bytes()].concat());
            parts.push(StepRequest {
                job,
                spec,
                instructions: digest,
            });
            contents.push((digest, instructions.0));
        }
        let (id, wants) = parts
            .first()
            .map(|part| (part.job, part.spec.resources.clone()))
            .ok_or(Fault::INVALID_JOB)?;
        let (asked, mut told, mut turn) = (Arc::new((parts, contents)), false, None);
        loop {
            let (caller, own) = (caller.clone(), asked.clone());
            let decision = self.decide(move |engine| {
                let (parts, contents) = &*own;
                let start = engine.start_step(&caller, parts, contents, retry_key)?;
                Ok((start, standing(engine.scheduler.view(), parts)))
            });
            match decision.await? {
                (StepStart::Started(key), _) => return Ok(key),
                (StepStart::Waits(sentence), then) => {
                    if !std::mem::replace(&mut told, true) {
                        follower.send(Reply::StepWaits(sentence)).await?;
                    }
                    if turn.is_none() && asked.0.len() == 1 {
                        turn = Some(
                            unless_gone(
                                follower.stream,
                                self.step_lines.of(id, &wants).lock_owned(),
                            )
                            .await?,
                        );
                    }
                    while standing(&follower.latest(), &asked.0) == then {
                        follower.changed().await?;
                    }
                }
            }
        }
    }
}
