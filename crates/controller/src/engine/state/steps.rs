//! Starts srun's steps, and keeps the answers of those that wait in the scheduler's queue.
//!
//! srun sends its request again whenever it loses the controller, and must get the same step, even
//! one that has ended. The scheduler knows the retry keys of running steps, and history has those
//! of ended ones. But history is read before the command is queued, and a step can end in between.
//! [`EndedSteps`] covers that gap.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use slalom_model::{Fault, Refusal, RetryKey, Shared, Step, StepKey};
use slalom_scheduler::StepStart;
use tokio::sync::oneshot;

use super::State;
use crate::engine::{Checked, EarlierTry, NewStep, Responder, StepDecision};

/// If more steps than this end between a read of history and its command, the read is repeated.
const ENDED_STEPS_KEPT: usize = 4096;

/// A request in the scheduler's queue of waiting steps.
pub(super) struct WaitingStep {
    request: Arc<NewStep>,
    reply: Responder<StepKey>,
}

impl State {
    pub(super) fn start_step(
        &mut self,
        request: Arc<NewStep>,
        earlier_try: EarlierTry,
    ) -> Result<Checked<StepDecision>, Refusal> {
        if !self.ended_steps.has_all_since(earlier_try.as_of) {
            return Ok(Checked::HistoryOutdated);
        }
        let retry_key = request.retry_key;
        let job = request.parts.first().map(|part| part.job);
        let ended = earlier_try.ended_step.or(self.ended_steps.find(retry_key));
        if let Some(key) = ended
            && Some(key.attempt.job) == job
        {
            return Ok(Checked::Decided(StepDecision::Started(key)));
        }
        let start = self
            .scheduler
            .run_step(&request.caller, &request.parts, retry_key)?;
        Ok(Checked::Decided(match start {
            StepStart::Started(key) => {
                self.store_instructions(key, &request);
                // An earlier try of the same request may still be waiting.
                self.answer_waiting_steps(vec![(retry_key, Ok(key))]);
                StepDecision::Started(key)
            }
            StepStart::Waits(reason) => {
                let (reply, outcome) = oneshot::channel();
                let waiting = WaitingStep { request, reply };
                self.waiting_steps.insert(retry_key, waiting);
                StepDecision::Waits { reason, outcome }
            }
        }))
    }

    /// Nothing would ever delete the instructions of a step that has ended already.
    fn store_instructions(&mut self, key: StepKey, request: &NewStep) {
        if self.scheduler.view().step(key).is_some() {
            self.commit.contents.extend_from_slice(&request.contents);
        }
    }

    /// For the waiting steps that the scheduler has started or refused in this batch.
    pub fn answer_waiting_steps(&mut self, decided: Vec<(RetryKey, Result<StepKey, Refusal>)>) {
        for (retry_key, result) in decided {
            let Some(waiting) = self.waiting_steps.remove(&retry_key) else {
                continue;
            };
            if let Ok(key) = &result {
                self.store_instructions(*key, &waiting.request);
            }
            self.answer(waiting.reply, result);
        }
    }

    pub(super) fn withdraw_step(&mut self, retry_key: RetryKey) {
        // The same srun may have connected again before its old connection was seen to end.
        let waiting = self.waiting_steps.get(&retry_key);
        if waiting.is_some_and(|waiting| waiting.reply.is_closed()) {
            self.waiting_steps.remove(&retry_key);
            self.scheduler.withdraw_step(retry_key);
        }
    }

    /// With a fault after which srun asks again.
    pub(super) fn refuse_waiting_steps(&mut self) {
        for (_, waiting) in self.waiting_steps.drain() {
            let _ = waiting.reply.send(Err(Fault::UNREACHABLE.into()));
        }
    }
}

/// How many ends of steps the engine has committed. Any thread can read it.
#[derive(Clone, Default)]
pub struct EndedStepCount(Arc<AtomicU64>);

impl EndedStepCount {
    /// A read of history that begins after this call sees at least these steps.
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Acquire)
    }

    fn add(&self, count: u64) {
        self.0.fetch_add(count, Ordering::Release);
    }
}

/// The retry keys of the steps whose ends were committed last.
#[derive(Default)]
pub(in crate::engine) struct EndedSteps {
    count: EndedStepCount,
    oldest_first: VecDeque<RetryKey>,
    by_retry_key: HashMap<RetryKey, StepKey>,
}

impl EndedSteps {
    pub fn shared_count(&self) -> EndedStepCount {
        self.count.clone()
    }

    /// `steps` are those of a commit that has succeeded.
    pub fn add(&mut self, steps: &[Shared<Step>]) {
        for step in steps {
            if let (Some(retry_key), Some(_)) = (step.retry_key, &step.outcome) {
                self.add_one(retry_key, step.key);
            }
        }
    }

    fn add_one(&mut self, retry_key: RetryKey, step: StepKey) {
        if self.oldest_first.len() == ENDED_STEPS_KEPT
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.by_retry_key.remove(&oldest);
        }
        self.oldest_first.push_back(retry_key);
        self.by_retry_key.insert(retry_key, step);
        self.count.add(1);
    }

    /// Makes every read of history so far outdated.
    pub fn forget_all(&mut self) {
        self.oldest_first.clear();
        self.by_retry_key.clear();
        self.count.add(1);
    }

    fn has_all_since(&self, count: u64) -> bool {
        self.count.get() - count <= self.oldest_first.len() as u64
    }

    fn find(&self, retry_key: RetryKey) -> Option<StepKey> {
        self.by_retry_key.get(&retry_key).copied()
    }
}

#[cfg(test)]
mod tests {
    use slalom_model::{Attempt, JobId, StepId};

    use super::*;

    fn keys(number: u32) -> (RetryKey, StepKey) {
        let attempt = Attempt {
            job: JobId(1),
            number: 0,
        };
        let step = StepId::Numbered(number);
        (
            RetryKey(u128::from(number).to_be_bytes()),
            StepKey { attempt, step },
        )
    }

    #[test]
    fn a_step_that_ends_after_a_read_of_history_is_found_or_the_read_is_outdated() {
        let mut ended = EndedSteps::default();
        let read_at = ended.shared_count().get();
        let (first_retry_key, first_step) = keys(0);
        for number in 0..ENDED_STEPS_KEPT as u32 {
            let (retry_key, step) = keys(number);
            ended.add_one(retry_key, step);
        }
        assert!(ended.has_all_since(read_at));
        assert_eq!(ended.find(first_retry_key), Some(first_step));

        let (retry_key, step) = keys(u32::MAX);
        ended.add_one(retry_key, step);
        assert!(!ended.has_all_since(read_at));
        assert_eq!(ended.by_retry_key.len(), ENDED_STEPS_KEPT);

        let read_at = ended.shared_count().get();
        ended.forget_all();
        assert!(!ended.has_all_since(read_at));
    }
}
